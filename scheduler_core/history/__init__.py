"""The stored forms of a cluster's past: the journal and the range file."""
