"""The rejected nodes of a decision, as a funnel and as groups."""

from dataclasses import dataclass

import numpy as np

from scheduler_core.framework.decision import Decision
from scheduler_core.framework.fit_error import reported_blockers
from scheduler_core.framework.results import Blocker
from scheduler_core.state.arrays import Mask, rows_of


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
    """Each node is counted at the first filter that rejects it, as kube-scheduler counts."""
    early = [blocker.plugin for blocker in decision.blockers if blocker.stage != "Filter"]
    stopped: dict[str, dict[str, Mask]] = {plugin: {} for plugin in (*early, *decision.filters)}
    for blocker, nodes in reported_blockers(decision.blockers, ~decision.feasible):
        if nodes.any():
            causes = stopped.setdefault(blocker.plugin, {})
            causes[blocker.caption] = causes.get(blocker.caption, nodes) | nodes
    stages, entering = [], len(decision.nodes)
    for plugin, causes in stopped.items():
        removed = int(np.any(list(causes.values()), axis=0).sum())
        counts = sorted(((c, int(n.sum())) for c, n in causes.items()), key=lambda pair: -pair[1])
        stages.append(FunnelStage(plugin, entering, removed, counts))
        entering -= removed
    return stages


def blocker_groups(decision: Decision) -> list[BlockerGroup]:
    """The groups that stand alone on most nodes come first: they are the nearest to a fit."""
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


def obstacles(groups: list[BlockerGroup], stages: list[FunnelStage]) -> list[BlockerGroup]:
    """A few groups that between them hold every rejected node, the most telling first."""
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
    return chosen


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
