"""RemovePodsViolatingTopologySpreadConstraint: moves pods out of domains that have too many."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import islice
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from scheduler_core.disruption.check import PREFER_NO_EVICTION
from scheduler_core.model.node import HOSTNAME, Toleration
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import (
    NodeSelector,
    PodSelector,
    Selector,
    equalities,
    selector_text,
)
from scheduler_core.model.text import counted, place_word
from scheduler_core.plugins.common.node_selectors import required_node_affinity
from scheduler_core.plugins.pod_topology_spread.constraints import own_selector
from scheduler_core.rebalance.descheduler.node_fit import NodeFit
from scheduler_core.rebalance.descheduler.strategy_run import StrategyRun, counted_verb
from scheduler_core.rebalance.strategies.base import FilteredStrategy, MoveCheck, MovingStrategy
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo


class _SpreadRule(NamedTuple):
    """A topology spread constraint as the descheduler sees it. Replicas have equal rules."""

    pods: PodSelector
    key: str
    max_skew: int
    action: str
    node_labels: Selector
    node_affinity: NodeSelector | None
    tolerations: tuple[Toleration, ...] | None
    """None if taints are ignored."""

    def eligible(self, nodes: NodeTable) -> Mask:
        mask = nodes.labels.topology(self.key).labelled & nodes.labels.matching(self.node_labels)
        if self.node_affinity is not None:
            mask &= nodes.labels.matching_any(self.node_affinity)
        if self.tolerations is not None:
            mask &= ~nodes.untolerated(self.tolerations).has_hard
        return mask

    def domains(self, nodes: NodeTable, among: Mask, counts: Ints) -> Mask:
        """A mask by domain code: has an eligible node or a pod. The last code means no domain."""
        present = counts > 0
        present[nodes.labels.topology(self.key).codes[among & self.eligible(nodes)]] = True
        present[-1] = False
        return present

    def domain_name(self, nodes: NodeTable, code: int) -> str:
        domain = nodes.labels.topology(self.key).domains[code]
        return domain if self.key == HOSTNAME else f"{place_word(self.key)} {domain}"

    @property
    def selector_phrase(self) -> str:
        return f"with {selector_text(self.pods.labels)}"


def _rules_of(pod: Pod) -> Iterator[_SpreadRule]:
    """Skips constraints without a selector, which count no pod and so always hold."""
    for spec in pod.spec.topology_spread_constraints:
        if (selector := own_selector(spec, pod)) is not None:
            by_labels = spec.node_affinity_policy == "Honor"
            yield _SpreadRule(
                PodSelector(frozenset([pod.namespace]), selector, skip_terminating=True),
                spec.topology_key,
                spec.max_skew,
                spec.when_unsatisfiable,
                equalities(pod.spec.node_selector) if by_labels else (),
                required_node_affinity(pod) if by_labels else None,
                pod.spec.tolerations if spec.node_taints_policy == "Honor" else None,
            )


_Verdict = Literal["holds", "broken", "seems broken"]


class RemovePodsViolatingTopologySpreadConstraint(FilteredStrategy, MovingStrategy, frozen=True):
    point = "balance"

    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    topology_balance_node_fit: bool = True

    @property
    def actions(self) -> tuple[str, ...]:
        return self.constraints or ("DoNotSchedule",)

    def select(self, run: StrategyRun) -> str:
        rules, ignored = self._rules(run)
        verdicts = Counter(self._balance(run, rule, active) for rule, active in rules.items())
        if verdicts["broken"] or verdicts["seems broken"]:
            broken, seeming = verdicts["broken"], verdicts["seems broken"]
            subject = f"{broken:,} are" if broken > 1 else f"{broken or 'none'} is"
            facts = f"Of {counted(len(rules), 'spread constraint')}, {subject} broken"
            if seeming:
                facts += f", and {seeming:,} taken as broken since only evictable pods are counted"
            return run.summary(facts)
        kind = f"{self.actions[0]} spread constraint" if ignored else "spread constraint"
        if rules:
            return f"{counted_verb(len(rules), kind, 'is', 'are')} in use, and none is broken."
        if ignored:
            return f"No running pod has a {kind}, and the strategy ignores the other kind."
        return "No running pod has a spread constraint that selects pods."

    def checker(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> MoveCheck:
        return _SkewCheck(state, info, nodes, self.actions)

    def _rules(self, run: StrategyRun) -> tuple[dict[_SpreadRule, bool], bool]:
        """Each rule and whether an evictable pod has it; and whether any is of the other kind."""
        rules: dict[_SpreadRule, bool] = {}
        ignored = False
        for info in run.active_pods():
            for rule in _rules_of(info.pod):
                if rule.action not in self.actions:
                    ignored = True
                elif not rules.get(rule):
                    rules[rule] = not run.protection(info.pod)
        return rules, ignored

    def _balance(self, run: StrategyRun, rule: _SpreadRule, active: bool) -> _Verdict:
        """The descheduler counts and balances only the evictable pods."""
        everyone = _Domains(run, rule, list(run.state.pods.holders(rule.pods)))
        why_not = {info.key: run.protection(info.pod) for info in everyone.infos}
        domains = everyone
        if any(why_not.values()):
            domains = _Domains(run, rule, [i for i in everyone.infos if not why_not[i.key]])
            for info in everyone.crowded():
                if why_not[info.key]:
                    run.spare(info.pod, why_not[info.key])
        if acting := active and domains.is_broken:
            self._transfer(run, rule, domains, partial=domains is not everyone)
        return "broken" if everyone.is_broken else "seems broken" if acting else "holds"

    def _transfer(
        self, run: StrategyRun, rule: _SpreadRule, domains: "_Domains", *, partial: bool
    ) -> None:
        nodes, sizes = run.state.nodes, domains.sizes
        wanting = (sizes < domains.mean)[nodes.labels.topology(rule.key).codes]
        fit = NodeFit(run.state, run.nodes & rule.eligible(nodes) & wanting)
        queues: dict[int, Iterator[PodInfo]] = {}
        for upper, lower, number in domains.transfers():
            if upper not in queues:
                queues[upper] = iter(
                    sorted(domains.pods[upper], key=lambda i: _eviction_order(run, fit, i))
                )
            held = counted(int(sizes[upper]), "evictable pod" if partial else "pod")
            there = f"{rule.domain_name(nodes, upper)} has {held} {rule.selector_phrase}"
            lacking = f"{rule.domain_name(nodes, lower)} has {sizes[lower]}"
            reason = f"{there} and {lacking}, against a maxSkew of {rule.max_skew}"
            for info in islice(queues[upper], number):
                if self.topology_balance_node_fit and not fit.fits_other_node(info.pod):
                    run.spare(info.pod, "it fits no node where there are too few of its kind")
                else:
                    run.try_select(info.pod, reason)


def _eviction_order(
    run: StrategyRun, fit: NodeFit, info: PodInfo
) -> tuple[bool, bool, int, bool, bool, str]:
    """The descheduler means to take the lowest priority first, but takes the highest."""
    pod, affinity = info.pod, info.pod.spec.affinity
    has_node_rules = bool(pod.spec.node_selector or (affinity and affinity.node_affinity))
    prefers_no_eviction = PREFER_NO_EVICTION in pod.metadata.annotations
    return (
        not fit.fits_other_node(pod),
        has_node_rules,
        -info.priority,
        not run.is_selected(pod),
        prefers_no_eviction,
        info.key,
    )


class _Domains:
    """Pods grouped by the code of their topology domain."""

    def __init__(self, run: StrategyRun, rule: _SpreadRule, infos: list[PodInfo]) -> None:
        nodes, self._max_skew = run.state.nodes, rule.max_skew
        topology = nodes.labels.topology(rule.key)
        counting = run.nodes & topology.labelled
        self.infos: list[PodInfo] = []
        self.pods: dict[int, list[PodInfo]] = defaultdict(list)
        for info in sorted(infos, key=lambda info: info.key):
            row = nodes.row.get(info.pod.spec.node_name)
            if row is not None and counting[row]:
                self.infos.append(info)
                self.pods[int(topology.codes[row])].append(info)
        self.sizes = np.zeros(len(topology.domains) + 1, dtype=np.int64)
        self.sizes[list(self.pods)] = [len(pods) for pods in self.pods.values()]
        self._codes = np.flatnonzero(rule.domains(nodes, run.nodes, self.sizes))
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


class _RuleCounts:
    """One rule's pod counts by domain. A move helps if it lowers the sum of their squares."""

    def __init__(self, rule: _SpreadRule, state: ClusterState, source: int, nodes: Mask) -> None:
        self.rule, self._nodes = rule, state.nodes
        topology = state.nodes.labels.topology(rule.key)
        self._codes, self._source = topology.codes, int(topology.codes[source])
        self._counts = topology.totals(state.pods.count(rule.pods) * nodes)
        self._present = rule.domains(state.nodes, nodes, self._counts)
        self.applies = bool(self._present[self._source])
        counts = self._counts[self._present] if self.applies else np.zeros(1, dtype=np.int64)
        self._least = int(counts.min())
        self._most = int(counts.max())
        self.is_broken = self._most - self._least > rule.max_skew

    def improves(self, row: int) -> bool:
        code, here = self._codes[row], self._counts[self._source]
        return self.is_broken and bool(self._present[code] and self._counts[code] + 1 < here)

    def worsens(self, row: int) -> bool:
        code, here = self._codes[row], self._counts[self._source]
        if not self._present[code]:
            return True
        if code == self._source or self._counts[code] < here:
            return False
        most, least = max(self._most, self._counts[code] + 1), min(self._least, here - 1)
        return bool(most - least > self.rule.max_skew)

    def outcome(self, row: int) -> str:
        rule, nodes, code = self.rule, self._nodes, int(self._codes[row])
        if code == self._source:
            return f"it would stay in {rule.domain_name(nodes, code)}"
        if not self._present[code]:
            return f"{nodes.names[row]} is in no {place_word(rule.key)} that its spread counts"
        after = counted(int(self._counts[code]) + 1, "pod")
        there = f"{rule.domain_name(nodes, code)} would have {after}"
        here = f"{rule.domain_name(nodes, self._source)} has {self._counts[self._source]}"
        return f"{there} {rule.selector_phrase}, where {here}"


