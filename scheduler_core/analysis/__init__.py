"""Questions about a cluster: Pending pods, fixes, capacity, usage, diffs and replay."""
