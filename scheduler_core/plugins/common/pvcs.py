"""Look-ups of a pod's PVCs, shared by the volume plugins."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Rejected
from scheduler_core.model.admission import Admission
from scheduler_core.model.meta import KubeObject, OwnerReference
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolumeClaim, StorageClass
from scheduler_core.model.volumes import Volume
from scheduler_core.state.objects import ObjectStore


def require_pvc(cycle: Cycle, name: str) -> PersistentVolumeClaim:
    pvc = cycle.state.objects.get(PersistentVolumeClaim, name, cycle.pod.namespace)
    if pvc is None:
        raise Rejected(
            f'persistentvolumeclaim "{name}" not found',
            f"there is no PersistentVolumeClaim {name} in namespace {cycle.pod.namespace}",
        )
    return pvc


def pvc_of(pod: Pod, volume: Volume, objects: ObjectStore) -> PersistentVolumeClaim | None:
    """A volume's PVC. For a hand-written pod's ephemeral volume, the one that would be created."""
    name = pod.claim_name(volume)
    pvc = objects.get(PersistentVolumeClaim, name, pod.namespace)
    if pvc or not volume.ephemeral or pod.metadata.served:
        return pvc
    template = volume.ephemeral.volume_claim_template
    owner = OwnerReference("Pod", pod.name, "v1", pod.metadata.uid, controller=True)
    meta = replace(template.metadata, name=name, namespace=pod.namespace, owner_references=(owner,))
    admission = Admission(objects.of(StorageClass).values())
    return admission.admit_pvc(PersistentVolumeClaim(meta, template.spec))


def direct_pvcs(cycle: Cycle) -> Iterator[PersistentVolumeClaim]:
    """The PVCs that the pod names itself, as opposed to those of its ephemeral volumes."""
    for volume in cycle.pod.spec.volumes:
        if source := volume.persistent_volume_claim:
            yield require_pvc(cycle, source.claim_name)


def reported_pvcs(cycle: Cycle) -> set[str]:
    """The PVCs for which the pod was already rejected, so that no other plugin repeats it."""
    names: set[str] = cycle.data.setdefault("blamed claims", set())
    return names


def is_owned_by(pvc: KubeObject, pod: Pod) -> bool:
    owner = pvc.metadata.controller
    if owner and not pod.metadata.uid:
        return (owner.kind, owner.name) == ("Pod", pod.name)
    return owner is not None and owner.uid == pod.metadata.uid


def uses_pvc(pod: Pod, pvc: object) -> bool:
    return (
        isinstance(pvc, PersistentVolumeClaim)
        and pvc.namespace == pod.namespace
        and pvc.name in pod.pvc_names
    )
