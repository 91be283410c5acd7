"""DoNotSchedule constraints: no domain may get more than maxSkew ahead of the emptiest."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.model.node import CORDON, is_tolerated
from scheduler_core.model.selectors import matches
from scheduler_core.model.text import counted, listed, place_word
from scheduler_core.plugins.pod_topology_spread.constraints import SpreadConstraint, fully_labelled
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.versions.quirks import Quirk

_MISMATCH = "node(s) didn't match pod topology spread constraints"
SKEWED = Cause(_MISMATCH, "too uneven a spread by {} (maxSkew {})")
UNLABELLED = Cause(
    f"{_MISMATCH} (missing required label)", "no {} label to spread by", unresolvable=True
)

_NO_DOMAIN = 2**31
_DOMAINS_SHOWN = 6


@dataclass(frozen=True)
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


def domain_counts(cycle: Cycle, constraints: list[SpreadConstraint]) -> list[SkewCounts]:
    labelled, found = fully_labelled(cycle, constraints), []
    for constraint in constraints:
        included, topology = labelled & constraint.included(cycle), constraint.topology
        selector = constraint.selector
        self_match = selector is not None and matches(selector, cycle.pod.metadata.labels)
        domains = np.flatnonzero(topology.spanned(included))
        totals = topology.totals(constraint.counts(cycle) * included)
        found.append(SkewCounts(constraint, included, domains, totals, int(self_match)))
    return found


def recounted(cycle: Cycle, spread: SkewCounts, batch: PodBatch, sign: int) -> SkewCounts:
    constraint = spread.constraint
    if constraint.selector is None:
        return spread
    selector = constraint.counted(cycle.pod)
    moved = batch.count(selector) if constraint.selector else cycle.nodes.zeros
    loosely = batch.count(selector._replace(skip_terminating=False))
    if (loosely != moved).any() and cycle.mirrors(Quirk.UNCOUNTED_PODS_DISCOUNTED):
        moved = loosely
    change = sign * moved * spread.included
    return replace(spread, change=change if spread.change is None else spread.change + change)


def blockers(cycle: Cycle, spread: SkewCounts) -> list[Blocker]:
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
        return int(totals.min())
    # A dry run changes only a node's own domain, so the minimum is there or in the emptiest other.
    lowest, second = np.partition(np.append(totals, _NO_DOMAIN), 1)[:2]
    emptiest = spread.domains[totals.argmin()]
    others = np.where(spread.constraint.topology.codes == emptiest, second, lowest)
    least: Ints = np.where(spread.included, np.minimum(others, count), lowest)
    return least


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
    tolerations = cycle.pod.spec.tolerations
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
