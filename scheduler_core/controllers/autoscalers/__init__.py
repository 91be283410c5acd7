"""Karpenter and cluster-autoscaler: which nodes they launch for Pending pods, and why not."""

from collections.abc import Sequence

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers import karpenter
from scheduler_core.controllers.autoscalers.plan import ScaleUp
from scheduler_core.model.karpenter import NodeClaim, NodePool
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import Kind

KINDS: tuple[Kind, ...] = NodePool, NodeClaim
"""Without an object of these kinds, a cluster is taken to have no autoscaler."""


def has_autoscaler(state: ClusterState) -> bool:
    return any(state.objects.of(kind) for kind in KINDS)


def scale_up(api: ApiServer, pods: Sequence[Pod]) -> ScaleUp:
    """What the autoscalers do about these unschedulable pods, before any new node has started."""
    return karpenter.scale_up(api, pods)
