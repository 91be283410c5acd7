"""The mutating admission webhook that routes new pods to our scheduler while it is healthy."""
