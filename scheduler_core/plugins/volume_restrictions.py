"""VolumeRestrictions: disks that two pods cannot share, and ReadWriteOncePod claims."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Filter, PreFilter
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.model.text import listed
from scheduler_core.plugins.common.pvcs import direct_claims, uses
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.datastructures import distinct
from scheduler_core.state.marks import ATTACHABLE, InlineDisk, PVCRef
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.versions.quirks import Quirk

DISK_IN_USE = Cause("node(s) had no available disk", "{} disk {} already mounted")
CLAIM_IN_USE = Cause(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod",
    "ReadWriteOncePod claim {} held by another pod",
)


@dataclass(frozen=True)
class Sharing:
    rivals: Mapping[InlineDisk, Ints]
    """Each way of mounting a disk that excludes this pod, and how often each node has it."""
    exclusive: list[PVCRef]
    taken: list[PVCRef]
    uses: Ints
    """For each node, the uses of those claims that it reckons with."""
    uses_upstream: Ints


class VolumeRestrictions(PreFilter, Filter):
    wakes_on = (Node, Pod, PersistentVolumeClaim)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.pod_left and (gone := event.placed_before):
            return any(isinstance(mark, InlineDisk | PVCRef) for mark in PodInfo(gone).marks)
        return event.node_added or uses(pod, event.new)

    def pre_filter(self, cycle: Cycle) -> Sharing | None:
        if not cycle.info.marks:
            return None
        count = cycle.pods.count
        exclusive = distinct(
            PVCRef(claim.key)
            for claim in direct_claims(cycle)
            if "ReadWriteOncePod" in claim.spec.access_modes
        )
        taken = [use for use in exclusive if cycle.pods.has(use) and count(use).any()]
        rivals = {
            rival: count(rival)
            for disk in cycle.info.marks
            if isinstance(disk, InlineDisk)
            for rival in _rivals(disk)
        }
        if not rivals and not taken:
            return None
        total, zeros = sum(int(count(use).sum()) for use in taken), cycle.nodes.zeros
        return Sharing(rivals, exclusive, taken, zeros + total, zeros + len(taken))

    def recount(self, cycle: Cycle, data: Sharing, batch: PodBatch, sign: int) -> Sharing:
        names = {use.key.partition("/")[2] for use in data.exclusive}

        def namesakes(info: PodInfo) -> int:
            sources = (volume.persistent_volume_claim for volume in info.pod.spec.volumes)
            return sum(source.claim_name in names for source in sources if source)

        rivals = {disk: count + sign * batch.count(disk) for disk, count in data.rivals.items()}
        if not names:
            return replace(data, rivals=rivals)
        return replace(
            data,
            rivals=rivals,
            uses=data.uses + sign * sum(batch.count(use) for use in data.exclusive),
            uses_upstream=data.uses_upstream + sign * batch.holding(ATTACHABLE).sum(namesakes),
        )

    def filter(self, cycle: Cycle, data: Sharing, nodes: Mask) -> list[Blocker]:
        blockers = [
            Blocker(
                DISK_IN_USE, count > 0, (disk.source, disk.name), partial(_mounter, cycle, disk)
            )
            for disk, count in data.rivals.items()
        ]
        held, upstream = data.uses > 0, data.uses_upstream > 0
        if (held != upstream).any() and cycle.mirrors(Quirk.EXCLUSIVE_CLAIM_MISCOUNTED):
            held = upstream
        names = listed(use.key for use in data.taken or data.exclusive)
        return [*blockers, Blocker(CLAIM_IN_USE, held, (names,), partial(_holder, cycle, data))]


def _rivals(disk: InlineDisk) -> list[InlineDisk]:
    """Only readers can share a disk, and an EBS volume is never marked as read-only."""
    writer = msgspec.structs.replace(disk, read_only=False)
    return [writer] if disk.read_only else [writer, msgspec.structs.replace(disk, read_only=True)]


def _mounter(cycle: Cycle, disk: InlineDisk, row: int) -> str:
    holders = listed(info.key for info in cycle.pods.on(row) if disk in info.marks) or "a pod"
    mode = "read-only" if disk.read_only else "for writing"
    if disk.source == "EBS":  # Even a reader has it to itself.
        mode = "exclusively"
    return f"the {disk.source} disk {disk.name} is mounted {mode} on this node by {holders}"


def _holder(cycle: Cycle, data: Sharing, row: int) -> str:
    holders = sorted(
        f"{info.key} on {info.pod.spec.node_name} uses {use.key}"
        for use in data.taken
        for info in cycle.pods.holders(use)
    )
    return f"only one pod may use a ReadWriteOncePod claim, and {listed(holders) or 'one does'}"
