"""A topology spread constraint as the descheduler sees it, and what a move does to one."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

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
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo


class Rule(NamedTuple):
    """Equal for all the pods that ask for the same."""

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
            mask &= ~nodes.untolerated(self.tolerations).barred
        return mask

    def domains(self, nodes: NodeTable, among: Mask, counts: Ints) -> Mask:
        """By code: those with an eligible node, or with a pod. The last code is no domain."""
        present = counts > 0
        present[nodes.labels.topology(self.key).codes[among & self.eligible(nodes)]] = True
        present[-1] = False
        return present

    def place(self, nodes: NodeTable, code: int) -> str:
        domain = nodes.labels.topology(self.key).domains[code]
        return domain if self.key == HOSTNAME else f"{place_word(self.key)} {domain}"

    @property
    def whom(self) -> str:
        return f"with {selector_text(self.pods.labels)}"


def rules_of(pod: Pod) -> Iterator[Rule]:
    """One without a selector counts no pod, and so always holds."""
    for spec in pod.spec.topology_spread_constraints:
        if (selector := own_selector(spec, pod)) is not None:
            by_labels = spec.node_affinity_policy == "Honor"
            yield Rule(
                PodSelector(frozenset([pod.namespace]), selector, skip_terminating=True),
                spec.topology_key,
                spec.max_skew,
                spec.when_unsatisfiable,
                equalities(pod.spec.node_selector) if by_labels else (),
                required_node_affinity(pod) if by_labels else None,
                pod.spec.tolerations if spec.node_taints_policy == "Honor" else None,
            )


class _Standing:
    """One rule's counts. While it is broken, its measure is the sum of their squares."""

    def __init__(self, rule: Rule, state: ClusterState, source: int, nodes: Mask) -> None:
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
            return f"it would stay in {rule.place(nodes, code)}"
        if not self._present[code]:
            return f"{nodes.names[row]} is in no {place_word(rule.key)} that its spread counts"
        there = (
            f"{rule.place(nodes, code)} would have {counted(int(self._counts[code]) + 1, 'pod')}"
        )
        here = f"{rule.place(nodes, self._source)} has {self._counts[self._source]}"
        return f"{there} {rule.whom}, where {here}"


class Skew:
    """All the rules that count a pod, protected pods included. Hard ones outweigh soft ones."""

    def __init__(
        self, state: ClusterState, info: PodInfo, nodes: Mask, actions: Container[str]
    ) -> None:
        self._state, self._info, self._nodes, self._actions = state, info, nodes, actions
        self._own = self._standings(rules_of(info.pod))

    def objection(self, row: int) -> str:
        standings = self._own or self._borrowed
        if not any(standing.is_broken for standing in standings):
            return "its spread is within maxSkew as things stand, counting every pod"
        for action in ("DoNotSchedule", "ScheduleAnyway"):
            level = [standing for standing in standings if standing.rule.action == action]
            if worse := next((standing for standing in level if standing.worsens(row)), None):
                return worse.outcome(row)
            if any(standing.improves(row) for standing in level):
                return ""
        return next(standing for standing in standings if standing.is_broken).outcome(row)

    def harm(self, row: int) -> str:
        return next((standing.outcome(row) for standing in self._own if standing.worsens(row)), "")

    @cached_property
    def _borrowed(self) -> list[_Standing]:
        """A pod with no constraint is selected too, if another pod's constraint counts it."""
        return self._standings(self._state.objects.index(Pod, rules_of))

    def _standings(self, rules: Iterable[Rule]) -> list[_Standing]:
        source = self._state.nodes.row[self._info.pod.spec.node_name]
        standings = [
            _Standing(rule, self._state, source, self._nodes)
            for rule in rules
            if rule.action in self._actions and self._info.identity.is_selected(rule.pods)
        ]
        return [standing for standing in standings if standing.applies]
