"""RemovePodsViolatingInterPodAntiAffinity: moves pods away from pods that they must avoid."""

from collections import defaultdict
from datetime import datetime

from scheduler_core.model.selectors import PodSelector
from scheduler_core.model.text import counted
from scheduler_core.plugins.inter_pod_affinity.terms import NOBODY, same_place
from scheduler_core.rebalance.descheduler.arguments import IncludeExclude
from scheduler_core.rebalance.descheduler.node_fit import avoided_pods, required_anti_affinity
from scheduler_core.rebalance.descheduler.strategy_run import (
    PodFilter,
    StrategyRun,
    counted_verb,
    least_important_first,
)
from scheduler_core.rebalance.strategies.base import FilteredStrategy, MoveCheck, MovingStrategy
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import AffinityTerm, PodInfo


class RemovePodsViolatingInterPodAntiAffinity(FilteredStrategy, MovingStrategy, frozen=True):
    def select(self, run: StrategyRun) -> str:
        index = _ConflictIndex(run)
        carriers = [
            (info, row)
            for row in rows_of(run.nodes)
            for info in sorted(
                filter(required_anti_affinity, run.state.pods.on(row)), key=least_important_first
            )
        ]
        if not carriers:
            return "No running pod has a required anti-affinity."
        among = f"Of {counted(len(carriers), 'pod')} with a required anti-affinity"
        clashing = [(info, row) for info, row in carriers if index.conflict(info, row)]
        if not clashing:
            terms = (term for info, _ in carriers for term in required_anti_affinity(info))
            blind = any(term.namespace_selector is not None for term in terms)
            if blind or run.evictions.candidates or run.pod_filter != PodFilter(IncludeExclude()):
                return f"{among}, none clashes with a pod that the strategy counts."
            return f"{among}, none breaks it."
        for info, row in clashing:
            # Selecting one pod of a pair frees the other.
            if reason := index.conflict(info, row):
                run.try_select(info.pod, reason)
        return run.summary(f"{among}, {counted_verb(len(clashing), 'pod', 'breaks', 'break')} it")

    def checker(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> MoveCheck:
        return _AntiAffinityCheck(state, info)


class _ConflictIndex:
    """The pods that each term selects, by topology domain. Pods to be evicted do not count."""

    def __init__(self, run: StrategyRun) -> None:
        self._run = run
        self._found: dict[tuple[PodSelector, str], dict[int, list[PodInfo]]] = {}

    def conflict(self, info: PodInfo, row: int) -> str:
        for term in required_anti_affinity(info):
            key = avoided_pods(info.pod, term), term.topology_key
            if key not in self._found:
                self._found[key] = self._by_domain(*key)
            code = self._run.state.nodes.labels.topology(term.topology_key).codes[row]
            others = self._found[key].get(code, [])
            while others and self._run.is_selected(others[-1].pod):
                others.pop()
            for other in reversed(others):
                # The descheduler tells pods apart by name alone.
                if other.pod.name != info.pod.name and not self._run.is_selected(other.pod):
                    place = same_place(term.topology_key)
                    return f"its anti-affinity forbids being {place} as {other.key}"
        return ""

    def _by_domain(self, selector: PodSelector, key: str) -> dict[int, list[PodInfo]]:
        run, nodes = self._run, self._run.state.nodes
        topology, found = nodes.labels.topology(key), defaultdict(list)
        counted = run.nodes & topology.labelled
        for info in sorted(run.state.pods.holders(selector), key=lambda info: info.key):
            row = nodes.row.get(info.pod.spec.node_name)
            if row is not None and counted[row] and not run.pod_filter.exclusion(info.pod):
                found[topology.codes[row]].append(info)
        return found


class _AntiAffinityCheck:
    """The nodes where the pod's terms are violated, as the scheduler reads them."""

    def __init__(self, state: ClusterState, info: PodInfo) -> None:
        nodes = state.nodes
        self._names, self._source = nodes.names, nodes.row[info.pod.spec.node_name]
        self._broken = nodes.none
        for term in required_anti_affinity(info):
            selector = _scheduler_selector(state, term)
            counts = state.pods.count(selector).copy()
            counts[self._source] -= info.is_selected(selector)
            self._broken = self._broken | (
                nodes.labels.topology(term.topology_key).share(counts) > 0
            )

    def objection(self, row: int) -> str:
        if not self._broken[self._source]:
            return f"its anti-affinity holds on {self._names[self._source]} as things stand"
        return (
            f"it would break its anti-affinity on {self._names[row]} too"
            if self._broken[row]
            else ""
        )

    def harm(self, row: int) -> str:
        """The scheduler never places a pod against a required term."""
        return ""


def _scheduler_selector(state: ClusterState, term: AffinityTerm) -> PodSelector:
    by_label = term.namespace_selector
    if term.selector is None:
        return NOBODY
    if by_label == ():
        return PodSelector(None, term.selector, skip_terminating=True)
    more = state.namespaces_matching(by_label) if by_label else frozenset()
    return PodSelector(term.namespaces | more, term.selector, skip_terminating=True)
