"""A pod that is tied to some nodes, by its selector or its volume, fails for what is wrong there.

"No match for its selector" is true of all the other nodes, but it is what the pod's author meant.
"""

from dataclasses import dataclass, replace

import numpy as np

from scheduler_core.explain.rejections import BlockerGroup, blocker_groups, funnel, obstacles
from scheduler_core.framework.decision import Decision
from scheduler_core.model.text import listed
from scheduler_core.plugins import node_affinity, volume_binding, volume_zone
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.datastructures import distinct

# What ties the pod down, by the caption of its cause. `{}` takes the blocker's first fact.
_TIES = {
    node_affinity.SELECTOR.caption: "nodeSelector {}",
    node_affinity.AFFINITY.caption: "its node affinity",
    volume_binding.UNREACHABLE.caption: "the volume of claim {}",
    volume_zone.ELSEWHERE.caption: "the volume of claim {}",
}


@dataclass(frozen=True)
class Confinement:
    ties: str
    """Subject and verb, to go before "it": `nodeSelector pool=gpu ties`."""
    nodes: tuple[str, ...]
    obstacles: list[BlockerGroup]
    """Among those nodes alone."""


def confinement(decision: Decision, groups: list[BlockerGroup]) -> Confinement | None:
    """For a pod that fits nowhere. None unless it is tied to some nodes, and not to all.

    What holds on every node is the better answer, wherever the pod is tied.
    """
    if decision.node or any(len(group.rows) == len(decision.nodes) for group in groups):
        return None
    ties, outside = [], np.zeros(len(decision.nodes), dtype=bool)
    for blocker in decision.blockers:
        if tie := _TIES.get(blocker.cause.caption):
            ties.append(tie.format(*blocker.facts))
            outside |= blocker.nodes
    if not ties or outside.all():
        return None
    found = obstacles_among(decision, ~outside)
    subjects = distinct(ties)
    phrase = f"{listed(subjects)} {'ties' if len(subjects) == 1 else 'tie'}"
    inside = tuple(decision.nodes[row] for row in rows_of(~outside))
    return Confinement(phrase, inside, found) if found else None


def obstacles_among(decision: Decision, nodes: Mask) -> list[BlockerGroup]:
    """As if there were no other nodes. The rows are still those of the whole decision."""
    rows = np.flatnonzero(nodes)
    within = replace(
        decision,
        nodes=tuple(decision.nodes[row] for row in rows),
        feasible=decision.feasible[rows],
        blockers=[
            replace(b, nodes=b.nodes[rows]) for b in decision.blockers if b.nodes[rows].any()
        ],
    )
    found = obstacles(blocker_groups(within), funnel(within))
    return [replace(group, rows=rows[group.rows].tolist()) for group in found]
