"""Clusters and their history: checkpoints, the journal, and the states rebuilt from them."""
