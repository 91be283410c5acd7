"""Limits the work that a search for spare nodes spends on nodes that are alike, and all stay."""

from collections.abc import Hashable
from typing import NamedTuple

from scheduler_core.analysis.capacity.obstructions import Obstruction
from scheduler_core.analysis.capacity.sums import needs_a_new_node
from scheduler_core.model.node import Node
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.state import ClusterState

MAX_PODS_IN_VAIN = 1_000
"""Until nodes with so many pods have been tried and kept, every node gets a trial."""

_ENOUGH = 3
_NEARLY = 0.8
_LACK_OF_ROOM = ("not enough free", "no free pod slot")


class _Precedent(NamedTuple):
    node: str
    largest: list[int]
    """The largest CPU and memory requests of its pods."""
    why: str


class Precedents:
    """Nodes that were tried and kept. They hold as long as the cluster gains no room."""

    def __init__(self, state: ClusterState, *, at_once: bool) -> None:
        self._state, self._pods_in_vain = state, MAX_PODS_IN_VAIN if at_once else 0
        self._by_kind: dict[Hashable, list[_Precedent]] = {}

    def forget(self) -> None:
        self._by_kind = {}

    def add(self, node: Node, obstruction: Obstruction) -> None:
        """Only a lack of room says something about other nodes."""
        reason, why = obstruction
        self._pods_in_vain += int(self._state.pods.per_node[self._state.nodes.row[node.name]])
        if reason == "unproven" or any(cause in why for cause in _LACK_OF_ROOM):
            precedent = _Precedent(node.name, self._largest(node), why)
            self._by_kind.setdefault(_kind(node), []).append(precedent)

    def against(self, node: Node) -> Obstruction | None:
        """Why it is not tried: several nodes like it, with hardly larger pods, have stayed."""
        if self._pods_in_vain < MAX_PODS_IN_VAIN:
            return None
        largest = self._largest(node)
        easier = [
            each
            for each in self._by_kind.get(_kind(node), ())
            if all(own >= _NEARLY * other for own, other in zip(largest, each.largest, strict=True))
        ]
        if len(easier) < _ENOUGH:
            return None
        return "unproven", f"not tried, as it is like {easier[0].node}. There, {easier[0].why}"

    def _largest(self, node: Node) -> list[int]:
        infos = [info for info in self._state.pods.on_node(node.name) if needs_a_new_node(info.pod)]
        return [max((info.requests.get(r, 0) for info in infos), default=0) for r in (CPU, MEMORY)]


def _kind(node: Node) -> Hashable:
    room = node.status.allocatable
    # Machines of one type differ a little in memory.
    gibibytes = round(room[MEMORY].milli / 1000 / 2**30) if MEMORY in room else 0
    return node.zone, node.pool, node.spec.taints, room.get(CPU), gibibytes
