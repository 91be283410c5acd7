"""The rows of the list of pods, as columns, so that a page of it reads only the pods it shows."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from operator import attrgetter, contains
from typing import Any, Literal, NamedTuple, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

from scheduler_core.model.pod import Pod
from scheduler_core.state.arrays import Floats, Ints, Mask

Category = Literal["namespace", "status", "node", "workload", "labels"]
Order = Literal["key", "node", "urgency", "created", "cpu", "memory", "gpus"]

_CATEGORIES: tuple[Category, ...] = "namespace", "status", "node", "workload", "labels"
_SIGNS = {"urgency": 1.0, "created": -1.0, "cpu": -1.0, "memory": -1.0, "gpus": -1.0}
"""The numbers that a list can be sorted by. The newest and the largest come first."""


class PodRow(msgspec.Struct, frozen=True, gc=False):
    key: str
    namespace: str
    status: str
    node: str
    workload: str
    """As `Kind/name`."""
    pod: Pod
    urgency: int
    created: float
    cpu: int
    memory: int
    gpus: int

    @property
    def labels(self) -> tuple[tuple[str, str], ...]:
        return tuple(self.pod.metadata.labels.items())


class _CodedColumn(NamedTuple):
    """A column in which many rows have the same value, which is then tested only once."""

    values: list[Any]
    codes: Ints

    @classmethod
    def of(cls, values: Iterable[Hashable]) -> "_CodedColumn":
        known: dict[Hashable, int] = {}
        codes = np.fromiter((known.setdefault(value, len(known)) for value in values), np.int32)
        return cls(list(known), codes)

    def merged(self, other: "_CodedColumn", taken: Ints) -> "_CodedColumn":
        values = self.values + other.values
        codes = np.concatenate([self.codes, other.codes + len(self.values)])[taken]
        used = np.flatnonzero(np.bincount(codes))
        distinct = self.of(map(values.__getitem__, used.tolist()))
        new_codes = np.zeros(len(values), np.int32)
        new_codes[used] = distinct.codes
        return _CodedColumn(distinct.values, new_codes[codes])

    def ranks(self) -> Ints:
        rank = {value: position for position, value in enumerate(sorted(self.values))}
        return np.array([rank[value] for value in self.values], np.int32)[self.codes]


@dataclass(frozen=True)
class PodColumns:
    """Rows in the order of their keys. It never changes, so forks share it."""

    rows: NDArray[np.object_]
    texts: NDArray[np.object_]
    categories: dict[Category, _CodedColumn]
    numbers: dict[str, Floats]
    _orders: dict[Order, Ints] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: list[PodRow]) -> "PodColumns":
        return cls(
            np.fromiter(rows, object),
            # A word of a search has no space, so it cannot match across the two.
            np.fromiter((f"{row.key} {row.node}".lower() for row in rows), object),
            {name: _CodedColumn.of(map(attrgetter(name), rows)) for name in _CATEGORIES},
            {name: np.fromiter(map(attrgetter(name), rows), np.float64) for name in _SIGNS},
        )

    def merged(self, other: "PodColumns", taken: Ints) -> "PodColumns":
        """`taken` are positions in these rows followed by the other's."""

        def merge(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate([first, second])[taken]

        return PodColumns(
            merge(self.rows, other.rows),
            merge(self.texts, other.texts),
            {n: column.merged(other.categories[n], taken) for n, column in self.categories.items()},
            {name: merge(column, other.numbers[name]) for name, column in self.numbers.items()},
        )

    def order(self, by: Order) -> Ints:
        if by == "key":
            return np.arange(len(self.rows))
        if by not in self._orders:
            keys = self.categories[by].ranks() if by == "node" else _SIGNS[by] * self.numbers[by]
            self._orders[by] = np.argsort(keys, kind="stable")
        return self._orders[by]


class Selection(NamedTuple):
    columns: PodColumns
    chosen: Mask

    def where(self, category: Category, test: Callable[[Any], bool]) -> "Selection":
        values, codes = self.columns.categories[category]
        return self._replace(chosen=self.chosen & np.fromiter(map(test, values), bool)[codes])

    def containing(self, word: str) -> "Selection":
        chosen, texts = self.chosen.copy(), self.columns.texts[self.chosen]
        chosen[self.chosen] = np.fromiter(map(contains, texts, repeat(word)), bool)
        return self._replace(chosen=chosen)

    def rows(self, by: Order, start: int = 0, stop: int | None = None) -> list[PodRow]:
        order = self.columns.order(by)
        return list(self.columns.rows[order[self.chosen[order]][start:stop]])

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.chosen))


@dataclass(frozen=True)
class PodRows(Sequence[PodRow]):
    """A filtered and sorted list, of which only the slices that are asked for are made."""

    unchanged: Selection
    edited: Selection
    """The few rows that have changed since the others' columns were built."""
    order: Order = "key"

    def where(self, category: Category, test: Callable[[Any], bool]) -> "PodRows":
        parts = self.unchanged.where(category, test), self.edited.where(category, test)
        return PodRows(*parts, self.order)

    def containing(self, word: str) -> "PodRows":
        """Those that have it in their key or in their node's name, whatever the case."""
        word = word.lower()
        return PodRows(self.unchanged.containing(word), self.edited.containing(word), self.order)

    def sorted_by(self, order: Order) -> "PodRows":
        """Ties are in the order of their keys."""
        return replace(self, order=order)

    def __len__(self) -> int:
        return self.unchanged.size + self.edited.size

    def __iter__(self) -> Iterator[PodRow]:
        return iter(self[:])

    @overload
    def __getitem__(self, index: int) -> PodRow: ...
    @overload
    def __getitem__(self, index: slice) -> list[PodRow]: ...
    def __getitem__(self, index: int | slice) -> PodRow | list[PodRow]:
        wanted = range(len(self))[index]
        if isinstance(wanted, int):
            return self[wanted : wanted + 1][0]
        # Each edited row moves the others down by one place at most.
        skipped = max(min(wanted, default=0) - self.edited.size, 0)
        rows = self.unchanged.rows(self.order, skipped, max(wanted, default=0) + 1)
        rows += self.edited.rows(self.order)
        rows.sort(key=self._sort_key)
        return [rows[position - skipped] for position in wanted]

    def _sort_key(self, row: PodRow) -> tuple[str | float, str]:
        value = getattr(row, self.order)
        return _SIGNS[self.order] * value if self.order in _SIGNS else value, row.key
