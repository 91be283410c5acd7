"""What the descheduler's strategies run on: the DefaultEvictor, node fit and eviction limits."""
