"""percentageOfNodesToScore: stopping the search once enough feasible nodes are found."""

import numpy as np

from scheduler_core.state.arrays import Mask
from scheduler_core.state.nodes import NodeTable

MIN_FEASIBLE_NODES = 100


def nodes_to_find(candidates: int, percentage: int) -> int:
    """How many feasible nodes kube-scheduler looks for. A percentage of 0 is its default."""
    if candidates < MIN_FEASIBLE_NODES:
        return candidates
    percentage = percentage or max(5, 50 - candidates // 125)
    return max(MIN_FEASIBLE_NODES, candidates * percentage // 100)


class Sampler:
    """Remembers where the last search stopped, so that every node gets its turn."""

    def __init__(self) -> None:
        self._start = 0

    def sample(self, nodes: NodeTable, eligible: Mask, feasible: Mask, wanted: int) -> Mask:
        order = nodes.search_order[eligible[nodes.search_order]]
        order = np.roll(order, -self._start)
        hits = np.flatnonzero(feasible[order])
        # The search runs on until it meets one feasible node too many, which is not counted.
        searched = int(hits[wanted]) if len(hits) > wanted else len(order)
        self._start = (self._start + searched) % len(nodes)
        kept = nodes.none.copy()
        kept[order[hits[:wanted]]] = True
        return kept
