"""Replicas repeat most of a pod, so a large cluster holds each distinct part once."""

import msgspec
from msgspec.structs import force_setattr

from scheduler_core.model.meta import KubeObject, Struct
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import Quantity

_METADATA = ("labels", "owner_references")
_SPEC = ("containers", "init_containers", "affinity", "tolerations", "topology_spread_constraints")
_STATUS = ("container_statuses", "init_container_statuses")
_MAX_PARTS = 100_000

_encode = msgspec.json.Encoder(enc_hook=Quantity.__str__).encode


class SharedParts:
    def __init__(self) -> None:
        self._parts: dict[tuple[str, bytes], object] = {}

    def share(self, obj: KubeObject) -> None:
        """Swaps parts of a newly decoded object for equal ones that were seen before."""
        if isinstance(obj, Pod):
            if len(self._parts) > _MAX_PARTS:
                self._parts.clear()
            self._share(obj.metadata, _METADATA)
            self._share(obj.spec, _SPEC)
            self._share(obj.status, _STATUS)

    def _share(self, holder: Struct, fields: tuple[str, ...]) -> None:
        for field in fields:
            if part := getattr(holder, field):
                force_setattr(holder, field, self._parts.setdefault((field, _encode(part)), part))
