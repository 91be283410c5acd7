"""The schedulers at work in a cluster, and how well we mirror them."""
