"""Preferences: each pair of a term and a pod pulls towards, or pushes from, that pod's domain."""

from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.inter_pod_affinity.terms import place_of, selector_of, terms_about
from scheduler_core.state.arrays import Floats, Ints, Mask
from scheduler_core.state.marks import AffinityTerm


class Pull(NamedTuple):
    term: AffinityTerm
    own: bool
    """Whether the term is the incoming pod's."""
    weight: int
    """Negative for anti-affinity."""
    pods: Ints
    """For each node, how many pods in its domain exert the pull."""


def pulls_on(cycle: Cycle, hard_weight: int) -> list[Pull]:
    sources = [
        (term, True, cycle.pods.count(selector_of(cycle, term)))
        for term in cycle.info.terms
        if term.weight
    ] + [
        (term, False, cycle.pods.count(term))
        for term in terms_about(cycle)
        if term.weight or (hard_weight and not term.anti)
    ]
    pulls = []
    for term, own, count in sources:
        pods = cycle.nodes.labels.topology(term.topology_key).share(count)
        if pods.any():
            pulls.append(
                Pull(term, own, -term.weight if term.anti else term.weight or hard_weight, pods)
            )
    return pulls


def attraction(cycle: Cycle, pulls: list[Pull], nodes: Mask) -> Scores:
    total = cycle.nodes.zeros
    for pull in pulls:
        total = total + pull.pods * pull.weight

    def detail(row: int) -> str:
        felt = sorted(
            (-abs(pull.weight * int(pull.pods[row])), _describe(cycle, pull, row))
            for pull in pulls
            if pull.pods[row]
        )
        return (
            f"{listed(text for _, text in felt) or 'no pod nearby that it prefers or avoids'}: "
            f"{total[row]} in all, where the nodes range from {total[nodes].min()} "
            f"to {total[nodes].max()}"
        )

    return Scores(total, detail)


def normalized(raw: Ints) -> Ints:
    lowest = raw.min()
    # Dividing first, in doubles, is why kube-scheduler turns 29 of 100 into 28.
    shares: Floats = (raw - lowest) / max(int(raw.max() - lowest), 1)
    return (MAX_SCORE * shares).astype(np.int64)


def _describe(cycle: Cycle, pull: Pull, row: int) -> str:
    pods, where = counted(int(pull.pods[row]), "pod"), place_of(cycle, pull.term.topology_key, row)
    if pull.own:
        return f"{pods} with {pull.term} {where} ({pull.weight:+} each)"
    rule = "anti-affinity" if pull.term.anti else "affinity"
    return f"{pods} {where} with {rule} to this pod ({pull.weight:+} each)"
