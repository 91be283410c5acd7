"""Reads a list of instance types."""

from pathlib import Path
from typing import Any

from scheduler_core.model.decoding import convert, encode_json
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.instance_types import InstanceType, InstanceTypes
from scheduler_core.snapshot import read_documents
from scheduler_core.snapshot.configs import MAX_CONFIG_BYTES, parse_documents

MAX_FILE_BYTES = MAX_CONFIG_BYTES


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
        if len(documents) != 1 or not isinstance(documents[0], list):
            raise InputError("must be a list of instance types")
        return InstanceTypes(types=convert(documents[0], tuple[InstanceType, ...]))
