"""Reads a list of instance types, in kscheduler's own form or as the AWS CLI prints it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from scheduler_core.model.coercion import type_name
from scheduler_core.model.decoding import convert, encode_json
from scheduler_core.model.ec2 import allocatable_of
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.instance_types import CAPACITY_TYPES, InstanceType, InstanceTypes
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.snapshot.configs import MAX_CONFIG_BYTES, parse_documents, read_documents
from scheduler_core.snapshot.ec2_instance_types import NAME_KEY, from_description

MAX_FILE_BYTES = MAX_CONFIG_BYTES

_PAGE_KEY = "InstanceTypes"
_EXPECTED = "must be a list of instance types, or what `aws ec2 describe-instance-types` prints"
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_SPELLINGS = {name.replace("-", ""): name for name in CAPACITY_TYPES}


def read_instance_types(path: str | Path) -> InstanceTypes:
    """Raises InputError."""
    return instance_types_from(read_documents(path), str(path))


def parse_instance_types(data: bytes, file: str) -> InstanceTypes:
    """Raises InputError."""
    return instance_types_from(parse_documents(data, file), file)


def instance_types_json(types: InstanceTypes) -> bytes:
    """As a file that `parse_instance_types` reads, with a line for each type."""
    return b"[\n" + b",\n".join(map(encode_json, types.types)) + b"\n]\n"


def instance_types_from(documents: list[Any], file: str) -> InstanceTypes:
    """Raises InputError."""
    with located(file=file):
        found = (_read(entry, number) for number, entry in enumerate(_entries(documents), 1))
        if not (types := tuple(filter(None, found))):
            raise InputError("has no instance types that a node could be of")
        return InstanceTypes(types=types)


def _entries(documents: list[Any]) -> Iterator[Any]:
    """The CLI prints one page, or with `--output yaml-stream` a list of pages."""
    unfinished = False
    for document in documents:
        keys = document.keys() if isinstance(document, dict) else set[str]()
        if not (isinstance(document, list | None) or keys & {"name", NAME_KEY, _PAGE_KEY}):
            raise InputError(_EXPECTED)
        for item in document if isinstance(document, list) else [document]:
            if isinstance(item, dict) and isinstance(item.get(_PAGE_KEY), list):
                unfinished = bool(item.get("NextToken"))
                yield from item[_PAGE_KEY]
            elif item is not None:
                yield item
    if unfinished:
        problem = "shows that this is only part of the list: run the command without"
        raise InputError(f"{problem} --max-items or --no-paginate", field="NextToken")


def _read(entry: Any, number: int) -> InstanceType | None:
    if not isinstance(entry, dict):
        raise InputError(f"must be a mapping, not {type_name(entry)}", obj=f"entry {number}")
    name = entry.get("name") or entry.get(NAME_KEY)
    with located(obj=f"type {name[:63]}" if isinstance(name, str) and name else f"entry {number}"):
        if NAME_KEY in entry:
            return from_description(entry)
        if isinstance(entry.get("offerings"), list):
            entry = entry | {"offerings": list(map(_respelt, entry["offerings"]))}
        return _with_allocatable(convert(entry, InstanceType))


def _respelt(offering: Any) -> Any:
    """Price lists quote their numbers, and write ON_DEMAND or OnDemand."""
    if not isinstance(offering, dict):
        return offering
    price, kind = offering.get("price"), offering.get("capacityType")
    if isinstance(price, str) and price:
        if not _DECIMAL.fullmatch(price.strip()):
            problem = f"must be a number such as 0.096, with no currency, not {price[:20]!r}"
            raise InputError(problem, field="offerings.price")
        offering = offering | {"price": float(price)}
    if isinstance(kind, str):
        offering = offering | {
            "capacityType": _SPELLINGS.get(re.sub(r"[-_ ]", "", kind.lower()), kind)
        }
    return offering


def _with_allocatable(given: InstanceType) -> InstanceType:
    """To take the whole capacity for allocatable would promise room that no node has."""
    if given.allocatable or not given.capacity.keys() >= {CPU, MEMORY}:
        return given
    return replace(given, allocatable=allocatable_of(given.capacity), estimated=True)
