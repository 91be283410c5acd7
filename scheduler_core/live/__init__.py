"""What runs against a live cluster: the observer, the scheduler, the webhook and evictions."""
