"""InterPodAffinity: places a pod near some pods, and away from others."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Args, Filter, PreFilter, PreScore, Score
from scheduler_core.framework.results import MAX_SCORE, Blocker, Cause, Leeway, Scores
from scheduler_core.model.node import REGION, ZONE, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import Namespace
from scheduler_core.model.selectors import PodSelector, matches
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
from scheduler_core.state.arrays import Floats, Ints, Mask, highest, lowest
from scheduler_core.state.datastructures import distinct
from scheduler_core.state.pod_info import AffinityTerm, terms_of

AFFINITY_UNMET = Cause("node(s) didn't match pod affinity rules", "no {} {}", unresolvable=True)
ANTI_AFFINITY_UNMET = Cause(
    "node(s) didn't match pod anti-affinity rules", "anti-affinity to a pod with {} {}"
)
EXISTING_ANTI_AFFINITY = Cause(
    "node(s) didn't satisfy existing pods anti-affinity rules",
    "another pod's anti-affinity to {} {}",
)


class AffinityState(msgspec.Struct):
    """The PreFilter data: the pod's required terms, and existing anti-affinity against it."""

    affinity: list[AffinityTerm]
    required: PodSelector
    """A pod counts for affinity only if it matches all the terms."""
    anti: list[tuple[AffinityTerm, PodSelector]]
    existing: list[AffinityTerm]
    change: Mapping[PodSelector | AffinityTerm, Ints]
    """How many matching pods a dry run has added on each node."""


class WeightedTerm(msgspec.Struct):
    term: AffinityTerm
    own: bool
    """Whether the term is the incoming pod's."""
    weight: int
    """Negative for anti-affinity."""
    pods: Ints
    """For each node, how many pods in its domain the term counts."""


