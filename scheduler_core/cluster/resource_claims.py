"""Writing a ResourceClaim's allocation and reservations."""

import msgspec

from scheduler_core.cluster import protobuf
from scheduler_core.cluster.client import (
    Client,
    Manifest,
    parse_manifest,
    path_of,
    retry_on_conflict,
)
from scheduler_core.cluster.connection import ClusterError
from scheduler_core.cluster.lister import versions_of
from scheduler_core.model.decoding import decode_as
from scheduler_core.model.devices import DELETE_PROTECTION, ResourceClaim

# Field numbers, the same in every version of the API.
_METADATA, _STATUS = 1, 3
_RESOURCE_VERSION, _FINALIZERS = 6, 14
_RESERVED_FOR = 2
_RESOURCE, _NAME, _UID = 3, 4, 5


class ResourceClaimUpdate:
    """Updates the stored ResourceClaim to match `wanted`, whose last consumer is the new one."""

    def __init__(self, client: Client, wanted: ResourceClaim) -> None:
        self._client = client
        self._wanted = wanted
        self._path = ""
        self._decided_on_this = False

    def run(self) -> None:
        # Giving up after a lost response would free devices that may have been allocated.
        self._client.retry(lambda: retry_on_conflict(self._attempt))

    def _attempt(self) -> None:
        wanted, found = self._wanted, self._read()
        claim = decode_as(found, ResourceClaim, found["apiVersion"])
        unchanged = claim.metadata.resource_version == wanted.metadata.resource_version
        if wanted.status.allocation is None:
            if claim.status.allocation:
                self._require(unchanged, "changed before it could be freed")
                self._put_status(found, {})
            return
        self._require(not claim.metadata.deletion_timestamp, "is being deleted")
        if allocation := claim.status.allocation:
            same = allocation.devices.results == wanted.status.allocation.devices.results
            self._require(same, "was given other devices in the meantime")
            self._reserve(claim)
            return
        # If the claim changed since the decision, its devices may now belong to another claim.
        self._decided_on_this |= unchanged
        self._require(self._decided_on_this, "changed before it could be allocated")
        if DELETE_PROTECTION not in claim.metadata.finalizers:
            finalizer = protobuf.field(_FINALIZERS, DELETE_PROTECTION)
            found = self._append(claim, "", protobuf.field(_METADATA, finalizer))
        self._put_status(found, msgspec.to_builtins(wanted.status))

    def _read(self) -> Manifest:
        for version in versions_of(ResourceClaim):
            self._path = path_of(self._wanted, version)
            if found := self._client.read(self._path, self._wanted.metadata.uid):
                return found
        raise ClusterError(f"claim {self._wanted.key} was deleted")

    def _require(self, condition: bool, otherwise: str) -> None:
        if not condition:
            raise ClusterError(f"claim {self._wanted.key} {otherwise}")

    def _put_status(self, found: Manifest, status: Manifest) -> None:
        self._client.send("PUT", f"{self._path}/status", found | {"status": status})

    def _reserve(self, claim: ResourceClaim) -> None:
        pod = self._wanted.status.reserved_for[-1]
        if all(consumer.uid != pod.uid for consumer in claim.status.reserved_for):
            parts = {_RESOURCE: pod.resource, _NAME: pod.name, _UID: pod.uid}
            consumer = b"".join(map(protobuf.field, parts, parts.values()))
            addition = protobuf.field(_STATUS, protobuf.field(_RESERVED_FOR, consumer))
            self._append(claim, "/status", addition)

    def _append(self, claim: ResourceClaim, subresource: str, addition: bytes) -> Manifest:
        """Adds to a claim, and leaves every other byte as it is.

        A driver's opaque parameters are stored as they were first sent, spaces and all, and must
        never change. JSON, and any kind of patch, would respell them and be refused for that.
        """
        stored = self._client.send("GET", self._path, accept=protobuf.MEDIA_TYPE)
        precondition = protobuf.field(_RESOURCE_VERSION, claim.metadata.resource_version)
        body = protobuf.extended(stored, addition + protobuf.field(_METADATA, precondition))
        return parse_manifest(
            self._client.send("PUT", self._path + subresource, body, protobuf.MEDIA_TYPE)
        )
