"""A decision's rejected nodes, as a filter funnel and grouped by blocker."""

import re
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from scheduler_core.framework.decision import Decision
from scheduler_core.framework.fit_error import reported_blockers
from scheduler_core.framework.results import Blocker
from scheduler_core.model.text import listed
from scheduler_core.plugins import node_affinity, volume_binding, volume_zone
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.datastructures import distinct

# The captions of nodes that lack the hardware. No change but to the pod would let it run there.
_LACKS_RESOURCE = re.compile(r"no \S+ at all |no device |fewer than \d+ devices ")
# Preemption frees no device, but it is other pods that hold these all the same.
_DEVICES_IN_USE = re.compile(r"\bfree devices? of |on shared devices |partitions in use$")


@dataclass(frozen=True)
class FunnelStage:
    plugin: str
    entering: int
    removed: int
    causes: list[tuple[str, int]]
    """Each caption, with the number of nodes that it stops here."""

    @property
    def remaining(self) -> int:
        return self.entering - self.removed


@dataclass(frozen=True)
class BlockerGroup:
    """All the nodes that have one blocker, whether or not it is their first."""

    plugin: str
    reason: str
    caption: str
    unresolvable: bool
    rows: list[int]
    """Nodes with no other blocker come first."""
    alone: int
    """On how many of them it is the only blocker."""


@dataclass(frozen=True)
class NodeBlocker:
    plugin: str
    reason: str
    caption: str
    detail: str
    unresolvable: bool


def funnel(decision: Decision) -> list[FunnelStage]:
    """The nodes left after each filter. As upstream, a node counts at its first rejection."""
    early = [blocker.plugin for blocker in decision.blockers if blocker.stage != "Filter"]
    stopped: dict[str, dict[str, Mask]] = {plugin: {} for plugin in (*early, *decision.filters)}
    for blocker, nodes in reported_blockers(decision.blockers, ~decision.feasible):
        if nodes.any():
            causes = stopped.setdefault(blocker.plugin, {})
            causes[blocker.caption] = causes.get(blocker.caption, nodes) | nodes
    stages, entering = [], len(decision.nodes)
    for plugin, causes in stopped.items():
        removed = int(np.count_nonzero(reduce(np.logical_or, causes.values()))) if causes else 0
        counts = [(caption, int(np.count_nonzero(nodes))) for caption, nodes in causes.items()]
        counts.sort(key=lambda pair: -pair[1])
        stages.append(FunnelStage(plugin, entering, removed, counts))
        entering -= removed
    return stages


def blocker_groups(decision: Decision) -> list[BlockerGroup]:
    """The groups, led by those that are most often a node's only blocker: the nearest to a fit."""
    merged: dict[tuple[str, str], tuple[Blocker, Mask]] = {}
    for blocker in decision.blockers:
        key = (blocker.plugin, blocker.caption)
        merged[key] = blocker, blocker.nodes | merged[key][1] if key in merged else blocker.nodes
    sole = np.sum([nodes for _, nodes in merged.values()], axis=0) == 1
    groups = [
        BlockerGroup(
            plugin,
            blocker.cause.reason,
            caption,
            blocker.cause.unresolvable,
            rows_of(nodes & sole) + rows_of(nodes & ~sole),
            int((nodes & sole).sum()),
        )
        for (plugin, caption), (blocker, nodes) in merged.items()
        if nodes.any()
    ]
    return sorted(groups, key=lambda group: (-group.alone, -len(group.rows)))


