"""Compares scale-ups with those of a running cluster-autoscaler."""
