"""The objects of a cluster's autoscaler that the input lacks, or that may not be read."""

from collections.abc import Iterator

from scheduler_core.framework.not_judged import unread_of
from scheduler_core.model.autoscaler_signs import WITNESSES, kinds_implied_by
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
    ConfigMap: "The cluster has cluster-autoscaler, but {}. Its status ConfigMap has the node "
    "groups and their limits.",
}
AUTOSCALER_KINDS = frozenset(kind.__name__ for kind in _PROBLEMS)


def autoscaler_gaps(state: ClusterState) -> list[Gap]:
    """One for each autoscaler at most. They bear only on answers that new nodes could change."""
    found = {kind: unread for kind in _PROBLEMS for unread in _unread(state, kind)}
    if NodePool in found:
        found.pop(NodeClaim, None)
    return [
        Gap(
            kind.__name__,
            _PROBLEMS[kind].format(unread.problem),
            fetch_command(kind.__name__),
            frozenset(),
        )
        for kind, unread in found.items()
    ]


def _unread(state: ClusterState, kind: type[KubeObject]) -> Iterator[Unread]:
    objects = state.objects
    for unread in unread_of(state, kind):
        if unread.only_late or (unread.except_in and objects.of(kind)):
            continue
        known = objects.of(NodePool if kind is NodeClaim else kind)
        if (
            unread.object_key
            or known
            or any(objects.index(each, kinds_implied_by)[kind] for each in WITNESSES)
        ):
            yield unread
