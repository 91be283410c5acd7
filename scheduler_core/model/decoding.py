"""Decoding of manifests and JSON into typed objects, and encoding back."""

import math
import re
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as types

from scheduler_core.model.coercion import Fallback, coerce, to_quantity
from scheduler_core.model.errors import InputError, UnknownValueError
from scheduler_core.model.kinds import CONVERSIONS, model_of_object, name_in
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.policy import LimitRange
from scheduler_core.model.quantity import Quantity, parse_quantity
from scheduler_core.model.template_digest import (
    TEMPLATE_PATHS,
    fill_from_json,
    fill_from_manifest,
    written_template,
)
from scheduler_core.model.unmodelled import (
    is_served,
    may_have_unmodelled,
    with_unmodelled,
    without_field,
)
from scheduler_core.model.workloads import ControllerRevision

_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)([numkMGTPE]|[KMGTPE]i|)"
)
_LARGEST = 2**63 - 1
_FAR_YEAR = re.compile(r"(-[0-9]+|0000|[0-9]{5,})-[0-9]{2}-[0-9]{2}T")


def clamp(value: Any, info: types.Type, unchecked: bool) -> Any:
    """The closest valid value to one that is out of range. None if it is simply wrong.

    `unchecked` says that the API server accepts a number of any sign or size in this field.
    """
    match info:
        case types.IntType() if unchecked and type(value) is int:
            if info.ge is not None and value < info.ge:
                return info.ge
            return info.le if info.lt is None else info.lt - 1
        case types.DateTimeType() if year := _FAR_YEAR.match(str(value)):
            return "0001-01-02T00:00:00Z" if int(year[1]) <= 0 else "9999-12-30T00:00:00Z"
        case types.CustomType() if info.cls is Quantity:
            if found := _QUANTITY.fullmatch("1e999" if value == math.inf else str(value)):
                return _nearest_quantity(float(found[1]), found[2], unchecked)
    return None


def _nearest_quantity(number: float, unit: str, unchecked: bool) -> str | None:
    if number < 0:
        return "0" if unchecked else None
    # The API server rounds up to a billionth.
    return str(_LARGEST) if number > _LARGEST else f"{max(number, 1e-9):.9f}{unit}"


T = TypeVar("T")
K = TypeVar("K", bound=KubeObject)

Json = bytes | memoryview | msgspec.Raw

encode_json = msgspec.json.Encoder(enc_hook=Quantity.__str__).encode
# Without the hook, a number such as 1e999 is an error even in a field that is dropped.
_decode_plain = msgspec.json.Decoder(float_hook=float).decode


def convert(data: object, target: type[T], fallback: Fallback | None = None) -> T:
    """Plain data as a typed struct. Raises InputError naming the field."""
    try:
        return msgspec.convert(data, target, dec_hook=_decode_quantity)
    except msgspec.ValidationError:
        coerced = coerce(data, target, fallback)
    try:
        return msgspec.convert(coerced, target, dec_hook=_decode_quantity)
    except msgspec.ValidationError as error:
        # What remains are a struct's own checks, and types that `coerce` passes through.
        problem, _, path = str(error).partition(" - at `$")
        raise InputError(problem, field=path.strip(".`")) from None


def decode_object(data: dict[str, Any]) -> KubeObject:
    """A manifest of a kind in KINDS as a typed object. Raises InputError."""
    api_version, kind = str(data.get("apiVersion") or ""), str(data.get("kind") or "")
    model = model_of_object(api_version, kind, lambda: name_in(data))
    if model is None:
        problem = f"{api_version} {kind} is not a kind that scheduling uses".lstrip()
        raise InputError(problem if kind else "is required", field="kind")
    return decode_as(data, model, api_version)


def decode_as(data: object, model: type[K], api_version: str = "", *, live: bool = False) -> K:
    """Decodes a manifest whose kind is known, such as an item of a typed list.

    `live` says that it comes straight from an API server, so that nobody could correct it.
    """
    obj = _decode_fields(data, model, api_version, live)
    if model in TEMPLATE_PATHS:
        fill_from_manifest(obj, data)
    return obj


