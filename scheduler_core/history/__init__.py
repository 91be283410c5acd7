"""File formats for a cluster's history: the journal and the range file."""
