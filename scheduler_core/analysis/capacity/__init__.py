"""Capacity questions, each answered by many small simulations. docs/capacity.md describes them."""
