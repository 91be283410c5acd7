"""Capacity planning: replicas that fit, nodes to add or remove, and resilience."""
