"""The admission webhook that hands new pods to our scheduler while it is well."""
