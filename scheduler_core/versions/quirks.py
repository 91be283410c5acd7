"""Bugs of kube-scheduler 1.34.3 that we mirror, because our job is to explain that scheduler."""

from enum import Enum


class Quirk(Enum):
    """A mirrored bug. The value describes it. Code asks `Cycle.mirrors` before following one."""

    POD_LEVEL_REQUESTS_UNSCORED = (
        "NodeResourcesFit's score ignores the pod-level requests of the pod being placed"
    )
    NEGATIVE_NAMESPACE_SELECTOR = (
        "an affinity term whose namespaceSelector has only NotIn or DoesNotExist rules "
        "matches every namespace"
    )
    SHARED_PORT_FREED = (
        "preemption takes a host port as free once one pod holding it is removed, "
        "even if another still holds it"
    )
    UNCOUNTED_PODS_DISCOUNTED = (
        "preemption and nominated pods change a spread constraint's count for pods that it "
        "never counts: terminating ones, or all under an empty selector"
    )
    EXCLUSIVE_CLAIM_MISCOUNTED = (
        "preemption takes a ReadWriteOncePod claim as free once one pod that names a claim of "
        "that name is removed, whatever its namespace and whoever else holds it"
    )
    EXTENDER_EMPTIES_NODES = (
        "nodes returned by a filter extender that is not nodeCacheCapable are scored "
        "as if they had no pods and no images"
    )
