"""Changes to a running cluster, recorded from the real controllers and scheduler."""
