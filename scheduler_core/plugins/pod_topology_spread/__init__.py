"""PodTopologySpread: spreads a workload's pods over zones, nodes or any other label."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Args, Filter, PreFilter, PreScore, Score
from scheduler_core.framework.results import MAX_SCORE, Blocker, Cause, Leeway, Scores
from scheduler_core.model.affinity import TopologySpreadConstraint
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import CORDON, HOSTNAME, Node, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import matches
from scheduler_core.model.text import counted, listed, place_text, place_word
from scheduler_core.model.workloads import ReplicaSet, ReplicationController, Service, StatefulSet
from scheduler_core.plugins.pod_topology_spread.constraints import (
    SYSTEM_DEFAULTS,
    SpreadConstraint,
    constraints_for,
    counted_pods,
    fully_labelled,
)
from scheduler_core.state.arrays import Ints, Mask, highest, lowest
from scheduler_core.versions.quirks import Quirk

_MISMATCH = "node(s) didn't match pod topology spread constraints"
SKEWED = Cause(_MISMATCH, "too uneven a spread by {} (maxSkew {})")
UNLABELLED = Cause(
    f"{_MISMATCH} (missing required label)", "no {} label to spread by", unresolvable=True
)

_NO_DOMAIN = 2**31
_DOMAINS_SHOWN = 6
_LEFT_OUT = -1


@dataclass(slots=True)
class SkewCounts:
    """One constraint's count of matching pods in each domain."""

    constraint: SpreadConstraint
    included: Mask
    domains: Ints
    """The codes of the domains that have an included node."""
    totals: Ints
    """The matching pods, by domain code."""
    self_match: int
    """1 if the pod counts itself."""
    change: Ints | None = None
    """How many matching pods a dry run has added on each node."""

    @property
    def too_few_domains(self) -> bool:
        return len(self.domains) < self.constraint.spec.min_domains


class SoftConstraints(NamedTuple):
    constraints: list[SpreadConstraint]
    system_default: bool
    """Only the system's defaults forgive a node for lacking a label."""


class SpreadArgs(Args, frozen=True):
    default_constraints: tuple[TopologySpreadConstraint, ...] = ()
    defaulting_type: Literal["System", "List"] = "System"