def obstacles(
    decision: Decision, groups: list[BlockerGroup], stages: list[FunnelStage]
) -> list[BlockerGroup]:
    """A few groups that together cover every rejected node, the most relevant first."""
    if not groups:
        return []
    if everywhere := [group for group in groups if len(group.rows) == stages[0].entering]:
        return everywhere
    # The last filter to reject a node is the one that stopped the nodes that came closest.
    named = {(group.plugin, group.caption): group for group in groups}
    closest = [
        named[stage.plugin, caption] for stage in reversed(stages) for caption, _ in stage.causes
    ]
    chosen = closest[:1] + [group for group in closest[1:] if group.alone]
    left = {row for group in groups for row in group.rows}
    left.difference_update(*(group.rows for group in chosen))
    while left:
        chosen.append(max(closest, key=lambda group: len(left.intersection(group.rows))))
        left.difference_update(chosen[-1].rows)
    near = _nearest_to_a_fit(groups, len(decision.nodes))
    if near.sum() == len({row for group in groups for row in group.rows}):
        return chosen
    return led_by(obstacles_among(decision, near), chosen, groups)


def led_by(
    leaders: list[BlockerGroup], others: list[BlockerGroup], groups: list[BlockerGroup]
) -> list[BlockerGroup]:
    """Puts the obstacles of some nodes first, each with all its nodes, starting with those."""
    near = {(g.plugin, g.caption): g.rows for g in leaders}
    whole = {(g.plugin, g.caption): g for g in groups}
    leading = [
        replace(whole[key], rows=distinct(rows + whole[key].rows)) for key, rows in near.items()
    ]
    return leading + [g for g in others if (g.plugin, g.caption) not in near]


def _nearest_to_a_fit(groups: list[BlockerGroup], size: int) -> Mask:
    """The rejected nodes that only other pods keep it off or, failing that, that have the hardware.

    However many nodes could never take the pod, they say nothing about why it waits.
    """
    rejected, hopeless, lacking = np.zeros((3, size), dtype=bool)
    for group in groups:
        rejected[group.rows] = True
        hopeless[group.rows] |= group.unresolvable and not _DEVICES_IN_USE.search(group.caption)
        lacking[group.rows] |= bool(_LACKS_RESOURCE.match(group.caption))
    return next((near for far in (hopeless, lacking) if (near := rejected & ~far).any()), rejected)


def blockers_of(decision: Decision, row: int) -> list[NodeBlocker]:
    """Every blocker of one node. The first is the one that kube-scheduler would count."""
    found: dict[tuple[str, str], NodeBlocker] = {}
    for blocker in decision.blockers:
        if blocker.nodes[row] and (key := (blocker.plugin, blocker.caption)) not in found:
            cause = blocker.cause
            found[key] = NodeBlocker(
                blocker.plugin,
                cause.reason or blocker.caption,
                blocker.caption,
                blocker.describe(row),
                cause.unresolvable,
            )
    return list(found.values())


# What restricts the pod to some nodes, by its cause's caption. `{}` takes the first fact.
_TIES = {
    node_affinity.SELECTOR.caption: "nodeSelector {}",
    node_affinity.AFFINITY.caption: "its node affinity",
    volume_binding.UNREACHABLE.caption: "the volume of claim {}",
    volume_zone.ELSEWHERE.caption: "the volume of claim {}",
}


@dataclass(frozen=True)
class Confinement:
    """The nodes to which a selector or volume restricts a pod, and what blocks it there.

    The other nodes do not match, but that is what the pod's author meant.
    """

    ties: str
    """Subject and verb, to go before "it": `nodeSelector pool=gpu ties`."""
    nodes: tuple[str, ...]
    obstacles: list[BlockerGroup]
    """The obstacles on those nodes alone."""


def confinement(decision: Decision, groups: list[BlockerGroup]) -> Confinement | None:
    """The confinement of a pod that fits nowhere. None unless it has some nodes but not all.

    Also None if one blocker holds on every node, since that is the better answer.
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
    """The obstacles as if there were no other nodes. Rows still refer to the whole decision."""
    rows = np.flatnonzero(nodes)
    within = replace(
        decision,
        nodes=tuple(decision.nodes[row] for row in rows),
        feasible=decision.feasible[rows],
        blockers=[
            replace(b, nodes=b.nodes[rows]) for b in decision.blockers if b.nodes[rows].any()
        ],
    )
    found = obstacles(within, blocker_groups(within), funnel(within))
    return [replace(group, rows=rows[group.rows].tolist()) for group in found]
