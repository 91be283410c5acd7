"""The warnings about an autoscaler whose objects are lacking."""

from scheduler_core.controllers.autoscalers.common.unread import missed
from scheduler_core.model.cluster_autoscaler import ConfigMap
from scheduler_core.model.karpenter import NodeClaim, NodePool
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.snapshot import Unread
from scheduler_core.snapshot.missing import Gap, fetch_command
from scheduler_core.state import ClusterState

_KARPENTER = "The cluster has Karpenter, but {}. "
_PROBLEMS: dict[type[KubeObject], str] = {
    NodePool: _KARPENTER + "Nodes that it would launch are left out.",
    NodeClaim: _KARPENTER + "Nodes that are on their way are left out.",
    ConfigMap: "The cluster has cluster-autoscaler, but {}. Without its status ConfigMap, the "
    "node groups and their limits are unknown.",
}
AUTOSCALER_KINDS = frozenset(kind.__name__ for kind in _PROBLEMS)


def autoscaler_gaps(state: ClusterState) -> list[Gap]:
    """One for each autoscaler at most. They bear only on answers that new nodes could change."""
    found = {kind: unread for kind in _PROBLEMS if (unread := missed(state, kind))}
    if NodePool in found:
        found.pop(NodeClaim, None)
    return [_gap(kind, unread) for kind, unread in found.items()]


def _gap(kind: type[KubeObject], unread: Unread) -> Gap:
    problem = _PROBLEMS[kind].format(unread.problem)
    if unread == Unread.forbidden(kind, unread.except_in):
        problem += " deploy/rbac-observe.yaml grants the permission."
    return Gap(kind.__name__, problem, fetch_command(kind.__name__), frozenset())
