"""Decoding a large list's items while it is being read, where nothing later can change them."""

import re
from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec import Raw

from scheduler_core.model.decoding import decode_json
from scheduler_core.model.errors import InputError
from scheduler_core.model.interning import PodInterner
from scheduler_core.model.kinds import model_of
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.snapshot.streaming import Envelope


class StatedType(msgspec.Struct, frozen=True, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""


_TYPE = msgspec.json.Decoder(StatedType)
_POD = StatedType("v1", "Pod")
# Most pods say so at once, which saves a pass over their text.
_POD_START = re.compile(
    rb'\{\s*+(?:"apiVersion": ?"v1",\s*+"kind": ?"Pod"|"kind": ?"Pod",\s*+"apiVersion": ?"v1")'
)


def stated_type(document: Raw) -> StatedType | None:
    try:
        return _TYPE.decode(document)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def is_single(kind: str) -> bool:
    """Whether it is the kind of a plain object, with nothing to look for inside."""
    return bool(kind) and not kind.endswith("List") and kind != "ClusterVersion"


def is_hand_written(obj: KubeObject) -> bool:
    """Whether it is a pod that no API server has checked, and that needs a place."""
    return isinstance(obj, Pod) and not (obj.spec.node_name or obj.metadata.served)


class ItemDecoder:
    """An item that may call for an error or a warning stays JSON, to be judged in its turn."""

    def __init__(self, parts: PodInterner, report: Callable[[int], None]) -> None:
        self._parts = parts
        self._report = report
        self._count = 0

    def digest(self, items: list[Raw], envelope: Envelope) -> list[KubeObject | Raw]:
        implied = _implied_type(envelope)
        types = [_POD if _POD_START.match(item) else _type(item, implied) for item in items]
        manifests = [item for item, stated in zip(items, types, strict=True) if stated is _POD]
        pods = iter(self._parts.decode_pods(manifests) or ())
        digested: list[KubeObject | Raw] = []
        for item, stated in zip(items, types, strict=True):
            obj = next(pods, None) if stated is _POD else None
            if obj is None or not (obj.spec.node_name and obj.metadata.name):
                actual = _type(item, implied) if stated is _POD else stated
                digested.append((actual and self._one(item, actual)) or item.copy())
            else:
                digested.append(obj)
        self._count += len(items)
        self._report(self._count)
        return digested

    def _one(self, item: Raw, stated: StatedType) -> KubeObject | Raw | None:
        try:
            model = model_of(stated.api_version, stated.kind)
            if model is None:
                return _emptied(stated)
            obj = decode_json(item, model, stated.api_version)
        except InputError:
            return None
        self._parts.share(obj)
        return obj if obj.name and not is_hand_written(obj) else None


def _implied_type(envelope: Envelope) -> StatedType | None:
    """What a list says of its items, if it has said so ahead of them."""
    api_version, kind = envelope.get("apiVersion"), envelope.get("kind")
    if kind == "List":
        return StatedType()
    if isinstance(api_version, str) and isinstance(kind, str):
        return StatedType(api_version, kind.removesuffix("List"))
    return None


def _type(item: Raw, implied: StatedType | None) -> StatedType | None:
    stated = stated_type(item)
    if stated and not (stated.api_version and stated.kind):
        stated = implied and StatedType(
            stated.api_version or implied.api_version, stated.kind or implied.kind
        )
    if stated is None or not is_single(stated.kind):
        return None
    return _POD if stated.kind == "Pod" and stated.api_version in ("v1", "") else stated


@lru_cache(maxsize=256)
def _emptied(stated: StatedType) -> Raw:
    """Of a kind that is skipped, all that it takes to be counted."""
    return Raw(msgspec.json.encode(stated))
