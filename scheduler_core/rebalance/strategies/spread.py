"""RemovePodsViolatingTopologySpreadConstraint: moves pods out of domains that have too many."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from math import ceil
from typing import ClassVar, Literal

import numpy as np

from scheduler_core.disruption.check import PREFER_NO_EVICTION
from scheduler_core.model.text import counted
from scheduler_core.rebalance.descheduler.node_fit import Fit
from scheduler_core.rebalance.descheduler.sweep import Sweep, some
from scheduler_core.rebalance.strategies.base import Filtered, Measure, MovingStrategy
from scheduler_core.rebalance.strategies.spread_rules import Rule, Skew, rules_of
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo

_Verdict = Literal["holds", "broken", "seems broken"]


class RemovePodsViolatingTopologySpreadConstraint(Filtered, MovingStrategy, frozen=True):
    point: ClassVar[Literal["deschedule", "balance"]] = "balance"

    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    topology_balance_node_fit: bool = True

    @property
    def actions(self) -> tuple[str, ...]:
        return self.constraints or ("DoNotSchedule",)

    def select(self, sweep: Sweep) -> str:
        rules, ignored = self._rules(sweep)
        verdicts = Counter(self._balance(sweep, rule, active) for rule, active in rules.items())
        if verdicts["broken"] or verdicts["seems broken"]:
            broken, seeming = verdicts["broken"], verdicts["seems broken"]
            subject = f"{broken:,} are" if broken > 1 else f"{broken or 'none'} is"
            facts = f"Of {counted(len(rules), 'spread constraint')}, {subject} broken"
            if seeming:
                facts += f", and {seeming:,} taken as broken since only evictable pods are counted"
            return sweep.finding(facts)
        kind = f"{self.actions[0]} spread constraint" if ignored else "spread constraint"
        if rules:
            return f"{some(len(rules), kind, 'is', 'are')} in use, and none is broken."
        if ignored:
            return f"No running pod has a {kind}, and the strategy ignores the other kind."
        return "No running pod has a spread constraint that selects pods."

    def measure(self, state: ClusterState, info: PodInfo, nodes: Mask) -> Measure:
        return Skew(state, info, nodes, self.actions)

    def _rules(self, sweep: Sweep) -> tuple[dict[Rule, bool], bool]:
        """Each rule and whether an evictable pod has it; and whether any is of the other kind."""
        rules: dict[Rule, bool] = {}
        ignored = False
        for info in sweep.placed():
            for rule in rules_of(info.pod):
                if rule.action not in self.actions:
                    ignored = True
                elif not rules.get(rule):
                    rules[rule] = not sweep.protection(info.pod)
        return rules, ignored

    def _balance(self, sweep: Sweep, rule: Rule, active: bool) -> _Verdict:
        """The descheduler counts and balances only the evictable pods."""
        everyone = _Domains(sweep, rule, list(sweep.state.pods.holders(rule.pods)))
        why_not = {info.key: sweep.protection(info.pod) for info in everyone.infos}
        domains = everyone
        if any(why_not.values()):
            domains = _Domains(sweep, rule, [i for i in everyone.infos if not why_not[i.key]])
            for info in everyone.crowded():
                if why_not[info.key]:
                    sweep.spare(info.pod, why_not[info.key])
        if acting := active and domains.is_broken:
            self._transfer(sweep, rule, domains, partial=domains is not everyone)
        return "broken" if everyone.is_broken else "seems broken" if acting else "holds"

    def _transfer(self, sweep: Sweep, rule: Rule, domains: "_Domains", *, partial: bool) -> None:
        nodes, sizes = sweep.state.nodes, domains.sizes
        wanting = (sizes < domains.mean)[nodes.labels.topology(rule.key).codes]
        fit = Fit(sweep.state, sweep.nodes & rule.eligible(nodes) & wanting)
        queues: dict[int, Iterator[PodInfo]] = {}
        for upper, lower, number in domains.transfers():
            if upper not in queues:
                queues[upper] = iter(
                    sorted(domains.pods[upper], key=lambda i: _order(sweep, fit, i))
                )
            held = counted(int(sizes[upper]), "evictable pod" if partial else "pod")
            there = f"{rule.place(nodes, upper)} has {held} {rule.whom}"
            lacking = f"{rule.place(nodes, lower)} has {sizes[lower]}"
            reason = f"{there} and {lacking}, against a maxSkew of {rule.max_skew}"
            for info in islice(queues[upper], number):
                if self.topology_balance_node_fit and not fit.elsewhere(info.pod):
                    sweep.spare(info.pod, "it fits no node where there are too few of its kind")
                else:
                    sweep.offer(info.pod, reason)


def _order(sweep: Sweep, fit: Fit, info: PodInfo) -> tuple[bool, bool, int, bool, bool, str]:
    """The descheduler means to take the lowest priority first, but takes the highest."""
    pod, affinity = info.pod, info.pod.spec.affinity
    choosy = bool(pod.spec.node_selector or (affinity and affinity.node_affinity))
    reluctant = PREFER_NO_EVICTION in pod.metadata.annotations
    return not fit.elsewhere(pod), choosy, -info.priority, not sweep.has(pod), reluctant, info.key


class _Domains:
    """Some pods, by the code of their domain."""

    def __init__(self, sweep: Sweep, rule: Rule, infos: list[PodInfo]) -> None:
        nodes, self._max_skew = sweep.state.nodes, rule.max_skew
        topology = nodes.labels.topology(rule.key)
        counting = sweep.nodes & topology.labelled
        self.infos: list[PodInfo] = []
        self.pods: dict[int, list[PodInfo]] = defaultdict(list)
        for info in sorted(infos, key=lambda info: info.key):
            row = nodes.row.get(info.pod.spec.node_name)
            if row is not None and counting[row]:
                self.infos.append(info)
                self.pods[int(topology.codes[row])].append(info)
        self.sizes = np.zeros(len(topology.domains) + 1, dtype=np.int64)
        self.sizes[list(self.pods)] = [len(pods) for pods in self.pods.values()]
        self._codes = np.flatnonzero(rule.domains(nodes, sweep.nodes, self.sizes))
        self.mean = len(self.infos) / max(len(self._codes), 1)
        self._least = int(self.sizes[self._codes].min(initial=len(self.infos)))
        self.is_broken = bool(self.sizes.max() - self._least > rule.max_skew)

    def crowded(self) -> Iterator[PodInfo]:
        for pods in self.pods.values():
            if len(pods) - self._least > self._max_skew:
                yield from pods

    def transfers(self) -> Iterator[tuple[int, int, int]]:
        """From which domain, to which, and how many pods, working inwards from both ends."""
        codes = self._codes[np.argsort(self.sizes[self._codes], kind="stable")]
        sizes, mean = self.sizes[codes], self.mean
        low, high = 0, len(codes) - 1
        while low < high:
            if sizes[high] <= mean:
                high -= 1
            upper, lower = int(sizes[high]), int(sizes[low])
            number = ceil(min(upper - mean, mean - lower, (upper - lower - self._max_skew) / 2))
            if number > 0:
                yield int(codes[high]), int(codes[low]), number
                sizes[high] -= number
                sizes[low] += number
            elif lower == self.sizes[codes[low]]:
                # It has been given nothing, and the domains after it are no smaller.
                return
            else:
                low += 1