class _SkewCheck:
    """Checks every rule that counts the pod, with protected pods. Hard rules outweigh soft."""

    def __init__(
        self, state: ClusterState, info: PodInfo, nodes: Mask, actions: Container[str]
    ) -> None:
        self._state, self._info, self._nodes, self._actions = state, info, nodes, actions
        self._own = self._count_rules(_rules_of(info.pod))

    def objection(self, row: int) -> str:
        all_counts = self._own or self._from_other_pods
        if not any(counts.is_broken for counts in all_counts):
            return "its spread is within maxSkew as things stand, counting every pod"
        for action in ("DoNotSchedule", "ScheduleAnyway"):
            level = [counts for counts in all_counts if counts.rule.action == action]
            if worse := next((counts for counts in level if counts.worsens(row)), None):
                return worse.outcome(row)
            if any(counts.improves(row) for counts in level):
                return ""
        return next(counts for counts in all_counts if counts.is_broken).outcome(row)

    def harm(self, row: int) -> str:
        return next((counts.outcome(row) for counts in self._own if counts.worsens(row)), "")

    @cached_property
    def _from_other_pods(self) -> list[_RuleCounts]:
        """A pod with no constraint is selected too, if another pod's constraint counts it."""
        return self._count_rules(self._state.objects.index(Pod, _rules_of))

    def _count_rules(self, rules: Iterable[_SpreadRule]) -> list[_RuleCounts]:
        source = self._state.nodes.row[self._info.pod.spec.node_name]
        all_counts = [
            _RuleCounts(rule, self._state, source, self._nodes)
            for rule in rules
            if rule.action in self._actions and self._info.is_selected(rule.pods)
        ]
        return [counts for counts in all_counts if counts.applies]
