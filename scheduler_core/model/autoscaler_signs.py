"""What shows that a cluster has an autoscaler, even if the input lacks its own objects."""

from collections.abc import Iterator

from scheduler_core.model.cluster_autoscaler import ConfigMap
from scheduler_core.model.event import Event
from scheduler_core.model.karpenter import NODE_POOL, NodeClaim, NodePool
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node

WITNESSES = Node, Event, NodeClaim

_SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def kinds_implied_by(obj: KubeObject) -> Iterator[type[KubeObject]]:
    """The kinds of which the cluster must have objects, if it has this one."""
    meta = obj.metadata
    if isinstance(obj, Node | NodeClaim) and NODE_POOL in meta.labels:
        yield NodePool
        if any(owner.kind == NodeClaim.__name__ for owner in meta.owner_references):
            yield NodeClaim
    elif isinstance(obj, Node):
        tainted = any(taint.key.endswith("ClusterAutoscaler") for taint in obj.spec.taints)
        if tainted or _SCALE_DOWN_DISABLED in meta.annotations:
            yield ConfigMap
    elif isinstance(obj, Event) and obj.from_autoscaler:
        yield ConfigMap if "ScaleUp" in obj.reason or "ScaleDown" in obj.reason else NodePool
