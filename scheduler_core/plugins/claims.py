"""Finding a pod's PersistentVolumeClaims, as the volume plugins all must."""

from collections.abc import Iterator

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Rejected
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolumeClaim


def claim_named(cycle: Cycle, name: str) -> PersistentVolumeClaim:
    claim = cycle.state.objects.get(PersistentVolumeClaim, name, cycle.pod.namespace)
    if claim is None:
        raise Rejected(
            f'persistentvolumeclaim "{name}" not found',
            f"there is no PersistentVolumeClaim {name} in namespace {cycle.pod.namespace}",
        )
    return claim


def direct_claims(cycle: Cycle) -> Iterator[PersistentVolumeClaim]:
    """The claims that the pod names itself, as opposed to those of its ephemeral volumes."""
    for volume in cycle.pod.spec.volumes:
        if source := volume.persistent_volume_claim:
            yield claim_named(cycle, source.claim_name)


def is_owned_by(claim: PersistentVolumeClaim, pod: Pod) -> bool:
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
