"""VolumeRestrictions: disks that two pods cannot share, and ReadWriteOncePod PVCs."""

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
from scheduler_core.plugins.common.pvcs import direct_pvcs, uses_pvc
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.datastructures import distinct
from scheduler_core.state.pod_info import ATTACHABLE, InlineDisk, PodInfo, PVCRef, disks_of
from scheduler_core.versions.quirks import Quirk

DISK_IN_USE = Cause("node(s) had no available disk", "{} disk {} already mounted")
CLAIM_IN_USE = Cause(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod",
    "ReadWriteOncePod claim {} held by another pod",
)
_OLD_CLAIM_IN_USE = replace(
    CLAIM_IN_USE,
    reason="node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod "
    "access mode",
)


@dataclass(frozen=True)
class VolumeUses:
    disks: Mapping[InlineDisk, Ints]
    """Each way of mounting a disk that excludes this pod, and how often each node has it."""
    exclusive: list[PVCRef]
    taken: list[PVCRef]
    uses: Ints
    """For each node, how often the ReadWriteOncePod PVCs are used, as that node sees it."""
    uses_upstream: Ints


class VolumeRestrictions(PreFilter, Filter):
    only_for_claims = True
    wakes_on = (Node, Pod, PersistentVolumeClaim)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.pod_left and (gone := event.placed_before):
            return any(v.persistent_volume_claim or any(disks_of(v)) for v in gone.spec.volumes)
        return event.node_added or uses_pvc(pod, event.new)

    def pre_filter(self, cycle: Cycle) -> VolumeUses | None:
        if not cycle.pod.spec.volumes:
            return None
        count = cycle.pods.count
        exclusive = distinct(
            PVCRef(pvc.key)
            for pvc in direct_pvcs(cycle)
            if "ReadWriteOncePod" in pvc.spec.access_modes
        )
        taken = [use for use in exclusive if cycle.pods.has(use) and count(use).any()]
        disks = {
            other: count(other)
            for disk in cycle.info.marks
            if isinstance(disk, InlineDisk)
            for other in _conflicting_disks(disk)
        }
        if not disks and not taken:
            return None
        total, zeros = sum(int(count(use).sum()) for use in taken), cycle.nodes.zeros
        return VolumeUses(disks, exclusive, taken, zeros + total, zeros + len(taken))

    def recount(self, cycle: Cycle, data: VolumeUses, batch: PodBatch, sign: int) -> VolumeUses:
        names = {use.key.partition("/")[2] for use in data.exclusive}

        def same_name_uses(info: PodInfo) -> int:
            sources = (volume.persistent_volume_claim for volume in info.pod.spec.volumes)
            return sum(source.claim_name in names for source in sources if source)

        disks = {disk: count + sign * batch.count(disk) for disk, count in data.disks.items()}
        if not names:
            return replace(data, disks=disks)
        return replace(
            data,
            disks=disks,
            uses=data.uses + sign * sum(batch.count(use) for use in data.exclusive),
            uses_upstream=data.uses_upstream + sign * batch.holding(ATTACHABLE).sum(same_name_uses),
        )

    def filter(self, cycle: Cycle, data: VolumeUses, nodes: Mask) -> list[Blocker]:
        blockers = [
            Blocker(
                DISK_IN_USE, count > 0, (disk.source, disk.name), partial(_why_mounted, cycle, disk)
            )
            for disk, count in data.disks.items()
        ]
        held, upstream = data.uses > 0, data.uses_upstream > 0
        if (held != upstream).any() and cycle.mirrors(Quirk.EXCLUSIVE_CLAIM_MISCOUNTED):
            held = upstream
        names = listed(use.key for use in data.taken or data.exclusive)
        old = cycle.version.has(Quirk.OLD_EXCLUSIVE_CLAIM_REASON)
        cause = _OLD_CLAIM_IN_USE if old else CLAIM_IN_USE
        return [*blockers, Blocker(cause, held, (names,), partial(_why_in_use, cycle, data))]


def _conflicting_disks(disk: InlineDisk) -> list[InlineDisk]:
    """The mounts that exclude this one. Only readers can share, and EBS is never read-only."""
    writer = msgspec.structs.replace(disk, read_only=False)
    return [writer] if disk.read_only else [writer, msgspec.structs.replace(disk, read_only=True)]


def _why_mounted(cycle: Cycle, disk: InlineDisk, row: int) -> str:
    holders = listed(info.key for info in cycle.pods.on(row) if disk in info.marks) or "a pod"
    mode = "read-only" if disk.read_only else "for writing"
    if disk.source == "EBS":  # Even a reader has it to itself.
        mode = "exclusively"
    return f"the {disk.source} disk {disk.name} is mounted {mode} on this node by {holders}"


def _why_in_use(cycle: Cycle, data: VolumeUses, row: int) -> str:
    holders = sorted(
        f"{info.key} on {info.pod.spec.node_name} uses {use.key}"
        for use in data.taken
        for info in cycle.pods.holders(use)
    )
    return f"only one pod may use a ReadWriteOncePod claim, and {listed(holders) or 'one does'}"
