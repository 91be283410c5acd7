"""The attach-detach controller: a ReadWriteOnce disk is attached to one node at a time."""

from collections.abc import Iterator

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.volumes import SIMULATED_PV_PREFIX, example_volume
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import (
    CSIDriver,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler_core.model.workloads import reference_of
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import pvcs_of

_SHARED_MODES = {"ReadWriteMany", "ReadOnlyMany"}


def why_not_attached(api: ApiServer, pod: Pod) -> str:
    """Why a pod that has a node must wait for one of its volumes. Empty if it need not."""
    objects = api.state.objects
    for claim in pvcs_of(pod, objects):
        users = objects.index(Pod, _attached_claims)[claim.key]
        others = [other for key, other in users.items() if key != pod.key]
        exclusive = _is_exclusive(claim, api.state) if others else False
        if exclusive is False:
            continue
        # The scheduler does not heed this, so it may be luck that they share a node.
        api.gambled = True
        holder = next((p for p in others if p.spec.node_name != pod.spec.node_name), None)
        if holder and exclusive:
            return (
                f"a new pod cannot start on {pod.spec.node_name}, as its ReadWriteOnce PVC "
                f"{claim.name} is attached to {holder.spec.node_name} for {holder.name}"
            )
        if holder:
            why = f"its ReadWriteOnce PVC {claim.name} would be used on two nodes at once"
            api.doubt(reference_of(pod), f"{why}, and the input lacks its CSIDriver")
    return ""


def _attached_claims(pod: Pod) -> Iterator[str]:
    if pod.spec.node_name and pod.status.phase != "Pending" and not pod.finished:
        yield from (f"{pod.namespace}/{name}" for name in pod.pvc_names)


def _is_exclusive(claim: PersistentVolumeClaim, state: ClusterState) -> bool | None:
    """Only a volume that is attached is, and not a network share. None if that is unknown."""
    volume = state.objects.get(PersistentVolume, claim.spec.volume_name)
    modes = volume.spec.access_modes if volume else ()
    if volume is None or not modes or not _SHARED_MODES.isdisjoint(modes):
        return False
    if volume.name.startswith(SIMULATED_PV_PREFIX):
        volume = example_volume(claim.class_name, state)
    if volume is None:
        storage_class = state.objects.get(StorageClass, claim.class_name)
        driver = state.objects.get(CSIDriver, storage_class.provisioner) if storage_class else None
        return driver.spec.attach_required if driver else None
    if volume.spec.csi:
        driver = state.objects.get(CSIDriver, volume.spec.csi.driver)
        return driver is None or driver.spec.attach_required
    return volume.spec.cloud_disk is not None
