"""Each node's pods, the most important first."""

from collections.abc import Iterable
from datetime import datetime

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.state.arrays import Ints, Mask, rows_of
from scheduler_core.state.following import PerNode
from scheduler_core.state.pod_info import PodInfo

_NO_SLOTS = np.zeros(0, dtype=np.intp)


def by_importance(pods: Iterable[PodInfo], now: datetime) -> list[PodInfo]:
    return sorted(
        pods, key=lambda info: (-info.priority, info.pod.status.start_time or now, info.key)
    )


def lined_up(cycle: Cycle, nodes: Mask) -> Ints:
    """The slots of these nodes' pods, node after node."""
    state, now, slot_of = cycle.state, cycle.now, cycle.pods.table.slot_of
    # With each order goes the latest start on a node where some pod is yet to start. Such a pod
    # counts as starting now, so that order holds only after then.
    orders: PerNode[tuple[Ints, datetime | None]] = state.derive(
        "lineups", (), lambda: PerNode((_NO_SLOTS, None))
    )
    outdated, found = orders.outdated(state).tolist(), [_NO_SLOTS]
    for row in rows_of(nodes):
        slots, after = orders.values[row]
        if outdated[row] or (after and now <= after):
            pods = by_importance(cycle.pods.on(row), now)
            slots = np.array([slot_of[info.key] for info in pods], dtype=np.intp)
            starts = [start for info in pods if (start := info.pod.status.start_time)]
            after = max(starts) if 0 < len(starts) < len(pods) else None
            if not after or now > after:
                orders.set(state, row, (slots, after))
        found.append(slots)
    return np.concatenate(found)
