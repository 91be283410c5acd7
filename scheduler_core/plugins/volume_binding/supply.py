"""The free PersistentVolumes of each class, as columns."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from scheduler_core.model.selectors import NodeSelector, Selector, matches
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask, rows_of
from scheduler_core.state.change_tracking import ChangeTracker
from scheduler_core.state.datastructures import ForkableIndex, LRUCache
from scheduler_core.state.nodes import NodeTable

Shelf = tuple[str, str | None]
"""A class, and the key of the claim that its volumes are reserved for."""


def shelves(state: ClusterState) -> ForkableIndex[Shelf, str, PersistentVolume]:
    return state.objects.index(PersistentVolume, _shelf)


def _shelf(volume: PersistentVolume) -> tuple[Shelf, ...]:
    """Only a volume that can still be had has one."""
    if volume.metadata.deletion_timestamp:
        return ()
    if reference := volume.spec.claim_ref:
        return ((volume.class_name, f"{reference.namespace}/{reference.name}"),)
    return ((volume.class_name, None),) if volume.status.phase == "Available" else ()


def form_of(obj: PersistentVolume | PersistentVolumeClaim) -> tuple[str, str]:
    """What must be the same in a claim and its volume."""
    return obj.spec.volume_mode, obj.spec.volume_attributes_class_name


def reachable_rows(nodes: NodeTable, reach: NodeSelector | None) -> Sequence[int]:
    if reach is None:
        return range(len(nodes))
    if len(reach.node_selector_terms) == 1:
        term = reach.node_selector_terms[0]
        if term.match_expressions and not term.parse_error:
            return nodes.labels.rows_matching(term.match_expressions)
    return rows_of(nodes.labels.matching_any(reach, labels_only=True))


class _Entry(NamedTuple):
    size_bytes: int
    name: str
    volume: PersistentVolume
    kind: int
    reach: int


class Offer:
    """Volumes by size and name. Those that have been taken since it was made are struck off."""

    def __init__(
        self,
        entries: Iterable[_Entry],
        kinds: list[tuple[tuple[str, str], tuple[str, ...]]],
        reached: list[Sequence[int]],
    ) -> None:
        self._entries = ranked = sorted(entries)
        self._kinds = kinds
        self._selected = LRUCache(64)
        self.volumes = [entry.volume for entry in ranked]
        self._free = np.ones(len(ranked), dtype=bool)
        self._kind_of = np.array([entry.kind for entry in ranked], dtype=np.intp)
        self.reaches = np.array([entry.reach for entry in ranked], dtype=np.intp)
        """For each volume, the number of its node affinity."""
        self.rows = np.fromiter(chain.from_iterable(reached), np.intp)
        """The nodes that each node affinity reaches, one stretch after another."""
        self.row_counts = np.fromiter(map(len, reached), np.intp)
        self.first_rows = np.cumsum(self.row_counts) - self.row_counts

    def suiting(self, claim: PersistentVolumeClaim) -> Ints:
        """The places of the volumes that would do."""
        form, modes = form_of(claim), set(claim.spec.access_modes)
        fitting = [own == form and modes.issubset(offered) for own, offered in self._kinds]
        suits = self._free & np.array(fitting, dtype=bool)[self._kind_of]
        suits[: bisect_left(self._entries, claim.size_bytes, key=itemgetter(0))] = False
        if claim.spec.selector and (selector := claim.spec.selector.compiled()):
            suits &= self._selected.get(selector, partial(self._select, selector))
        return np.flatnonzero(suits)

    def strike_off(self, entry: _Entry) -> None:
        self._free[bisect_left(self._entries, entry[:2], key=itemgetter(0, 1))] = False

    def _select(self, selector: Selector) -> Mask:
        verdicts = [matches(selector, volume.metadata.labels) for volume in self.volumes]
        return np.array(verdicts, dtype=bool)


class _Supply:
    def __init__(self, state: ClusterState, class_name: str) -> None:
        self._shelf: Shelf = (class_name, None)
        self._follower = ChangeTracker(PersistentVolume, state)
        self._start_over(state)

    def _start_over(self, state: ClusterState) -> None:
        self._labels = state.nodes.labels
        self._entries: dict[str, _Entry] = {}
        self._kinds: dict[tuple[tuple[str, str], tuple[str, ...]], int] = {}
        self._reaches: dict[NodeSelector | None, int] = {}
        self._reached: list[Sequence[int]] = []
        self._offer: Offer | None = None
        for volume in shelves(state)[self._shelf].values():
            self._enter(volume)

    def offer(self, state: ClusterState) -> Offer:
        for name, _, volume in self._follower.changes(state):
            if (entry := self._entries.pop(name, None)) and self._offer:
                self._offer.strike_off(entry)
            if volume and self._shelf in _shelf(volume):
                self._enter(volume)
        if len(self._reaches) + len(self._kinds) > 2 * len(self._entries) + len(state.nodes):
            self._start_over(state)
        if self._labels is not state.nodes.labels:
            self._labels, self._reached, self._offer = state.nodes.labels, [], None
        if self._offer is None:
            unknown = list(self._reaches)[len(self._reached) :]
            self._reached += [reachable_rows(state.nodes, reach) for reach in unknown]
            self._offer = Offer(self._entries.values(), list(self._kinds), self._reached)
        return self._offer

    def _enter(self, volume: PersistentVolume) -> None:
        spec, name = volume.spec, volume.metadata.name
        kind = self._kinds.setdefault((form_of(volume), spec.access_modes), len(self._kinds))
        reach = self._reaches.setdefault(spec.node_affinity.required, len(self._reaches))
        self._entries[name] = _Entry(volume.size_bytes, name, volume, kind, reach)
        self._offer = None


def supply_of(state: ClusterState, class_name: str) -> Offer:
    """Good until this is next asked of any state."""
    return state.derive((_Supply, class_name), (), partial(_Supply, state, class_name)).offer(state)
