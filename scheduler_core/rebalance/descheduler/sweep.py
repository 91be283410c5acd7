"""One strategy's pass over a cluster, and the ledger that all passes share."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from scheduler_core.disruption.check import PREFER_NO_EVICTION
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.selectors import Selector, matches
from scheduler_core.model.text import counted
from scheduler_core.rebalance.descheduler.arguments import Choice
from scheduler_core.rebalance.descheduler.default_evictor import Evictor
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import PodInfo


class Goal(Protocol):
    """A strategy's own measure. It remembers no state, so it can also judge a later one."""

    def objection(self, state: ClusterState, pod: Pod, node: str) -> str:
        """Why it would not help if the pod went from its node to this one. Empty if it would.

        `state` has the pod where it is. The answer is a clause, such as "n2 would be overused".
        """


@dataclass(frozen=True)
class Candidate:
    pod: Pod
    profile: str
    strategy: str
    reason: str
    """A clause with the facts, such as "n1 is overused: 85% of its CPU, against 60%"."""


@dataclass(frozen=True)
class Spared:
    """A pod that a strategy had its eye on, and left."""

    pod: Pod
    strategy: str
    reason: str
    """A clause that pods in the same plight share, such as "it belongs to a DaemonSet"."""


@dataclass
class Selection:
    candidates: list[Candidate] = field(default_factory=list)
    """In the descheduler's order. A pod is here once at most."""
    spared: list[Spared] = field(default_factory=list)
    """A pod is here once at most, and never if it is a candidate."""
    findings: list[tuple[str, str]] = field(default_factory=list)
    """For each strategy that ran: its name, and a sentence on what it saw or why it chose none."""


_QOS_ORDER = {"BestEffort": 0, "Burstable": 1, "Guaranteed": 2}


class Limits(NamedTuple):
    per_node: int | None
    per_namespace: int | None
    total: int | None


class Scope(NamedTuple):
    """The pods that a strategy is told to look at."""

    namespaces: Choice
    labels: Selector = ()

    def exclusion(self, pod: Pod) -> str:
        if not self.namespaces.admits(pod.namespace):
            return "the strategy leaves its namespace out"
        if not matches(self.labels, pod.metadata.labels):
            return "it does not match the strategy's labelSelector"
        return ""


class Ledger:
    def __init__(self, limits: Limits) -> None:
        self.candidates: dict[str, Candidate] = {}
        self.spared: dict[str, Spared] = {}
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

    def add(self, candidate: Candidate) -> None:
        pod = candidate.pod
        self.candidates[pod.key] = candidate
        self.spared.pop(pod.key, None)
        self._on_node[pod.spec.node_name] += 1
        self._in_namespace[pod.namespace] += 1


@dataclass
class Sweep:
    state: ClusterState
    now: datetime
    nodes: Mask
    """Those that take part."""
    profile: str
    strategy: str
    scope: Scope
    evictor: Evictor
    ledger: Ledger
    _taken: set[str] = field(default_factory=set)
    _spared: dict[str, str] = field(default_factory=dict)

    def placed(self, nodes: Mask | None = None) -> Iterator[PodInfo]:
        """The unfinished pods, by node and then by name, so that equal clusters answer alike."""
        for row in rows_of(self.nodes if nodes is None else self.nodes & nodes):
            yield from sorted(self.state.pods.on(row), key=lambda info: info.key)

    def bound(self) -> list[Pod]:
        """The pods on the nodes that take part, finished ones too, in no order."""
        names = {self.state.nodes.names[row] for row in rows_of(self.nodes)}
        return [pod for pod in self.state.objects.of(Pod).values() if pod.spec.node_name in names]

    def protection(self, pod: Pod) -> str:
        return self.scope.exclusion(pod) or self.evictor.protection(pod)

    def offer(self, pod: Pod, reason: str) -> bool:
        """Selects the pod, or else spares it. One that an earlier strategy has counts as taken."""
        why_not = self.protection(pod) or self.evictor.late_objection(pod)
        if not why_not and not self.has(pod):
            why_not = self.ledger.limit_reached(pod)
            if not why_not:
                self.ledger.add(Candidate(pod, self.profile, self.strategy, reason))
        if why_not:
            self.spare(pod, why_not)
        else:
            self._taken.add(pod.key)
        return not why_not

    def has(self, pod: Pod) -> bool:
        return pod.key in self.ledger.candidates

    def spare(self, pod: Pod, reason: str) -> None:
        self._spared.setdefault(pod.key, reason)
        if not self.has(pod) and pod.key not in self.ledger.spared:
            self.ledger.spared[pod.key] = Spared(pod, self.strategy, reason)

    def finding(self, facts: str) -> str:
        """The facts, and what came of them."""
        reasons = Counter(why for key, why in self._spared.items() if key not in self._taken)
        taken, spared = len(self._taken), reasons.total()
        if taken:
            ours = self.profile, self.strategy
            chosen = map(self.ledger.candidates.__getitem__, self._taken)
            earlier = sum((each.profile, each.strategy) != ours for each in chosen)
            rest = f", {earlier:,} of them already," if earlier else ""
            rest = f"{rest} and {spared:,} spared" if spared else rest.removesuffix(",")
            return f"{facts}; {some(taken, 'pod', 'is', 'are')} selected{rest}."
        if not spared:
            return f"{facts}, but no pod is selected."
        why, times = reasons.most_common(1)[0]
        which = "" if spared == 1 else "each " if times == spared else "most often "
        return f"{facts}; no pod is selected and {spared:,} spared, {which}because {why}."


def some(number: int, noun: str, singular: str, plural: str) -> str:
    """A counted subject and its verb: `1 pod has`, `2 pods have`."""
    return f"{counted(number, noun)} {singular if number == 1 else plural}"


def least_important_first(info: PodInfo) -> tuple[int, int, bool, str]:
    pod = info.pod
    quality = _QOS_ORDER.get(pod.status.qos_class or _qos_class(pod), 1)
    return info.priority, quality, PREFER_NO_EVICTION in pod.metadata.annotations, info.key


def _qos_class(pod: Pod) -> str:
    """For a pod that has not been through an API server."""
    parts = [c.resources for c in pod.spec.containers + pod.spec.init_containers]
    amounts = [
        [side[resource].milli if resource in side else 0 for side in (part.requests, part.limits)]
        for part in ([pod.spec.resources] if pod.spec.resources else parts)
        for resource in (CPU, MEMORY)
    ]
    if not any(map(any, amounts)):
        return "BestEffort"
    return "Guaranteed" if all(0 < request == limit for request, limit in amounts) else "Burstable"
