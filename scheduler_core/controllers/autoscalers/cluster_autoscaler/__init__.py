"""cluster-autoscaler: its node groups, and when it grows or shrinks them."""
