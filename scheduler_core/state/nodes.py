"""The nodes as read-only columns, in name order."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from scheduler_core.model.meta import Unmodelled
from scheduler_core.model.node import (
    BETA_REGION,
    BETA_ZONE,
    REGION,
    ZONE,
    Node,
    Taint,
    Toleration,
    is_tolerated,
)
from scheduler_core.model.quantity import to_amount
from scheduler_core.state.arrays import Floats, Ints, Mask, frozen, lowest, rows_of
from scheduler_core.state.datastructures import LRUCache
from scheduler_core.state.images import NodeImages
from scheduler_core.state.labels import LabelColumns

# Below this, rounding cannot lift a quotient of at most 100 to the next whole number.
_EXACT_IN_FLOATS = 2**46


class Untolerated(NamedTuple):
    """The taints that a pod does not tolerate, each with the nodes that have it."""

    hard: list[tuple[Taint, Mask]]
    soft: list[tuple[Taint, Mask]]
    has_hard: Mask
    soft_count: Ints


class Divisor(NamedTuple):
    """One resource's allocatable amounts, prepared so that dividing by them is safe."""

    present: Mask
    everywhere: bool
    ints: Ints
    """1 where a node has none."""
    floats: Floats
    small: bool
    """Whether every amount is below `_EXACT_IN_FLOATS`."""
    least: int
    """The smallest amount."""

    @classmethod
    def of(cls, amounts: Ints) -> "Divisor":
        present, ints = frozen(amounts > 0), frozen(np.maximum(amounts, 1))
        floats, small = frozen(ints.astype(np.float64)), bool((ints < _EXACT_IN_FLOATS).all())
        least = lowest(amounts) if len(amounts) else 0
        return cls(present, bool(present.all()), ints, floats, small, least)

    def quotient(self, dividends: Ints) -> Ints:
        """Floor division, for quotients from 0 to 100. Floats divide several times as fast."""
        return (dividends / self.floats).astype(np.int64) if self.small else dividends // self.ints


