"""What a demand can see of a node's devices, as columns of numbers that are equal if that is."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from scheduler_core.plugins.dynamic_resources.pools import Pools
from scheduler_core.state.arrays import Ints

_UNKNOWN = -1
_MAX_COLUMNS = 64
_CODES_PER_NODE = 4


def outline(pools: Pools) -> Hashable:
    return tuple([(p.id[0], len(p.names), p.complete, bool(p.duplicate)) for p in pools])


def values(name: str | None, pools: Pools) -> Hashable:
    """Each device's attributes and capacities of this name in any domain; None for all names."""
    found: list[Hashable] = []
    for at, pool in enumerate(pools):
        attributes, capacities = _named(pool.fields, name)
        for field in attributes:
            found += (at, field, *[device.attributes.get(field) for device in pool.devices])
        for field in capacities:
            amounts = [c and c.value.text for d in pool.devices for c in [d.capacity.get(field)]]
            found += (~at, field, *amounts)
    return tuple(found)


@lru_cache(maxsize=4096)
def _named(fields: tuple[tuple[str, ...], ...], name: str | None) -> list[list[str]]:
    return [[each for each in kind if name in (None, each.rpartition("/")[2])] for kind in fields]


def pattern(attribute: str, pools: Pools) -> tuple[int, ...]:
    """Which devices agree on an attribute. A constraint does not care what the value is."""
    numbers: dict[Hashable, int] = {None: 0}
    found = []
    for pool in pools:
        bare = attribute.removeprefix(f"{pool.id[0]}/")
        for device in pool.devices:
            value = device.attributes.get(attribute) or device.attributes.get(bare)
            found.append(numbers.setdefault(value, len(numbers)))
    return tuple(found)


class _Column:
    def __init__(self, size: int) -> None:
        self.codes: Ints = np.full(size, _UNKNOWN)
        self.code_of: dict[Hashable, int] = {}
        self.value_of: dict[int, Hashable] = {}


class Columns:
    """Each is filled in as its rows are asked for. No code is ever given a second meaning."""

    def __init__(self) -> None:
        self._columns: dict[Hashable, _Column] = {}
        self._codes = itertools.count()

    def codes(
        self, key: Hashable, trait: Callable[[Pools], Hashable], by_row: Sequence[Pools], rows: Ints
    ) -> Ints:
        column = self._columns.pop(key, None)
        if column is None or len(column.code_of) > _CODES_PER_NODE * len(by_row):
            column = _Column(len(by_row))
        if len(self._columns) >= _MAX_COLUMNS:
            del self._columns[next(iter(self._columns))]
        self._columns[key] = column
        unknown = rows[column.codes[rows] == _UNKNOWN]
        codes = []
        for row in unknown.tolist():
            value = trait(by_row[row])
            if (code := column.code_of.get(value)) is None:
                code = column.code_of[value] = next(self._codes)
                column.value_of[code] = value
            codes.append(code)
        column.codes[unknown] = codes
        return column.codes[rows]

    def values(self, key: Hashable, rows: Ints) -> list[Any]:
        """What stands behind the codes that have just been asked for."""
        column = self._columns[key]
        return [column.value_of[code] for code in column.codes[rows].tolist()]

    def expire(self, key: Hashable, rows: list[int]) -> None:
        if key in self._columns:
            self._columns[key].codes[rows] = _UNKNOWN

    def move(self, source: list[int]) -> None:
        """For each new row, the old row that had the same pools, or -1."""
        for column in self._columns.values():
            column.codes = np.append(column.codes, _UNKNOWN)[source]


def grouped(columns: list[Ints]) -> tuple[Ints, Ints]:
    """The first place of each distinct combination, in order, and each place's among those."""
    order = np.lexsort(columns)
    is_first = np.arange(len(order)) == 0
    for column in columns:
        is_first[1:] |= np.diff(column[order]) != 0
    first_of = np.empty_like(order)
    first_of[order] = order[is_first][np.cumsum(is_first) - 1]
    firsts = np.sort(order[is_first])
    return firsts, np.searchsorted(firsts, first_of)
