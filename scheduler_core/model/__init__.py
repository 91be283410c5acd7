"""Typed Kubernetes objects, holding only the fields that scheduling needs."""
