"""The demo: a generated cluster, its past, and a connection that live mode can use."""
