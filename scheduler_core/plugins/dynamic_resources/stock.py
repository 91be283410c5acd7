"""The devices within each node's reach, and which of them are taken."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from scheduler_core.model.devices import ResourceClaim, ResourceSlice
from scheduler_core.plugins.dynamic_resources.pools import Pool, PoolId, Pools, held_by
from scheduler_core.plugins.dynamic_resources.selectors import Look, Reads
from scheduler_core.plugins.dynamic_resources.traits import (
    Columns,
    grouped,
    outline,
    pattern,
    values,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, rows_of
from scheduler_core.state.change_tracking import ChangeTracker
from scheduler_core.state.containers import Memo

_TAKEN = "taken"


class Slot(NamedTuple):
    """One device."""

    pool: Pool
    slice: ResourceSlice
    name: str
    look: Look
    taken: bool

    def __str__(self) -> str:
        return f"{self.pool}/{self.name}"


class Shelf(NamedTuple):
    """What one node has, in the order in which it is tried."""

    pools: tuple[Pool, ...]
    slots: list[Slot]


def _pools_held(claim: ResourceClaim) -> set[PoolId]:
    return {(device.driver, device.pool) for device in held_by(claim)}


class _Catalogue:
    """Outlives changes to a state and serves its forks. It checks what it has before each use."""

    def __init__(self, state: ClusterState) -> None:
        self.basis: tuple[object, object] | None = None
        self.by_row: list[tuple[Pool, ...]] = []
        self.pools: WeakValueDictionary[tuple[int, ...], Pool] = WeakValueDictionary()
        self.columns = Columns()
        self.answers = Memo(64)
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


class Group(NamedTuple):
    """Nodes that no search could tell apart."""

    row: int
    """The first of them."""
    layout: tuple[int, ...]
    """Equal for groups that differ only in which devices are taken, also in other states."""
    taken: int
    """A bit for each place on the shelf."""


class Stock:
    """A state's devices, as a demand sees them. Good until the state changes."""

    def __init__(self, state: ClusterState, selected: Reads, matched: Collection[str]) -> None:
        """Selectors read the names in `selected`. Constraints compare the attributes `matched`."""
        self._state = state
        self._catalogue = state.derive(_Catalogue, (), partial(_Catalogue, state))
        self._catalogue.refresh(state)
        self._by_row = self._catalogue.by_row
        self._reads = None
        if selected is not None:
            self._reads = selected | {name.rpartition("/")[2] for name in matched}
        names: Sequence[str | None] = [None] if selected is None else sorted(selected)
        self._traits: dict[Hashable, Callable[[Pools], Hashable]] = {
            "outline": outline,
            **{("values", name): partial(values, name) for name in names},
            **{("pattern", name): partial(pattern, name) for name in sorted(matched)},
        }
        self._claims = state.objects.index(ResourceClaim, _pools_held)
        self._taken_in: dict[Pool, int] = {}
        self.answers = self._catalogue.answers
        """For the caller's results, which may outlive this object if keyed by layouts."""

    def groups(self, rows: Ints) -> tuple[list[Group], Ints]:
        """The groups in the order of their first rows, and for each row the place of its own."""
        self._catalogue.refresh(self._state)  # A trial on a fork may have used it since.
        columns, by_row = self._catalogue.columns, self._by_row
        layout = [columns.codes(key, trait, by_row, rows) for key, trait in self._traits.items()]
        firsts, places = grouped([*layout, columns.codes(_TAKEN, self._taken, by_row, rows)])
        layouts = zip(*[codes[firsts].tolist() for codes in layout], strict=True)
        taken = columns.values(_TAKEN, rows[firsts])
        return list(map(Group, rows[firsts].tolist(), layouts, taken)), places

    def shelf(self, row: int) -> Shelf:
        slots: list[Slot] = []
        taken = self._taken(self._by_row[row])
        for pool in self._by_row[row]:
            for each in pool.slices:
                for device in each.spec.devices:
                    look = Look.of(pool.id[0], device, self._reads)
                    slots.append(Slot(pool, each, device.name, look, bool(taken >> len(slots) & 1)))
        return Shelf(self._by_row[row], slots)

    def _taken(self, pools: Pools) -> int:
        taken = 0
        for pool in reversed(pools):
            if pool not in self._taken_in:
                self._taken_in[pool] = pool.taken(self._claims[pool.id])
            taken = taken << len(pool.names) | self._taken_in[pool]
        return taken

    def holders(self, slots: Iterable[Slot]) -> list[str]:
        """The keys of the claims that hold any of these devices."""
        wanted = {(*slot.pool.id, slot.name) for slot in slots}
        claims = {k: c for pool in {w[:2] for w in wanted} for k, c in self._claims[pool].items()}
        return sorted(
            key
            for key, claim in claims.items()
            if any((d.driver, d.pool, d.device) in wanted for d in held_by(claim))
        )
