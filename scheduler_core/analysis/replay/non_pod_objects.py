"""Keeps nodes, volumes, claims and images up to date in a replay, following its placements."""

from collections.abc import Callable

from msgspec.structs import replace

from scheduler_core.analysis.replay.recording import with_images
from scheduler_core.analysis.replay.script import Script
from scheduler_core.controllers import volumes
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import (
    PersistentVolume,
    PersistentVolumeClaim,
)
from scheduler_core.plugins.image_locality import tagged
from scheduler_core.state import Change, ClusterState, Delete, Put

# A kubelet reports only its largest images.
_MAX_IMAGES = 50


class NonPodObjects:
    def __init__(
        self, script: Script, state: ClusterState, apply: Callable[[Change], None]
    ) -> None:
        self._script, self._state, self._apply = script, state, apply
        self._volume_of: dict[str, PersistentVolume] = {}
        """By claim, for those that this run has bound."""
        self._bound_pvs: set[str] = set()

    def follow(self, change: Change) -> None:
        """Applies a recorded change, unless it would undo what this run has done."""
        old = self._state.objects.get(change.kind, change.key)
        if change.kind is PersistentVolume and change.key in self._bound_pvs:
            return
        if isinstance(change, Delete):
            self._apply(change)
        elif old is None or old.metadata.uid != change.obj.metadata.uid:
            self._forget_binding(change)
            self._apply(change)
        elif isinstance(change.obj, Node) and isinstance(old, Node):
            if (node := with_images(change.obj, old)) != old:
                self._apply(Put(node))
        elif not (isinstance(old, ResourceClaim) or self._is_bound_here(old)):
            self._apply(change)

    def note_binding(self, volume: PersistentVolume, claim: PersistentVolumeClaim) -> None:
        self._volume_of[claim.key] = volume
        self._bound_pvs.add(volume.key)

    def observe(self, change: Change) -> None:
        if isinstance(change, Delete):
            self._forget_binding(change)

    def pull_images(self, pod: Pod) -> None:
        node = self._state.objects.get(Node, pod.spec.node_name)
        if node is None:
            return
        known = self._script.images
        names = {tagged(each.image) for each in pod.spec.init_containers + pod.spec.containers}
        names -= {name for image in node.status.images for name in image.names}
        if new := {known[name] for name in names if name in known}:
            images = sorted([*node.status.images, *new], key=lambda i: (-i.size_bytes, i.names))
            status = replace(node.status, images=tuple(images[:_MAX_IMAGES]))
            self._apply(Put(replace(node, status=status)))

    def _is_bound_here(self, obj: KubeObject) -> bool:
        return isinstance(obj, PersistentVolumeClaim) and obj.key in self._volume_of

    def _forget_binding(self, change: Change) -> None:
        """A volume that was made for the claim goes with it. Any other stays, released."""
        if change.kind is PersistentVolumeClaim and change.key in self._volume_of:
            volume = self._volume_of.pop(change.key)
            self._bound_pvs.discard(volume.key)
            if volume.name.startswith(volumes.SIMULATED_PV_PREFIX):
                self._apply(Delete(PersistentVolume, volume.key))
