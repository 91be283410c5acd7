"""Restores the per-node details that a stored trace lacks, from a replay of its decision."""

from dataclasses import replace

import numpy as np

from scheduler_core.framework.decision import Decision
from scheduler_core.framework.results import Blocker


def restore_details(stored: Decision, replayed: Decision) -> Decision:
    """A stored decision with the details of its replay, wherever the two agree."""
    if replayed.nodes != stored.nodes:
        return stored
    unused = {_blocker_key(blocker): blocker for blocker in replayed.blockers}
    blockers = []
    for blocker in stored.blockers:
        match = unused.pop(_blocker_key(blocker), None)
        if match is None or (blocker.nodes & ~match.nodes).any():
            blockers.append(blocker)
        else:
            blockers.append(replace(blocker, detail=match.detail))
            unused[_blocker_key(blocker)] = replace(match, nodes=match.nodes & ~blocker.nodes)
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


def _blocker_key(blocker: Blocker) -> tuple[str, str, str]:
    return blocker.plugin, blocker.cause.reason, blocker.caption
