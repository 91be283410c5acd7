"""Classification of a pod's PVCs: bound, or unbound with delayed binding."""

from typing import NamedTuple

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Rejected
from scheduler_core.model.storage import BIND_COMPLETED, PersistentVolumeClaim, StorageClass
from scheduler_core.model.text import listed
from scheduler_core.model.volumes import Volume
from scheduler_core.plugins.common.pvcs import is_owned_by, pvc_of, reported_pvcs, require_pvc


class DelayedPVC(NamedTuple):
    """An unbound PVC of a WaitForFirstConsumer class."""

    pvc: PersistentVolumeClaim
    storage_class: StorageClass


def classify_pvcs(cycle: Cycle) -> tuple[list[PersistentVolumeClaim], list[DelayedPVC]]:
    """The bound and the delayed PVCs. Raises Rejected for any other, since no node can do."""
    volumes = [volume for volume in cycle.pod.spec.volumes if cycle.pod.claim_name(volume)]
    bound, waiting, immediate = [], [], []
    for pvc in [_usable_pvc(cycle, volume) for volume in volumes]:
        storage_class = cycle.state.objects.get(StorageClass, pvc.class_name)
        late = storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer"
        if pvc.spec.volume_name and BIND_COMPLETED in pvc.metadata.annotations:
            bound.append(pvc)
        elif storage_class and late and not pvc.spec.volume_name:
            waiting.append(DelayedPVC(pvc, storage_class))
        else:
            reported_pvcs(cycle).add(pvc.name)
            immediate.append(f"the claim {pvc.name} is not bound ({_why(pvc, storage_class)})")
    if immediate:
        raise Rejected("pod has unbound immediate PersistentVolumeClaims", listed(immediate))
    return bound, waiting


def _usable_pvc(cycle: Cycle, volume: Volume) -> PersistentVolumeClaim:
    pod, name = cycle.pod, cycle.pod.claim_name(volume)
    pvc = pvc_of(pod, volume, cycle.state.objects)
    if volume.ephemeral and pvc is None:
        raise Rejected(
            f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"',
            f"the claim {name}, which a controller makes for the ephemeral volume {volume.name} "
            "once the pod exists, is not there yet",
        )
    pvc = pvc or require_pvc(cycle, name)
    if pvc.status.phase == "Lost":
        reported_pvcs(cycle).add(name)
        lost = pvc.spec.volume_name
        raise Rejected(
            f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{lost}"',
            f"the claim {name} has lost its volume {lost}",
        )
    if pvc.metadata.deletion_timestamp:
        raise Rejected(
            f'persistentvolumeclaim "{name}" is being deleted', f"the claim {name} is being deleted"
        )
    if volume.ephemeral and not is_owned_by(pvc, pod):
        raise Rejected(
            f"PVC {pvc.key} was not created for pod {pod.key} (pod is not owner)",
            f"the ephemeral volume {volume.name} needs a claim named {name}, "
            "and the one of that name belongs to something else",
        )
    return pvc


def _why(pvc: PersistentVolumeClaim, storage_class: StorageClass | None) -> str:
    if pvc.spec.volume_name:
        return f"it names the volume {pvc.spec.volume_name}, but the binding is not complete"
    if storage_class:
        return (
            f"its StorageClass {storage_class.name} binds before scheduling, "
            f"and {storage_class.provisioner} has not provided a volume"
        )
    if pvc.class_name:
        return f"its StorageClass {pvc.class_name} does not exist"
    return "it has no StorageClass, and no volume has been bound to it"
