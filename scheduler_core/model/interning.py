"""Interning of the fields that replicas repeat, so that each value is decoded and stored once."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple, fields, force_setattr

from scheduler_core.model.decoding import Json, encode_json, json_decoder
from scheduler_core.model.meta import KubeObject, ObjectMeta, Struct
from scheduler_core.model.pod import Pod, PodSpec, PodStatus
from scheduler_core.model.unmodelled import may_have_unmodelled

_SHARED: dict[type[Struct], tuple[str, ...]] = {
    ObjectMeta: ("labels", "owner_references"),
    PodSpec: (
        "containers",
        "init_containers",
        "node_selector",
        "affinity",
        "tolerations",
        "topology_spread_constraints",
    ),
    PodStatus: ("container_statuses", "init_container_statuses"),
}
_MAX_PARTS = 100_000
_PARTS_PER_OBJECT, _SPARE_PARTS = 2, 200
_MAX_CACHE_BYTES = 16 * 2**20


class PodInterner:
    """Makes pods share one copy of equal labels, containers, affinity and the like."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, bytes], object] = {}
        self._caches: dict[str, _FieldCache] = {}

    def trim(self, objects: int) -> None:
        """Clears the table if it far outnumbers the objects. A watch would grow it for ever."""
        if len(self._parts) > _PARTS_PER_OBJECT * objects + _SPARE_PARTS:
            self._parts.clear()

    def share(self, obj: KubeObject) -> None:
        """Replaces fields of a newly decoded pod with equal values that were seen before."""
        if isinstance(obj, Pod):
            for holder in (obj.metadata, obj.spec, obj.status):
                for field in _SHARED[type(holder)]:
                    if part := getattr(holder, field):
                        force_setattr(holder, field, self._intern(field, part))

    def decode_pods(self, manifests: Sequence[Json]) -> list[Pod] | None:
        """Decodes and interns many pods. None if any needs coercion or is not a pod."""
        try:
            if any(may_have_unmodelled(manifest, Pod) for manifest in manifests):
                return None
            drafts = map(astuple, map(json_decoder(_pod_draft()).decode, manifests))
            columns = zip(_SHARED, zip(*drafts, strict=True), strict=False)
            parts = [self._from_drafts(model, column) for model, column in columns]
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return None
        return list(map(Pod, *parts)) if parts else []

    def _from_drafts(self, model: type[Struct], drafts: Sequence[Struct]) -> list[Any]:
        """Builds structs column by column, so that a pod with cached fields runs no Python."""
        columns: list[Iterable[Any]] = list(zip(*map(astuple, drafts), strict=True))
        for position, field in _shared_fields(model):
            if field.name not in self._caches:
                self._caches[field.name] = _FieldCache(field, self._intern)
            columns[position] = map(
                self._caches[field.name].__getitem__, map(bytes, columns[position])
            )
        return list(map(model, *columns))

    def _intern(self, field: str, part: object) -> object:
        if len(self._parts) > _MAX_PARTS:
            self._parts.clear()
        return self._parts.setdefault((field, encode_json(part)), part)


class _FieldCache(dict[bytes, object]):
    """One field's decoded values by raw JSON. JSON that differs in dropped fields shares one."""

    def __init__(
        self, field: msgspec.structs.FieldInfo, share: Callable[[str, object], object]
    ) -> None:
        self._field = field
        self._decode = json_decoder(field.type).decode
        self._share = share
        self._size_bytes = 0

    def __missing__(self, json: bytes) -> object:
        field = self._field
        self._size_bytes += len(json)
        if self._size_bytes > _MAX_CACHE_BYTES:
            self.clear()
            self._size_bytes = 0
        if json:
            part = self._share(field.name, self._decode(json))
        else:
            part = field.default_factory() if callable(field.default_factory) else field.default
        self[json] = part
        return part


@cache
def _shared_fields(model: type[Struct]) -> list[tuple[int, msgspec.structs.FieldInfo]]:
    return [(at, field) for at, field in enumerate(fields(model)) if field.name in _SHARED[model]]


@cache
def _pod_draft() -> type:
    """A Pod whose shared fields are left as JSON."""
    metadata, spec, status = map(_draft, _SHARED)
    parts: Any = [("metadata", metadata), ("spec", spec), ("status", status, status())]
    # JSON lets a key be repeated, so one that begins as a pod can end as something else.
    parts += [("api_version", Literal["v1"], "v1"), ("kind", Literal["Pod"], "Pod")]
    return msgspec.defstruct("PodDraft", parts, bases=(Struct,), frozen=True)


def _draft(model: type[Struct]) -> type:
    declared = []
    for field in fields(model):
        kind = field.type
        default = {"default": field.default, "default_factory": field.default_factory}
        if field.name in _SHARED[model]:
            kind, default = msgspec.Raw, {"default": msgspec.Raw()}
        declared.append((field.name, kind, msgspec.field(name=field.encode_name, **default)))
    return msgspec.defstruct(f"{model.__name__}Draft", declared, bases=(Struct,), frozen=True)
