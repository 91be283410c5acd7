"""Reading the manifests to apply from a file, a folder or stdin."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.configs import MAX_CONFIG_BYTES, parse_documents, read_documents
from scheduler_core.snapshot.files import paths_in_folder, read_whole

STDIN = "-"

_SUFFIXES = (".yaml", ".yml", ".json")
_UNRENDERED = {
    "chart": "is a Helm chart: pipe `helm template` into `--apply -`",
    "kustomization": "is a kustomization: pipe `kubectl kustomize` into `--apply -`",
}
# For a chart from a registry, helm prints these above the manifests.
_HELM_CHATTER = {"Pulled", "Digest"}


def manifest_files(source: str) -> Iterator[tuple[str, list[Any]]]:
    """Each file's name and documents. A folder is read to any depth. Raises InputError."""
    if source == STDIN:
        data = read_whole(sys.stdin.buffer, "stdin", MAX_CONFIG_BYTES)
        yield "stdin", _without_chatter(parse_documents(data, "stdin"))
    elif Path(source).is_dir():
        paths = [path for path in paths_in_folder(Path(source)) if _may_be_manifests(path)]
        for path in paths:
            if problem := _UNRENDERED.get(path.stem.lower()):
                raise InputError(problem, file=str(path.parent))
        for path in paths:
            yield str(path), list(filter(_is_object, read_documents(path)))
    else:
        yield source, _without_chatter(read_documents(source))


def _may_be_manifests(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()


def _without_chatter(documents: list[Any]) -> list[Any]:
    return [
        each
        for each in documents
        if each is not None and not (isinstance(each, dict) and each.keys() <= _HELM_CHATTER)
    ]


def _is_object(document: object) -> bool:
    """A folder may also hold values files and other tools' settings."""
    keys = document.keys() if isinstance(document, dict) else set[str]()
    return len({"apiVersion", "kind", "metadata", "items"} & keys) > 1
