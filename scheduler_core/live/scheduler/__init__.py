"""The scheduling loop on a running cluster, and what decides when it may bind."""
