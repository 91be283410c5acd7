"""Finding the KubeSchedulerConfiguration in a file, and writing one back."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from scheduler_core.framework.config import API_VERSION, KIND, SchedulerConfig, TLSConfig
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError
from scheduler_core.snapshot import parse_documents, read_documents
from scheduler_core.snapshot.embedded import Found, embedded, only

# The two versions before v1 are written the same way, apart from fields that we then refuse.
_READABLE = (API_VERSION, f"{API_VERSION}beta3", f"{API_VERSION}beta2")


def read_config(path: str | Path) -> SchedulerConfig:
    """Read a config from a file that holds it alone, in a ConfigMap or among other manifests."""
    return _only_config(read_documents(path), str(path))


def parse_config(data: bytes, name: str = "config") -> SchedulerConfig:
    return _only_config(parse_documents(data, name), name)


def dump_config(config: SchedulerConfig) -> bytes:
    """The config as JSON, fit to be stored and shown: extenders' TLS keys are left out."""
    extenders = [msgspec.structs.replace(e, tls_config=TLSConfig()) for e in config.extenders]
    safe = msgspec.structs.replace(config, extenders=tuple(extenders))
    document = {"apiVersion": API_VERSION, "kind": KIND, **msgspec.to_builtins(safe)}
    return msgspec.json.encode(document, order="sorted")


def config_digest(config: SchedulerConfig) -> str:
    return hashlib.sha256(dump_config(config)).hexdigest()[:16]


def _only_config(documents: list[Any], file: str) -> SchedulerConfig:
    found = [pair for document in documents for pair in _configs_in(document, file)]
    place, document = only(found, KIND, "configurations", file)
    try:
        if (version := document.get("apiVersion")) not in _READABLE:
            raise InputError(f"expected {API_VERSION}, not {version!r}", field="apiVersion")
        fields = {k: v for k, v in document.items() if k not in ("apiVersion", "kind", "metadata")}
        return convert(fields, SchedulerConfig)
    except InputError as error:
        raise error.within(file=file, obj=place) from None


def _configs_in(document: Any, file: str) -> Iterator[Found]:
    exported = document.get("schedulerConfig") if isinstance(document, dict) else None
    if isinstance(exported, dict):
        # kube-scheduler-simulator's export, which may leave the type out.
        yield "schedulerConfig", {**exported, "apiVersion": API_VERSION}
    else:
        yield from embedded(document, KIND, file)
