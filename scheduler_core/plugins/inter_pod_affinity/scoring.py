"""Preferred terms: each matching pod adds its term's weight to every node in its domain."""

from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.inter_pod_affinity.terms import (
    existing_terms,
    place_of,
    selector_of,
)
from scheduler_core.state.arrays import Floats, Ints, Mask
from scheduler_core.state.pod_info import AffinityTerm


class WeightedTerm(NamedTuple):
    term: AffinityTerm
    own: bool
    """Whether the term is the incoming pod's."""
    weight: int
    """Negative for anti-affinity."""
    pods: Ints
    """For each node, how many pods in its domain the term counts."""


def terms_to_score(cycle: Cycle, hard_weight: int) -> list[WeightedTerm]:
    sources = [
        (term, True, cycle.pods.count(selector_of(cycle, term)))
        for term in cycle.info.terms
        if term.weight
    ] + [
        (term, False, cycle.pods.count(term))
        for term in existing_terms(cycle)
        if term.weight or (hard_weight and not term.anti)
    ]
    weighted_terms = []
    for term, own, count in sources:
        pods = cycle.nodes.labels.topology(term.topology_key).share(count)
        if pods.any():
            weighted_terms.append(
                WeightedTerm(
                    term, own, -term.weight if term.anti else term.weight or hard_weight, pods
                )
            )
    return weighted_terms


def score(cycle: Cycle, weighted_terms: list[WeightedTerm], nodes: Mask) -> Scores:
    total = cycle.nodes.zeros
    for weighted in weighted_terms:
        total = total + weighted.pods * weighted.weight

    def detail(row: int) -> str:
        parts = sorted(
            (-abs(weighted.weight * int(weighted.pods[row])), _describe(cycle, weighted, row))
            for weighted in weighted_terms
            if weighted.pods[row]
        )
        return (
            f"{listed(text for _, text in parts) or 'no pod nearby that it prefers or avoids'}: "
            f"{total[row]} in all, where the nodes range from {total[nodes].min()} "
            f"to {total[nodes].max()}"
        )

    return Scores(total, detail)


def normalize(raw: Ints) -> Ints:
    lowest = raw.min()
    # Dividing first, in doubles, is why kube-scheduler turns 29 of 100 into 28.
    shares: Floats = (raw - lowest) / max(int(raw.max() - lowest), 1)
    return (MAX_SCORE * shares).astype(np.int64)


def _describe(cycle: Cycle, weighted: WeightedTerm, row: int) -> str:
    pods, where = (
        counted(int(weighted.pods[row]), "pod"),
        place_of(cycle, weighted.term.topology_key, row),
    )
    if weighted.own:
        return f"{pods} with {weighted.term} {where} ({weighted.weight:+} each)"
    rule = "anti-affinity" if weighted.term.anti else "affinity"
    return f"{pods} {where} with {rule} to this pod ({weighted.weight:+} each)"
