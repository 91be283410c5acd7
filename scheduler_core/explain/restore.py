"""Giving a stored decision back the words that needed the state of its moment."""

from dataclasses import replace

import numpy as np

from scheduler_core.framework.decision import Decision
from scheduler_core.framework.results import Blocker


def with_details(stored: Decision, replayed: Decision) -> Decision:
    """The stored columns stay the truth. The replay adds only what agrees with them."""
    if replayed.nodes != stored.nodes:
        return stored
    unused = {_identity(blocker): blocker for blocker in replayed.blockers}
    blockers = []
    for blocker in stored.blockers:
        twin = unused.pop(_identity(blocker), None)
        if twin is None or (blocker.nodes & ~twin.nodes).any():
            blockers.append(blocker)
        else:
            blockers.append(replace(blocker, detail=twin.detail))
            unused[_identity(blocker)] = replace(twin, nodes=twin.nodes & ~blocker.nodes)
    for blocker in unused.values():
        # A costly filter skipped the nodes that were rejected already. These go last, so that
        # no node's first blocker changes.
        nodes = blocker.nodes & ~stored.feasible
        if blocker.plugin in stored.unchecked and nodes.any():
            cause = replace(blocker.cause, joint=False)
            blockers.append(replace(blocker, cause=cause, nodes=nodes))
    inputs = {}
    if np.isin(stored.scored, replayed.scored).all():
        inputs = {column.plugin: column.detail for column in replayed.scores}
    scores = [replace(column, detail=inputs.get(column.plugin)) for column in stored.scores]
    return replace(stored, blockers=blockers, scores=scores)


def _identity(blocker: Blocker) -> tuple[str, str, str]:
    return blocker.plugin, blocker.cause.reason, blocker.caption
