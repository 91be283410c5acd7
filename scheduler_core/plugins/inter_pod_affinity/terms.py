"""The pods that an affinity term selects, and phrases that describe them."""

from collections.abc import Iterable

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.node import HOSTNAME
from scheduler_core.model.selectors import PodSelector, Requirement, all_of, matches
from scheduler_core.model.text import listed, place_text, place_word
from scheduler_core.state.pod_info import AffinityTerm, Mark
from scheduler_core.versions.quirks import Quirk

NOBODY = PodSelector(frozenset(), ())

_PODS_NAMED = 2


def selector_of(cycle: Cycle, term: AffinityTerm) -> PodSelector:
    """The pods that one of the incoming pod's terms is about."""
    if term.selector is None:
        return NOBODY
    by_label = term.namespace_selector
    if by_label is None:
        return PodSelector(term.namespaces, term.selector)
    if not by_label or (matches(by_label, {}) and cycle.mirrors(Quirk.NEGATIVE_NAMESPACE_SELECTOR)):
        return PodSelector(None, term.selector)
    return PodSelector(term.namespaces | cycle.state.namespaces_matching(by_label), term.selector)


def intersection(selectors: Iterable[PodSelector]) -> PodSelector:
    namespaces: frozenset[str] | None = None
    requirements: list[Requirement] = []
    for selector in selectors:
        requirements += selector.labels
        if selector.namespaces is not None:
            own = selector.namespaces
            namespaces = own if namespaces is None else namespaces & own
    return PodSelector(namespaces, all_of(requirements))


def selects_incoming(cycle: Cycle, term: AffinityTerm) -> bool:
    """Whether another pod's term selects the incoming pod."""
    pod = cycle.pod
    return (
        term.selector is not None
        and term.covers(pod.namespace, cycle.state.namespace_labels(pod.namespace))
        and matches(term.selector, pod.metadata.labels)
    )


def existing_terms(cycle: Cycle) -> list[AffinityTerm]:
    """The distinct terms of placed pods that select the incoming pod."""
    found: list[AffinityTerm] | None = cycle.data.get("existing terms")
    if found is None:
        namespace = cycle.info.identity.namespace
        found = cycle.data["existing terms"] = [
            term
            for term in cycle.pods.terms_matching(cycle.pod.metadata.labels)
            if namespace in term.namespaces
            or term.covers(namespace, cycle.state.namespace_labels(namespace))
        ]
    return found


def place_of(cycle: Cycle, topology_key: str, row: int) -> str:
    return place_text(topology_key, cycle.nodes.labels.topology(topology_key).domain(row))


def same_place(topology_key: str) -> str:
    return f"{'on' if topology_key == HOSTNAME else 'in'} the same {place_word(topology_key)}"


def neighbours(cycle: Cycle, what: PodSelector | Mark, topology_key: str, row: int) -> str:
    """Names the pods behind a count in one node's domain."""
    codes = cycle.nodes.labels.topology(topology_key).codes
    counts = cycle.pods.count(what) * (codes == codes[row])
    names = [
        info.key
        for holder in np.flatnonzero(counts)[:_PODS_NAMED]
        for info in sorted(cycle.pods.on(holder), key=lambda info: info.key)
        if (what in info.marks if isinstance(what, Mark) else info.is_selected(what))
    ][:_PODS_NAMED]
    more = int(counts.sum()) - len(names)
    return listed([*names, f"{more:,} more"] if more > 0 else names) or "a pod"
