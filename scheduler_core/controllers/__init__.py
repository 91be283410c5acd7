"""Kubernetes's API server, admission and controllers, as the simulated cluster runs them."""
