"""The devices within each node's reach, and which of them are taken."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple
from weakref import WeakValueDictionary

from scheduler_core.model.devices import AllocatedDevice, ResourceClaim, ResourceSlice
from scheduler_core.plugins.dynamic_resources.selectors import Look, Reads
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import rows_of
from scheduler_core.state.containers import Memo

PoolId = tuple[str, str]
"""The driver, and the pool's name."""

_SHAPES_PER_POOL = 16


class Shape:
    """A pool as a demand sees it. Pools that look the same share one, so identity compares them."""

    def __init__(self, looks: tuple[Look, ...]) -> None:
        self.looks = looks


class Pool:
    """The slices of a pool's newest generation, among those that a node can reach."""

    def __init__(self, slices: list[ResourceSlice]) -> None:
        self.slices = slices
        self.id: PoolId = (slices[0].spec.driver, slices[0].spec.pool.name)
        self.expected_slices = slices[0].spec.pool.resource_slice_count
        self.complete = len(slices) == self.expected_slices
        self.names = [device.name for each in slices for device in each.spec.devices]
        self.duplicate = ""
        if len(set(self.names)) < len(self.names):
            self.duplicate = Counter(self.names).most_common(1)[0][0]
        self.shapes: dict[Reads, Shape] = {}
        self._holders: tuple[ResourceClaim, ...] = ()
        self._taken: frozenset[int] = frozenset()

    def __str__(self) -> str:
        return "/".join(self.id)

    def taken(self, claims: Mapping[str, ResourceClaim]) -> frozenset[int]:
        """The positions of the devices that these claims hold."""
        holders = tuple(claims.values())
        if holders != self._holders:
            held = {d.device for c in holders for d in held_by(c) if (d.driver, d.pool) == self.id}
            self._holders = holders
            self._taken = frozenset(at for at, name in enumerate(self.names) if name in held)
        return self._taken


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


def held_by(claim: ResourceClaim) -> list[AllocatedDevice]:
    """Admin access leaves a device free for others."""
    allocation = claim.status.allocation
    return [d for d in allocation.devices.results if not d.admin_access] if allocation else []


def _pools_held(claim: ResourceClaim) -> set[PoolId]:
    return {(device.driver, device.pool) for device in held_by(claim)}


class _Catalogue:
    """Outlives changes to a state and serves its forks. It checks what it has before each use."""

    def __init__(self) -> None:
        self.basis: tuple[object, object] | None = None
        self.by_row: list[tuple[Pool, ...]] = []
        self.pools: WeakValueDictionary[tuple[int, ...], Pool] = WeakValueDictionary()
        self.shapes: WeakValueDictionary[Hashable, Shape] = WeakValueDictionary()
        self.answers = Memo(64)
        self._names: tuple[str, ...] = ()
        self._reached: list[list[ResourceSlice]] = []

    def refresh(self, state: ClusterState) -> None:
        nodes = state.nodes
        basis = (nodes.labels, state.objects.version(ResourceSlice))
        if basis == self.basis:
            return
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
        before = dict(zip(self._names, zip(self._reached, self.by_row, strict=True), strict=True))
        self.by_row = [
            before[name][1] if name in before and before[name][0] == now else self._pools_of(now)
            for name, now in zip(nodes.names, reached, strict=True)
        ]
        self.basis, self._names, self._reached = basis, nodes.names, reached

    def _pools_of(self, slices: list[ResourceSlice]) -> tuple[Pool, ...]:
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


class Stock:
    """A state's devices, seen through the attributes in `reads`. Good until the state changes."""

    def __init__(self, state: ClusterState, reads: Reads) -> None:
        self._catalogue = state.derive(_Catalogue, (), _Catalogue)
        self._catalogue.refresh(state)
        self._by_row = self._catalogue.by_row
        self._reads = reads
        self._claims = state.objects.index(ResourceClaim, _pools_held)
        self.answers = self._catalogue.answers
        """For the caller's results, which may outlive this object if keyed by `groups`' keys."""

    def groups(self, rows: Iterable[int]) -> dict[Hashable, list[int]]:
        """The rows, under keys that are equal if no search could tell their nodes apart."""
        seen: dict[Pool, Hashable] = {}
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for row in rows:
            key = []
            for pool in self._by_row[row]:
                if pool not in seen:
                    seen[pool] = (self._shape(pool), pool.taken(self._claims[pool.id]))
                key.append(seen[pool])
            groups[tuple(key)].append(row)
        return groups

    def shelf(self, row: int) -> Shelf:
        slots = []
        for pool in self._by_row[row]:
            taken, looks = pool.taken(self._claims[pool.id]), self._shape(pool).looks
            homes = [each for each in pool.slices for _ in each.spec.devices]
            slots += [
                Slot(pool, homes[at], name, looks[at], at in taken)
                for at, name in enumerate(pool.names)
            ]
        return Shelf(self._by_row[row], slots)

    def holders(self, slots: Iterable[Slot]) -> list[str]:
        """The keys of the claims that hold any of these devices."""
        wanted = {(*slot.pool.id, slot.name) for slot in slots}
        claims = {k: c for pool in {w[:2] for w in wanted} for k, c in self._claims[pool].items()}
        return sorted(
            key
            for key, claim in claims.items()
            if any((d.driver, d.pool, d.device) in wanted for d in held_by(claim))
        )

    def _shape(self, pool: Pool) -> Shape:
        shape = pool.shapes.get(self._reads)
        if shape is None:
            devices = [device for each in pool.slices for device in each.spec.devices]
            looks = tuple([Look.of(pool.id[0], device, self._reads) for device in devices])
            key = (looks, pool.complete, bool(pool.duplicate))
            shape = self._catalogue.shapes.setdefault(key, Shape(looks))
            if len(pool.shapes) >= _SHAPES_PER_POOL:
                del pool.shapes[next(iter(pool.shapes))]
            pool.shapes[self._reads] = shape
        return shape
