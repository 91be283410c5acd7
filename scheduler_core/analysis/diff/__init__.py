"""What changed between two moments of a cluster, and what that did to a pod."""
