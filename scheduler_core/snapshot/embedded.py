"""Finding a component's config where people keep it: alone, in a List or in a ConfigMap."""

from collections.abc import Iterator, Sequence
from typing import Any

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.loading import parse_documents

Found = tuple[str, dict[str, Any]]
"""How an error names the place, and the document there."""


def embedded(document: Any, kind: str, file: str) -> Iterator[Found]:
    if not isinstance(document, dict):
        return
    items, data = document.get("items"), document.get("data")
    if document.get("kind") == kind:
        yield kind, document
    elif isinstance(items, list):
        for item in items:
            yield from embedded(item, kind, file)
    elif isinstance(data, dict) and document.get("kind") in ("ConfigMap", None):
        metadata = document.get("metadata")
        name = metadata.get("name", "") if isinstance(metadata, dict) else ""
        for key, text in data.items():
            if isinstance(text, str) and kind in text:
                place = f"ConfigMap {name}, key {key}"
                for inner in parse_documents(text.encode(), f"{file}: {place}"):
                    if isinstance(inner, dict) and inner.get("kind") == kind:
                        yield place, inner


def only(found: Sequence[Found], kind: str, plural: str, file: str) -> Found:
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
