"""One run of a strategy over a cluster, and the eviction limits that all runs share."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from scheduler_core.disruption.check import PREFER_NO_EVICTION
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import qos_class
from scheduler_core.model.selectors import Selector, matches
from scheduler_core.model.text import counted
from scheduler_core.rebalance.descheduler.arguments import IncludeExclude
from scheduler_core.rebalance.descheduler.default_evictor import EvictorPlugin
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import PodInfo

_QOS_ORDER = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}


@dataclass(frozen=True)
class EvictionCandidate:
    """A pod that a strategy selected for eviction."""

    pod: Pod
    profile: str
    strategy: str
    reason: str
    """A clause with the facts, such as "n1 is overused: 85% of its CPU, against 60%"."""


class ProtectedPod(ResultStruct, frozen=True):
    """A pod that a strategy considered but did not select."""

    pod: str
    node: str
    strategy: str
    why: str
    """A clause that pods can be grouped by, such as "it belongs to a DaemonSet"."""


class PolicyLimits(NamedTuple):
    """The policy's maxNoOfPodsToEvictPerNode, PerNamespace and Total."""

    per_node: int | None
    per_namespace: int | None
    total: int | None


class PodFilter(NamedTuple):
    """A strategy's namespaces and labelSelector."""

    namespaces: IncludeExclude
    labels: Selector = ()

    def exclusion(self, pod: Pod) -> str:
        if not self.namespaces.admits(pod.namespace):
            return "the strategy leaves its namespace out"
        if not matches(self.labels, pod.metadata.labels):
            return "it does not match the strategy's labelSelector"
        return ""


class EvictionTracker:
    """Records the selected pods and enforces the limits, like the descheduler's PodEvictor."""

    def __init__(self, limits: PolicyLimits) -> None:
        self.candidates: dict[str, EvictionCandidate] = {}
        self.spared: dict[str, ProtectedPod] = {}
        self._limits = limits
        self._on_node: Counter[str] = Counter()
        self._in_namespace: Counter[str] = Counter()

    def limit_reached(self, pod: Pod) -> str:
        limits = self._limits
        for limit, used, where in (
            (limits.total, len(self.candidates), "in all"),
            (limits.per_node, self._on_node[pod.spec.node_name], "a node"),
            (limits.per_namespace, self._in_namespace[pod.namespace], "a namespace"),
        ):
            if limit is not None and used >= limit:
                return f"the policy allows {counted(limit, 'eviction')} {where}"
        return ""

    def add(self, candidate: EvictionCandidate) -> None:
        pod = candidate.pod
        self.candidates[pod.key] = candidate
        self.spared.pop(pod.key, None)
        self._on_node[pod.spec.node_name] += 1
        self._in_namespace[pod.namespace] += 1


@dataclass
class StrategyRun:
    """What a strategy sees while it runs, and where it reports the pods that it selects."""

    state: ClusterState
    now: datetime
    nodes: Mask
    """The nodes that are Ready and match the policy's nodeSelector."""
    profile: str
    strategy: str
    pod_filter: PodFilter
    evictor: EvictorPlugin
    evictions: EvictionTracker
    _selected: set[str] = field(default_factory=set)
    _spared: dict[str, str] = field(default_factory=dict)

    def active_pods(self, nodes: Mask | None = None) -> Iterator[PodInfo]:
        """The unfinished pods, sorted by node and name so that results are deterministic."""
        for row in rows_of(self.nodes if nodes is None else self.nodes & nodes):
            yield from sorted(self.state.pods.on(row), key=lambda info: info.key)

    def bound_pods(self) -> list[Pod]:
        """All pods on the run's nodes, including finished ones, in no order."""
        names = {self.state.nodes.names[row] for row in rows_of(self.nodes)}
        return [pod for pod in self.state.objects.of(Pod).values() if pod.spec.node_name in names]

    def protection(self, pod: Pod) -> str:
        return self.pod_filter.exclusion(pod) or self.evictor.protection(pod)

    def why_spared(self, pod: Pod) -> str:
        """Its protection, or why PreEvictionFilter rejects it, or ""."""
        return self.protection(pod) or self.evictor.pre_eviction_filter(pod)

    def try_select(self, pod: Pod, reason: str) -> bool:
        """Selects or spares the pod. Also true if an earlier strategy selected it."""
        why_not = self.why_spared(pod)
        if not why_not and not self.is_selected(pod):
            why_not = self.evictions.limit_reached(pod)
            if not why_not:
                self.evictions.add(EvictionCandidate(pod, self.profile, self.strategy, reason))
        if why_not:
            self.spare(pod, why_not)
        else:
            self._selected.add(pod.key)
        return not why_not

    def is_selected(self, pod: Pod) -> bool:
        return pod.key in self.evictions.candidates

    def spare(self, pod: Pod, reason: str) -> None:
        self._spared.setdefault(pod.key, reason)
        if not self.is_selected(pod) and pod.key not in self.evictions.spared:
            node = pod.spec.node_name
            self.evictions.spared[pod.key] = ProtectedPod(pod.key, node, self.strategy, reason)

    def summary(self, facts: str) -> str:
        """A sentence: the facts, then how many pods were selected and spared."""
        reasons = Counter(why for key, why in self._spared.items() if key not in self._selected)
        selected, spared = len(self._selected), reasons.total()
        if selected:
            ours = self.profile, self.strategy
            chosen = map(self.evictions.candidates.__getitem__, self._selected)
            earlier = sum((each.profile, each.strategy) != ours for each in chosen)
            rest = f", {earlier:,} of them already," if earlier else ""
            rest = f"{rest} and {spared:,} spared" if spared else rest.removesuffix(",")
            return f"{facts}; {counted_verb(selected, 'pod', 'is', 'are')} selected{rest}."
        if not spared:
            return f"{facts}, but no pod is selected."
        why, times = reasons.most_common(1)[0]
        which = "" if spared == 1 else "each " if times == spared else "most often "
        return f"{facts}; no pod is selected and {spared:,} spared, {which}because {why}."


def counted_verb(number: int, noun: str, singular: str, plural: str) -> str:
    """A counted subject and its verb: `1 pod has`, `2 pods have`."""
    return f"{counted(number, noun)} {singular if number == 1 else plural}"


def least_important_first(info: PodInfo) -> tuple[int, int, bool, str]:
    """The sort key for evictions: by priority, then by QoS class."""
    pod = info.pod
    quality = _QOS_ORDER.get(pod.status.qos_class or qos_class(pod.spec), 1)
    return info.priority, quality, PREFER_NO_EVICTION in pod.metadata.annotations, info.key
