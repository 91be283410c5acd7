"""NodeVolumeLimits: a node can attach only so many volumes of each CSI driver."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.per_node import TrialPods, trial_pods
from scheduler_core.framework.plugin import Filter, PreFilter
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from scheduler_core.model.text import counted
from scheduler_core.plugins.claims import claim_behind
from scheduler_core.plugins.csi_migration import CSI_DRIVER_OF, EBS, PORTWORX, migrated_nodes
from scheduler_core.state.arrays import Ints, Mask, rows_of
from scheduler_core.state.marks import ATTACHABLE
from scheduler_core.state.objects import ObjectStore

OVER_LIMIT = Cause("node(s) exceed max volume count", "too many attached volumes of {}")

_UNLIMITED = 2**40


class Attached(NamedTuple):
    driver: str
    handle: str
    if_migrated: bool = False
    """In-tree Portworx volumes, alone, count only on nodes that say they have migrated."""


@dataclass(frozen=True)
class Demand:
    volumes: set[Attached]
    trial: TrialPods
    most_in_use: Ints
    """An upper bound, which spares all but the nearly full nodes a closer look."""


class _Tally(NamedTuple):
    in_use: int
    left_over: int
    new: int


class NodeVolumeLimits(PreFilter, Filter):
    costly = True
    filter_needs_pre_filter = False
    wakes_on = (Node, Pod, CSINode, PersistentVolumeClaim, VolumeAttachment)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is Pod:
            return event.pod_left
        return event.kind is not Node or event.node_added

    def pre_filter(self, cycle: Cycle) -> Demand | None:
        if ATTACHABLE not in cycle.info.marks:
            return None
        volumes = set(_volumes_of(cycle.pod, cycle.state.objects))
        attachments = cycle.state.derive(
            "attachment counts", [VolumeAttachment, Node], partial(_attachment_counts, cycle)
        )
        return Demand(volumes, {}, cycle.pods.count(ATTACHABLE) + attachments) if volumes else None

    def recount(self, cycle: Cycle, data: Demand, batch: PodBatch, sign: int) -> Demand:
        most = data.most_in_use + sign * batch.count(ATTACHABLE)
        return Demand(data.volumes, trial_pods(cycle, data.trial, batch, sign), most)

    def filter(self, cycle: Cycle, data: Demand, nodes: Mask) -> list[Blocker]:
        limits = cycle.state.derive("volume limits", [CSINode, Node], partial(_limits, cycle))
        blockers = []
        for driver, wanted in sorted(Counter(volume.driver for volume in data.volumes).items()):
            if (limit := limits.get(driver)) is None:
                continue
            near = rows_of(nodes & (data.most_in_use + wanted > limit))
            tallies = {row: _tally(cycle, data, driver, row) for row in near}
            over = [row for row, tally in tallies.items() if tally.new and sum(tally) > limit[row]]
            detail = partial(_describe, driver, tallies, limit)
            blockers.append(Blocker(OVER_LIMIT, cycle.nodes.mask(over), (driver,), detail))
        return blockers


def _tally(cycle: Cycle, demand: Demand, driver: str, row: int) -> _Tally:
    objects, node = cycle.state.objects, cycle.nodes.names[row]
    migrated = migrated_nodes(cycle.state, PORTWORX)[row]

    def handles(volumes: Iterable[Attached]) -> set[str]:
        return {v.handle for v in volumes if v.driver == driver and (migrated or not v.if_migrated)}

    pods = demand.trial[row] if row in demand.trial else cycle.pods.on(row)
    in_use = handles(
        volume
        for info in pods
        if ATTACHABLE in info.marks
        for volume in _volumes_of(info.pod, objects)
    )
    left_over = handles(_attached_to(node, objects)) - in_use
    return _Tally(len(in_use), len(left_over), len(handles(demand.volumes) - in_use))


def _describe(driver: str, tallies: dict[int, _Tally], limit: Ints, row: int) -> str:
    in_use, left_over, new = tallies[row]
    text = (
        f"needs {counted(new, 'more volume')} of {driver}, and the node has "
        f"{in_use + left_over} of at most {limit[row]}"
    )
    if left_over:
        text += f", {left_over} of them by a VolumeAttachment that no pod there uses"
    return text


def _volumes_of(pod: Pod, objects: ObjectStore) -> Iterator[Attached]:
    for volume in pod.spec.volumes:
        if pod.claim_name(volume):
            claim = claim_behind(pod, volume, objects)
            if claim and (attached := _behind_claim(claim, objects)):
                yield attached
        elif disk := volume.cloud_disk:
            yield _migrated(*disk)


def _behind_claim(claim: PersistentVolumeClaim, objects: ObjectStore) -> Attached | None:
    if volume := objects.get(PersistentVolume, claim.spec.volume_name):
        if csi := volume.spec.csi:
            return Attached(csi.driver, csi.volume_handle)
        disk = volume.spec.cloud_disk
        return _migrated(*disk) if disk else None
    # A claim with no volume yet will get one from its class's provisioner.
    storage_class = objects.get(StorageClass, claim.class_name)
    if storage_class is None:
        return None
    provisioner, handle = storage_class.provisioner, f"claim {claim.key}"
    if provisioner in CSI_DRIVER_OF:
        return _migrated(provisioner, handle)
    return Attached(provisioner, handle)


def _migrated(plugin: str, handle: str) -> Attached:
    if plugin == EBS:
        handle = handle.rpartition("/")[2] if handle.startswith("aws://") else handle
    return Attached(CSI_DRIVER_OF[plugin], handle, plugin == PORTWORX)


def _attached_to(node: str, objects: ObjectStore) -> Iterator[Attached]:
    for attachment in objects.index(VolumeAttachment, attachment_node)[node].values():
        volume = objects.get(PersistentVolume, attachment.spec.source.persistent_volume_name)
        if volume and volume.spec.csi:
            yield Attached(attachment.spec.attacher, volume.spec.csi.volume_handle)


def attachment_node(attachment: VolumeAttachment) -> list[str]:
    return [attachment.spec.node_name]


def _attachment_counts(cycle: Cycle) -> Ints:
    by_node = cycle.state.objects.index(VolumeAttachment, attachment_node)
    return np.array([len(by_node[name]) for name in cycle.nodes.names], dtype=np.int64)


def _limits(cycle: Cycle) -> dict[str, Ints]:
    limits: dict[str, Ints] = defaultdict(lambda: cycle.nodes.zeros + _UNLIMITED)
    for name, csi_node in cycle.state.objects.of(CSINode).items():
        for driver in csi_node.spec.drivers:
            if name in cycle.nodes.row and driver.allocatable.count is not None:
                limits[driver.name][cycle.nodes.row[name]] = driver.allocatable.count
    return dict(limits)
