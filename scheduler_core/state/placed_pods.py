"""The pods that are bound to or assumed on nodes, and the per-node sums that plugins read."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.model.selectors import PodSelector
from scheduler_core.state.arrays import Ints
from scheduler_core.state.datastructures import ForkableIndex
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import AffinityTerm, LabelIdentity, Mark, PodInfo
from scheduler_core.state.pod_table import NO_ROW, PodTable
from scheduler_core.state.selector_index import SelectorIndex

_stamps = itertools.count(1)


class PlacedPods:
    """An index of the placed pods, with their requests and counts summed per node.

    The arrays that it returns are live: read them before the next change, and never write to them.
    A pod whose node is unknown is stored, but is not counted until the node arrives.
    """

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.table = PodTable()
        self._by_node: ForkableIndex[str, str, PodInfo] = ForkableIndex()
        self._by_identity: ForkableIndex[LabelIdentity, str, PodInfo] = ForkableIndex()
        self._by_mark: ForkableIndex[Mark, str, PodInfo] = ForkableIndex()
        self._by_label: ForkableIndex[tuple[str, str], LabelIdentity, None] = ForkableIndex()
        self._by_namespace: ForkableIndex[str, LabelIdentity, None] = ForkableIndex()
        self._terms: SelectorIndex[AffinityTerm] = SelectorIndex()
        self._priorities: dict[int, int] = {}
        self._requested: dict[str, Ints] = {}
        self._score_requested = {CPU: nodes.zeros.copy(), MEMORY: nodes.zeros.copy()}
        self.per_node: Ints = nodes.zeros.copy()
        self.stamps: Ints = nodes.zeros.copy()
        """A version per node, equal in two states only for the same pods in the same slots."""
        self._counts: dict[PodSelector | Mark, Ints] = {}
        self.max_count_columns = 4096  # At 5,000 nodes they take 80 MB.
        self._own_counts: set[PodSelector | Mark] = set()
        self._counted: SelectorIndex[PodSelector] = SelectorIndex()
        self._namespace_sums: dict[str, Mapping[str, int]] = {}
        self.version = object()
        """A token that is replaced whenever a pod comes or goes."""

    def __len__(self) -> int:
        return len(self.table.slot_of)

    def __iter__(self) -> Iterator[PodInfo]:
        return iter(self.table)

    def get(self, key: str) -> PodInfo | None:
        slot = self.table.slot_of.get(key)
        return None if slot is None else self.table[slot]

    def on(self, row: int) -> Iterable[PodInfo]:
        return self.on_node(self._nodes.names[row])

    def on_node(self, name: str) -> Iterable[PodInfo]:
        return self._by_node[name].values()

    def requested(self, resource: str) -> Ints:
        return self._requested.get(resource, self._nodes.zeros)

    def score_requested(self, resource: str) -> Ints:
        """Requests as NodeResourcesFit scores them, with its assumed CPU and memory."""
        column = self._score_requested.get(resource)
        return self.requested(resource) if column is None else column

    def requested_in(self, namespace: str) -> Mapping[str, int]:
        """What a namespace's pods request, and how many they are as `pods`.

        Terminating ones are left out. The sum is kept up to date from when it is first asked for.
        """
        if namespace not in self._namespace_sums:
            self._namespace_sums[namespace] = {}
            for identity in self._by_namespace[namespace]:
                for info in self._by_identity[identity].values():
                    self._update_namespace_sum(info, +1)
        return self._namespace_sums[namespace]

    def any_below(self, priority: int) -> bool:
        return any(level < priority for level in self._priorities)

    def count(self, what: PodSelector | Mark) -> Ints:
        """For each node, how many of its pods match a selector, or how often they have a mark."""
        column = self._counts.pop(what, None)
        if column is None:
            column = self._start_counting(what)
        self._counts[what] = column
        return column

    def has(self, mark: Mark) -> bool:
        return mark in self._by_mark

    def holders(self, what: PodSelector | Mark) -> Iterator[PodInfo]:
        """The pods that match a selector or have a mark."""
        if isinstance(what, Mark):
            yield from self._by_mark[what].values()
            return
        for identity in self._selected(what):
            yield from self._by_identity[identity].values()

    def by_slot(self, what: PodSelector | Mark) -> Ints:
        """What each pod in `table` adds to `count`."""
        table = self.table
        if isinstance(what, PodSelector):
            selected = np.fromiter(map(id, self._selected(what)), np.int64)
            return np.isin(table.identities, selected).view(np.int8)
        column = table.amounts(what)
        if column is None:
            column, holders = np.zeros(table.size, dtype=np.int32), self._by_mark[what]
            slots = [table.slot_of[key] for key in holders]
            column[slots] = [info.marks[what] for info in holders.values()]
        return column

    def terms_matching(self, labels: Mapping[str, str]) -> Iterator[AffinityTerm]:
        """The distinct affinity terms of placed pods whose selector accepts these labels."""
        return self._terms.matching(labels)

    def add(self, info: PodInfo) -> None:
        identity = info.identity
        if identity not in self._by_identity:
            self._by_namespace.put(identity.namespace, identity, None)
            for label in identity.labels.items():
                self._by_label.put(label, identity, None)
        for mark in info.marks:
            if isinstance(mark, AffinityTerm) and mark.selector is not None and not self.has(mark):
                self._terms.add(mark, mark.selector)
            self._by_mark.put(mark, info.key, info)
        self.table.add(info, self._nodes.row.get(info.pod.spec.node_name, NO_ROW))
        self._by_identity.put(identity, info.key, info)
        self._by_node.put(info.pod.spec.node_name, info.key, info)
        self._priorities[info.priority] = self._priorities.get(info.priority, 0) + 1
        self._update_node_sums(info, +1)
        self._update_namespace_sum(info, +1)

    def restate(self, pod: Pod) -> None:
        """Takes a new status that changes no sum. It is much quicker than `remove` and `add`."""
        info = self.table[self.table.slot_of[pod.key]].describing(pod)
        self.table.restate(info)
        self._by_identity.put(info.identity, info.key, info)
        self._by_node.put(pod.spec.node_name, info.key, info)
        for mark in info.marks:
            self._by_mark.put(mark, info.key, info)
        self.version = object()
        if (row := self._nodes.row.get(pod.spec.node_name)) is not None:
            self.stamps[row] = next(_stamps)

    def remove(self, key: str) -> None:
        info = self.table.remove(key)
        if info is None:
            return
        identity = info.identity
        self._by_node.discard(info.pod.spec.node_name, key)
        self._by_identity.discard(identity, key)
        if identity not in self._by_identity:
            self._by_namespace.discard(identity.namespace, identity)
            for label in identity.labels.items():
                self._by_label.discard(label, identity)
        for mark in info.marks:
            self._by_mark.discard(mark, key)
            if isinstance(mark, AffinityTerm) and mark.selector is not None and not self.has(mark):
                self._terms.remove(mark, mark.selector)
        self._priorities[info.priority] -= 1
        if not self._priorities[info.priority]:
            del self._priorities[info.priority]
        self._update_node_sums(info, -1)
        self._update_namespace_sum(info, -1)

    def move_to(self, nodes: NodeTable) -> None:
        """Switches to a new node table, and remaps the columns if nodes came or went."""
        old, self._nodes = self._nodes, nodes
        if old.names is nodes.names:
            return
        # A new node takes the 0 that is appended to each column.
        source = np.array([old.row.get(name, -1) for name in nodes.names], dtype=np.intp)
        self.per_node = np.append(self.per_node, 0)[source]
        self.stamps = np.append(self.stamps, 0)[source]
        rows = self.table.rows
        rows[:] = np.array([*(nodes.row.get(name, NO_ROW) for name in old.names), NO_ROW])[rows]
        for columns in (self._requested, self._score_requested):
            for resource, column in columns.items():
                columns[resource] = np.append(column, 0)[source]
        self._counts, self._own_counts, self._counted = {}, set(), SelectorIndex()
        for row in np.flatnonzero(source < 0).tolist():
            for info in self.on(row):
                rows[self.table.slot_of[info.key]] = row
                self._update_node_sums(info, +1)

    def fork(self) -> "PlacedPods":
        twin = object.__new__(PlacedPods)
        for name, part in vars(self).items():
            setattr(
                twin, name, part.fork() if isinstance(part, ForkableIndex | SelectorIndex) else part
            )
        twin.table, twin.stamps = self.table.fork(), self.stamps.copy()
        twin._priorities = self._priorities.copy()
        twin._requested = {name: column.copy() for name, column in self._requested.items()}
        twin._score_requested = {r: column.copy() for r, column in self._score_requested.items()}
        twin.per_node = self.per_node.copy()
        twin._counts = self._counts.copy()
        twin._namespace_sums = self._namespace_sums.copy()
        twin._own_counts, self._own_counts = set(), set()
        return twin

    def _update_namespace_sum(self, info: PodInfo, sign: int) -> None:
        self.version = object()
        known = self._namespace_sums.get(info.identity.namespace)
        if known is not None and not info.identity.terminating:
            # A new mapping each time, as forks share the old one.
            sums = self._namespace_sums[info.identity.namespace] = dict(known)
            for resource, amount in (*info.requests.items(), (PODS, 1)):
                sums[resource] = sums.get(resource, 0) + sign * amount

    def _update_node_sums(self, info: PodInfo, sign: int) -> None:
        row = self._nodes.row.get(info.pod.spec.node_name)
        if row is None:
            return
        self.per_node[row] += sign
        self.stamps[row] = next(_stamps)
        for resource, amount in info.requests.items():
            if resource not in self._requested:
                self._requested[resource] = self._nodes.zeros.copy()
            self._requested[resource][row] += sign * amount
        for resource, column in self._score_requested.items():
            column[row] += sign * info.score_requests.get(resource, 0)
        if not self._counts:
            return
        for mark, times in info.marks.items():
            if mark in self._counts:
                self._writable_count(mark)[row] += sign * times
        for selector in self._counted.matching(info.identity.labels):
            if info.identity.is_selected(selector):
                self._writable_count(selector)[row] += sign

    def _writable_count(self, what: PodSelector | Mark) -> Ints:
        if what not in self._own_counts:
            self._counts[what] = self._counts[what].copy()
            self._own_counts.add(what)
        return self._counts[what]

    def _start_counting(self, what: PodSelector | Mark) -> Ints:
        if len(self._counts) >= self.max_count_columns:
            oldest = next(iter(self._counts))
            del self._counts[oldest]
            self._own_counts.discard(oldest)
            if isinstance(oldest, PodSelector):
                self._counted.remove(oldest, oldest.labels)
        holders = list(self.holders(what))
        unknown = len(self._nodes)
        rows = [self._nodes.row.get(info.pod.spec.node_name, unknown) for info in holders]
        times = None
        if isinstance(what, Mark):
            times = [info.marks[what] for info in holders]
        else:
            self._counted.add(what, what.labels)
        self._own_counts.add(what)
        counts = np.bincount(np.array(rows, dtype=np.intp), times, minlength=unknown + 1)
        return counts[:unknown].astype(np.int32)

    def _selected(self, selector: PodSelector) -> Iterator[LabelIdentity]:
        return (each for each in self._possible_identities(selector) if each.is_selected(selector))

    def _possible_identities(self, selector: PodSelector) -> Iterable[LabelIdentity]:
        """The shortest index entry that includes every identity that the selector matches."""
        options = [
            [self._by_label[requirement.key, value] for value in set(requirement.values)]
            for requirement in selector.labels
            if requirement.operator == "In"
        ]
        if selector.namespaces is not None:
            options.append([self._by_namespace[name] for name in selector.namespaces])
        if not options:
            return self._by_identity
        shortest = min(options, key=lambda groups: sum(map(len, groups)))
        return (identity for group in shortest for identity in group)
