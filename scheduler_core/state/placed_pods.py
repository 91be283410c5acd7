"""The pods that are bound to or assumed on nodes, and the per-node sums that plugins read."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.model.requests import Amounts
from scheduler_core.model.selectors import PodSelector, matches
from scheduler_core.state.arrays import Ints
from scheduler_core.state.datastructures import ForkableIndex
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import AffinityTerm, LabelIdentity, Mark, PodInfo
from scheduler_core.state.pod_table import NO_ROW, LaggingTable, PodTable
from scheduler_core.state.selector_index import SelectorIndex

_stamps = itertools.count(1)
_MAX_SUM = 2**62
_MAX_LAG, _MAX_INHERITED_LAG = 4096, 256
"""How many changes the table may have to catch up with, and how many in each of many forks."""
_FEW_IDENTITIES = 4
"""Matching so many costs less than looking for a shorter list."""


class PlacedPods:
    """An index of the placed pods, with their requests and counts summed per node.

    The arrays that it returns are live: read them before the next change, and never write to them.
    A pod whose node is unknown is stored, but is not counted until the node arrives.
    """

    few_pods = 16
    """So many are counted again each time, which costs less than keeping a column up to date."""
    max_count_columns = 4096  # At 5,000 nodes they take 80 MB.

    def __init__(self, nodes: NodeTable, infos: Sequence[PodInfo] = ()) -> None:
        self._nodes = nodes
        self._infos: dict[str, PodInfo] = {}
        # These three give a pod's key and node, which stay when its status changes.
        self._by_node: ForkableIndex[str, str, None] = ForkableIndex()
        self._by_identity: ForkableIndex[LabelIdentity, str, str] = ForkableIndex()
        self._by_mark: ForkableIndex[Mark, str, str] = ForkableIndex()
        self._by_label: ForkableIndex[tuple[str, str], LabelIdentity, None] = ForkableIndex()
        self._by_namespace: ForkableIndex[str, LabelIdentity, None] = ForkableIndex()
        self._terms: SelectorIndex[AffinityTerm] = SelectorIndex()
        for info in infos:
            self._index(info)
        self._priorities = dict(Counter(info.priority for info in infos))
        self._terminating = {info.key for info in infos if info.terminating}
        rows = [nodes.row.get(info.node, NO_ROW) for info in infos]
        self._table = LaggingTable(PodTable(infos, rows), nodes)
        self._requested = _sums([info.requests for info in infos], rows, len(nodes))
        scored = _sums([info.score_requests for info in infos], rows, len(nodes))
        self._score_requested = {r: scored.get(r, nodes.zeros).copy() for r in (CPU, MEMORY)}
        self.per_node: Ints = np.bincount(np.array(rows, np.intp) + 1, minlength=len(nodes) + 1)[1:]
        self.stamps: Ints = nodes.zeros + next(_stamps)
        """A version per node, equal in two states only for the same pods.

        Once `table` has been read, they have the same slots too.
        """
        self._counts: dict[PodSelector | Mark, Ints] = {}
        self._own_counts: set[PodSelector | Mark] = set()
        self._counted: SelectorIndex[PodSelector] = SelectorIndex()
        self._namespace_sums: dict[str, Mapping[str, int]] = {}
        self.version = object()
        """A token that is replaced whenever a pod comes or goes."""

    def __len__(self) -> int:
        return len(self._infos)

    def __iter__(self) -> Iterator[PodInfo]:
        return iter(self._infos.values())

    @property
    def table(self) -> PodTable:
        for info in filter(None, map(self._infos.get, self._table.changed)):
            if (row := self._nodes.row.get(info.node)) is not None:
                self.stamps[row] = next(_stamps)  # It gets its slot only now.
        return self._table.up_to_date(self._infos, self._nodes)

    def get(self, key: str) -> PodInfo | None:
        return self._infos.get(key)

    def on(self, row: int) -> list[PodInfo]:
        return self.on_node(self._nodes.names[row])

    def on_node(self, name: str) -> list[PodInfo]:
        return list(map(self._infos.__getitem__, self._by_node[name]))

    def all_on(self, row: int, holds: Callable[[Pod], bool]) -> bool:
        """Whether it holds of every pod on the node. It stops at the first of which it does not."""
        return all(holds(self._infos[key].pod) for key in self._by_node[self._nodes.names[row]])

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
                for key in self._by_identity[identity]:
                    self._update_namespace_sum(self._infos[key], +1)
        return self._namespace_sums[namespace]

    def any_below(self, priority: int) -> bool:
        return any(level < priority for level in self._priorities)

    def count(self, what: PodSelector | Mark) -> Ints:
        """For each node, how many of its pods match a selector, or how often they have a mark.

        It may be the nodes' `zeros` itself, which spares a caller the search for a count.
        """
        if (column := self._counts.pop(what, None)) is not None:
            self._counts[what] = column
            return column
        homes, row_of = self._homes(what), self._nodes.row
        rows = [row_of[node] for node in homes if node in row_of]
        column = np.bincount(rows, minlength=len(row_of)) if rows else self._nodes.zeros
        return self._keep_count(what, column) if len(homes) > self.few_pods else column

    def has(self, mark: Mark) -> bool:
        return mark in self._by_mark

    def holders(self, what: PodSelector | Mark) -> Iterator[PodInfo]:
        """The pods that match a selector or have a mark."""
        keys = self._by_mark[what] if isinstance(what, Mark) else self._selected_pods(what)
        return map(self._infos.__getitem__, keys)

    def by_slot(self, what: PodSelector | Mark) -> Ints:
        """What each pod in `table` adds to `count`."""
        table = self.table
        if isinstance(what, PodSelector):
            selected = np.fromiter(map(id, self._selected(what)), np.int64)
            found = np.isin(table.identities, selected).view(np.int8)
            if what.skip_terminating:
                found[[table.slot_of[key] for key in self._terminating]] = 0
            return found
        column = table.amounts(what)
        if column is None:
            column, holders = np.zeros(table.size, dtype=np.int32), list(self.holders(what))
            column[table.slots_of(holders)] = [info.marks[what] for info in holders]
        return column

    def terms_matching(self, labels: Mapping[str, str]) -> list[AffinityTerm]:
        """The distinct affinity terms of placed pods whose selector accepts these labels."""
        return self._terms.matching(labels)

    def add(self, info: PodInfo) -> None:
        self._index(info)
        self._priorities[info.priority] = self._priorities.get(info.priority, 0) + 1
        if info.terminating:
            self._terminating.add(info.key)
        self._update_node_sums(info, +1)
        self._changed(info, +1)

    def restate(self, key: str, pod: Pod) -> None:
        """Takes a pod with the same node, labels and requests. It beats `remove` and `add`."""
        old = self._infos[key]
        info = self._infos[key] = old.describing(pod)
        if flips := info.terminating != old.terminating:
            self._terminating ^= {key}
            self._update_kept_sums(old, -1)
        self._changed(info, +1 if flips else 0)

    def remove(self, key: str) -> None:
        info = self._infos.pop(key, None)
        if info is None:
            return
        identity = info.identity
        self._by_node.discard(info.node, key)
        self._by_identity.discard(identity, key)
        if not self._by_identity.get(identity):
            self._by_namespace.discard(identity.namespace, identity)
            for label in identity.labels.items():
                self._by_label.discard(label, identity)
        for mark in info.marks:
            self._by_mark.discard(mark, key)
            if isinstance(mark, AffinityTerm) and not (
                mark.selector is None or self._by_mark.get(mark)
            ):
                self._terms.remove(mark, mark.selector)
        self._priorities[info.priority] -= 1
        if not self._priorities[info.priority]:
            del self._priorities[info.priority]
        self._terminating.discard(key)
        self._update_node_sums(info, -1)
        self._changed(info, -1)

    def move_to(self, nodes: NodeTable) -> None:
        """Switches to a new node table, and remaps the columns if nodes came or went."""
        old, self._nodes = self._nodes, nodes
        if old.names is nodes.names:
            return
        # A new node takes the 0 that is appended to each column.
        source = np.array([old.row.get(name, -1) for name in nodes.names], dtype=np.intp)
        self.per_node = np.append(self.per_node, 0)[source]
        self.stamps = np.append(self.stamps, 0)[source]
        for columns in (self._requested, self._score_requested):
            for resource, column in columns.items():
                columns[resource] = np.append(column, 0)[source]
        self._counts, self._own_counts, self._counted = {}, set(), SelectorIndex()
        for row in np.flatnonzero(source < 0).tolist():
            for info in self.on(row):
                self._update_node_sums(info, +1)
                self._changed(info, 0)

    def fork(self) -> "PlacedPods":
        if len(self._table.changed) > _MAX_INHERITED_LAG:
            _ = self.table
        twin = object.__new__(PlacedPods)
        for name, part in vars(self).items():
            setattr(
                twin, name, part.fork() if isinstance(part, ForkableIndex | SelectorIndex) else part
            )
        twin._infos, twin._terminating = self._infos.copy(), self._terminating.copy()
        twin._table, twin.stamps = self._table.fork(), self.stamps.copy()
        twin._priorities = self._priorities.copy()
        twin._requested = {name: column.copy() for name, column in self._requested.items()}
        twin._score_requested = {r: column.copy() for r, column in self._score_requested.items()}
        twin.per_node = self.per_node.copy()
        twin._counts = self._counts.copy()
        twin._namespace_sums = self._namespace_sums.copy()
        twin._own_counts, self._own_counts = set(), set()
        return twin

    def _index(self, info: PodInfo) -> None:
        key, identity, node = info.key, info.identity, info.node
        self._infos[key] = info
        if not self._by_identity.get(identity):
            self._by_namespace.put(identity.namespace, identity, None)
            for label in identity.labels.items():
                self._by_label.put(label, identity, None)
        for mark in info.marks:
            if isinstance(mark, AffinityTerm) and not (
                mark.selector is None or self._by_mark.get(mark)
            ):
                self._terms.add(mark, mark.selector)
            self._by_mark.put(mark, key, node)
        self._by_identity.put(identity, key, node)
        self._by_node.put(node, key, None)

    def _changed(self, info: PodInfo, sign: int) -> None:
        """`sign` says whether the pod now counts (+1), no longer does (-1), or counts as it did."""
        if sign and (self._counts or self._namespace_sums):
            self._update_kept_sums(info, sign)
        self.version = object()
        if (row := self._nodes.row.get(info.node)) is not None:
            self.stamps[row] = next(_stamps)
        lag = self._table.changed
        lag[info.key] = None
        if len(lag) > _MAX_LAG:
            _ = self.table

    def _update_kept_sums(self, info: PodInfo, sign: int) -> None:
        self._update_namespace_sum(info, sign)
        if not self._counts or (row := self._nodes.row.get(info.node)) is None:
            return
        for mark, times in info.marks.items():
            if mark in self._counts:
                self._writable_count(mark)[row] += sign * times
        for selector in self._counted.matching(info.identity.labels):
            if info.is_selected(selector):
                self._writable_count(selector)[row] += sign

    def _update_namespace_sum(self, info: PodInfo, sign: int) -> None:
        known = self._namespace_sums.get(info.identity.namespace)
        if known is not None and not info.terminating:
            # A new mapping each time, as forks share the old one.
            sums = self._namespace_sums[info.identity.namespace] = dict(known)
            for resource, amount in (*info.requests.items(), (PODS, 1)):
                sums[resource] = sums.get(resource, 0) + sign * amount

    def _update_node_sums(self, info: PodInfo, sign: int) -> None:
        row = self._nodes.row.get(info.node)
        if row is None:
            return
        self.per_node[row] += sign
        for resource, amount in info.requests.items():
            if resource not in self._requested:
                self._requested[resource] = self._nodes.zeros.copy()
            self._requested[resource][row] += sign * amount
        for resource, column in self._score_requested.items():
            column[row] += sign * info.score_requests.get(resource, 0)

    def _writable_count(self, what: PodSelector | Mark) -> Ints:
        if what not in self._own_counts:
            self._counts[what] = self._counts[what].copy()
            self._own_counts.add(what)
        return self._counts[what]

    def _keep_count(self, what: PodSelector | Mark, column: Ints) -> Ints:
        if len(self._counts) >= self.max_count_columns:
            oldest = next(iter(self._counts))
            del self._counts[oldest]
            self._own_counts.discard(oldest)
            if isinstance(oldest, PodSelector):
                self._counted.remove(oldest, oldest.labels)
        if isinstance(what, PodSelector):
            self._counted.add(what, what.labels)
        self._own_counts.add(what)
        column = self._counts[what] = column.astype(np.int32)
        return column

    def _homes(self, what: PodSelector | Mark) -> Collection[str]:
        """The node of each pod, as often as it counts."""
        if isinstance(what, PodSelector):
            return self._selected_pods(what).values()
        homes: list[str] = []
        for key, node in self._by_mark[what].items():
            homes += [node] * self._infos[key].marks[what]
        return homes

    def _selected_pods(self, selector: PodSelector) -> dict[str, str]:
        """Their keys, each with its node."""
        found: dict[str, str] = {}
        for identity in self._selected(selector):
            found.update(self._by_identity[identity])
        if selector.skip_terminating and self._terminating:
            for key in self._terminating.intersection(found):
                del found[key]
        return found

    def _selected(self, selector: PodSelector) -> list[LabelIdentity]:
        """Terminating pods have the same identity as others, and are not left out here."""
        namespaces, labels, _ = selector
        return [
            each
            for group in self._possible_identities(selector)
            for each in group
            if (namespaces is None or each.namespace in namespaces) and matches(labels, each.labels)
        ]

    def _possible_identities(self, selector: PodSelector) -> Sequence[Iterable[LabelIdentity]]:
        """The shortest index entries that include every identity that the selector matches."""
        shortest: Sequence[Iterable[LabelIdentity]] = (self._by_identity,)
        fewest = math.inf
        for requirement in selector.labels:
            if requirement.operator == "In":
                groups, size = [], 0
                for value in dict.fromkeys(requirement.values):
                    groups.append(group := self._by_label.get((requirement.key, value)) or ())
                    size += len(group)
                if size <= _FEW_IDENTITIES:
                    return groups
                if size < fewest:
                    shortest, fewest = groups, size
        if selector.namespaces is not None:
            groups = [self._by_namespace[name] for name in selector.namespaces]
            if sum(map(len, groups)) < fewest:
                return groups
        return shortest


def _sums(amounts: list[Amounts], rows: list[int], nodes: int) -> dict[str, Ints]:
    """For each resource, the sum on each node of the amounts in its row."""
    # One more, for NO_ROW.
    sums = defaultdict[str, list[int]](lambda: [0] * (nodes + 1))
    for each, row in zip(amounts, rows, strict=True):
        for resource, amount in each.items():
            sums[resource][row] += amount
    return {
        resource: np.array([min(total, _MAX_SUM) for total in column[:nodes]], np.int64)
        for resource, column in sums.items()
    }
