"""Karpenter and cluster-autoscaler: which nodes they launch for Pending pods, and why not."""

from collections.abc import Sequence

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers import karpenter
from scheduler_core.controllers.autoscalers.cluster_autoscaler.scale_up import (
    NewPacker,
    grow_groups,
)
from scheduler_core.controllers.autoscalers.common.plan import Obstacle, ScaleUp
from scheduler_core.controllers.autoscalers.common.unread import missed
from scheduler_core.model.cluster_autoscaler import ConfigMap
from scheduler_core.model.karpenter import NodeClaim, NodePool
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import Kind

KINDS: tuple[Kind, ...] = NodePool, NodeClaim, ConfigMap
"""Without an object of these kinds, a cluster is taken to have no autoscaler."""


def has_autoscaler(state: ClusterState) -> bool:
    return any(state.objects.of(kind) for kind in KINDS)


def scale_up(api: ApiServer, pods: Sequence[Pod], new_packer: NewPacker | None = None) -> ScaleUp:
    """What the autoscalers do about these unschedulable pods, before any new node has started.

    cluster-autoscaler gets the pods that Karpenter has no node for. It needs `new_packer` for them.
    """
    plan = _of_each_autoscaler(api, pods, new_packer)
    if unread := missed(api.state, NodePool):
        why = f"a NodePool that was not read may launch a node, as {unread.problem}"
        for key, obstacles in plan.refused.items():
            plan.refused[key] = [Obstacle("Karpenter", "", "unknown", why), *obstacles]
    return plan


def _of_each_autoscaler(
    api: ApiServer, pods: Sequence[Pod], new_packer: NewPacker | None
) -> ScaleUp:
    if not api.state.objects.of(ConfigMap):
        return karpenter.scale_up(api, pods)
    both = any(api.state.objects.of(kind) for kind in (NodePool, NodeClaim))
    first = karpenter.scale_up(api, pods) if both else ScaleUp()
    served = first.planned()
    second = grow_groups(api, [pod for pod in pods if pod.key not in served], new_packer)
    helped = second.planned()
    return ScaleUp(
        first.launches + second.launches,
        first.incoming + second.incoming,
        {
            key: first.refused.get(key, []) + second.refused.get(key, [])
            for key in first.refused | second.refused
            if key not in helped
        },
        first.expected | second.expected,
        first.order + second.order,
    )
