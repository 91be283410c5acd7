"""Finding a pod's PersistentVolumeClaims, as the volume plugins all must."""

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


def claim_named(cycle: Cycle, name: str) -> PersistentVolumeClaim:
    claim = cycle.state.objects.get(PersistentVolumeClaim, name, cycle.pod.namespace)
    if claim is None:
        raise Rejected(
            f'persistentvolumeclaim "{name}" not found',
            f"there is no PersistentVolumeClaim {name} in namespace {cycle.pod.namespace}",
        )
    return claim


def claim_behind(pod: Pod, volume: Volume, objects: ObjectStore) -> PersistentVolumeClaim | None:
    """A hand-written pod's ephemeral volume has the claim that creating the pod would bring."""
    name = pod.claim_name(volume)
    claim = objects.get(PersistentVolumeClaim, name, pod.namespace)
    if claim or not volume.ephemeral or pod.metadata.served:
        return claim
    template = volume.ephemeral.volume_claim_template
    owner = OwnerReference("Pod", pod.name, "v1", pod.metadata.uid, controller=True)
    meta = replace(template.metadata, name=name, namespace=pod.namespace, owner_references=(owner,))
    admission = Admission(objects.of(StorageClass).values())
    return admission.admit_pvc(PersistentVolumeClaim(meta, template.spec))


def direct_claims(cycle: Cycle) -> Iterator[PersistentVolumeClaim]:
    """The claims that the pod names itself, as opposed to those of its ephemeral volumes."""
    for volume in cycle.pod.spec.volumes:
        if source := volume.persistent_volume_claim:
            yield claim_named(cycle, source.claim_name)


def blamed_claims(cycle: Cycle) -> set[str]:
    """Claims that have stopped the pod already. A second plugin would only repeat the news."""
    names: set[str] = cycle.data.setdefault("blamed claims", set())
    return names


def is_owned_by(claim: KubeObject, pod: Pod) -> bool:
    owner = claim.metadata.controller
    if owner and not pod.metadata.uid:
        return (owner.kind, owner.name) == ("Pod", pod.name)
    return owner is not None and owner.uid == pod.metadata.uid


def uses(pod: Pod, claim: object) -> bool:
    return (
        isinstance(claim, PersistentVolumeClaim)
        and claim.namespace == pod.namespace
        and any(pod.claim_name(volume) == claim.name for volume in pod.spec.volumes)
    )
