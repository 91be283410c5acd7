"""A canonical text for a pod spec: the same for a manifest and for what the server makes of it."""

from functools import cache
from typing import Any

import msgspec
from msgspec import inspect as types

from scheduler_core.model.coercion import struct_fields, to_quantity, type_info
from scheduler_core.model.full_spec import FullSpec
from scheduler_core.model.quantity import Quantity

_Unknown = dict[str, object]


def _quantity(target: type, value: object) -> Quantity:
    return to_quantity(value)


def _with_notation(quantity: Quantity) -> str:
    # The server writes a binary suffix back only if the amount is a whole number of Ki.
    binary = quantity.text.endswith("i") and quantity.milli and not quantity.milli % 1_024_000
    return f"{quantity.milli}i" if binary else str(quantity.milli)


_decode = msgspec.json.Decoder(FullSpec, dec_hook=_quantity).decode
_BY_NOTATION = msgspec.json.Encoder(enc_hook=_with_notation, order="deterministic")
_BY_AMOUNT = msgspec.json.Encoder(enc_hook=lambda amount: str(amount.milli), order="deterministic")


def canonical_spec(json: msgspec.Raw, *, notation: bool) -> bytes:
    """With `notation`, `1Ki` differs from `1024`. Raises msgspec's errors."""
    encode = (_BY_NOTATION if notation else _BY_AMOUNT).encode
    try:
        return encode(_decode(json))
    except msgspec.ValidationError:
        unknown: _Unknown = {}
        known = _known(msgspec.json.decode(json) or {}, type_info(FullSpec), "", unknown)
    spec = msgspec.convert(known, FullSpec, dec_hook=_quantity)
    return encode(spec) + (encode(unknown) if unknown else b"")


def _known(data: Any, info: types.Type, path: str, unknown: _Unknown) -> Any:
    """`data` without what only asks for a default. Unknown fields go to `unknown`, as written."""
    match info, data:
        case types.UnionType(), dict():
            return _known(data, info.types[0], path, unknown)
        case types.VarTupleType(), list():
            item = info.item_type
            return [_known(each, item, f"{path}[{n}]", unknown) for n, each in enumerate(data)]
        case types.StructType(), dict():
            fields, kept = _fields(info.cls), {}
            for name, value in data.items():
                if value is None or value == []:
                    continue
                if name not in fields:
                    unknown[f"{path}.{name}"] = value
                elif value or not _zero_is_default(fields[name]):
                    kept[name] = _known(value, fields[name], f"{path}.{name}", unknown)
            return kept
        case _, float() if data.is_integer():
            return int(data)
    return data


def _zero_is_default(info: types.Type) -> bool:
    return bool(getattr(info, "min_length", None) or getattr(info, "ge", None))


@cache
def _fields(model: type) -> dict[str, types.Type]:
    return {field.name: field.type for field in struct_fields(model)}
