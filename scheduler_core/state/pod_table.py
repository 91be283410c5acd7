"""The placed pods as columns, so that preemption can compare thousands of them at once."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count, islice
from typing import cast

import numpy as np

from scheduler_core.state.arrays import Floats, Ints, Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import ATTACHABLE, Mark, PodInfo

NO_ROW = -1
"""The row of an empty slot, and of a pod whose node is unknown."""


class PodTable:
    """A table of pods. Each pod has a slot: its index in every column until it is removed.

    The columns are plain arrays, since NumPy takes several times as long to set one element.
    Those of objects are NumPy's, since the garbage collector would walk a list in every fork.
    """

    # Some device plugins name a resource per device. At 150,000 pods a column takes 2 MB.
    max_amount_columns = 12

    def __init__(self, infos: Sequence[PodInfo], rows: Iterable[int]) -> None:
        keys = [info.key for info in infos]
        self.slot_of = dict(zip(keys, count()))
        self.size = len(keys)
        """How many slots there are. An empty one keeps its last pod until it is used again."""
        self._infos = np.fromiter(infos, dtype=object)
        self._keys = np.fromiter(keys, dtype=object)
        self._empty: list[int] = []
        self._starts = array("d", map(_start_of, infos))
        self._rows = array("q", rows)
        self._priorities = array("q", [info.priority for info in infos])
        self._identities = array("q", [id(info.identity) for info in infos])
        self._amounts: dict[str | Mark, array[int]] = {
            ATTACHABLE: array("q", [info.marks.get(ATTACHABLE, 0) for info in infos])
        }
        requests = [info.requests for info in infos]
        resources = dict.fromkeys(chain.from_iterable(requests))
        for resource in islice(resources, self.max_amount_columns - 1):
            self._amounts[resource] = array("q", [each.get(resource, 0) for each in requests])

    def __getitem__(self, slot: int) -> PodInfo:
        info: PodInfo = self._infos[slot]
        return info

    @property
    def rows(self) -> Ints:
        return _view(self._rows)[: self.size]

    @property
    def priorities(self) -> Ints:
        return _view(self._priorities)[: self.size]

    @property
    def identities(self) -> Ints:
        """The `id` of each pod's LabelIdentity."""
        return _view(self._identities)[: self.size]

    @property
    def starts(self) -> Floats:
        """Each pod's start time as a timestamp, or infinity if it has not started."""
        return np.frombuffer(self._starts)

    def amounts(self, what: str | Mark) -> Ints | None:
        """Requests of a resource, or counts of a mark, if there is a column of them."""
        return _view(self._amounts[what]) if what in self._amounts else None

    def on(self, nodes: Mask) -> Ints:
        """The slots of the pods on these nodes."""
        return np.flatnonzero(np.append(nodes, False)[self.rows])  # NOWHERE is the last row.

    def at(self, slots: Ints) -> list[PodInfo]:
        return cast("list[PodInfo]", self._infos[slots].tolist())

    def keys_at(self, slots: Ints) -> list[str]:
        return cast("list[str]", self._keys[slots].tolist())

    def slots_of(self, pods: Iterable[PodInfo]) -> Ints:
        return np.array([self.slot_of[info.key] for info in pods], dtype=np.intp)

    def add(self, info: PodInfo, row: int) -> None:
        if self._empty:
            slot = self._empty.pop()
        else:
            slot = self.size
            self.size += 1
            if slot == len(self._rows):
                self._copy_columns(more=max(64, slot // 2))
        self.slot_of[info.key] = slot
        self._keys[slot] = info.key
        self._rows[slot] = row
        self._priorities[slot] = info.priority
        self._identities[slot] = id(info.identity)
        self._infos[slot], self._starts[slot] = info, _start_of(info)
        amounts = self._amounts
        for resource, amount in info.requests.items():
            if resource in amounts:
                amounts[resource][slot] = amount
            elif len(amounts) < self.max_amount_columns:
                amounts[resource] = _zeros(len(self._rows))
                amounts[resource][slot] = amount
        if info.marks:
            amounts[ATTACHABLE][slot] = info.marks.get(ATTACHABLE, 0)

    def remove(self, key: str) -> None:
        slot = self.slot_of.pop(key, None)
        if slot is None:
            return
        self._empty.append(slot)
        self._rows[slot] = NO_ROW
        for column in self._amounts.values():
            column[slot] = 0

    def fork(self) -> "PodTable":
        twin = object.__new__(PodTable)
        vars(twin).update(vars(self))
        twin.slot_of, twin._empty = self.slot_of.copy(), self._empty.copy()
        twin._copy_columns(more=0)
        return twin

    def _copy_columns(self, more: int) -> None:
        """Copies the columns with `more` slots. An array cannot grow while NumPy views it."""
        tail, blank = _zeros(more), np.empty(more, dtype=object)
        self._infos, self._keys = np.append(self._infos, blank), np.append(self._keys, blank)
        self._starts = self._starts + array("d", [0]) * more
        self._rows = self._rows + tail
        self._priorities = self._priorities + tail
        self._identities = self._identities + tail
        self._amounts = {what: column + tail for what, column in self._amounts.items()}


class LaggingTable:
    """A PodTable that takes changes only when it is read, which most simulations never do.

    Forks share the table until then.
    """

    def __init__(self, table: PodTable, nodes: NodeTable) -> None:
        self._table, self._nodes = table, nodes
        self._shared = False
        self.changed: dict[str, None] = {}
        """The keys of the pods that have come, gone or changed since it was last read."""

    def up_to_date(self, infos: Mapping[str, PodInfo], nodes: NodeTable) -> PodTable:
        moved = nodes.names is not self._nodes.names
        if self._shared and (moved or self.changed):
            self._table, self._shared = self._table.fork(), False
        table = self._table
        if moved:
            rows = [nodes.row.get(name, NO_ROW) for name in self._nodes.names]
            table.rows[:] = np.array([*rows, NO_ROW])[table.rows]
            self._nodes = nodes
        for key in self.changed:
            table.remove(key)
            if info := infos.get(key):
                table.add(info, nodes.row.get(info.node, NO_ROW))
        self.changed = {}
        return table

    def fork(self) -> "LaggingTable":
        twin = LaggingTable(self._table, self._nodes)
        twin.changed = self.changed.copy()
        twin._shared = self._shared = True
        return twin


def _start_of(info: PodInfo) -> float:
    start = info.pod.status.start_time
    return start.timestamp() if start else math.inf


def _zeros(length: int) -> "array[int]":
    return array("q", [0]) * length


def _view(column: "array[int]") -> Ints:
    return np.frombuffer(column, dtype=np.int64)
