"""What the plugins that limit attached volumes share: the count on each node, also in dry runs."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np

from scheduler_core.framework.cycle import Cycle, PlacedBatch, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Filter, PreFilter
from scheduler_core.framework.results import Blocker, Cause, Leeway
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import CSIDriver, CSINode, PersistentVolumeClaim, VolumeAttachment
from scheduler_core.model.text import counted
from scheduler_core.plugins.common.attachments import (
    Counting,
    NodeVolumesCache,
    VolumeResolver,
    attachment_node,
)
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import ATTACHABLE, PodInfo

OVER_LIMIT = Cause("node(s) exceed max volume count", "too many attached volumes of {}")


@dataclass
class _PodChange:
    """Pods with volumes that a dry run adds or removes. Changes form a linked list."""

    before: "_PodChange | None"
    batch: PodBatch
    sign: int
    known: dict[int, dict[str, PodInfo]] = field(default_factory=dict)

    def pods_on(self, cycle: Cycle, rows: list[int]) -> dict[int, dict[str, PodInfo]]:
        """The pods after this change, only on `rows`: few nodes are near enough to a limit."""
        missing: list[tuple[_PodChange, list[int]]] = []
        change: _PodChange | None = self
        while change and (rows := [row for row in rows if row not in change.known]):
            missing.append((change, rows))
            change = change.before
        for change, rows in reversed(missing):
            for row in rows:
                if change.before:
                    change.known[row] = change.before.known[row].copy()
                else:
                    change.known[row] = {i.key: i for i in cycle.pods.on(row) if i.marks}
            for info, row in change.batch.part(cycle.nodes.mask(rows)[change.batch.rows]):
                if change.sign > 0:
                    change.known[row][info.key] = info
                else:
                    change.known[row].pop(info.key, None)
        return self.known


@dataclass(frozen=True)
class DriverVolumes:
    """The pod's volumes of one driver, on the nodes that count them alike."""

    counting: Counting
    handles: frozenset[str]
    nodes: Mask
    limit: Ints


@dataclass(frozen=True)
class LimitsState:
    needs: list[DriverVolumes]
    most_in_use: Ints
    """An upper bound for each node, so that only nearly full nodes need an exact count."""
    moved: Ints
    """How many pods a dry run has added to or removed from each node."""
    foreign: Ints
    """An upper bound of the volumes that a dry run has added from other nodes."""
    last_change: _PodChange | None = None


_VolumeCounts = tuple[int, int, int, int]
"""A node's volumes in use, those only attached, those that the pod would add, and its limit."""


class VolumeLimits(PreFilter, Filter):
    costly = True
    filter_needs_pre_filter = False
    only_for_claims = True
    wakes_on = (Node, Pod, CSIDriver, CSINode, PersistentVolumeClaim, VolumeAttachment)
    checks_known_volumes: ClassVar[bool] = False
    """Whether a node over its limit also rejects a pod whose volumes are all there already."""

    @abstractmethod
    def needs(self, cycle: Cycle) -> Iterator[DriverVolumes]: ...

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is Pod:
            return event.pod_left
        return event.kind is not Node or event.node_added

    def pre_filter(self, cycle: Cycle) -> LimitsState | None:
        if ATTACHABLE not in cycle.info.marks:
            return None
        if not (needs := list(self.needs(cycle))):
            return None
        attachments = cycle.state.derive(
            "attachment counts", [VolumeAttachment, Node], partial(_attachment_counts, cycle)
        )
        zeros = cycle.nodes.zeros
        return LimitsState(needs, cycle.pods.count(ATTACHABLE) + attachments, zeros, zeros)

    def recount(self, cycle: Cycle, data: LimitsState, batch: PodBatch, sign: int) -> LimitsState:
        batch = batch.holding(ATTACHABLE)
        if not len(batch.rows):
            return data
        volumes, foreign = batch.count(ATTACHABLE), data.foreign
        if sign > 0 and not isinstance(batch, PlacedBatch):
            foreign = foreign + volumes
        most, moved = data.most_in_use + sign * volumes, data.moved + batch.size()
        return LimitsState(
            data.needs, most, moved, foreign, _PodChange(data.last_change, batch, sign)
        )

    def filter(self, cycle: Cycle, data: LimitsState, nodes: Mask) -> list[Blocker]:
        found: dict[str, dict[int, _VolumeCounts]] = defaultdict(dict)
        for need in data.needs:
            for row, counts in _over_limit(cycle, data, need, nodes):
                if counts[2] or self.checks_known_volumes:
                    found[need.counting.driver][row] = counts
        return [
            Blocker(OVER_LIMIT, cycle.nodes.mask(over), (driver,), partial(_describe, driver, over))
            for driver, over in found.items()
        ]

    def leeway(self, cycle: Cycle, data: LimitsState) -> Leeway:
        return Leeway(conflicts=[ATTACHABLE])


def allocatable_limit(nodes: NodeTable, resource: str, otherwise: Ints) -> Ints:
    """The limit that kubelets reported in a node's status before there were CSINodes."""
    given = np.fromiter((resource in node.status.allocatable for node in nodes.objects), bool)
    return np.where(given, nodes.allocatable(resource), otherwise)


def _over_limit(
    cycle: Cycle, data: LimitsState, need: DriverVolumes, nodes: Mask
) -> Iterator[tuple[int, _VolumeCounts]]:
    state, wanted, limit, counting = cycle.state, need.handles, need.limit, need.counting
    near = np.flatnonzero(nodes & need.nodes & (data.most_in_use + len(wanted) > limit))
    if not len(near):
        return
    cache = state.derive(counting, (), partial(NodeVolumesCache, state, counting))
    node_volumes = cache.on(state, near.tolist())
    # Taking pods away can only bring the total down.
    most = np.array([each.total for each in node_volumes]) + data.foreign[near] + len(wanted)
    places = np.flatnonzero(most > limit[near])
    rows, resolver = near[places], VolumeResolver(state.objects)
    last = data.last_change
    moved = last.pods_on(cycle, rows[data.moved[rows] > 0].tolist()) if last else {}
    for place, row, allowed in zip(
        places.tolist(), rows.tolist(), limit[rows].tolist(), strict=True
    ):
        by_pod, in_use, attached, total, _ = node_volumes[place]
        if row in moved:
            in_use = frozenset().union(
                *[
                    by_pod[key] if key in by_pod else counting.handles_of(info.pod, resolver)
                    for key, info in moved[row].items()
                ]
            )
            total = len(in_use | attached)
        if total + (new := len(wanted - in_use)) > allowed:
            yield row, (len(in_use), total - len(in_use), new, allowed)


def _describe(driver: str, counts: dict[int, _VolumeCounts], row: int) -> str:
    in_use, left_over, new, limit = counts[row]
    text = (
        f"needs {counted(new, 'more volume') if new else 'a volume'} of {driver}, and the node has "
        f"{in_use + left_over} of at most {limit}"
    )
    if left_over:
        text += f", {left_over} of them by a VolumeAttachment that no pod there uses"
    return text


def _attachment_counts(cycle: Cycle) -> Ints:
    by_node = cycle.state.objects.index(VolumeAttachment, attachment_node)
    return np.array([len(by_node[name]) for name in cycle.nodes.names], dtype=np.int64)
