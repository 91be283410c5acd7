"""DoNotSchedule constraints: no domain may get more than maxSkew ahead of the emptiest."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.model.node import CORDON, is_tolerated
from scheduler_core.model.selectors import matches
from scheduler_core.model.text import counted, listed, place_word
from scheduler_core.plugins.pod_topology_spread.constraints import Constraint, fully_labelled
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
class Balance:
    """One constraint's counts."""

    constraint: Constraint
    included: Mask
    domains: Ints
    """The codes of the domains that have an included node."""
    totals: Ints
    """By domain code."""
    joins: int
    """1 if the pod counts itself."""
    change: Ints | None = None
    """What a trial has added on each node."""

    @property
    def too_few_domains(self) -> bool:
        return len(self.domains) < self.constraint.spec.min_domains


def balances(cycle: Cycle, constraints: list[Constraint]) -> list[Balance]:
    labelled, found = fully_labelled(cycle, constraints), []
    for constraint in constraints:
        included, topology = labelled & constraint.included(cycle), constraint.topology
        selector = constraint.selector
        joins = selector is not None and matches(selector, cycle.pod.metadata.labels)
        domains = np.flatnonzero(topology.spanned(included))
        totals = topology.totals(constraint.counts(cycle) * included)
        found.append(Balance(constraint, included, domains, totals, int(joins)))
    return found


def recounted(cycle: Cycle, balance: Balance, batch: PodBatch, sign: int) -> Balance:
    constraint = balance.constraint
    if constraint.selector is None:
        return balance
    selector = constraint.counted(cycle.pod)
    moved = batch.count(selector) if constraint.selector else cycle.nodes.zeros
    loosely = batch.count(selector._replace(skip_terminating=False))
    if (loosely != moved).any() and cycle.mirrors(Quirk.UNCOUNTED_PODS_DISCOUNTED):
        moved = loosely
    change = sign * moved * balance.included
    return replace(balance, change=change if balance.change is None else balance.change + change)


def blockers(cycle: Cycle, balance: Balance) -> list[Blocker]:
    spec, topology = balance.constraint.spec, balance.constraint.topology
    count = balance.totals[topology.codes]
    if balance.change is not None:
        count = count + balance.change
    least = _least(balance, count)
    skew = count + balance.joins - least
    skewed = topology.labelled & (skew > spec.max_skew)
    key = spec.topology_key
    facts = (place_word(key), spec.max_skew)
    return [
        Blocker(UNLABELLED, ~topology.labelled, (key,), partial(_why_unlabelled, key)),
        Blocker(SKEWED, skewed, facts, partial(_why_skewed, cycle, balance, count, skew)),
    ]


def _least(balance: Balance, count: Ints) -> Ints | int:
    """The count in the emptiest domain, as each node sees it."""
    if balance.too_few_domains:
        return 0
    totals = balance.totals[balance.domains]
    if balance.change is None:
        return int(totals.min())
    # A trial changes only a node's own domain, so the least is that or the least of the others.
    lowest, second = np.partition(np.append(totals, _NO_DOMAIN), 1)[:2]
    emptiest = balance.domains[totals.argmin()]
    others = np.where(balance.constraint.topology.codes == emptiest, second, lowest)
    least: Ints = np.where(balance.included, np.minimum(others, count), lowest)
    return least


def _why_unlabelled(key: str, row: int) -> str:
    return f"has no {key} label, so the pod's DoNotSchedule spread constraint rules it out"


def _why_skewed(cycle: Cycle, balance: Balance, count: Ints, skew: Ints, row: int) -> str:
    constraint = balance.constraint
    spec, topology = constraint.spec, constraint.topology
    order = balance.domains[np.argsort(balance.totals[balance.domains], kind="stable")]
    counts = [f"{topology.domains[c]}: {balance.totals[c]}" for c in order[:_DOMAINS_SHOWN]]
    if len(order) > _DOMAINS_SHOWN:
        counts.append(f"{len(order) - _DOMAINS_SHOWN:,} more")
    text = (
        f"{topology.domain(row)} would have {counted(int(count[row]) + balance.joins, 'pod')} "
        f"with {constraint.selector_text}, a skew of {skew[row]} where maxSkew is {spec.max_skew} "
        f"(now {', '.join(counts) or 'no domain counts'})"
    )
    if keys := [key for key in spec.match_label_keys if key in cycle.pod.metadata.labels]:
        text += f"; matchLabelKeys leaves out pods with another {listed(keys, joint='or')}"
    if balance.too_few_domains:
        return (
            f"{text}; with {counted(len(order), 'domain')} and minDomains {spec.min_domains}, "
            "the skew is measured from 0"
        )
    return text + _why_emptiest_stays_empty(cycle, balance, int(order[0]))


def _why_emptiest_stays_empty(cycle: Cycle, balance: Balance, code: int) -> str:
    """The classic surprise: a domain that cannot take the pod still sets the minimum."""
    topology = balance.constraint.topology
    members = (topology.codes == code) & balance.included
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