def _decode_fields(data: object, model: type[K], api_version: str, live: bool) -> K:
    if model is not ControllerRevision or not isinstance(data, dict):
        return _decode_leniently(data, model, api_version, live)
    # Any controller may keep anything in `data`.
    bare = _decode_leniently(data | {"data": None}, model, api_version, live)
    owner, template = bare.metadata.controller, written_template(data, model) or {}
    if template.keys() & {"$patch", "digest"} or (owner and owner.api_version == "apps/v1"):
        with suppress(InputError):
            return _decode_leniently(data, model, api_version, live)
    return bare


def _decode_leniently(data: object, model: type[K], api_version: str, live: bool) -> K:
    served = is_served(data)

    def fallback(value: object, info: types.Type, path: str) -> object:
        return clamp(value, info, served or model is LimitRange or path.startswith("status."))

    try:
        if isinstance(data, dict):
            upgrade = CONVERSIONS.get((api_version, model.__name__))
            data = with_unmodelled(upgrade(data) if upgrade else data, model)
        while True:
            try:
                return convert(data, model, fallback)
            except InputError as error:
                unfixable = live or (served and isinstance(error, UnknownValueError))
                if not (unfixable and (rest := without_field(data, model, error.field))):
                    raise
                data = rest
    except InputError as error:
        raise error.within(obj=_title(data, model)) from None


def decode_json(
    raw: Json, model: type[K], api_version: str = "", *, live: bool = False, stored: bool = False
) -> K:
    """Like `decode_as`, straight from JSON: fields that are not kept are never built.

    `stored` says that kscheduler wrote it, so that no digest can be made from its template.
    """
    digested = model in TEMPLATE_PATHS and not stored
    try:
        if not ((api_version, model.__name__) in CONVERSIONS or may_have_unmodelled(raw, model)):
            try:
                obj: K = json_decoder(model).decode(raw)
                if not digested or fill_from_json(obj, raw):
                    return obj
            except (msgspec.DecodeError, UnicodeDecodeError):
                pass
        data = _decode_plain(str(raw, "utf-8", "replace"))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(json_problem(error), obj=model.__name__) from None
    if digested:
        return decode_as(data, model, api_version, live=live)
    return _decode_fields(data, model, api_version, live)


def json_problem(error: Exception) -> str:
    """The message for a JSON decoder's error. It quotes none of the input."""
    if isinstance(error, RecursionError):
        return "is nested too deeply"
    return f"is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"


def to_manifest(obj: KubeObject) -> dict[str, Any]:
    """An object as plain data, with its `apiVersion` and `kind`."""
    return msgspec.json.decode(to_json(obj))  # type: ignore[no-any-return]


def to_json(obj: KubeObject) -> bytes:
    head = f'{{"apiVersion":"{obj.api_version}","kind":"{obj.kind}",'
    return head.encode() + encode_json(obj)[1:]


def title_of(obj: KubeObject) -> str:
    """How an error names an object."""
    return f"{obj.kind} {obj.key}{'' if obj.name else obj.metadata.generate_name}".rstrip()


def _title(data: object, model: type[KubeObject]) -> str:
    meta = data.get("metadata") if isinstance(data, dict) else None
    name = meta.get("name") or meta.get("generateName") if isinstance(meta, dict) else None
    if not isinstance(meta, dict) or not isinstance(name, str):
        return model.__name__
    namespace = meta.get("namespace") or "default"
    if model.namespaced and isinstance(namespace, str):
        name = f"{namespace}/{name}"
    return f"{model.__name__} {name}"


@cache
def json_decoder(target: Any) -> msgspec.json.Decoder[Any]:
    """A cached strict decoder. It coerces nothing, and raises msgspec's own errors."""
    return msgspec.json.Decoder(target, dec_hook=_decode_quantity)


def _decode_quantity(target: type, value: object) -> Quantity:
    if target is not Quantity:
        raise NotImplementedError(target)
    return parse_quantity(value) if type(value) is str else to_quantity(value)
