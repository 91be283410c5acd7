"""The placed pods as columns, so that preemption can compare thousands of them at once."""

import math
from array import array
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np
from numpy.typing import NDArray

from scheduler_core.state.arrays import Floats, Ints, Mask
from scheduler_core.state.pod_info import ATTACHABLE, Mark, PodInfo

NO_ROW = -1
"""The row of an empty slot, and of a pod whose node is unknown."""


class PodTable:
    """A table of pods. Each pod has a slot: its index in every column until it is removed.

    The columns are plain arrays, since NumPy takes several times as long to set one element.
    Those of objects are NumPy's, since the garbage collector would walk a list in every fork.
    """

    def __init__(self) -> None:
        self.slot_of: dict[str, int] = {}
        self.size = 0
        """How many slots there are. An empty one keeps its last pod until it is used again."""
        self._infos: NDArray[np.object_] = np.empty(0, dtype=object)
        self._keys: NDArray[np.object_] = np.empty(0, dtype=object)
        self._empty: list[int] = []
        self._starts = array("d")
        self._rows, self._priorities, self._identities = array("q"), array("q"), array("q")
        self._amounts: dict[str | Mark, array[int]] = {ATTACHABLE: array("q")}
        # Some device plugins name a resource per device. At 150,000 pods a column takes 2 MB.
        self.max_amount_columns = 12

    def __iter__(self) -> Iterator[PodInfo]:
        return map(self._infos.item, self.slot_of.values())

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
        self.restate(info)
        amounts = self._amounts
        for resource, amount in info.requests.items():
            if resource in amounts:
                amounts[resource][slot] = amount
            elif len(amounts) < self.max_amount_columns:
                amounts[resource] = _zeros(len(self._rows))
                amounts[resource][slot] = amount
        if info.marks:
            amounts[ATTACHABLE][slot] = info.marks.get(ATTACHABLE, 0)

    def restate(self, info: PodInfo) -> None:
        """Takes what depends on a pod's status."""
        slot, start = self.slot_of[info.key], info.pod.status.start_time
        self._infos[slot] = info
        self._starts[slot] = start.timestamp() if start else math.inf

    def remove(self, key: str) -> PodInfo | None:
        slot = self.slot_of.pop(key, None)
        if slot is None:
            return None
        self._empty.append(slot)
        self._rows[slot] = NO_ROW
        for column in self._amounts.values():
            column[slot] = 0
        return self[slot]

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


def _zeros(length: int) -> "array[int]":
    return array("q", [0]) * length


def _view(column: "array[int]") -> Ints:
    return np.frombuffer(column, dtype=np.int64)
