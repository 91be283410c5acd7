"""The volume and device claims that come and go with a pod."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.model.admission import Admission
from scheduler_core.model.devices import ClaimMeta, ResourceClaim, ResourceClaimTemplate
from scheduler_core.model.meta import KubeObject, ObjectMeta, OwnerReference
from scheduler_core.model.pod import Pod, PodResourceClaim
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.state import Change, ClusterState, Delete, Put


def made_for(pod: Pod, state: ClusterState, admission: Admission) -> tuple[Pod, list[KubeObject]]:
    """The claims that controllers make from a new pod's templates, and the pod naming them."""
    owner = OwnerReference("Pod", pod.name, "v1", pod.metadata.uid, controller=True)
    meta = ObjectMeta(namespace=pod.namespace, owner_references=(owner,))
    claims: list[KubeObject] = []
    for volume in pod.spec.volumes:
        if volume.ephemeral:
            spec = volume.ephemeral.volume_claim_template.spec
            claim = PersistentVolumeClaim(replace(meta, name=pod.claim_name(volume)), spec)
            claims.append(admission.admit_claim(claim))
    made = []
    for entry in pod.spec.resource_claims:
        name = entry.resource_claim_template_name
        if template := state.objects.get(ResourceClaimTemplate, name, pod.namespace):
            named = ClaimMeta(
                f"{pod.name}-{entry.name}", namespace=pod.namespace, owner_references=(owner,)
            )
            claims.append(ResourceClaim(named, template.spec.spec))
            made.append(PodResourceClaim(entry.name, named.name))
    if made:
        pod = replace(pod, status=replace(pod.status, resource_claim_statuses=tuple(made)))
    return pod, claims


def released_by(pod: Pod, state: ClusterState) -> Iterator[Change]:
    """What follows the pod's deletion."""
    find = state.objects.get
    for volume in pod.spec.volumes:
        if volume.ephemeral:
            yield Delete(PersistentVolumeClaim, f"{pod.namespace}/{pod.claim_name(volume)}")
    for entry in pod.status.resource_claim_statuses:
        if entry.resource_claim_name:
            yield Delete(ResourceClaim, f"{pod.namespace}/{entry.resource_claim_name}")
    for entry in pod.spec.resource_claims:
        claim = find(ResourceClaim, entry.resource_claim_name, pod.namespace)
        if claim and claim.status.allocation:
            users = tuple(user for user in claim.status.reserved_for if user.name != pod.name)
            allocation = claim.status.allocation if users else None
            status = replace(claim.status, allocation=allocation, reserved_for=users)
            yield Put(replace(claim, status=status))
