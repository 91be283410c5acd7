"""Coercion of hand-written data to the types that a struct declares.

Strict decoding is tried first and is much faster. This runs when that fails, and either converts
the data or says which field is wrong.
"""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from msgspec import inspect as types

from scheduler_core.model.errors import InputError, UnknownValueError
from scheduler_core.model.quantity import Quantity, parse_quantity
from scheduler_core.model.workloads import IntOrPercent

MAX_DEPTH = 100
REDACTED = "***HIDDEN***"
"""What a support bundle puts in place of a value that looked like an address or a secret."""

Fallback = Callable[[Any, types.Type, str], Any]
"""Takes an invalid value, its type and its path. Returns a substitute, or None."""

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,19}")
_COLLECTIONS = (types.ListType, types.VarTupleType, types.SetType, types.FrozenSetType)
_SHOWN_LENGTH = 40


@dataclass(frozen=True, slots=True)
class Unquoted:
    """An unquoted YAML scalar such as `1.10` or `yes`: text in a string field, else its value."""

    text: str
    value: bool | int | float


def unwrap(value: Any) -> Any:
    return value.value if isinstance(value, Unquoted) else value


def free_form(data: Any, levels: int = MAX_DEPTH) -> Any:
    """Untyped data as plain JSON values. Raises ValueError if it is nested too deeply.

    Data near the recursion limit could be read here, and then fail wherever it is written.
    """
    if not isinstance(data, dict | list):
        return unwrap(data)
    if not levels:
        raise ValueError(f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(data, list):
        return [free_form(item, levels - 1) for item in data]
    return {key: free_form(item, levels - 1) for key, item in data.items()}


def coerce(data: object, target: Any, fallback: Fallback | None = None) -> Any:
    """`data` in the form that msgspec converts to `target`. Raises InputError."""
    return _coerce(data, type_info(target), "", fallback)


@cache
def type_info(target: Any) -> types.Type:
    return types.type_info(target)


def struct_fields(model: type) -> tuple[types.Field, ...]:
    info = type_info(model)
    assert isinstance(info, types.StructType)
    return info.fields


def _coerce(data: Any, info: types.Type, path: str, fallback: Fallback | None) -> Any:
    match info:
        case types.Metadata():
            return _coerce(data, info.type, path, fallback)
        case types.UnionType():
            return _one_of(data, info, path, fallback)
        case types.StructType():
            return _struct(_mapping(data, path), info, path, fallback)
        case types.DictType():
            entries = _mapping(data, path).items()
            return {k: _coerce(v, info.value_type, _join(path, k), fallback) for k, v in entries}
    if isinstance(info, _COLLECTIONS):
        return _collection(data, info.item_type, path, fallback)
    try:
        return _scalar(data, info)
    except ValueError as error:
        value = unwrap(data)
        if fallback and (substitute := fallback(value, info, path)) is not None:
            return _scalar(substitute, info)
        # Later versions of Kubernetes add choices, and a template's names may be empty.
        possible = isinstance(info, types.LiteralType | types.StrType) and isinstance(value, str)
        fault = UnknownValueError if possible or REDACTED in str(value) else InputError
        raise fault(str(error), field=path) from None


def _one_of(data: Any, info: types.UnionType, path: str, fallback: Fallback | None) -> Any:
    if data is None and info.includes_none:
        return None
    errors = []
    for choice in info.types:
        try:
            if not isinstance(choice, types.NoneType):
                return _coerce(data, choice, path, fallback)
        except InputError as error:
            errors.append(error)
    if info == type_info(IntOrPercent | None):
        problem = "must be a whole number from 0, or a percentage such as 25%"
        raise InputError(f"{problem}, not {_quoted(unwrap(data))}", field=path)
    raise errors[0]


def _struct(
    data: dict[str, Any], info: types.StructType, path: str, fallback: Fallback | None
) -> dict[str, Any]:
    coerced = {info.tag_field: data[info.tag_field]} if info.tag_field in data else {}
    if info.forbid_unknown_fields:
        _refuse_unknown(data, [*coerced, *(field.encode_name for field in info.fields)], path)
    for field in info.fields:
        name = field.encode_name
        value = data.get(name)
        if value is None and field.required:
            raise InputError("is required", field=_join(path, name))
        if value is not None and (field.required or not _is_blank(value, field.type)):
            coerced[name] = _coerce(value, field.type, _join(path, name), fallback)
    return coerced


def _refuse_unknown(data: dict[str, Any], known: list[str], path: str) -> None:
    for name in data:
        if name not in known:
            hint = (
                did_you_mean(name, known) or f"; the fields here are {', '.join(known) or 'none'}"
            )
            raise InputError(f"is not a known field{hint}", field=_join(path, name))


def did_you_mean(word: str, known: list[str]) -> str:
    """A suffix for an error message that names the closest known word, if there is one."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]}?" if close else ""


def _is_blank(value: Any, info: types.Type) -> bool:
    """Whether a value is an empty one of the wrong type, as templates leave behind."""
    # Rancher's support bundles write this, in quotes, for every value that is null or empty.
    value = "" if value == "null" else value
    if value not in ("", [], {}):
        return False
    choices = info.types if isinstance(info, types.UnionType) else (info,)
    if value == "":
        fitting: tuple[type, ...] = (types.StrType,)
    else:
        fitting = _COLLECTIONS if value == [] else (types.StructType, types.DictType)
    return not any(isinstance(choice, (*fitting, types.AnyType)) for choice in choices)


def _mapping(data: Any, path: str) -> dict[str, Any]:
    if not isinstance(data, dict):
        fault = UnknownValueError if isinstance(data, str) and REDACTED in data else InputError
        raise fault(f"must be a mapping of keys to values, not {type_name(data)}", field=path)
    return data


def _collection(data: Any, item: types.Type, path: str, fallback: Fallback | None) -> list[Any]:
    if not isinstance(data, list | tuple):
        raise InputError(f"must be a list, not {type_name(data)}", field=path)
    return [
        _coerce(value, item, f"{path}[{index}]", fallback)
        for index, value in enumerate(data)
        if value is not None or isinstance(item, types.StrType)
    ]


def _scalar(data: Any, info: types.Type) -> Any:
    if isinstance(info, types.StrType):
        return _text(data, info)
    value = unwrap(data)
    match info:
        case types.BoolType():
            return _boolean(value)
        case types.IntType():
            return _bounded(_integer(value), info)
        case types.FloatType() if type(value) in (int, float):
            return _bounded(value, info)
        case types.LiteralType():
            return _choice(value, list(info.values))
        case types.DateTimeType():
            return _time(value)
        case types.CustomType() if info.cls is Quantity:
            return to_quantity(value)
    return value


def to_quantity(value: object) -> Quantity:
    """Converts to a Quantity, or raises ValueError. As in the API server, null is zero."""
    if isinstance(value, str):
        return parse_quantity(value)
    if isinstance(value, Quantity):
        return value
    if value is None or type(value) in (int, float):
        return parse_quantity(str(value or 0))
    raise ValueError(f"must be a quantity (such as 2, 500m, 128Mi or 1G), not {type_name(value)}")


def _text(data: Any, info: types.StrType) -> str:
    if info.pattern and not (isinstance(data, str) and re.search(info.pattern, data)):
        raise ValueError(f"must match {info.pattern}, not {_quoted(unwrap(data))}")
    if isinstance(data, Unquoted):
        return data.text
    if isinstance(data, bool | int | float):
        return str(data).lower()
    if not isinstance(data, str | None):
        raise ValueError(f"must be text, not {type_name(data)}")
    if info.min_length and not data:
        raise ValueError("must not be empty")
    return data or ""


def _boolean(value: Any) -> bool:
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {_quoted(value)}")
    return value


def _integer(value: Any) -> int:
    if (
        type(value) is int
        or (isinstance(value, float) and value.is_integer())
        or (isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value))
    ):
        return int(value)
    raise ValueError(f"must be a whole number, not {_quoted(value)}")


def _bounded(number: float, info: types.IntType | types.FloatType) -> float:
    if info.ge is not None and number < info.ge:
        raise ValueError(f"must be at least {info.ge}, not {_quoted(number)}")
    if info.gt is not None and number <= info.gt:
        raise ValueError(f"must be more than {info.gt}, not {_quoted(number)}")
    if info.le is not None and number > info.le:
        raise ValueError(f"must be at most {info.le}, not {_quoted(number)}")
    if info.lt is not None and number >= info.lt:
        raise ValueError(f"must be less than {info.lt}, not {_quoted(number)}")
    return number


def _choice(value: Any, choices: list[Any]) -> Any:
    if value not in choices:
        names = ", ".join(str(choice) for choice in choices if choice != "")
        raise ValueError(f"must be one of {names}, not {_quoted(value)}")
    return value


def _time(value: Any) -> datetime:
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(value)
    except (TypeError, ValueError):
        problem = f"must be a time such as 2025-01-31T09:30:00Z, not {_quoted(value)}"
        raise ValueError(problem) from None
    if (offset := time.utcoffset()) and offset % timedelta(minutes=1):
        # Python reads this, but no time can be written with it.
        raise ValueError(f"must have a zone of whole minutes, such as +01:00, not {_quoted(value)}")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def type_name(value: object) -> str:
    """A value's type in words. The content is left out: a misplaced block can hold a secret."""
    names = {
        dict: "a mapping",
        list: "a list",
        str: "text",
        bool: "true or false",
        int: "a number",
        float: "a number",
        type(None): "null",
    }
    kind = type(unwrap(value))
    return names.get(kind, kind.__name__)


def _quoted(value: object) -> str:
    if isinstance(value, str | int | float) and len(repr(value)) <= _SHOWN_LENGTH:
        return repr(value)
    return type_name(value)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
