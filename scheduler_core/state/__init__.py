"""The cluster as columns and indexes, kept up to date as objects come and go."""

from scheduler_core.state.cluster import Change, ClusterState, Delete, Moment, Put

__all__ = ["Change", "ClusterState", "Delete", "Moment", "Put"]
