"""An index of the devices that each node can reach, and of which are allocated.

Each thing that a pod's requests can see of a node's devices is a column of integer codes. Nodes
with equal codes form a group, and one allocation answers for the whole group.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from scheduler_core.model.devices import ResourceClaim, ResourceSlice
from scheduler_core.plugins.dynamic_resources.pools import (
    NodeDevices,
    Pool,
    PoolDevice,
    PoolId,
    Pools,
    held_by,
    match_pattern,
)
from scheduler_core.plugins.dynamic_resources.selectors import DeviceView, NamesRead
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, rows_of
from scheduler_core.state.change_tracking import ChangeTracker
from scheduler_core.state.datastructures import LRUCache

_TAKEN = "taken"
_UNKNOWN = -1
_MAX_COLUMNS = 64
_MAX_CODES_PER_NODE = 4

_Compute = Callable[[Pools], Hashable]
"""Gives a column's value for a node with these pools."""


def _pools_held(claim: ResourceClaim) -> set[PoolId]:
    return {(device.driver, device.pool) for device in held_by(claim)}


class _PoolCache:
    """Each node's pools, cached across changes and forks of a state. Refresh it before use."""

    def __init__(self, state: ClusterState) -> None:
        self.basis: tuple[object, object] | None = None
        self.by_row: list[tuple[Pool, ...]] = []
        self.pools: WeakValueDictionary[tuple[int, ...], Pool] = WeakValueDictionary()
        self.columns = _Columns()
        self.results = LRUCache(64)
        self._names: tuple[str, ...] = ()
        self._reached: list[list[ResourceSlice]] = []
        self._rows_of: dict[PoolId, list[int]] = {}
        self._claims = ChangeTracker(ResourceClaim, state)

    def refresh(self, state: ClusterState) -> None:
        basis = (state.nodes.labels, state.objects.version(ResourceSlice))
        if basis != self.basis:
            self._follow_slices(state)
            self.basis = basis
        changed: set[PoolId] = set()
        for _, *both in self._claims.changes(state):
            changed.update(*[_pools_held(claim) for claim in both if claim])
        self.columns.expire(
            _TAKEN, [row for pool in changed for row in self._rows_of.get(pool, ())]
        )

    def _follow_slices(self, state: ClusterState) -> None:
        nodes = state.nodes
        reached: list[list[ResourceSlice]] = [[] for _ in nodes.names]
        for each in state.objects.of(ResourceSlice).values():
            spec = each.spec
            rows: Iterable[int] = range(len(nodes)) if spec.all_nodes else ()
            if spec.node_name in nodes.row:
                rows = (nodes.row[spec.node_name],)
            elif spec.node_selector:
                rows = rows_of(nodes.labels.matching_any(spec.node_selector))
            for row in rows:
                reached[row].append(each)
        row_of = {name: row for row, name in enumerate(self._names)}
        source = [
            row if (row := row_of.get(name, -1)) >= 0 and self._reached[row] == now else -1
            for name, now in zip(nodes.names, reached, strict=True)
        ]
        self.by_row = [
            self.by_row[row] if row >= 0 else self._pools_of(now)
            for row, now in zip(source, reached, strict=True)
        ]
        self.columns.move(source)
        self._names, self._reached, self._rows_of = nodes.names, reached, {}
        for row, pools in enumerate(self.by_row):
            for pool in pools:
                self._rows_of.setdefault(pool.id, []).append(row)

    def _pools_of(self, slices: list[ResourceSlice]) -> tuple[Pool, ...]:
        if len(slices) == 1:
            return (self._pool(slices),)
        by_id: dict[PoolId, list[ResourceSlice]] = defaultdict(list)
        for each in slices:
            by_id[each.spec.driver, each.spec.pool.name].append(each)
        # kube-scheduler's order is random, so some retry of its own tries invalid pools last too.
        pools = map(self._pool, by_id.values())
        return tuple(sorted(pools, key=lambda pool: (bool(pool.duplicate), pool.id)))

    def _pool(self, slices: list[ResourceSlice]) -> Pool:
        if len(slices) > 1:
            newest = max(each.spec.pool.generation for each in slices)
            slices = [each for each in slices if each.spec.pool.generation == newest]
            slices.sort(key=lambda each: each.name)
        # The pool keeps its slices alive, so their ids stay theirs.
        key = tuple(map(id, slices))
        return self.pools.get(key) or self.pools.setdefault(key, Pool(slices))


class NodeGroup(NamedTuple):
    """Nodes whose devices the allocator cannot tell apart."""

    row: int
    """The row of the first node."""
    layout: tuple[int, ...]
    """Equal for groups that differ only in which devices are taken, also in other states."""
    taken: int
    """A bit for each of the node's devices, set if it is allocated."""


