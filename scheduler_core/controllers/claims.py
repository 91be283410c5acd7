"""The PVCs and ResourceClaims that are created and released with a pod."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.controllers.volumes import waits_for_consumer, with_volume
from scheduler_core.explain.estimate import own_attachments
from scheduler_core.model.admission import Admission
from scheduler_core.model.devices import (
    DeviceClass,
    ResourceClaim,
    ResourceClaimMeta,
    ResourceClaimTemplate,
    ResourceClaimTemplateSpec,
    ResourceSlice,
)
from scheduler_core.model.meta import KubeObject, ObjectMeta, OwnerReference
from scheduler_core.model.pod import Pod, PodResourceClaim
from scheduler_core.model.storage import (
    BIND_COMPLETED,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from scheduler_core.model.volumes import Volume
from scheduler_core.state import Change, ClusterState, Delete, Put
from scheduler_core.state.extended_resources import extended_claims_of


def claims_from_templates(
    pod: Pod, state: ClusterState, admission: Admission
) -> tuple[Pod, list[KubeObject]]:
    """The pod, and the claims created for its ephemeral volumes and ResourceClaimTemplates."""
    owner = OwnerReference("Pod", pod.name, "v1", pod.metadata.uid, controller=True)
    meta = ObjectMeta(namespace=pod.namespace, owner_references=(owner,))
    claims: list[KubeObject] = []
    for volume in pod.spec.volumes:
        if volume.ephemeral:
            spec = volume.ephemeral.volume_claim_template.spec
            claim = PersistentVolumeClaim(replace(meta, name=pod.claim_name(volume)), spec)
            claims.append(admission.admit_pvc(claim))
    made = []
    for entry in pod.spec.resource_claims:
        name = entry.resource_claim_template_name
        if template := state.objects.get(ResourceClaimTemplate, name, pod.namespace):
            named = ResourceClaimMeta(
                f"{pod.name}-{entry.name}", namespace=pod.namespace, owner_references=(owner,)
            )
            claims.append(ResourceClaim(named, template.spec.spec))
            made.append(PodResourceClaim(entry.name, named.name))
    if made:
        pod = replace(pod, status=replace(pod.status, resource_claim_statuses=tuple(made)))
    return pod, claims


def may_hold_any(pod: Pod, state: ClusterState) -> bool:
    """A scheduler can make a ResourceClaim for a pod that names none."""
    named = pod.spec.volumes or pod.spec.resource_claims or pod.status.resource_claim_statuses
    return bool(named or state.objects.of(ResourceClaim))


def changes_on_deletion(pod: Pod, state: ClusterState) -> Iterator[Change]:
    """The changes to attachments, PVCs, PVs and ResourceClaims when the pod is deleted."""
    if pod.spec.volumes and pod.spec.node_name:
        yield from (Delete(VolumeAttachment, key) for key in own_attachments(state, pod))
    for volume in pod.spec.volumes:
        if volume.ephemeral and (own := _pvc_of(pod, volume, state)):
            yield Delete(PersistentVolumeClaim, own.key)
            if own.spec.volume_name:
                yield Delete(PersistentVolume, own.spec.volume_name)
    yield from released_devices(pod, state)


def released_devices(pod: Pod, state: ClusterState) -> Iterator[Change]:
    """The changes to ResourceClaims when the pod is deleted, or has finished."""
    find = state.objects.get
    yield from (Delete(ResourceClaim, each.key) for each in extended_claims_of(pod, state.objects))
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


def inferred_objects(pod: Pod, state: ClusterState) -> Iterator[KubeObject]:
    """Objects that the input lacks or has incomplete, inferred from the pod and its claims."""
    find = state.objects.get
    made = {entry.name: entry.resource_claim_name for entry in pod.status.resource_claim_statuses}
    for entry in pod.spec.resource_claims:
        name = entry.resource_claim_template_name
        devices = find(ResourceClaim, made.get(entry.name, ""), pod.namespace)
        if name and devices and not find(ResourceClaimTemplate, name, pod.namespace):
            meta = ObjectMeta(name, namespace=pod.namespace)
            yield ResourceClaimTemplate(meta, ResourceClaimTemplateSpec(spec=devices.spec))
    for volume in pod.spec.volumes if pod.spec.node_name else ():
        claim = _pvc_of(pod, volume, state)
        if claim and claim.spec.volume_name and BIND_COMPLETED not in claim.metadata.annotations:
            yield with_volume(claim, claim.spec.volume_name)


def without_unknown_claims(pod: Pod, placed: Pod, state: ClusterState) -> Pod:
    """The pod without the claims that the input does not describe. They did not block `placed`."""
    if not (placed.spec.volumes or placed.spec.resource_claims):
        return pod
    volumes = [v for v in placed.spec.volumes if not _is_volume_known(placed, v, state)]
    devices = [c for c in placed.spec.resource_claims if not _is_device_known(placed, c, state)]
    if not (volumes or devices):
        return pod
    spec = replace(
        pod.spec,
        volumes=tuple(volume for volume in pod.spec.volumes if volume not in volumes),
        resource_claims=tuple(claim for claim in pod.spec.resource_claims if claim not in devices),
    )
    return replace(pod, spec=spec)


def _pvc_of(pod: Pod, volume: Volume, state: ClusterState) -> PersistentVolumeClaim | None:
    return state.objects.get(PersistentVolumeClaim, pod.claim_name(volume), pod.namespace)


def _is_volume_known(pod: Pod, volume: Volume, state: ClusterState) -> bool:
    if volume.persistent_volume_claim is None:
        return True
    claim = _pvc_of(pod, volume, state)
    if claim is None:
        return False
    if claim.spec.volume_name:
        lost = claim.status.phase == "Lost"
        return lost or claim.spec.volume_name in state.objects.of(PersistentVolume)
    storage_class = state.objects.get(StorageClass, claim.class_name)
    return storage_class is not None and waits_for_consumer(storage_class)


def _is_device_known(pod: Pod, entry: PodResourceClaim, state: ClusterState) -> bool:
    objects = state.objects
    claim = objects.get(ResourceClaim, entry.resource_claim_name, pod.namespace)
    template = objects.get(ResourceClaimTemplate, entry.resource_claim_template_name, pod.namespace)
    return bool((claim or template) and objects.of(DeviceClass) and objects.of(ResourceSlice))
