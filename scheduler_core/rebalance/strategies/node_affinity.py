"""RemovePodsViolatingNodeAffinity: moves pods whose node no longer suits their node affinity."""

from datetime import datetime
from typing import Literal

from scheduler_core.model.affinity import PreferredNodeTerm
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted
from scheduler_core.plugins.common.node_selectors import matching_nodes, required_node_affinity
from scheduler_core.rebalance.descheduler.node_fit import NodeFit, node_rules_key
from scheduler_core.rebalance.descheduler.strategy_run import StrategyRun, counted_verb
from scheduler_core.rebalance.strategies.base import FilteredStrategy, MoveCheck, MovingStrategy
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.datastructures import LRUCache, distinct
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo

_Type = Literal[
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
]
_Terms = tuple[PreferredNodeTerm, ...]


class RemovePodsViolatingNodeAffinity(FilteredStrategy, MovingStrategy, frozen=True):
    node_affinity_type: tuple[_Type, ...] = ()

    def check(self) -> None:
        super().check()
        if not self.node_affinity_type:
            raise InputError("is required", field="nodeAffinityType")

    @property
    def kinds(self) -> list[str]:
        """`required`, `preferred` or both, in the policy's order."""
        return distinct(name.partition("During")[0] for name in self.node_affinity_type)

    def select(self, run: StrategyRun) -> str:
        fit, violations = NodeFit(run.state, run.nodes), _Violations(run)
        carriers, violating = set(), set()
        for kind in self.kinds:
            for info in run.active_pods():
                pod = info.pod
                if not (required_node_affinity(pod) if kind == "required" else _preferences(pod)):
                    continue
                carriers.add(info.key)
                reason = violations.unmet(pod) if kind == "required" else violations.outranked(pod)
                if not reason:
                    continue
                violating.add(info.key)
                if fit.fits_other_node(pod) or fit.fits_current_node(info):
                    run.try_select(pod, reason)
                else:
                    run.spare(pod, run.protection(pod) or "it fits no other node")
        rule = f"{' or '.join(self.kinds)} node affinity"
        if not carriers:
            return f"No running pod has a {rule}."
        among = f"Of {counted(len(carriers), 'pod')} with a {rule}"
        if not violating:
            return f"{among}, none is on the wrong node."
        return run.summary(
            f"{among}, {counted_verb(len(violating), 'pod', 'is', 'are')} on the wrong node"
        )

    def checker(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> MoveCheck:
        return _NodeAffinityCheck(self.kinds, state.nodes, info.pod)


def _preferences(pod: Pod) -> _Terms:
    affinity = pod.spec.affinity
    return affinity.node_affinity.preferred if affinity and affinity.node_affinity else ()


def _weights(nodes: NodeTable, terms: _Terms) -> Ints:
    return sum((t.weight * nodes.labels.matching_term(t.preference) for t in terms), nodes.zeros)


class _Violations:
    """Says how a pod's node violates its affinity, or "". Replicas share cached results."""

    def __init__(self, run: StrategyRun) -> None:
        self._nodes, self._eligible = run.state.nodes, run.nodes
        self._memo = LRUCache(1024)

    def unmet(self, pod: Pod) -> str:
        name = pod.spec.node_name
        wanted = self._memo.get(node_rules_key(pod), lambda: matching_nodes(pod, self._nodes))
        if wanted[self._nodes.row[name]]:
            return ""
        required = required_node_affinity(pod)
        if required and self._nodes.labels.matching_any(required)[self._nodes.row[name]]:
            return f"{name} does not match its nodeSelector"
        return f"{name} does not meet its required node affinity ({required})"

    def outranked(self, pod: Pod) -> str:
        """The pod need not fit the node that it prefers most."""
        terms, name = _preferences(pod), pod.spec.node_name
        weights, best = self._memo.get(terms, lambda: self._ranking(terms))
        own = weights[self._nodes.row[name]]
        if own >= weights[best]:
            return ""
        better = self._nodes.names[best]
        return f"its node affinity prefers {better} to {name}, by {weights[best]} to {own}"

    def _ranking(self, terms: _Terms) -> tuple[Ints, int]:
        weights = _weights(self._nodes, terms)
        return weights, int((weights * self._eligible).argmax())


class _NodeAffinityCheck:
    """Compares nodes by the pod's required affinity, then by the weight of its preferences."""

    def __init__(self, kinds: list[str], nodes: NodeTable, pod: Pod) -> None:
        self._names, self._source = nodes.names, nodes.row[pod.spec.node_name]
        self._wanted = matching_nodes(pod, nodes) if "required" in kinds else nodes.all
        self._preferences = _preferences(pod) if "preferred" in kinds else ()
        self._weights = _weights(nodes, self._preferences)

    def objection(self, row: int) -> str:
        source = self._source
        if not self._wanted[row]:
            return f"{self._names[row]} does not meet its required node affinity"
        if not self._wanted[source] or self._weights[row] > self._weights[source]:
            return ""
        if not self._preferences:
            return f"{self._names[source]} meets its node affinity now"
        return f"it does not prefer {self._names[row]} to {self._names[source]}"

    def harm(self, row: int) -> str:
        source = self._source
        if self._wanted[source] and self._weights[row] < self._weights[source]:
            return f"its node affinity prefers {self._names[source]} to {self._names[row]}"
        return ""