class DeviceIndex:
    """A state's devices, as one pod's requests see them. Valid until the state changes."""

    def __init__(self, state: ClusterState, selected: NamesRead, matched: Collection[str]) -> None:
        """Selectors read the names in `selected`. Constraints compare the attributes `matched`."""
        self._state = state
        self._cache = state.derive(_PoolCache, (), partial(_PoolCache, state))
        self._cache.refresh(state)
        self._by_row = self._cache.by_row
        self._reads = None
        if selected is not None:
            self._reads = selected | {name.rpartition("/")[2] for name in matched}
        names: Sequence[str | None] = [None] if selected is None else sorted(selected)
        self._columns: dict[Hashable, _Compute] = {
            "pools": _pool_outline,
            **{("values", name): partial(_device_values, name) for name in names},
            **{("pattern", name): partial(match_pattern, name) for name in sorted(matched)},
        }
        self._claims = state.objects.index(ResourceClaim, _pools_held)
        self._taken_in: dict[Pool, int] = {}
        self.results = self._cache.results
        """For the caller's results, which may outlive this object if keyed by layouts."""

    def groups(self, rows: Ints) -> tuple[list[NodeGroup], Ints]:
        """The groups in the order of their first rows, and for each row the place of its own."""
        self._cache.refresh(self._state)  # A trial on a fork may have used it since.
        columns, by_row = self._cache.columns, self._by_row
        layout = [columns.codes(key, each, by_row, rows) for key, each in self._columns.items()]
        firsts, places = _grouped([*layout, columns.codes(_TAKEN, self._taken, by_row, rows)])
        layouts = zip(*[codes[firsts].tolist() for codes in layout], strict=True)
        taken = columns.values(_TAKEN, rows[firsts])
        return list(map(NodeGroup, rows[firsts].tolist(), layouts, taken)), places

    def node_devices(self, row: int) -> NodeDevices:
        devices: list[PoolDevice] = []
        taken = self._taken(self._by_row[row])
        for pool in self._by_row[row]:
            for each in pool.slices:
                for device in each.spec.devices:
                    view = DeviceView.of(pool.id[0], device, self._reads)
                    is_taken = bool(taken >> len(devices) & 1)
                    devices.append(PoolDevice(pool, each, device.name, view, is_taken))
        return NodeDevices(self._by_row[row], devices)

    def _taken(self, pools: Pools) -> int:
        taken = 0
        for pool in reversed(pools):
            if pool not in self._taken_in:
                self._taken_in[pool] = pool.taken(self._claims[pool.id])
            taken = taken << len(pool.names) | self._taken_in[pool]
        return taken

    def holders(self, devices: Iterable[PoolDevice]) -> list[str]:
        """The keys of the claims that hold any of these devices."""
        wanted = {(*device.pool.id, device.name) for device in devices}
        claims = {k: c for pool in {w[:2] for w in wanted} for k, c in self._claims[pool].items()}
        return sorted(
            key
            for key, claim in claims.items()
            if any((d.driver, d.pool, d.device) in wanted for d in held_by(claim))
        )


def _pool_outline(pools: Pools) -> Hashable:
    return tuple([(p.id[0], len(p.names), p.complete, bool(p.duplicate)) for p in pools])


def _device_values(name: str | None, pools: Pools) -> Hashable:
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


class _Column:
    def __init__(self, size: int) -> None:
        self.codes: Ints = np.full(size, _UNKNOWN)
        self.code_of: dict[Hashable, int] = {}
        self.value_of: dict[int, Hashable] = {}


class _Columns:
    """An LRU cache of columns, filled in as rows are asked for. A code is never reused."""

    def __init__(self) -> None:
        self._columns: dict[Hashable, _Column] = {}
        self._codes = itertools.count()

    def codes(self, key: Hashable, compute: _Compute, by_row: Sequence[Pools], rows: Ints) -> Ints:
        column = self._columns.pop(key, None)
        if column is None or len(column.code_of) > _MAX_CODES_PER_NODE * len(by_row):
            column = _Column(len(by_row))
        if len(self._columns) >= _MAX_COLUMNS:
            del self._columns[next(iter(self._columns))]
        self._columns[key] = column
        unknown = rows[column.codes[rows] == _UNKNOWN]
        codes = []
        for row in unknown.tolist():
            value = compute(by_row[row])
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


def _grouped(columns: list[Ints]) -> tuple[Ints, Ints]:
    """The first place of each distinct combination, in order, and each place's among those."""
    order = np.lexsort(columns)
    is_first = np.arange(len(order)) == 0
    for column in columns:
        is_first[1:] |= np.diff(column[order]) != 0
    first_of = np.empty_like(order)
    first_of[order] = order[is_first][np.cumsum(is_first) - 1]
    firsts = np.sort(order[is_first])
    return firsts, np.searchsorted(firsts, first_of)