class PodTopologySpread(PreFilter, Filter, PreScore, Score):
    args_type = SpreadArgs
    purpose = "nodes and zones with fewer of the pod's siblings"
    wakes_on = (Node, Pod, Service, ReplicaSet, ReplicationController, StatefulSet)

    def __init__(self, args: SpreadArgs) -> None:
        super().__init__(args)
        _check(args)
        self._system = args.defaulting_type == "System"
        self._defaults = SYSTEM_DEFAULTS if self._system else args.default_constraints

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        own = pod.spec.topology_spread_constraints
        if event.kind is Node:
            return event.node_changed
        if event.kind is not Pod:
            return not own
        selectors = [c.label_selector.compiled() for c in own if c.label_selector] if own else [()]
        return any(
            other.namespace == pod.namespace and matches(selector, other.metadata.labels)
            for other in event.moved_pods
            for selector in selectors
        )

    def pre_filter(self, cycle: Cycle) -> list[SkewCounts] | None:
        constraints = constraints_for(cycle, self._defaults, "DoNotSchedule")
        if not constraints:
            return None
        labelled, found = fully_labelled(cycle, constraints), []
        for constraint in constraints:
            included, topology = labelled & constraint.included(cycle), constraint.topology
            selector = constraint.selector
            self_match = selector is not None and matches(selector, cycle.pod.metadata.labels)
            domains = topology.spanned(included).nonzero()[0]
            totals = topology.totals(constraint.counts * included)
            found.append(SkewCounts(constraint, included, domains, totals, int(self_match)))
        return found

    def recount(
        self, cycle: Cycle, data: list[SkewCounts], batch: PodBatch, sign: int
    ) -> list[SkewCounts]:
        return [_recounted(cycle, spread, batch, sign) for spread in data]

    def filter(self, cycle: Cycle, data: list[SkewCounts], nodes: Mask) -> list[Blocker]:
        return [blocker for spread in data for blocker in _blockers(cycle, spread)]

    def leeway(self, cycle: Cycle, data: list[SkewCounts]) -> Leeway | None:
        """The emptiest domain is always allowed. Two constraints may disagree on which it is."""
        spread = data[0]
        if len(data) > 1 or spread.too_few_domains:
            return None
        return Leeway(domains=np.where(spread.included, spread.constraint.topology.codes, -1))

    def pre_score(self, cycle: Cycle, nodes: Mask) -> SoftConstraints | None:
        constraints = constraints_for(cycle, self._defaults, "ScheduleAnyway")
        system_default = self._system and not cycle.pod.spec.topology_spread_constraints
        return SoftConstraints(constraints, system_default) if constraints else None

    def score(self, cycle: Cycle, data: SoftConstraints, nodes: Mask) -> Scores:
        constraints = data.constraints
        usable = cycle.nodes.all if data.system_default else fully_labelled(cycle, constraints)
        scored = nodes if usable is cycle.nodes.all else nodes & usable
        raw = np.zeros(len(cycle.nodes))
        counts = []
        for constraint in constraints:
            count, domains = _count(cycle, constraint, usable, scored)
            penalty = count * math.log(domains + 2)
            penalty += float(constraint.spec.max_skew - 1)
            if not constraint.topology.everywhere:
                penalty[~constraint.topology.labelled] = 0
            raw += penalty
            counts.append(count)
        raw += 0.5
        values = raw.astype(np.int64)
        if usable is not cycle.nodes.all:
            values[~usable] = _LEFT_OUT

        def detail(row: int) -> str:
            lacking = [c.spec.topology_key for c in constraints if not c.topology.labelled[row]]
            if not usable[row]:
                return f"has no {listed(lacking, joint='or')} label, which scores 0"
            places = [
                f"{count[row]} {place_text(c.spec.topology_key, c.topology.domain(row))}"
                + ("" if c.selector == constraints[0].selector else f" (with {c.selector_text})")
                for c, count in zip(constraints, counts, strict=True)
                if c.topology.labelled[row]
            ]
            return (
                f"{'default spreading of ' if data.system_default else ''}"
                f"pods with {constraints[0].selector_text}: "
                f"{listed(places) or 'no label to count by'}; "
                f"crowding {values[row]}, where the nodes range from {values[scored].min()} "
                f"to {values[scored].max()}"
            )

        return Scores(values, detail)

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        least, most = lowest(raw), highest(raw)
        if least == _LEFT_OUT:
            scores, kept = np.zeros_like(raw), raw != _LEFT_OUT
            if most != _LEFT_OUT:
                scores[kept] = self.normalize(cycle, raw[kept])
            return scores
        if not most:
            return raw + MAX_SCORE
        scores = most + least - raw
        scores *= MAX_SCORE
        scores //= most
        return scores


def _check(args: SpreadArgs) -> None:
    if args.default_constraints and args.defaulting_type == "System":
        raise InputError("must be List when there are defaultConstraints", field="defaultingType")
    seen = set()
    for index, constraint in enumerate(args.default_constraints):
        field = f"defaultConstraints[{index}]"
        if constraint.label_selector:
            problem = "must be left out: it is derived from each pod's Services and controller"
            raise InputError(problem, field=f"{field}.labelSelector")
        if (pair := (constraint.topology_key, constraint.when_unsatisfiable)) in seen:
            raise InputError("repeats an earlier topologyKey and whenUnsatisfiable", field=field)
        seen.add(pair)


def _recounted(cycle: Cycle, spread: SkewCounts, batch: PodBatch, sign: int) -> SkewCounts:
    constraint = spread.constraint
    if constraint.selector is None:
        return spread
    selector = counted_pods(cycle.pod, constraint.selector)
    moved = batch.count(selector) if constraint.selector else cycle.nodes.zeros
    loosely = batch.count(selector._replace(skip_terminating=False))
    if (loosely != moved).any() and cycle.mirrors(Quirk.UNCOUNTED_PODS_DISCOUNTED):
        moved = loosely
    change = sign * moved * spread.included
    return replace(spread, change=change if spread.change is None else spread.change + change)


def _blockers(cycle: Cycle, spread: SkewCounts) -> list[Blocker]:
    spec, topology = spread.constraint.spec, spread.constraint.topology
    count = spread.totals[topology.codes]
    if spread.change is not None:
        count = count + spread.change
    least = _global_minimum(spread, count)
    skew = count + spread.self_match - least
    skewed = topology.labelled & (skew > spec.max_skew)
    key = spec.topology_key
    facts = (place_word(key), spec.max_skew)
    return [
        Blocker(UNLABELLED, ~topology.labelled, (key,), partial(_why_unlabelled, key)),
        Blocker(SKEWED, skewed, facts, partial(_why_skewed, cycle, spread, count, skew)),
    ]


