"""FairShareSort: the namespace that holds the least of the cluster goes first."""

from collections.abc import Hashable

from scheduler_core.plugin_api import SYSTEM_PRIORITY, ClusterState, Node, Pod, QueuedPod, QueueSort
from scheduler_core.plugins.capacity_scheduling.tenant import tenant_of


class FairShareSort(QueueSort):
    def sort_key(self, queued: QueuedPod) -> tuple[float, ...]:
        return -queued.pod.priority, queued.since.timestamp()

    def lane(self, pod: Pod) -> Hashable:
        return "" if pod.priority >= SYSTEM_PRIORITY else pod.namespace

    def lane_key(self, lane: Hashable, state: ClusterState) -> tuple[float, ...]:
        """System pods, then tenants that have less than their guarantee, then the rest."""
        if not lane:
            return 0, 0
        tenant = tenant_of(state, str(lane))
        owed = tenant and not tenant.borrowed and tenant.used != tenant.guaranteed
        return 1 if owed else 2, dominant_share(state, str(lane))[0]


def dominant_share(state: ClusterState, namespace: str) -> tuple[float, str]:
    """The largest part of any one of the cluster's resources that its pods hold, and of which."""
    whole = state.derive("allocatable", [Node], lambda: _allocatable(state))
    held = state.pods.requested_in(namespace)
    return max(((held[r] / whole[r], r) for r in held if whole.get(r)), default=(0.0, ""))


def _allocatable(state: ClusterState) -> dict[str, float]:
    nodes = state.nodes
    return {name: float(nodes.allocatable(name).sum(dtype=float)) for name in nodes.resources}
