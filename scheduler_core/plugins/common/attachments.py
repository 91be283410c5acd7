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
from scheduler_core.plugins.common.pvcs import claim_behind
from scheduler_core.state import ClusterState
from scheduler_core.state.change_tracking import ChangeTracker, PerNodeCache
from scheduler_core.state.marks import ATTACHABLE
from scheduler_core.state.objects import ObjectStore
from scheduler_core.state.pod_info import PodInfo

Attached = tuple[str, str]
"""A driver, and its handle for the volume."""


class Holdings(NamedTuple):
    """One node's volumes of one driver, by their handles."""

    by_pod: dict[str, tuple[str, ...]]
    in_use: frozenset[str]
    attached: frozenset[str]
    """By a VolumeAttachment, whether or not a pod uses them."""
    total: int
    sources: frozenset[str]
    """The keys of the claims and volumes that were looked up for this, found or not."""


_NOTHING = Holdings({}, frozenset(), frozenset(), 0, frozenset())


class Reader:
    """Finds the volumes behind pods, and notes the keys of what it looks up on the way."""

    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects
        self._claims = objects.of(PersistentVolumeClaim)
        self._volumes = objects.of(PersistentVolume)
        self.sources: list[str] = []

    def volumes_of(self, pod: Pod, *, migrated: bool = True) -> Iterator[Attached]:
        """In-tree Portworx volumes, alone, count only on nodes that say they have `migrated`."""
        for volume in pod.spec.volumes:
            if name := pod.claim_name(volume):
                self.sources.append(key := f"{pod.namespace}/{name}")
                claim = self._claims.get(key) or claim_behind(pod, volume, self._objects)
                found = self._behind(claim, migrated) if claim else None
            else:
                found = _in_tree(volume.cloud_disk, migrated)
            if found:
                yield found

    def attached_to(self, node: str, driver: str) -> Iterator[str]:
        for attachment in self._objects.index(VolumeAttachment, attachment_node)[node].values():
            if attachment.spec.attacher == driver:
                self.sources.append(name := attachment.spec.source.persistent_volume_name)
                if (volume := self._volumes.get(name)) and volume.spec.csi:
                    yield volume.spec.csi.volume_handle

    def _behind(self, claim: PersistentVolumeClaim, migrated: bool) -> Attached | None:
        self.sources.append(claim.spec.volume_name)
        if volume := self._volumes.get(claim.spec.volume_name):
            if csi := volume.spec.csi:
                return csi.driver, csi.volume_handle
            return _in_tree(volume.spec.cloud_disk, migrated)
        # A claim with no volume yet will get one from its class's provisioner.
        storage_class = self._objects.get(StorageClass, claim.class_name)
        if storage_class is None:
            return None
        found = storage_class.provisioner, f"claim {claim.key}"
        return _in_tree(found, migrated) if found[0] in CSI_DRIVER_OF else found


class Register:
    """Each node's holdings of one driver, worked out when first asked for."""

    def __init__(self, state: ClusterState, driver: str, migrated: bool) -> None:
        self._driver, self._migrated = driver, migrated
        self._holdings = PerNodeCache(_NOTHING)
        self._classes = state.objects.version(StorageClass)
        self._claims = ChangeTracker(PersistentVolumeClaim, state)
        self._volumes = ChangeTracker(PersistentVolume, state)
        self._attachments = ChangeTracker(VolumeAttachment, state)

    def on(self, state: ClusterState, rows: Iterable[int]) -> list[Holdings]:
        self._catch_up(state)
        known, rows = self._holdings, list(rows)
        outdated = known.outdated(state).tolist()
        for row in rows:
            if outdated[row]:
                known.set(state, row, self._look_at(state, row))
        return [known.values[row] for row in rows]

    def handles(self, reader: Reader, info: PodInfo) -> tuple[str, ...]:
        volumes = reader.volumes_of(info.pod, migrated=self._migrated)
        return tuple([handle for driver, handle in volumes if driver == self._driver])

    def _look_at(self, state: ClusterState, row: int) -> Holdings:
        reader = Reader(state.objects)
        pods = [info for info in state.pods.on(row) if info.marks and ATTACHABLE in info.marks]
        by_pod = {info.key: self.handles(reader, info) for info in pods}
        in_use = frozenset().union(*by_pod.values())
        attached = frozenset(reader.attached_to(state.nodes.names[row], self._driver))
        return Holdings(by_pod, in_use, attached, len(in_use | attached), frozenset(reader.sources))

    def _catch_up(self, state: ClusterState) -> None:
        if (classes := state.objects.version(StorageClass)) is not self._classes:
            self._classes, self._holdings = classes, PerNodeCache(_NOTHING)
        known, row_of = self._holdings, state.nodes.row
        known.outdated(state)
        changed = {key for key, _, _ in self._claims.changes(state)}
        changed.update(key for key, _, _ in self._volumes.changes(state))
        if changed:
            known.expire(
                row for row, each in enumerate(known.values) if not each.sources.isdisjoint(changed)
            )
        for _, *both in self._attachments.changes(state):
            nodes = [each.spec.node_name for each in both if each]
            known.expire(row_of[node] for node in nodes if node in row_of)


def attachment_node(attachment: VolumeAttachment) -> list[str]:
    return [attachment.spec.node_name]


def _in_tree(disk: tuple[str, str] | None, migrated: bool) -> Attached | None:
    if disk is None or (disk[0] == PORTWORX and not migrated):
        return None
    plugin, handle = disk
    if plugin == EBS and handle.startswith("aws://"):
        handle = handle.rpartition("/")[2]
    return CSI_DRIVER_OF[plugin], handle
