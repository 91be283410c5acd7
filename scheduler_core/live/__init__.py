"""Following a cluster as it changes."""
