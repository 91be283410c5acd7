"""ScheduleAnyway constraints: the fewer matching pods in a node's domains, the better."""

import math
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import MAX_SCORE, Scores
from scheduler_core.model.node import HOSTNAME
from scheduler_core.model.text import listed, place_text
from scheduler_core.plugins.pod_topology_spread.constraints import SpreadConstraint, fully_labelled
from scheduler_core.state.arrays import Ints, Mask

_LEFT_OUT = -1


class SoftConstraints(NamedTuple):
    constraints: list[SpreadConstraint]
    system_default: bool
    """Only the system's defaults forgive a node for lacking a label."""


def score(cycle: Cycle, soft: SoftConstraints, nodes: Mask) -> Scores:
    constraints = soft.constraints
    usable = cycle.nodes.all if soft.system_default else fully_labelled(cycle, constraints)
    scored = nodes & usable
    raw = np.zeros(len(cycle.nodes))
    counts = []
    for constraint in constraints:
        count, domains = _count(cycle, constraint, usable, scored)
        penalty = count * math.log(domains + 2)
        penalty += constraint.spec.max_skew - 1
        penalty[~constraint.topology.labelled] = 0
        raw += penalty
        counts.append(count)
    raw += 0.5
    values = raw.astype(np.int64)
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
            f"{'default spreading of ' if soft.system_default else ''}"
            f"pods with {constraints[0].selector_text}: "
            f"{listed(places) or 'no label to count by'}; "
            f"crowding {values[row]}, where the nodes range from {values[scored].min()} "
            f"to {values[scored].max()}"
        )

    return Scores(values, detail)


def normalize(raw: Ints) -> Ints:
    left_out = raw == _LEFT_OUT
    highest = int(raw.max())
    if highest <= 0:
        return np.where(left_out, 0, MAX_SCORE)
    lowest = int((raw[~left_out] if left_out.any() else raw).min())
    scores: Ints = highest + lowest - raw
    scores *= MAX_SCORE
    scores //= highest
    scores[left_out] = 0
    return scores


def _count(
    cycle: Cycle, constraint: SpreadConstraint, usable: Mask, scored: Mask
) -> tuple[Ints, int]:
    """The matching pods in each node's domain, and how many domains the scored nodes span."""
    if constraint.spec.topology_key == HOSTNAME:
        count = cycle.nodes.zeros if cycle.nodes_look_empty else constraint.counts(cycle)
        return count, int(np.count_nonzero(scored))
    topology = constraint.topology
    totals = topology.totals(constraint.counts(cycle) * (usable & constraint.included(cycle)))
    spanned = topology.spanned(scored)
    if (blank := topology.code_of.get("")) is not None:
        # An empty value and a missing label are one domain here.
        for column in (totals, spanned):
            column[blank], column[-1] = column[blank] + column[-1], 0
    return totals[topology.codes], int(np.count_nonzero(spanned))
