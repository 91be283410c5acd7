"""The stored snapshot: a Kubernetes List with a `kscheduler` header, as gzipped JSON.

gzip, so that a downloaded snapshot opens with the tools that every operator has.
"""

import gzip
import io
from typing import Any

import msgspec

from scheduler_core.model.decoding import convert, to_json
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import Count, Struct, Time
from scheduler_core.model.snapshot import Snapshot

SUFFIX = ".json.gz"
VERSION = 1
HEADER_KEY = "kscheduler"

_BATCH = 1000


class _Versioned(Struct, frozen=True):
    version: Count


class Header(_Versioned, frozen=True):
    listed_kinds: tuple[str, ...] = ()
    skipped_kinds: dict[str, Count] = {}
    skipped_files: Count = 0
    warnings: tuple[str, ...] = ()
    server_version: str = ""
    taken_at: Time | None = None
    known_kinds: tuple[str, ...] = ()
    """The kinds that its writer would have kept. Empty if that kept no template digests yet."""


def dumps(snapshot: Snapshot) -> bytes:
    """A snapshot in the stored format. Equal snapshots give equal bytes."""
    header = Header(
        VERSION,
        tuple(sorted(snapshot.listed_kinds)),
        dict(sorted(snapshot.skipped_kinds.items())),
        snapshot.skipped_files,
        snapshot.warnings,
        snapshot.server_version,
        snapshot.taken_at,
        tuple(sorted(KINDS)),
    )
    opening = msgspec.json.encode({HEADER_KEY: header, "apiVersion": "v1", "kind": "List"})
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as stream:
        stream.write(opening[:-1] + b',"items":[\n')
        for start in range(0, len(snapshot.objects), _BATCH):
            batch = b",\n".join(map(to_json, snapshot.objects[start : start + _BATCH]))
            stream.write(b",\n" + batch if start else batch)
        stream.write(b"\n]}\n")
    return packed.getvalue()


def read_header(data: Any) -> Header:
    """Raises InputError."""
    with located(field=HEADER_KEY):
        version = convert(data, _Versioned).version
        if version <= VERSION:
            return convert(data, Header)
    raise InputError(
        f"is a snapshot in format {version}, and this kscheduler reads up to format {VERSION}; "
        "upgrade kscheduler"
    )
