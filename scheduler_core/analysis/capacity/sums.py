"""What sums of requests say about taking nodes away, without scheduling a pod.

They can show that a node must stay, and suggest which nodes could go. Only a simulation shows that
a node can go.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler_core.analysis.capacity.trials import StuckPods
from scheduler_core.controllers.node_lifecycle import why_unfit
from scheduler_core.framework.engine import Engine
from scheduler_core.model.placeholders import is_placeholder
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import has_hard_pod_rules
from scheduler_core.model.quantity import CPU, MEMORY, PODS, format_amount, resource_title
from scheduler_core.model.text import counted
from scheduler_core.model.workloads import workload_of
from scheduler_core.plugins.common.node_selectors import matching_nodes, required_node_affinity
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats, Ints, Mask
from scheduler_core.state.pod_info import PodInfo

_COUNTED_FILTERS = frozenset({"NodeResourcesFit", "NodeAffinity", "TaintToleration"})
_MAX_GROUPS = 32
_LARGE_SHARE = 0.9
_CAUTIOUS_SHARE = 0.995
"""Among thousands of pods, one of the very largest is bound to come when the nodes are full."""
_MAX_MARGIN = 0.015
"""The share of a node that caution may cost."""
_CLOSE = 0.05


class _Group(NamedTuple):
    """Pods whose tolerations and node selectors allow the same nodes."""

    nodes: Mask
    pods: list[PodInfo]


def needs_a_new_node(pod: Pod) -> bool:
    """Whether it is made again elsewhere when its node is taken away."""
    return bool(pod.metadata.controller) and not (is_static_or_daemon(pod) or pod.terminating)


def shortage(state: ClusterState, engine: Engine, node: str, *, preempting: bool = False) -> str:
    """The node's pods that are sure to find no other, and why. Empty if sums do not show any.

    More pods request some amount than the other nodes have room for pods of that size. That holds
    in any order and under any further rule, if a replacement requests what its pod does.
    """
    infos = [info for info in state.pods.on_node(node) if needs_a_new_node(info.pod)]
    if preempting:
        below = state.pods.any_below
        infos = [info for info in infos if not (below(info.priority) or is_placeholder(info.pod))]
    for allowed, pods in _groups(state, engine, infos):
        others = allowed & ~state.nodes.named([node])
        # With no node left to try, the cause is not room, and the engine names it.
        for resource in (CPU, MEMORY, PODS) if others.any() else ():
            if found := _too_many(pods, resource, _free(state, resource)[others]):
                return found
    return ""


def _too_many(pods: list[PodInfo], resource: str, free: Ints) -> str:
    sizes = np.array([_request(info, resource) for info in pods])
    steps = np.unique(sizes[sizes > 0])[::-1, None]
    wanted, places = (sizes >= steps).sum(axis=1), (free // steps).sum(axis=1)
    if not (wanted > places).any():
        return ""
    step = int((wanted > places).argmax())
    size, need, room = int(steps[step, 0]), int(wanted[step]), int(places[step])
    lack = f"not enough free {resource_title(resource)}"
    amount = format_amount(resource, size)
    if room:
        some = f"at least {counted(need - room, 'pod')}"
        if resource == PODS:
            return f"{some}: the other nodes have {counted(room, 'free pod slot')} for {need:,}"
        return f"{some}: {lack} ({need:,} need {amount} or more, with room for {room:,})"
    alike = sorted((i for i in pods if _request(i, resource) == size), key=lambda info: info.key)
    owners = [(info.pod.namespace, "/".join(workload_of(info.pod))) for info in alike]
    keys = [info.key for info, owner in zip(alike, owners, strict=True) if owner == owners[0]]
    cause = "no free pod slot" if resource == PODS else f"{lack} (needs {amount})"
    return f"{StuckPods(*owners[0], keys, cause).members}: {cause}"


class Headroom:
    """Estimates the room that is left as nodes go: now, and after the loss of each zone.

    Each group of pods has a sum for each resource, over the nodes that it may use.
    """

    def __init__(
        self, state: ClusterState, engine: Engine, zones: Sequence[str], *, cautious: bool
    ) -> None:
        nodes = self._nodes = state.nodes
        moving = [info for info in state.pods if needs_a_new_node(info.pod)]
        moving = [info for info in moving if info.pod.spec.node_name in nodes.row]
        groups = sorted(_groups(state, engine, moving), key=lambda group: -len(group.pods))
        groups = groups[:_MAX_GROUPS] or [_Group(nodes.all, [])]
        left_out = Counter(info.pod.spec.node_name for info in moving)
        left_out.subtract(info.pod.spec.node_name for group in groups for info in group.pods)
        self._unknown = set(+left_out)
        fit = np.array([not why_unfit(node) for node in nodes.objects])
        allowed = np.array([group.nodes & fit for group in groups])
        demand, room = np.zeros((2, len(groups), len(nodes), len(nodes.resources)))
        wasted = np.zeros(len(nodes))
        for index, (_, pods) in enumerate(groups):
            rows = np.array([nodes.row[info.pod.spec.node_name] for info in pods], dtype=np.intp)
            for column, resource in enumerate(nodes.resources):
                sizes = np.array([_request(info, resource) for info in pods], dtype=np.float64)
                demand[index, :, column] = np.bincount(rows, sizes, len(nodes))
                whole = np.maximum(nodes.allocatable(resource), 1)
                waste = np.full(len(nodes), _waste(sizes, _LARGE_SHARE))
                if cautious:
                    waste = np.minimum(_waste(sizes, _CAUTIOUS_SHARE), waste + _MAX_MARGIN * whole)
                usable = np.maximum(_free(state, resource) - waste, 0)
                room[index, :, column] = usable * allowed[index]
                wasted = np.maximum(wasted, np.minimum(waste / whole, 1) * allowed[index])
        unsure = sum(_may_need_no_room(info.pod) for info in moving) / max(len(moving), 1)
        self.is_close = bool(wasted.mean() + unsure + len(self._unknown) / len(nodes) < _CLOSE)
        """Whether the room that it does not count on is that of only a few nodes in a hundred."""
        zone_of = np.array([node.zone for node in nodes.objects])
        slacks, costs = [], []
        for lost in (nodes.none, *(zone_of == zone for zone in zones)):
            left = allowed & ~lost
            # A group's nodes also take the pods of the groups that have no other nodes.
            within = np.array([~(left & ~each).any(axis=1) for each in left])
            if lost.any():
                within &= left.any(axis=1)  # Pods that are tied to the zone are stranded anyway.
            load = np.tensordot(within, demand, 1)
            slacks.append(room[:, ~lost].sum(axis=1) - load[:, lost].sum(axis=1))
            costs.append((room + load) * ~lost[:, None])
        self._slack, self._costs = np.array(slacks), np.array(costs)

    def likely_spare(self, ranking: Iterable[str], is_free: Callable[[str], bool]) -> Iterator[str]:
        """Each node that seems able to go after those before it. `is_free` has the last word."""
        slack = self._slack
        for name in ranking:
            cost = self._costs[:, :, self._nodes.row[name]]
            fits = name not in self._unknown and ((cost <= slack) | (cost == 0)).all()
            if fits and is_free(name):
                slack = slack - cost
                yield name


def _may_need_no_room(pod: Pod) -> bool:
    """Whether it gives way, or the loss of its zone may strand it anyway."""
    return bool(is_placeholder(pod) or pod.pvc_names or has_hard_pod_rules(pod.spec))


def _waste(sizes: Floats, share: float) -> float:
    """What is still free on a node when pods of these sizes begin to find no place.

    The scheduler fills nodes evenly, until a large pod fits on none. Each is then short of that
    pod's size by half of the last pod that it got, on average. A pod is large if those up to
    its size make up `share` of the requests.
    """
    sizes = np.sort(sizes[sizes > 0])
    if not len(sizes) or sizes[-1] == 1:  # Pod slots and single devices leave no remainder.
        return 0
    large = sizes[np.searchsorted(sizes.cumsum(), share * sizes.sum())]
    return float(max(large - (sizes**2).sum() / sizes.sum() / 2, 0) // 1)


def _groups(state: ClusterState, engine: Engine, infos: Iterable[PodInfo]) -> list[_Group]:
    """Without the pods of a scheduler that lacks one of the filters that the sums stand for."""
    nodes, groups = state.nodes, dict[bytes, _Group]()
    by_rules: dict[object, _Group] = {}
    schedulers = {
        name
        for name, profile in engine.modelled.items()
        if _COUNTED_FILTERS.issubset(plugin.name for plugin in profile.filters)
    }
    for info in infos:
        pod, spec = info.pod, info.pod.spec
        if pod.scheduler_name in schedulers:
            rules = spec.tolerations, required_node_affinity(pod), *spec.node_selector.items()
            if (group := by_rules.get(rules)) is None:
                mask = matching_nodes(pod, nodes) & ~nodes.untolerated(spec.tolerations).has_hard
                group = by_rules[rules] = groups.setdefault(mask.tobytes(), _Group(mask, []))
            group.pods.append(info)
    return list(groups.values())


def _request(info: PodInfo, resource: str) -> int:
    return 1 if resource == PODS else info.requests.get(resource, 0)


def _free(state: ClusterState, resource: str) -> Ints:
    used = state.pods.per_node if resource == PODS else state.pods.requested(resource)
    free: Ints = np.maximum(state.nodes.allocatable(resource) - used, 0)
    return free
