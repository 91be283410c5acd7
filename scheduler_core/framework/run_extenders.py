"""Runs the filter and prioritize extenders of a scheduling cycle, after the plugins."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from scheduler_core.framework.decision import PluginEvent, ScoreColumn
from scheduler_core.framework.extender import Extender, FilterResult
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.results import Blocker, Cause, SchedulingError
from scheduler_core.state.arrays import Ints, Mask, rows_of
from scheduler_core.state.nodes import NodeTable
from scheduler_core.versions.quirks import Quirk

# Extenders score from 0 to 10, and plugins from 0 to 100.
_TO_PLUGIN_SCALE = 10


def run_filter_extenders(filtering: Filtering, nodes: Mask) -> Mask:
    """Those of `nodes` that every filter extender accepts. Rejections go into `filtering`."""
    cycle = filtering.cycle
    for extender in filtering.extenders:
        if not extender.filters or not nodes.any():
            continue
        offered = [cycle.nodes.objects[row] for row in rows_of(nodes)]
        try:
            reply = extender.filter(cycle.pod, offered)
        except SchedulingError as error:
            handle_error(filtering, extender, "Filter", error)
            continue
        kept = cycle.nodes.named(reply.survivors)
        filtering.steps.append(
            PluginEvent(
                "Filter", extender.name, f"kept {len(reply.survivors)} of {len(offered)} nodes"
            )
        )
        filtering.blockers += _blockers(extender, reply, cycle.nodes, nodes & ~kept)
        filtering.feasible = filtering.feasible & (kept | ~nodes)
        nodes = kept
        if reply.as_objects:
            cycle.nodes_look_empty = cycle.mirrors(Quirk.EXTENDER_EMPTIES_NODES)
    return nodes


def run_score_extenders(filtering: Filtering, rows: Ints, parallelism: int) -> list[ScoreColumn]:
    extenders = [extender for extender in filtering.extenders if extender.scores]
    if not extenders:
        return []
    cycle = filtering.cycle
    nodes = [cycle.nodes.objects[row] for row in rows]
    with ThreadPoolExecutor(min(parallelism, len(extenders))) as pool:
        replies = [pool.submit(extender.prioritize, cycle.pod, nodes) for extender in extenders]
    columns = []
    for extender, reply in zip(extenders, replies, strict=True):
        try:
            columns.append(_column(extender, reply.result(), cycle.nodes, rows))
        except SchedulingError as error:
            # Unlike a filter's, this error never fails the attempt.
            filtering.steps.append(
                PluginEvent("Score", extender.name, f"ignored an error: {error}")
            )
    return columns


def handle_error(
    filtering: Filtering, extender: Extender, point: str, error: SchedulingError
) -> None:
    """Records the error of an ignorable extender, and raises that of any other."""
    if not extender.config.ignorable:
        raise SchedulingError(str(error), extender.name)
    filtering.steps.append(PluginEvent(point, extender.name, f"ignored an error: {error}"))


def _blockers(
    extender: Extender, reply: FilterResult, nodes: NodeTable, lost: Mask
) -> list[Blocker]:
    rows: dict[tuple[str, bool], list[int]] = {}
    for row in rows_of(lost):
        name = nodes.names[row]
        if name in reply.failed and name not in reply.unresolvable:
            rows.setdefault((reply.failed[name], False), []).append(row)
        else:
            rows.setdefault((reply.unresolvable.get(name, ""), True), []).append(row)
    return [
        Blocker(
            Cause(reason, "rejection by an extender ({})", unresolvable),
            nodes.mask(alike),
            (reason or "no reason given",),
            plugin=extender.name,
        )
        for (reason, unresolvable), alike in rows.items()
    ]


def _column(
    extender: Extender, scores: dict[str, int], nodes: NodeTable, rows: Ints
) -> ScoreColumn:
    values = np.array([scores.get(nodes.names[row], 0) for row in rows], dtype=np.int64)
    return ScoreColumn(
        extender.name,
        extender.config.weight,
        values * _TO_PLUGIN_SCALE,
        "nodes that this extender rates highly",
        lambda row: f"the extender gave {scores.get(nodes.names[row], 0)} of 10",
    )
