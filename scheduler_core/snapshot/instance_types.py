"""Reads a list of instance types."""

from pathlib import Path
from typing import Any

from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.instance_types import InstanceType, InstanceTypes
from scheduler_core.snapshot import read_documents


def read_instance_types(path: str | Path) -> InstanceTypes:
    """Raises InputError."""
    return instance_types_from(read_documents(path), str(path))


def instance_types_from(documents: list[Any], file: str) -> InstanceTypes:
    """Raises InputError."""
    with located(file=file):
        if len(documents) != 1 or not isinstance(documents[0], list):
            raise InputError("must be a list of instance types")
        return InstanceTypes(types=convert(documents[0], tuple[InstanceType, ...]))
