"""Files as a snapshot."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from scheduler_core.model.decoding import decode_as
from scheduler_core.model.defaults import apply_defaults
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.versions import model_of


def parse_documents(data: bytes, name: str) -> list[Any]:
    return list(yaml.load_all(data, yaml.CSafeLoader))


def read_documents(path: str | Path) -> list[Any]:
    return parse_documents(Path(path).read_bytes(), str(path))


def load(paths: Sequence[str | Path], *, progress: Callable[[str], None] | None = None) -> Snapshot:
    objects = []
    for path in map(Path, paths):
        for file in sorted(path.rglob("*.json")) if path.is_dir() else [path]:
            for document in read_documents(file):
                for item in document.get("items", [document]) or ():
                    kind = item.get("kind") or document["kind"].removesuffix("List")
                    if model := model_of(item.get("apiVersion", ""), kind):
                        objects.append(decode_as(item, model))
    return Snapshot(apply_defaults(objects))
