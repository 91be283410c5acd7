"""The volumes that count towards each node's attachment limits."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import (
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from scheduler_core.plugins.common.csi_migration import CSI_DRIVER_OF, EBS, PORTWORX
from scheduler_core.plugins.common.pvcs import pvc_of
from scheduler_core.state import ClusterState
from scheduler_core.state.change_tracking import ChangeTracker, PerNodeCache
from scheduler_core.state.objects import ObjectStore
from scheduler_core.state.pod_info import ATTACHABLE, PodInfo

VolumeID = tuple[str, str]
"""A CSI driver's name and its handle for the volume."""


class NodeVolumes(NamedTuple):
    """One node's volumes of one driver, by their handles."""

    by_pod: dict[str, tuple[str, ...]]
    in_use: frozenset[str]
    attached: frozenset[str]
    """The handles that have a VolumeAttachment, whether or not a pod uses them."""
    total: int
    sources: frozenset[str]
    """The keys of the PVCs and PVs that were looked up for this, found or not."""


_NO_VOLUMES = NodeVolumes({}, frozenset(), frozenset(), 0, frozenset())


class VolumeResolver:
    """Resolves pods' volumes to CSI handles, and records the keys that it looks up."""

    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects
        self._pvcs = objects.of(PersistentVolumeClaim)
        self._pvs = objects.of(PersistentVolume)
        self.sources: list[str] = []

    def volumes_of(self, pod: Pod, *, migrated: bool = True) -> Iterator[VolumeID]:
        """The pod's volumes. In-tree Portworx ones count only on nodes that have `migrated`."""
        for volume in pod.spec.volumes:
            if name := pod.claim_name(volume):
                self.sources.append(key := f"{pod.namespace}/{name}")
                pvc = self._pvcs.get(key) or pvc_of(pod, volume, self._objects)
                found = self._volume_of_pvc(pvc, migrated) if pvc else None
            else:
                found = _in_tree(volume.cloud_disk, migrated)
            if found:
                yield found

    def attached_to(self, node: str, driver: str) -> Iterator[str]:
        for attachment in self._objects.index(VolumeAttachment, attachment_node)[node].values():
            if attachment.spec.attacher == driver:
                self.sources.append(name := attachment.spec.source.persistent_volume_name)
                if (volume := self._pvs.get(name)) and volume.spec.csi:
                    yield volume.spec.csi.volume_handle

    def _volume_of_pvc(self, pvc: PersistentVolumeClaim, migrated: bool) -> VolumeID | None:
        self.sources.append(pvc.spec.volume_name)
        if volume := self._pvs.get(pvc.spec.volume_name):
            if csi := volume.spec.csi:
                return csi.driver, csi.volume_handle
            return _in_tree(volume.spec.cloud_disk, migrated)
        # An unbound PVC will get its volume from its StorageClass's provisioner.
        storage_class = self._objects.get(StorageClass, pvc.class_name)
        if storage_class is None:
            return None
        found = storage_class.provisioner, f"claim {pvc.key}"
        return _in_tree(found, migrated) if found[0] in CSI_DRIVER_OF else found


class NodeVolumesCache:
    """A cache of each node's volumes of one driver, filled on first use."""

    def __init__(self, state: ClusterState, driver: str, migrated: bool) -> None:
        self._driver, self._migrated = driver, migrated
        self._by_node = PerNodeCache(_NO_VOLUMES)
        self._classes = state.objects.version(StorageClass)
        self._pvcs = ChangeTracker(PersistentVolumeClaim, state)
        self._pvs = ChangeTracker(PersistentVolume, state)
        self._attachments = ChangeTracker(VolumeAttachment, state)

    def on(self, state: ClusterState, rows: Iterable[int]) -> list[NodeVolumes]:
        self._catch_up(state)
        known, rows = self._by_node, list(rows)
        outdated = known.outdated(state).tolist()
        for row in rows:
            if outdated[row]:
                known.set(state, row, self._compute(state, row))
        return [known.values[row] for row in rows]

    def handles(self, resolver: VolumeResolver, info: PodInfo) -> tuple[str, ...]:
        volumes = resolver.volumes_of(info.pod, migrated=self._migrated)
        return tuple([handle for driver, handle in volumes if driver == self._driver])

    def _compute(self, state: ClusterState, row: int) -> NodeVolumes:
        resolver = VolumeResolver(state.objects)
        pods = [info for info in state.pods.on(row) if info.marks and ATTACHABLE in info.marks]
        by_pod = {info.key: self.handles(resolver, info) for info in pods}
        in_use = frozenset().union(*by_pod.values())
        attached = frozenset(resolver.attached_to(state.nodes.names[row], self._driver))
        total = len(in_use | attached)
        return NodeVolumes(by_pod, in_use, attached, total, frozenset(resolver.sources))

    def _catch_up(self, state: ClusterState) -> None:
        if (classes := state.objects.version(StorageClass)) is not self._classes:
            self._classes, self._by_node = classes, PerNodeCache(_NO_VOLUMES)
        known, row_of = self._by_node, state.nodes.row
        known.outdated(state)
        changed = {key for key, _, _ in self._pvcs.changes(state)}
        changed.update(key for key, _, _ in self._pvs.changes(state))
        if changed:
            known.expire(
                row for row, each in enumerate(known.values) if not each.sources.isdisjoint(changed)
            )
        for _, *both in self._attachments.changes(state):
            nodes = [each.spec.node_name for each in both if each]
            known.expire(row_of[node] for node in nodes if node in row_of)


def attachment_node(attachment: VolumeAttachment) -> list[str]:
    return [attachment.spec.node_name]


def _in_tree(disk: tuple[str, str] | None, migrated: bool) -> VolumeID | None:
    if disk is None or (disk[0] == PORTWORX and not migrated):
        return None
    plugin, handle = disk
    if plugin == EBS and handle.startswith("aws://"):
        handle = handle.rpartition("/")[2]
    return CSI_DRIVER_OF[plugin], handle
