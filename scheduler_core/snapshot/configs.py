"""Reading config files, policies and scenarios, and finding a config in a List or a ConfigMap."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from scheduler_core.model.coercion import free_form
from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.documents import documents
from scheduler_core.snapshot.files import read_file, read_whole
from scheduler_core.snapshot.json_reader import plain
from scheduler_core.snapshot.text import TextBuffer

MAX_CONFIG_BYTES = 16 * 2**20

FoundConfig = tuple[str, dict[str, Any]]
"""How an error names the place, and the document there."""


def read_documents(path: str | Path) -> list[Any]:
    """The documents of one small JSON or YAML file, as plain data. Raises InputError."""
    return parse_documents(read_file(path, MAX_CONFIG_BYTES), str(path))


def parse_documents(data: bytes, name: str) -> list[Any]:
    """Like `read_documents`, for bytes that errors call `name`."""
    text = TextBuffer(iter([read_whole(io.BytesIO(data), name, MAX_CONFIG_BYTES)]))
    try:
        found = documents(text, lambda _: None, None)
        return [free_form(plain(document, errors="strict")) for document in found]
    except InputError as error:
        raise error.within(file=name) from None
    except ValueError as error:
        raise InputError(str(error), file=name) from None


def find_configs(document: Any, kind: str, file: str) -> Iterator[FoundConfig]:
    """Each config of this kind: the document itself, or those in a List or a ConfigMap."""
    if not isinstance(document, dict):
        return
    items, data = document.get("items"), document.get("data")
    if document.get("kind") == kind:
        yield kind, document
    elif isinstance(items, list):
        for item in items:
            yield from find_configs(item, kind, file)
    elif isinstance(data, dict) and document.get("kind") in ("ConfigMap", None):
        metadata = document.get("metadata")
        name = metadata.get("name", "") if isinstance(metadata, dict) else ""
        for key, text in data.items():
            if isinstance(text, str) and kind in text:
                place = f"ConfigMap {name}, key {key}"
                for inner in parse_documents(text.encode(), f"{file}: {place}"):
                    if isinstance(inner, dict) and inner.get("kind") == kind:
                        yield place, inner


def only_config(found: Sequence[FoundConfig], kind: str, plural: str, file: str) -> FoundConfig:
    """Raises InputError unless there is exactly one."""
    if not found:
        raise InputError(
            f"there is no {kind} here: expected `kind: {kind}`, alone or inside a ConfigMap",
            file=file,
        )
    if len(found) > 1:
        places = "; ".join(place for place, _ in found)
        raise InputError(f"there are {len(found)} {plural} ({places}): keep one", file=file)
    return found[0]
