"""Required affinity and anti-affinity: the pod's own, and that of the pods already placed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.model.selectors import PodSelector
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.inter_pod_affinity.terms import (
    NOBODY,
    existing_terms,
    intersection,
    neighbours,
    place_of,
    same_place,
    selector_of,
    selects_incoming,
)
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.datastructures import distinct
from scheduler_core.state.pod_info import AffinityTerm

AFFINITY_UNMET = Cause("node(s) didn't match pod affinity rules", "no {} {}", unresolvable=True)
ANTI_AFFINITY_UNMET = Cause(
    "node(s) didn't match pod anti-affinity rules", "anti-affinity to a pod with {} {}"
)
EXISTING_ANTI_AFFINITY = Cause(
    "node(s) didn't satisfy existing pods anti-affinity rules",
    "another pod's anti-affinity to {} {}",
)


@dataclass(frozen=True)
class AffinityState:
    """The PreFilter data: the pod's required terms, and existing anti-affinity against it."""

    affinity: list[AffinityTerm]
    required: PodSelector
    """A pod counts for affinity only if it matches all the terms."""
    anti: list[tuple[AffinityTerm, PodSelector]]
    existing: list[AffinityTerm]
    change: Mapping[PodSelector | AffinityTerm, Ints]
    """How many matching pods a dry run has added on each node."""


def pre_filter_state(cycle: Cycle) -> AffinityState | None:
    own = [term for term in cycle.info.terms if not term.weight]
    existing = [
        term
        for term in existing_terms(cycle)
        if term.anti and not term.weight and _in_domain(cycle, term, term.topology_key).any()
    ]
    if not own and not existing:
        return None
    affinity = [term for term in own if not term.anti]
    required = intersection(selector_of(cycle, t) for t in affinity) if affinity else NOBODY
    anti = [(term, selector_of(cycle, term)) for term in distinct(own) if term.anti]
    return AffinityState(affinity, required, anti, sorted(existing, key=_order), {})


def recounted(cycle: Cycle, state: AffinityState, batch: PodBatch, sign: int) -> AffinityState:
    # Preemption adds the same nominated pods again for each pod that it puts back.
    is_blocking: dict[AffinityTerm, bool] = cycle.data.setdefault("blocking terms", {})
    for term in batch.new_terms:
        if term not in is_blocking:
            is_blocking[term] = term.anti and not term.weight and selects_incoming(cycle, term)
    existing = distinct([*state.existing, *filter(is_blocking.__getitem__, batch.new_terms)])
    watched: list[PodSelector | AffinityTerm] = [selector for _, selector in state.anti]
    watched += [state.required, *existing] if state.affinity else existing
    change = {
        what: state.change.get(what, 0) + sign * batch.count(what) for what in distinct(watched)
    }
    return AffinityState(state.affinity, state.required, state.anti, existing, change)


def blockers(cycle: Cycle, state: AffinityState) -> list[Blocker]:
    found = _affinity_blockers(cycle, state) if state.affinity else []
    conflicts: list[tuple[Cause, AffinityTerm, PodSelector | AffinityTerm]] = [
        *((ANTI_AFFINITY_UNMET, term, selector) for term, selector in state.anti),
        *((EXISTING_ANTI_AFFINITY, term, term) for term in state.existing),
    ]
    for cause, term, what in conflicts:
        near = _in_domain(cycle, what, term.topology_key, state.change.get(what)) > 0
        facts = (term, same_place(term.topology_key))
        found.append(Blocker(cause, near, facts, partial(_why_conflict, cycle, term, what)))
    return found


def _in_domain(
    cycle: Cycle, what: PodSelector | AffinityTerm, key: str, change: Ints | None = None
) -> Ints:
    """For each node, how many such pods share its domain."""
    topology = cycle.nodes.labels.topology(key)
    count = topology.share(cycle.pods.count(what))
    return count if change is None else count + change * topology.labelled


def _affinity_blockers(cycle: Cycle, state: AffinityState) -> list[Blocker]:
    keys = distinct(term.topology_key for term in state.affinity)
    topologies = [cycle.nodes.labels.topology(key) for key in keys]
    change = state.change.get(state.required)
    # The first pod of a group that wants its own kind must be let in, or none ever would be.
    first_of_its_kind: Mask = cycle.nodes.none
    if cycle.info.identity.is_selected(state.required):
        counts = cycle.nodes.none
        for topology in topologies:
            counts = counts | topology.labelled
        anywhere = cycle.pods.count(state.required)[counts].sum()
        first_of_its_kind = anywhere + (cycle.nodes.zeros if change is None else change) == 0
    terms = distinct(map(str, state.affinity))
    wanted = f"{'single ' if len(terms) > 1 else ''}pod with {listed(terms)}"
    return [
        Blocker(
            AFFINITY_UNMET,
            ~topology.labelled
            | ((_in_domain(cycle, state.required, key, change) <= 0) & ~first_of_its_kind),
            (wanted, same_place(key)),
            partial(_why_affinity_unmet, cycle, state, key),
        )
        for key, topology in zip(keys, topologies, strict=True)
    ]


def _why_conflict(
    cycle: Cycle, term: AffinityTerm, what: PodSelector | AffinityTerm, row: int
) -> str:
    who = neighbours(cycle, what, term.topology_key, row)
    where = place_of(cycle, term.topology_key, row)
    if isinstance(what, AffinityTerm):
        return f"the anti-affinity of {who} {where} keeps out pods with {term}"
    return f"the pod must avoid pods with {term}, and finds {who} {where}"


def _why_affinity_unmet(cycle: Cycle, state: AffinityState, key: str, row: int) -> str:
    if not cycle.nodes.labels.topology(key).labelled[row]:
        return f"has no {key} label, which the pod's affinity term needs"
    terms, namespaces = distinct(map(str, state.affinity)), state.required.namespaces
    scope = "the cluster"
    if namespaces is not None:
        scope = f"namespace {listed(sorted(namespaces), joint='or')}" if namespaces else ""
    text = f"needs a pod with {listed(terms)} {place_of(cycle, key, row)}"
    if len(terms) > 1 and all(
        _in_domain(cycle, selector_of(cycle, term), term.topology_key)[row]
        for term in state.affinity
    ):
        return (
            f"{text}; different pods there match each term, but one and the same pod "
            "must match all required terms"
        )
    if not scope:
        return f"{text}, but its terms can select no pod: no selector, or no namespace in common"
    elsewhere = int(cycle.pods.count(state.required).sum())
    found = f"{counted(elsewhere, 'such pod')} elsewhere" if elsewhere else "no such pod"
    return f"{text}; {scope} has {found}"


def _order(term: AffinityTerm) -> tuple[str, str]:
    """An order that does not depend on which pod was placed first."""
    return term.topology_key, str(term)
