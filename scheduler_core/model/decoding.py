"""Between plain data and typed objects."""

from typing import Any, TypeVar

import msgspec

from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.quantity import Quantity, parse_quantity

T = TypeVar("T")


def convert(data: object, target: type[T]) -> T:
    """Plain data as a typed struct. Raises InputError naming the field."""
    try:
        return msgspec.convert(data, target, dec_hook=lambda _, value: parse_quantity(str(value)))
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None


def decode_object(data: dict[str, Any]) -> KubeObject:
    """A manifest of a kind in KINDS as a typed object."""
    return convert(data, KINDS[data["kind"]])


def to_manifest(obj: KubeObject) -> dict[str, Any]:
    """An object as plain data, with its `apiVersion` and `kind`."""
    body = msgspec.to_builtins(obj, enc_hook=Quantity.__str__)
    return {"apiVersion": obj.api_version, "kind": obj.kind, **body}
