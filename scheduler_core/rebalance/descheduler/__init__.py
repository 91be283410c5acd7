"""What the descheduler's strategies run on: the DefaultEvictor, nodeFit and eviction limits."""
