"""Checks of whether a pod may be evicted: PDBs, annotations, Jobs and controllers."""