def _global_minimum(spread: SkewCounts, count: Ints) -> Ints | int:
    """The count in the emptiest domain, as each node sees it."""
    if spread.too_few_domains:
        return 0
    totals = spread.totals[spread.domains]
    if spread.change is None:
        return lowest(totals)
    # A dry run changes only a node's own domain, so the minimum is there or in the emptiest other.
    least, second = np.partition(np.append(totals, _NO_DOMAIN), 1)[:2]
    emptiest = spread.domains[totals.argmin()]
    others = np.where(spread.constraint.topology.codes == emptiest, second, least)
    return np.where(spread.included, np.minimum(others, count), least)


def _why_unlabelled(key: str, row: int) -> str:
    return f"has no {key} label, so the pod's DoNotSchedule spread constraint rules it out"


def _why_skewed(cycle: Cycle, spread: SkewCounts, count: Ints, skew: Ints, row: int) -> str:
    constraint = spread.constraint
    spec, topology = constraint.spec, constraint.topology
    order = spread.domains[np.argsort(spread.totals[spread.domains], kind="stable")]
    counts = [f"{topology.domains[c]}: {spread.totals[c]}" for c in order[:_DOMAINS_SHOWN]]
    if len(order) > _DOMAINS_SHOWN:
        counts.append(f"{len(order) - _DOMAINS_SHOWN:,} more")
    text = (
        f"{topology.domain(row)} would have {counted(int(count[row]) + spread.self_match, 'pod')} "
        f"with {constraint.selector_text}, a skew of {skew[row]} where maxSkew is {spec.max_skew} "
        f"(now {', '.join(counts) or 'no domain counts'})"
    )
    if keys := [key for key in spec.match_label_keys if key in cycle.pod.metadata.labels]:
        text += f"; matchLabelKeys leaves out pods with another {listed(keys, joint='or')}"
    if spread.too_few_domains:
        return (
            f"{text}; with {counted(len(order), 'domain')} and minDomains {spec.min_domains}, "
            "the skew is measured from 0"
        )
    return text + _why_emptiest_stays_empty(cycle, spread, int(order[0]))


def _why_emptiest_stays_empty(cycle: Cycle, spread: SkewCounts, code: int) -> str:
    """The classic surprise: a domain that cannot take the pod still sets the minimum."""
    topology = spread.constraint.topology
    members = (topology.codes == code) & spread.included
    tolerations = cycle.tolerations
    tainted = cycle.nodes.untolerated(tolerations).has_hard
    cordoned = cycle.nodes.none if is_tolerated(CORDON, tolerations) else cycle.nodes.cordoned
    # A cordon brings its own taint, which is not worth a second mention.
    closed = {"cordoned": cordoned, "tainted": tainted & ~cordoned}
    if (members & ~tainted & ~cordoned).any():
        return ""
    how = listed((word for word, mask in closed.items() if mask[members].any()), joint="and")
    text = f"; {topology.domains[code]} is {how} but still counts as the emptiest"
    if tainted[members].all():
        text += ", since nodeTaintsPolicy is not Honor"
    return text


def _count(
    cycle: Cycle, constraint: SpreadConstraint, usable: Mask, scored: Mask
) -> tuple[Ints, int]:
    """The matching pods in each node's domain, and how many domains the scored nodes span."""
    if constraint.spec.topology_key == HOSTNAME:
        count = cycle.nodes.zeros if cycle.nodes_look_empty else constraint.counts
        return count, int(np.count_nonzero(scored))
    topology = constraint.topology
    count = constraint.counts
    for mask in (usable, constraint.included(cycle)):
        if mask is not cycle.nodes.all:
            count = count * mask
    totals, spanned = topology.totals(count), topology.spanned(scored)
    if (blank := topology.code_of.get("")) is not None:
        # An empty value and a missing label are one domain here.
        for column in (totals, spanned):
            column[blank], column[-1] = column[blank] + column[-1], 0
    return totals[topology.codes], int(np.count_nonzero(spanned))
