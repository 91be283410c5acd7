"""Edits to PVCs and ResourceClaims that are still unbound, so recreating them loses nothing."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from scheduler_core.analysis.fixes.edit import Edit, Levels
from scheduler_core.analysis.fixes.patches import Patch, recreating, while_pending
from scheduler_core.controllers.volumes import waits_for_consumer
from scheduler_core.model.decoding import decode_as, to_manifest
from scheduler_core.model.devices import ExactDeviceRequest, ResourceClaim
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import (
    BETA_CLASS,
    SELECTED_NODE,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler_core.model.text import counted
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PVCRef

_MAX_CLASSES = 6
_Operation = dict[str, Any]


def for_generated_claims(pod: Pod, state: ClusterState) -> Iterator[Edit]:
    """Recreates the pod, which also recreates its ephemeral PVCs and generated ResourceClaims."""
    names = [pod.claim_name(volume) for volume in pod.spec.volumes if volume.ephemeral]
    made = any(state.objects.get(PersistentVolumeClaim, name, pod.namespace) for name in names)
    if made or any(entry.resource_claim_name for entry in pod.status.resource_claim_statuses):
        title = "Recreate the pod, so that its own claims are made anew"
        yield Edit("recreate", "", title, 3, spec=lambda spec: spec)


def for_volumes(pod: Pod, state: ClusterState) -> Iterator[Edit]:
    """Offers only WaitForFirstConsumer classes: others depend on a provisioner's choice."""
    known = state.objects.of(StorageClass)
    classes = sorted(name for name, each in known.items() if waits_for_consumer(each))
    for volume in pod.spec.volumes:
        claim = state.objects.get(PersistentVolumeClaim, pod.claim_name(volume), pod.namespace)
        if volume.ephemeral or claim is None or claim.spec.volume_name:
            continue
        if claim.metadata.deletion_timestamp or state.pods.has(PVCRef(claim.key)):
            continue
        for name in [name for name in classes if name != claim.class_name][:_MAX_CLASSES]:
            yield _with_class(claim, name)


def _with_class(claim: PersistentVolumeClaim, name: str) -> Edit:
    stale = {BETA_CLASS, SELECTED_NODE} & claim.metadata.annotations.keys()
    kept = {key: value for key, value in claim.metadata.annotations.items() if key not in stale}
    changed = PersistentVolumeClaim(
        replace(claim.metadata, annotations=kept), replace(claim.spec, storage_class_name=name)
    )
    patch: Patch = {"spec": {"storageClassName": name}}
    if stale:
        patch["metadata"] = {"annotations": dict.fromkeys(sorted(stale))}
    target = f"persistentvolumeclaim/{claim.name}"
    effects = (
        f"The claim {claim.name} is deleted and recreated, if it is still unbound.",
        f"{name} may differ in speed, price and durability.",
    )
    return Edit(
        "storageClass",
        claim.name,
        f"Give the claim {claim.name} the StorageClass {name}",
        6.5,
        effects,
        cluster=lambda sandbox: sandbox.put(changed),
        command=while_pending(target, claim.namespace, recreating(target, claim.namespace, patch)),
    )


def for_devices(pod: Pod, state: ClusterState) -> Iterator[Edit]:
    for entry in pod.spec.resource_claims:
        claim = state.objects.get(ResourceClaim, entry.resource_claim_name, pod.namespace)
        if claim is None or claim.status.allocation or claim.metadata.deletion_timestamp:
            continue
        devices = claim.spec.devices
        for index, request in enumerate(devices.requests):
            # Of a list of alternatives, the last is the one that its author minds least to change.
            last = len(request.first_available) - 1
            wish = request.exactly or (request.first_available[last] if last >= 0 else None)
            place = f"requests/{index}/{'exactly' if request.exactly else f'firstAvailable/{last}'}"
            if wish:
                yield from _for_device_request(claim, request.name, place, wish)
        if devices.constraints:
            yield _relaxed(
                claim,
                "constraints",
                f"Remove the constraints of the claim {claim.name}",
                "Its devices no longer have to match each other.",
                {"op": "remove"},
            )


def _for_device_request(
    claim: ResourceClaim, request: str, place: str, wish: ExactDeviceRequest
) -> Iterator[Edit]:
    where = f"in {request} of the claim {claim.name}"

    def fewer(level: int, levels: Levels | None = None) -> Edit:
        count = wish.count - 1 - level
        title = f"Ask for {counted(count, 'device')}, not {wish.count}, {where}"
        operation = {"op": "replace", "value": count}
        effect = "The pod has to do with fewer devices."
        return _relaxed(claim, f"{place}/count", title, effect, operation, levels)

    if wish.allocation_mode == "All":
        title, effect = f"Ask for 1 device, not all, {where}", "The pod gets a single device."
        operation = {"op": "replace", "value": "ExactCount"}
        yield _relaxed(claim, f"{place}/allocationMode", title, effect, operation)
    elif wish.count > 1:
        yield fewer(wish.count - 2, Levels(wish.count - 2, fewer))
    if wish.selectors:
        effect = f"The pod may get any device of the class {wish.device_class_name}."
        title = f"Remove the device selectors {where}"
        yield _relaxed(claim, f"{place}/selectors", title, effect, {"op": "remove"})


def _relaxed(
    claim: ResourceClaim,
    place: str,
    title: str,
    effect: str,
    operation: _Operation,
    levels: Levels | None = None,
) -> Edit:
    """Uses a JSON patch, as a strategic merge would replace the whole list of requests."""
    operation = operation | {"path": f"/spec/devices/{place}"}
    return Edit(
        "devices",
        f"{claim.name}/{place}",
        title,
        6.5,
        (effect, f"The claim {claim.name} cannot be changed, so it is deleted and recreated."),
        cluster=partial(_apply_json_patch, claim.key, operation),
        command=recreating(
            f"resourceclaim/{claim.name}", claim.namespace, [operation], "--type=json"
        ),
        levels=levels,
    )


def _apply_json_patch(key: str, operation: _Operation, sandbox: Sandbox) -> None:
    manifest = to_manifest(sandbox.state.objects.of(ResourceClaim)[key])
    *path, field = operation["path"].split("/")[1:]
    parent: Any = manifest
    for name in path:
        parent = parent[int(name) if name.isdigit() else name]
    if "value" in operation:
        parent[field] = operation["value"]
    else:
        del parent[field]
    sandbox.put(decode_as(manifest, ResourceClaim, ResourceClaim.api_version))
