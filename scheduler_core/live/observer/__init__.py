"""Explains the decisions of other schedulers, from what they write to the API server."""
