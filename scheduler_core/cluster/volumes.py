"""Handing volumes and claims to the volume controller, and waiting for it to bind them."""

import time
from collections.abc import Sequence
from typing import TypeVar

from scheduler_core.cluster.client import MERGE, Client, Manifest, is_passing, path_of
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
Chosen = PersistentVolume | PersistentVolumeClaim

_MAX_POLL_SECONDS = 2.0


class _HopelessError(ClusterError):
    """Waiting longer would not help."""


def hand_over(client: Client, chosen: Chosen) -> None:
    """Our model drops fields, so only ours are sent, and only onto the version that we saw."""
    meta = chosen.metadata
    key = BOUND_BY_CONTROLLER if isinstance(chosen, PersistentVolume) else SELECTED_NODE
    ours = {key: meta.annotations[key]} if key in meta.annotations else {}
    patch: Manifest = {"metadata": {"resourceVersion": meta.resource_version, "annotations": ours}}
    if isinstance(chosen, PersistentVolume) and (claim := chosen.spec.claim_ref):
        names = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
        patch["spec"] = {"claimRef": {"apiVersion": "v1", "kind": claim.kind, **names}}
    client.send("PATCH", path_of(chosen), patch, MERGE)


def wait_until_bound(client: Client, objects: Sequence[Chosen], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    backoff = Backoff(0.1, _MAX_POLL_SECONDS)
    while objects:
        if (left := deadline - time.monotonic()) <= 0:
            raise ClusterError("binding volumes: context deadline exceeded")
        client.pause(min(left, backoff.next_seconds()))
        try:
            objects = [chosen for chosen in objects if not _is_bound(client, chosen)]
        except _HopelessError as error:
            raise ClusterError(f"binding volumes: {error}") from None
        except ClusterError as error:
            if not is_passing(error):
                raise


def _is_bound(client: Client, chosen: Chosen) -> bool:
    if isinstance(chosen, PersistentVolumeClaim):
        return _is_provisioned(client, chosen)
    reference = chosen.spec.claim_ref
    assert reference
    meta = ObjectMeta(reference.name, namespace=reference.namespace, uid=reference.uid)
    claim = _fresh(client, PersistentVolumeClaim(meta))
    if claim.spec.volume_name not in ("", chosen.name):
        raise _HopelessError(f"claim {claim.key} was bound to {claim.spec.volume_name} instead")
    if _is_complete(claim):
        return True
    holder = _fresh(client, chosen).spec.claim_ref
    if holder is None or holder.uid != reference.uid:
        raise _HopelessError(f'ClaimRef got reset for pv "{chosen.name}"')
    return False


def _is_provisioned(client: Client, chosen: PersistentVolumeClaim) -> bool:
    claim, node = _fresh(client, chosen), chosen.metadata.annotations[SELECTED_NODE]
    # A provisioner removes the annotation to ask for another node.
    if claim.metadata.annotations.get(SELECTED_NODE) != node:
        raise _HopelessError(f'provisioning failed for PVC "{claim.name}"')
    if not _is_complete(claim):
        return False
    volume = _fresh(client, PersistentVolume(ObjectMeta(claim.spec.volume_name)))
    if reach := volume.spec.node_affinity.required:
        labels = _fresh(client, Node(ObjectMeta(node))).metadata.labels
        if not any(matches(term.match_expressions, labels) for term in reach.node_selector_terms):
            raise _HopelessError(f'pv "{volume.name}" node affinity doesn\'t match node "{node}"')
    return True


def _is_complete(claim: PersistentVolumeClaim) -> bool:
    return bool(claim.spec.volume_name) and BIND_COMPLETED in claim.metadata.annotations


def _fresh(client: Client, obj: K) -> K:
    found = client.read(path_of(obj), obj.metadata.uid)
    if found is None:
        raise _HopelessError(f"{obj.kind} {obj.key} was deleted")
    return decode_as(found, type(obj))
