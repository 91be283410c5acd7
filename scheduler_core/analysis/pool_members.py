"""Which pool each node belongs to, and which pool each Pending pod is for."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler_core.analysis.autoscale import Forecast
from scheduler_core.analysis.pod_forecast import PodForecast
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import node_groups
from scheduler_core.model.cluster_autoscaler import ConfigMap
from scheduler_core.model.karpenter import NODE_POOL, NodeClaim, NodePool
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import as_sentence
from scheduler_core.plugins.common.node_selectors import matching_nodes, required_node_affinity
from scheduler_core.simulate.launches import IncomingNode, LaunchedNode, PoolReason
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.state import ClusterState

KARPENTER, CLUSTER_AUTOSCALER = "Karpenter", "cluster-autoscaler"
MEMBERSHIP_KINDS = Node, NodePool, NodeClaim, ConfigMap
OUTCOMES = (
    *("stuck", "refused", "stranded", "not judged", "incoming", "launch"),
    *("fits", "ignored", "pending"),
)
"""A forecast's, the worst first. A pod that it does not cover is just `pending`."""

_FOREIGN = ("requirement", "taint")
"""The reasons which show that a pool is not meant for a pod, the surest first."""
_SHARED_WHY = {
    "incoming": "A node is on its way.",
    "stuck": "The node that was asked for is stuck.",
    "launch": "A node will be launched.",
    "fits": "No node has to be launched.",
}


class PoolKey(NamedTuple):
    autoscaler: str
    """Empty for a pool that nothing scales."""
    name: str


class PendingInPool(ResultStruct, frozen=True):
    """Pods that have the same answer from a pool."""

    outcome: str
    why: str
    pods: list[str]
    at_limit: bool = False
    """Whether a limit or a maximum is among the reasons."""


def pool_members(state: ClusterState) -> dict[PoolKey, list[int]]:
    """The rows of each pool's nodes. Every node is in one pool, and a pool may have none."""

    def compute() -> dict[PoolKey, list[int]]:
        claimed = (claim.pool for claim in state.objects.of(NodeClaim).values() if claim.pool)
        found = {
            PoolKey(KARPENTER, n): list[int]() for n in (*state.objects.of(NodePool), *claimed)
        }
        grouped: dict[str, PoolKey] = {}
        for group in node_groups(state):
            found[key := PoolKey(CLUSTER_AUTOSCALER, group.name)] = []
            grouped |= dict.fromkeys(group.nodes, key)
        for row, node in enumerate(state.nodes.objects):
            if name := node.metadata.labels.get(NODE_POOL):
                key = PoolKey(KARPENTER, name)
            else:
                key = grouped.get(node.name) or PoolKey("", node.pool)
            found.setdefault(key, []).append(row)
        return found

    return state.derive("pool members", MEMBERSHIP_KINDS, compute)


def pending_by_pool(
    state: ClusterState, forecast: Forecast | None
) -> dict[PoolKey | None, list[PendingInPool]]:
    """Each Pending pod once. Those that are for no one pool are under None."""
    sorter = _Sorter(state, forecast)
    groups = defaultdict[tuple[PoolKey | None, str, str, bool], list[str]](list)
    for key, pod in sorted(state.waiting.items()):
        groups[sorter.place(pod)].append(key)
    found = defaultdict[PoolKey | None, list[PendingInPool]](list)
    for (pool, outcome, why, at_limit), pods in groups.items():
        found[pool].append(PendingInPool(outcome, why, pods, at_limit))
    for each in found.values():
        each.sort(key=lambda group: (OUTCOMES.index(group.outcome), -len(group.pods)))
    return dict(found)


