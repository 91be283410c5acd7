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
    intersection,
    is_about,
    neighbours,
    place_of,
    same_place,
    selector_of,
    terms_about,
)
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.datastructures import distinct
from scheduler_core.state.marks import AffinityTerm

NO_COMPANION = Cause("node(s) didn't match pod affinity rules", "no {} {}", unresolvable=True)
AVOIDED = Cause("node(s) didn't match pod anti-affinity rules", "anti-affinity to a pod with {} {}")
UNWELCOME = Cause(
    "node(s) didn't satisfy existing pods anti-affinity rules",
    "another pod's anti-affinity to {} {}",
)


@dataclass(frozen=True)
class Rules:
    affinity: list[AffinityTerm]
    companions: PodSelector
    """A pod counts for affinity only if it matches all the terms."""
    avoided: list[tuple[AffinityTerm, PodSelector]]
    objecting: list[AffinityTerm]
    change: Mapping[PodSelector | AffinityTerm, Ints]
    """What a trial has added on each node."""


def rules_for(cycle: Cycle) -> Rules | None:
    own = [term for term in cycle.info.terms if not term.weight]
    objecting = [
        term
        for term in terms_about(cycle)
        if term.anti and not term.weight and _reach(cycle, term, term.topology_key).any()
    ]
    if not own and not objecting:
        return None
    affinity = [term for term in own if not term.anti]
    companions = intersection(selector_of(cycle, t) for t in affinity) if affinity else NOBODY
    avoided = [(term, selector_of(cycle, term)) for term in distinct(own) if term.anti]
    return Rules(affinity, companions, avoided, sorted(objecting, key=_order), {})


def recounted(cycle: Cycle, rules: Rules, batch: PodBatch, sign: int) -> Rules:
    # Preemption adds the same nominated pods again for each pod that it puts back.
    objects: dict[AffinityTerm, bool] = cycle.data.setdefault("objecting terms", {})
    for term in batch.new_terms:
        if term not in objects:
            objects[term] = term.anti and not term.weight and is_about(cycle, term)
    objecting = distinct([*rules.objecting, *filter(objects.__getitem__, batch.new_terms)])
    watched: list[PodSelector | AffinityTerm] = [selector for _, selector in rules.avoided]
    watched += [rules.companions, *objecting] if rules.affinity else objecting
    change = {
        what: rules.change.get(what, 0) + sign * batch.count(what) for what in distinct(watched)
    }
    return Rules(rules.affinity, rules.companions, rules.avoided, objecting, change)


def blockers(cycle: Cycle, rules: Rules) -> list[Blocker]:
    found = _missing_companions(cycle, rules) if rules.affinity else []
    conflicts: list[tuple[Cause, AffinityTerm, PodSelector | AffinityTerm]] = [
        *((AVOIDED, term, selector) for term, selector in rules.avoided),
        *((UNWELCOME, term, term) for term in rules.objecting),
    ]
    for cause, term, what in conflicts:
        near = _reach(cycle, what, term.topology_key, rules.change.get(what)) > 0
        facts = (term, same_place(term.topology_key))
        found.append(Blocker(cause, near, facts, partial(_why_conflict, cycle, term, what)))
    return found


def _reach(
    cycle: Cycle, what: PodSelector | AffinityTerm, key: str, change: Ints | None = None
) -> Ints:
    """For each node, how many such pods share its domain."""
    topology = cycle.nodes.labels.topology(key)
    count = topology.share(cycle.pods.count(what))
    return count if change is None else count + change * topology.labelled


def _missing_companions(cycle: Cycle, rules: Rules) -> list[Blocker]:
    keys = distinct(term.topology_key for term in rules.affinity)
    topologies = [cycle.nodes.labels.topology(key) for key in keys]
    change = rules.change.get(rules.companions)
    # The first pod of a group that wants its own kind must be let in, or none ever would be.
    first_of_its_kind: Mask = cycle.nodes.none
    if cycle.info.identity.is_selected(rules.companions):
        counts = cycle.nodes.none
        for topology in topologies:
            counts = counts | topology.labelled
        anywhere = cycle.pods.count(rules.companions)[counts].sum()
        first_of_its_kind = anywhere + (cycle.nodes.zeros if change is None else change) == 0
    terms = distinct(map(str, rules.affinity))
    wanted = f"{'single ' if len(terms) > 1 else ''}pod with {listed(terms)}"
    return [
        Blocker(
            NO_COMPANION,
            ~topology.labelled
            | ((_reach(cycle, rules.companions, key, change) <= 0) & ~first_of_its_kind),
            (wanted, same_place(key)),
            partial(_why_alone, cycle, rules, key),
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


def _why_alone(cycle: Cycle, rules: Rules, key: str, row: int) -> str:
    if not cycle.nodes.labels.topology(key).labelled[row]:
        return f"has no {key} label, which the pod's affinity term needs"
    terms, namespaces = distinct(map(str, rules.affinity)), rules.companions.namespaces
    scope = "the cluster"
    if namespaces is not None:
        scope = f"namespace {listed(sorted(namespaces), joint='or')}" if namespaces else ""
    text = f"needs a pod with {listed(terms)} {place_of(cycle, key, row)}"
    if len(terms) > 1 and all(
        _reach(cycle, selector_of(cycle, term), term.topology_key)[row] for term in rules.affinity
    ):
        return (
            f"{text}; different pods there match each term, but one and the same pod "
            "must match all required terms"
        )
    if not scope:
        return f"{text}, but its terms can select no pod: no selector, or no namespace in common"
    elsewhere = int(cycle.pods.count(rules.companions).sum())
    found = f"{counted(elsewhere, 'such pod')} elsewhere" if elsewhere else "no such pod"
    return f"{text}; {scope} has {found}"


def _order(term: AffinityTerm) -> tuple[str, str]:
    """An order that does not depend on which pod was placed first."""
    return term.topology_key, str(term)
