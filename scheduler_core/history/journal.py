"""Encodes and decodes a journal: a list of timed changes, each one revision of the state."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
import zstandard

from scheduler_core.model.decoding import decode_json, to_json
from scheduler_core.model.errors import InputError
from scheduler_core.model.framing import BinaryFormat
from scheduler_core.model.interning import PodInterner
from scheduler_core.model.kinds import KINDS
from scheduler_core.state import Change, Delete, Put
from scheduler_core.state.objects import Kind

Entry = tuple[datetime, Change]

_FORMAT = BinaryFormat("journal", b"KSJ", 1)
_GONE = msgspec.Raw(b"null")


class _Stored(msgspec.Struct, array_like=True):
    time: datetime
    kind: str
    key: str
    manifest: msgspec.Raw


def encode_journal(entries: Iterable[Entry]) -> bytes:
    stored = [
        _Stored(
            time,
            change.kind.__name__,
            change.key,
            msgspec.Raw(to_json(change.obj)) if isinstance(change, Put) else _GONE,
        )
        for time, change in entries
    ]
    return _FORMAT.frame(zstandard.compress(msgspec.json.encode(stored)))


def decode_journal(data: bytes, start: int = 0, stop: int | None = None) -> list[Entry]:
    """Its entries, or a slice of them. Raises InputError."""
    parts = PodInterner()
    return [(entry.time, _change(entry, parts)) for entry in _stored(data)[start:stop]]


def times_and_kinds(data: bytes) -> list[tuple[datetime, Kind]]:
    """Those of its entries, without decoding any object. Raises InputError."""
    return [(entry.time, _kind(entry)) for entry in _stored(data)]


def _stored(data: bytes) -> list[_Stored]:
    with _FORMAT.decoding(data) as body:
        return msgspec.json.decode(zstandard.decompress(body), type=list[_Stored])


def _kind(entry: _Stored) -> Kind:
    if entry.kind not in KINDS:
        raise InputError(f"the journal holds a {entry.kind}: upgrade kscheduler to read it")
    return KINDS[entry.kind]


def _change(entry: _Stored, parts: PodInterner) -> Change:
    if entry.manifest == _GONE:
        return Delete(_kind(entry), entry.key)
    obj = decode_json(entry.manifest, _kind(entry), stored=True)
    parts.share(obj)
    return Put(obj)
