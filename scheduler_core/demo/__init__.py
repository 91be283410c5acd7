"""The demo: a generated shop's cluster, its past, and a link that the live loop can follow."""
