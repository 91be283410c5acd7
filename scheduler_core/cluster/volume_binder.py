"""The volume binder: it updates PVs and PVCs, then waits for the PV controller to bind them."""

import time
from collections.abc import Sequence
from typing import TypeVar

from scheduler_core.cluster.client import MERGE, Client, Manifest, is_transient, path_of
from scheduler_core.cluster.connection import ClusterError
from scheduler_core.cluster.rate_limit import Backoff
from scheduler_core.model.decoding import decode_as
from scheduler_core.model.meta import KubeObject, ObjectMeta
from scheduler_core.model.node import Node
from scheduler_core.model.selectors import matches
from scheduler_core.model.storage import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
)

K = TypeVar("K", bound=KubeObject)
PvOrPvc = PersistentVolume | PersistentVolumeClaim

_MAX_POLL_SECONDS = 2.0


class _PermanentError(ClusterError):
    """Waiting longer would not help."""


def patch_for_binding(client: Client, chosen: PvOrPvc) -> None:
    """Patches only the fields that we set, and only if the resourceVersion is unchanged."""
    meta = chosen.metadata
    key = BOUND_BY_CONTROLLER if isinstance(chosen, PersistentVolume) else SELECTED_NODE
    ours = {key: meta.annotations[key]} if key in meta.annotations else {}
    patch: Manifest = {"metadata": {"resourceVersion": meta.resource_version, "annotations": ours}}
    if isinstance(chosen, PersistentVolume) and (pvc := chosen.spec.claim_ref):
        names = {"namespace": pvc.namespace, "name": pvc.name, "uid": pvc.uid}
        patch["spec"] = {"claimRef": {"apiVersion": "v1", "kind": pvc.kind, **names}}
    client.send("PATCH", path_of(chosen), patch, MERGE)


def wait_until_bound(client: Client, objects: Sequence[PvOrPvc], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    backoff = Backoff(0.1, _MAX_POLL_SECONDS)
    while objects:
        if (left := deadline - time.monotonic()) <= 0:
            raise ClusterError("binding volumes: context deadline exceeded")
        client.pause(min(left, backoff.next_seconds()))
        try:
            objects = [chosen for chosen in objects if not _is_bound(client, chosen)]
        except _PermanentError as error:
            raise ClusterError(f"binding volumes: {error}") from None
        except ClusterError as error:
            if not is_transient(error):
                raise


def _is_bound(client: Client, chosen: PvOrPvc) -> bool:
    if isinstance(chosen, PersistentVolumeClaim):
        return _is_provisioned(client, chosen)
    reference = chosen.spec.claim_ref
    assert reference
    meta = ObjectMeta(reference.name, namespace=reference.namespace, uid=reference.uid)
    pvc = _get_latest(client, PersistentVolumeClaim(meta))
    if pvc.spec.volume_name not in ("", chosen.name):
        raise _PermanentError(f"claim {pvc.key} was bound to {pvc.spec.volume_name} instead")
    if _is_complete(pvc):
        return True
    holder = _get_latest(client, chosen).spec.claim_ref
    if holder is None or holder.uid != reference.uid:
        raise _PermanentError(f'ClaimRef got reset for pv "{chosen.name}"')
    return False


def _is_provisioned(client: Client, chosen: PersistentVolumeClaim) -> bool:
    pvc, node = _get_latest(client, chosen), chosen.metadata.annotations[SELECTED_NODE]
    # A provisioner removes the annotation to ask for another node.
    if pvc.metadata.annotations.get(SELECTED_NODE) != node:
        raise _PermanentError(f'provisioning failed for PVC "{pvc.name}"')
    if not _is_complete(pvc):
        return False
    pv = _get_latest(client, PersistentVolume(ObjectMeta(pvc.spec.volume_name)))
    if affinity := pv.spec.node_affinity.required:
        labels = _get_latest(client, Node(ObjectMeta(node))).metadata.labels
        if not any(
            matches(term.match_expressions, labels) for term in affinity.node_selector_terms
        ):
            raise _PermanentError(f'pv "{pv.name}" node affinity doesn\'t match node "{node}"')
    return True


def _is_complete(pvc: PersistentVolumeClaim) -> bool:
    return bool(pvc.spec.volume_name) and BIND_COMPLETED in pvc.metadata.annotations


def _get_latest(client: Client, obj: K) -> K:
    found = client.read(path_of(obj), obj.metadata.uid)
    if found is None:
        raise _PermanentError(f"{obj.kind} {obj.key} was deleted")
    return decode_as(found, type(obj))
