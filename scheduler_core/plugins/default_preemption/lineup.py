"""Pods in order of importance: by priority, then by age, then by key."""

import math

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.state.arrays import Floats, Ints, Mask, rows_of
from scheduler_core.state.change_tracking import PerNodeCache

_NO_SLOTS = np.zeros(0, dtype=np.intp)


def started(cycle: Cycle, slots: Ints) -> Floats:
    """A pod that is yet to start counts as starting now."""
    starts = cycle.pods.table.starts[slots]
    return np.where(np.isinf(starts), cycle.now.timestamp(), starts)


def by_importance(cycle: Cycle, slots: Ints, groups: Ints) -> Ints:
    """Group after group."""
    table = cycle.pods.table
    columns = (started(cycle, slots), -table.priorities[slots], groups)
    order = np.lexsort(columns)
    slots, differs = slots[order], np.arange(len(slots)) == 0
    for column in columns:
        differs[1:] |= np.diff(column[order]) != 0
    runs = np.cumsum(differs)
    tied = np.flatnonzero(np.bincount(runs)[runs] > 1)
    ranks = zip(runs[tied].tolist(), table.keys_at(slots[tied]), slots[tied].tolist(), strict=True)
    slots[tied] = [slot for _, _, slot in sorted(ranks)]
    return slots


def lined_up(cycle: Cycle, nodes: Mask) -> Ints:
    """The slots of these nodes' pods, node after node."""
    state, table, now = cycle.state, cycle.pods.table, cycle.now.timestamp()
    # With each order goes the time after which it holds, as pods yet to start stay the youngest.
    orders: PerNodeCache[tuple[Ints, float]] = state.derive(
        "lineups", (), lambda: PerNodeCache((_NO_SLOTS, -math.inf))
    )
    unknown, rows = orders.outdated(state) & nodes, rows_of(nodes)
    unknown[[row for row in rows if now <= orders.values[row][1]]] = True
    if unknown.any():
        slots = table.on(unknown)
        slots = by_importance(cycle, slots, table.rows[slots])
        ends = np.cumsum(cycle.pods.per_node[unknown]).tolist()
        after = _settled_after(cycle, slots).tolist()
        for row, start, end in zip(rows_of(unknown), [0, *ends], ends, strict=False):
            holds_after = after[row] if now > after[row] else math.inf
            # A copy, or each node would keep the whole array alive.
            orders.set(state, row, (slots[start:end].copy(), holds_after))
    return np.concatenate([orders.values[row][0] for row in rows])


def _settled_after(cycle: Cycle, slots: Ints) -> Floats:
    """For each node with a pod that is yet to start, the latest start among its others."""
    table = cycle.pods.table
    rows, starts = table.rows[slots], table.starts[slots]
    unstarted = np.isinf(starts)
    latest = np.full(len(cycle.nodes), -math.inf)
    np.maximum.at(latest, rows[~unstarted], starts[~unstarted])
    return np.where(np.bincount(rows[unstarted], minlength=len(latest)) > 0, latest, -math.inf)
