"""Sorting a pod's claims into those that are bound and those that wait for its node."""

from typing import NamedTuple

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Rejected
from scheduler_core.model.storage import BIND_COMPLETED, PersistentVolumeClaim, StorageClass
from scheduler_core.model.text import listed
from scheduler_core.model.volumes import Volume
from scheduler_core.plugins.common.pvcs import blamed_claims, claim_behind, claim_named, is_owned_by


class Waiting(NamedTuple):
    """A WaitForFirstConsumer claim."""

    claim: PersistentVolumeClaim
    storage_class: StorageClass


def sort_claims(cycle: Cycle) -> tuple[list[PersistentVolumeClaim], list[Waiting]]:
    """Raises Rejected if a claim is neither, since then no node can do."""
    volumes = [volume for volume in cycle.pod.spec.volumes if cycle.pod.claim_name(volume)]
    bound, waiting, overdue = [], [], []
    for claim in [_usable_claim(cycle, volume) for volume in volumes]:
        storage_class = cycle.state.objects.get(StorageClass, claim.class_name)
        late = storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer"
        if claim.spec.volume_name and BIND_COMPLETED in claim.metadata.annotations:
            bound.append(claim)
        elif storage_class and late and not claim.spec.volume_name:
            waiting.append(Waiting(claim, storage_class))
        else:
            blamed_claims(cycle).add(claim.name)
            overdue.append(f"the claim {claim.name} is not bound ({_why(claim, storage_class)})")
    if overdue:
        raise Rejected("pod has unbound immediate PersistentVolumeClaims", listed(overdue))
    return bound, waiting


def _usable_claim(cycle: Cycle, volume: Volume) -> PersistentVolumeClaim:
    pod, name = cycle.pod, cycle.pod.claim_name(volume)
    claim = claim_behind(pod, volume, cycle.state.objects)
    if volume.ephemeral and claim is None:
        raise Rejected(
            f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"',
            f"the claim {name}, which a controller makes for the ephemeral volume {volume.name} "
            "once the pod exists, is not there yet",
        )
    claim = claim or claim_named(cycle, name)
    if claim.status.phase == "Lost":
        blamed_claims(cycle).add(name)
        lost = claim.spec.volume_name
        raise Rejected(
            f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{lost}"',
            f"the claim {name} has lost its volume {lost}",
        )
    if claim.metadata.deletion_timestamp:
        raise Rejected(
            f'persistentvolumeclaim "{name}" is being deleted', f"the claim {name} is being deleted"
        )
    if volume.ephemeral and not is_owned_by(claim, pod):
        raise Rejected(
            f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)",
            f"the ephemeral volume {volume.name} needs a claim named {name}, "
            "and the one of that name belongs to something else",
        )
    return claim


def _why(claim: PersistentVolumeClaim, storage_class: StorageClass | None) -> str:
    if claim.spec.volume_name:
        return f"it names the volume {claim.spec.volume_name}, but the binding is not complete"
    if storage_class:
        return (
            f"its StorageClass {storage_class.name} binds before scheduling, "
            f"and {storage_class.provisioner} has not provided a volume"
        )
    if claim.class_name:
        return f"its StorageClass {claim.class_name} does not exist"
    return "it has no StorageClass, and no volume has been bound to it"