class _Sorter:
    def __init__(self, state: ClusterState, forecast: Forecast | None) -> None:
        self._state, self._members = state, pool_members(state)
        self._keys = list(self._members)
        self._pool_of_row = np.zeros(len(state.nodes), dtype=np.intp)
        for index, rows in enumerate(self._members.values()):
            self._pool_of_row[rows] = index
        self._answers = {each.pod: each for each in forecast.pods} if forecast else {}
        self._new_nodes = dict(_new_nodes(forecast)) if forecast else {}
        self._selected: dict[Hashable, PoolKey | None] = {}
        self._nearest: dict[int, tuple[PoolKey | None, list[PoolReason]]] = {}

    def place(self, pod: Pod) -> tuple[PoolKey | None, str, str, bool]:
        answer = self._answers.get(pod.key)
        if answer is None:
            return self._selected_by(pod), "pending", "", False
        # An Event's time is left out, or each pod would have an answer of its own.
        why = f"{answer.brief}." if answer.basis == "events" else answer.why
        if answer.pools and answer.outcome in ("refused", "not judged"):
            pool, own_why, at_limit = self._place_refused(pod, answer)
            return pool, answer.outcome, why if answer.basis == "events" else own_why, at_limit
        named = (key for key in self._keys if key.autoscaler and key.name == answer.pool)
        pool = self._new_nodes.get(answer.node) or (next(named, None) if answer.pool else None)
        if pool not in self._members:
            pool = self._selected_by(pod)
        return pool, answer.outcome, _SHARED_WHY.get(answer.outcome, why), False

    def _place_refused(self, pod: Pod, answer: PodForecast) -> tuple[PoolKey | None, str, bool]:
        # Replicas share one list of reasons, which has an entry for each of perhaps 200 pools.
        if id(answer.pools) not in self._nearest:
            self._nearest[id(answer.pools)] = self._nearest_of(answer.pools)
        pool, reasons = self._nearest[id(answer.pools)]
        if (pool is None or _foreign(reasons)) and (selected := self._selected_by(pod)):
            own = [each for each in answer.pools if (each.autoscaler, each.pool) == selected]
            if not selected.autoscaler:
                return selected, "Nothing scales this pool.", False
            pool, reasons = selected, own or reasons
        why = "; ".join(each.why for each in reasons)
        at_limit = any(each.kind == "limit" for each in reasons) and not _foreign(reasons)
        return pool, as_sentence(why), at_limit

    def _nearest_of(self, reasons: list[PoolReason]) -> tuple[PoolKey | None, list[PoolReason]]:
        """A pool that might do comes first, and then one that only its limit holds back."""
        by_pool = defaultdict[PoolKey, list[PoolReason]](list)
        for each in reasons:
            by_pool[PoolKey(each.autoscaler, each.pool)].append(each)

        def distance(key: PoolKey) -> tuple[int, ...]:
            kinds = {each.kind for each in by_pool[key]}
            return "unknown" not in kinds, *(k in kinds for k in _FOREIGN), kinds != {"limit"}

        nearest = min(by_pool, key=distance)
        return nearest if nearest in self._members else None, by_pool[nearest]

    def _selected_by(self, pod: Pod) -> PoolKey | None:
        """The only pool whose nodes the pod selects or, of several, the only one it tolerates."""
        spec = pod.spec
        alike = tuple(spec.node_selector.items()), required_node_affinity(pod), spec.tolerations
        if alike not in self._selected:
            nodes = self._state.nodes
            matching = matching_nodes(pod, nodes)
            tolerated = matching & ~nodes.untolerated(spec.tolerations).has_hard
            choices = (self._pool_of_row[mask] for mask in (matching, tolerated))
            single = (pools[0] for pools in choices if len(pools) and (pools == pools[0]).all())
            self._selected[alike] = next((self._keys[pool] for pool in single), None)
        return self._selected[alike]


def _foreign(reasons: Iterable[PoolReason]) -> bool:
    return any(each.kind in _FOREIGN for each in reasons)


def _new_nodes(forecast: Forecast) -> Iterator[tuple[str, PoolKey]]:
    nodes: list[LaunchedNode | IncomingNode] = [*forecast.launches, *forecast.later]
    for each in (*nodes, *forecast.incoming):
        name = each.name if isinstance(each, IncomingNode) else each.node
        yield name, PoolKey(each.autoscaler, each.pool)
