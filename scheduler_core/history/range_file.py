"""The range file: `KSR`, a version byte, then MessagePack around the other stored formats."""

from pathlib import Path

import msgspec
import zstandard

from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Time, plausible_time
from scheduler_core.snapshot import limits
from scheduler_core.snapshot.files import read_whole, unreadable

SUFFIX = ".ksr"
VERSION = 1

_MAGIC = b"KSR"
_HEADER_BYTES = len(_MAGIC) + 1


class RangeFile(msgspec.Struct, frozen=True):
    start: Time
    end: Time
    config: bytes
    """The cluster's KubeSchedulerConfiguration, as JSON."""
    snapshot: bytes
    """The cluster at `start`, as a stored snapshot."""
    journal: bytes


def encode_range(content: RangeFile) -> bytes:
    return _MAGIC + bytes([VERSION]) + msgspec.msgpack.encode(content)


def is_range_file(path: str) -> bool:
    """A pipe is not looked into, as that would take bytes from its real reader."""
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as stream:
            return stream.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False


def read_range(path: str) -> RangeFile:
    """Raises InputError."""
    try:
        with Path(path).open("rb") as stream:
            data = read_whole(stream, path, limits.MAX_FILE_BYTES)
    except OSError as error:
        raise unreadable(error, path) from None
    if (version := int.from_bytes(data[len(_MAGIC) : _HEADER_BYTES])) > VERSION:
        raise InputError(f"has format version {version}: upgrade kscheduler to read it", file=path)
    try:
        content = msgspec.msgpack.decode(data[_HEADER_BYTES:], type=RangeFile)
        # The journal has a header of the same length, and is unpacked in one piece.
        unpacked_bytes = zstandard.frame_content_size(content.journal[_HEADER_BYTES:])
    except (msgspec.DecodeError, zstandard.ZstdError) as error:
        raise InputError(f"is damaged: {error}", file=path) from None
    if unpacked_bytes > limits.MAX_FILE_BYTES:
        size = limits.size_text(limits.MAX_FILE_BYTES)
        raise InputError(f"unpacks to more than {size}", file=path, field="journal")
    for field, time in (("start", content.start), ("end", content.end)):
        if not plausible_time(time):
            raise InputError(f"cannot be in the year {time.year}", file=path, field=field)
    if content.end < content.start:
        raise InputError("is before the start", file=path, field="end")
    return content