class InterPodAffinityArgs(Args, frozen=True):
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class InterPodAffinity(PreFilter, Filter, PreScore, Score):
    args_type = InterPodAffinityArgs
    purpose = "nodes near the pods it should be with, and away from those it should avoid"
    wakes_on = (Node, Pod, Namespace)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is not Pod:
            return event.kind is Namespace or event.node_changed
        before = event.placed_before
        for other in event.moved_pods:
            # A newcomer can only satisfy affinity. Any rule can be eased by a pod that goes.
            own = [term for term in terms_of(pod) if other is before or not term.anti]
            theirs = [term for term in terms_of(other) if other is before and term.anti]
            if _any_selects(own, other) or _any_selects(theirs, pod):
                return True
        return False

    def pre_filter(self, cycle: Cycle) -> AffinityState | None:
        own = [term for term in cycle.info.terms if not term.weight]
        existing = [
            term
            for term in existing_terms(cycle)
            if term.anti
            and not term.weight
            and np.count_nonzero(_in_domain(cycle, term, term.topology_key))
        ]
        if not own and not existing:
            return None
        affinity = [term for term in own if not term.anti]
        required = intersection(selector_of(cycle, t) for t in affinity) if affinity else NOBODY
        anti = [(term, selector_of(cycle, term)) for term in distinct(own) if term.anti]
        return AffinityState(affinity, required, anti, sorted(existing, key=_order), {})

    def recount(
        self, cycle: Cycle, data: AffinityState, batch: PodBatch, sign: int
    ) -> AffinityState:
        # Preemption adds the same nominated pods again for each pod that it puts back.
        is_blocking: dict[AffinityTerm, bool] = cycle.data.setdefault("blocking terms", {})
        for term in batch.new_terms:
            if term not in is_blocking:
                is_blocking[term] = term.anti and not term.weight and selects_incoming(cycle, term)
        existing = distinct([*data.existing, *filter(is_blocking.__getitem__, batch.new_terms)])
        watched: list[PodSelector | AffinityTerm] = [selector for _, selector in data.anti]
        watched += [data.required, *existing] if data.affinity else existing
        change = {
            what: data.change.get(what, 0) + sign * batch.count(what) for what in distinct(watched)
        }
        return AffinityState(data.affinity, data.required, data.anti, existing, change)

    def filter(self, cycle: Cycle, data: AffinityState, nodes: Mask) -> list[Blocker]:
        found = _affinity_blockers(cycle, data) if data.affinity else []
        conflicts: list[tuple[Cause, AffinityTerm, PodSelector | AffinityTerm]] = [
            *((ANTI_AFFINITY_UNMET, term, selector) for term, selector in data.anti),
            *((EXISTING_ANTI_AFFINITY, term, term) for term in data.existing),
        ]
        for cause, term, what in conflicts:
            near = _in_domain(cycle, what, term.topology_key, data.change.get(what)) > 0
            facts = (term, same_place(term.topology_key))
            found.append(Blocker(cause, near, facts, partial(_why_conflict, cycle, term, what)))
        return found

    def leeway(self, cycle: Cycle, data: AffinityState) -> Leeway | None:
        terms = [*(term for term, _ in data.anti), *data.existing]
        topology = cycle.nodes.labels.topology
        if data.affinity or any(
            len(topology(t.topology_key).domains) < len(cycle.nodes) for t in terms
        ):
            return None
        selectors = [selector for _, selector in data.anti]
        # A binding can change these labels, and with them which pods are in conflict.
        if any(rule.key in (ZONE, REGION) for each in selectors for rule in each.labels):
            return None
        return Leeway(conflicts=[*selectors, *data.existing])

    def pre_score(self, cycle: Cycle, nodes: Mask) -> list[WeightedTerm] | None:
        sources = [(t, True, selector_of(cycle, t)) for t in cycle.info.terms if t.weight]
        if self.args.ignore_preferred_terms_of_existing_pods and not sources:
            return None
        hard_weight = self.args.hard_pod_affinity_weight
        theirs = [
            (term, False, term)
            for term in existing_terms(cycle)
            if term.weight or (hard_weight and not term.anti)
        ]
        weighted_terms = []
        for term, own, what in sources + theirs:
            if (count := cycle.pods.count(what)) is cycle.nodes.zeros:
                continue
            pods = cycle.nodes.labels.topology(term.topology_key).share(count)
            if highest(pods):
                weight = -term.weight if term.anti else term.weight or hard_weight
                weighted_terms.append(WeightedTerm(term, own, weight, pods))
        return weighted_terms or None

    def score(self, cycle: Cycle, data: list[WeightedTerm], nodes: Mask) -> Scores:
        total = np.multiply(data[0].pods, data[0].weight, dtype=np.int64)
        for weighted in data[1:]:
            total += weighted.pods * weighted.weight

        def detail(row: int) -> str:
            parts = sorted(
                (-abs(weighted.weight * int(weighted.pods[row])), _describe(cycle, weighted, row))
                for weighted in data
                if weighted.pods[row]
            )
            nearby = listed(text for _, text in parts) or "no pod nearby that it prefers or avoids"
            return (
                f"{nearby}: {total[row]} in all, where the nodes range from {total[nodes].min()} "
                f"to {total[nodes].max()}"
            )

        return Scores(total, detail)

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        least = lowest(raw)
        # Dividing first, in doubles, is why kube-scheduler turns 29 of 100 into 28.
        shares: Floats = (raw - least) / float(max(highest(raw) - least, 1))
        shares *= float(MAX_SCORE)
        return shares.astype(np.int64)


def _any_selects(terms: list[AffinityTerm], pod: Pod) -> bool:
    return any(
        not term.weight
        and term.selector is not None
        and matches(term.selector, pod.metadata.labels)
        for term in terms
    )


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
    if cycle.info.is_selected(state.required):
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


def _describe(cycle: Cycle, weighted: WeightedTerm, row: int) -> str:
    pods = counted(int(weighted.pods[row]), "pod")
    where = place_of(cycle, weighted.term.topology_key, row)
    if weighted.own:
        return f"{pods} with {weighted.term} {where} ({weighted.weight:+} each)"
    rule = "anti-affinity" if weighted.term.anti else "affinity"
    return f"{pods} {where} with {rule} to this pod ({weighted.weight:+} each)"
