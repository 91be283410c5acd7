"""The scheduler's cache: the cluster as columns and indexes, updated incrementally."""

from scheduler_core.state.cluster import Change, ClusterState, Delete, Moment, Put

__all__ = ["Change", "ClusterState", "Delete", "Moment", "Put"]