class NodeTable:
    """An immutable table of the nodes. Forks share it, with its cached columns.

    Columns are built on first use. Rows are in name order whatever order the nodes came in,
    which makes equal clusters give equal answers.
    """

    def __init__(self, nodes: Iterable[Node], earlier: "NodeTable | None" = None) -> None:
        self.objects = sorted(nodes, key=lambda node: node.metadata.name)
        self.names = tuple([node.metadata.name for node in self.objects])
        self.row = {name: row for row, name in enumerate(self.names)}
        self.all: Mask = frozen(np.ones(len(self.names), dtype=bool))
        self.none: Mask = frozen(np.zeros(len(self.names), dtype=bool))
        self.zeros: Ints = frozen(np.zeros(len(self.names), dtype=np.int64))
        self.images: NodeImages = NodeImages(
            self.objects, None if earlier is None else earlier.images
        )

    def __len__(self) -> int:
        return len(self.names)

    def mask(self, rows: Iterable[int]) -> Mask:
        mask = self.none.copy()
        mask[list(rows)] = True
        return mask

    def named(self, names: Iterable[str]) -> Mask:
        return self.mask(self.row[name] for name in names if name in self.row)

    def allocatable(self, resource: str) -> Ints:
        return self._allocatable.get(resource, self.zeros)

    def divisor(self, resource: str) -> Divisor:
        if resource not in self._divisors:
            # Pods may ask for any number of resources that no node has.
            resource = resource if resource in self._allocatable else ""
            if resource not in self._divisors:
                self._divisors[resource] = Divisor.of(self.allocatable(resource))
        return self._divisors[resource]

    @property
    def resources(self) -> list[str]:
        return sorted(self._allocatable)

    def untolerated(self, tolerations: tuple[Toleration, ...]) -> Untolerated:
        def compute() -> Untolerated:
            left = [pair for pair in self._taints if not is_tolerated(pair[0], tolerations)]
            hard = [pair for pair in left if pair[0].effect != "PreferNoSchedule"]
            soft = [pair for pair in left if pair[0].effect == "PreferNoSchedule"]
            has_hard, soft_count = self.none, self.zeros
            for _, mask in hard:
                has_hard = has_hard | mask
            for _, mask in soft:
                soft_count = soft_count + mask
            return Untolerated(hard, soft, frozen(has_hard), frozen(soft_count))

        return self._by_tolerations.get(tolerations, compute)

    def first_untolerated(self, tolerations: tuple[Toleration, ...]) -> dict[Taint, Mask]:
        """For each hard taint, the nodes that list it before any other untolerated one."""

        def compute() -> dict[Taint, Mask]:
            left = self.untolerated(tolerations)
            rows: dict[Taint, list[int]] = {taint: [] for taint, _ in left.hard}
            for row in rows_of(left.has_hard):
                rows[next(t for t in self.objects[row].spec.taints if t in rows)].append(row)
            return {taint: frozen(self.mask(rows[taint])) for taint in rows}

        return self._by_tolerations.get(("first", tolerations), compute)

    def declaring(self, feature: str) -> Mask:
        def compute() -> Mask:
            found = [feature in node.status.declared_features for node in self.objects]
            return frozen(np.array(found, dtype=bool))

        return self._by_feature.get(feature, compute)

    def replacing(self, node: Node) -> "NodeTable":
        """A table with one node updated. Columns that the update does not affect are reused."""
        row = self.row[node.name]
        old = self.objects[row]
        stale: list[str] = []
        if old.metadata.labels != node.metadata.labels:
            stale += ["labels", "search_order"]
        if old.spec != node.spec:
            stale += ["cordoned", "_taints", "_by_tolerations"]
        if old.status.allocatable != node.status.allocatable:
            stale += ["_allocatable", "_divisors"]
        if old.ready != node.ready:
            stale += ["unready"]
        if any(each.spec.unmodelled or each.status.unmodelled for each in (old, node)):
            stale += ["unmodelled"]
        if old.status.declared_features != node.status.declared_features:
            stale += ["_by_feature"]
        twin = object.__new__(NodeTable)
        vars(twin).update({name: kept for name, kept in vars(self).items() if name not in stale})
        twin.objects = [*self.objects[:row], node, *self.objects[row + 1 :]]
        if old.status.images != node.status.images:
            twin.images = NodeImages(twin.objects, self.images)
        return twin

    @cached_property
    def labels(self) -> LabelColumns:
        return LabelColumns(self.objects)

    @cached_property
    def cordoned(self) -> Mask:
        return frozen(np.array([node.spec.unschedulable for node in self.objects], dtype=bool))

    @cached_property
    def unready(self) -> Mask:
        return frozen(np.array([not node.ready for node in self.objects], dtype=bool))

    @cached_property
    def unmodelled(self) -> dict[str, Unmodelled]:
        """The nodes that have such fields, by name."""
        paths = (node.spec.unmodelled + node.status.unmodelled for node in self.objects)
        return {name: own for name, own in zip(self.names, paths, strict=True) if own}

    @cached_property
    def search_order(self) -> Ints:
        """The rows as kube-scheduler visits them: one from each zone in turn."""
        zones: dict[tuple[str, str], list[int]] = defaultdict(list)
        for row, node in enumerate(self.objects):
            own = node.metadata.labels
            region = own.get(BETA_REGION, own.get(REGION, ""))
            zones[region, own.get(BETA_ZONE, own.get(ZONE, ""))].append(row)
        rows = [row for turn in zip_longest(*zones.values()) for row in turn if row is not None]
        return frozen(np.array(rows, dtype=np.intp))

    @cached_property
    def _allocatable(self) -> dict[str, Ints]:
        columns: dict[str, Ints] = defaultdict(self.zeros.copy)
        for row, node in enumerate(self.objects):
            for resource, quantity in node.status.allocatable.items():
                columns[resource][row] = to_amount(resource, quantity.milli)
        return {resource: frozen(column) for resource, column in columns.items()}

    @cached_property
    def _divisors(self) -> dict[str, Divisor]:
        return {}

    @cached_property
    def _taints(self) -> list[tuple[Taint, Mask]]:
        rows: dict[Taint, list[int]] = defaultdict(list)
        for row, node in enumerate(self.objects):
            for taint in node.spec.taints:
                rows[taint].append(row)
        return [(taint, frozen(self.mask(rows[taint]))) for taint in rows]

    @cached_property
    def _by_tolerations(self) -> LRUCache:
        return LRUCache(512)

    @cached_property
    def _by_feature(self) -> LRUCache:
        return LRUCache(16)
