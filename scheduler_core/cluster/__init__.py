"""A real cluster, through its API server. The only package that imports `kubernetes`."""
