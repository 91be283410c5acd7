"""The range file (.ksr): a scheduler config, a snapshot and a journal, in MessagePack."""

from pathlib import Path

import msgspec
import zstandard

from scheduler_core.model.errors import InputError, located
from scheduler_core.model.framing import HEADER_BYTES, BinaryFormat
from scheduler_core.model.meta import Time, plausible_time
from scheduler_core.snapshot.files import MAX_FILE_BYTES, read_file, size_text

SUFFIX = ".ksr"

_FORMAT = BinaryFormat("range file", b"KSR", 1)


class RangeFile(msgspec.Struct, frozen=True):
    start: Time
    end: Time
    config: bytes
    """The cluster's KubeSchedulerConfiguration, as JSON."""
    snapshot: bytes
    """The cluster at `start`, as a stored snapshot."""
    journal: bytes


def encode_range(content: RangeFile) -> bytes:
    return _FORMAT.frame(msgspec.msgpack.encode(content))


def is_range_file(path: str) -> bool:
    """Checks the magic bytes. False for a pipe, since reading them would consume them."""
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as stream:
            return stream.read(len(_FORMAT.magic)) == _FORMAT.magic
    except OSError:
        return False


def read_range(path: str) -> RangeFile:
    """Raises InputError."""
    data = read_file(path, MAX_FILE_BYTES)
    with located(file=path), _FORMAT.decoding(data) as body:
        content = msgspec.msgpack.decode(body, type=RangeFile)
        # The journal is unpacked in one piece.
        unpacked_bytes = zstandard.frame_content_size(content.journal[HEADER_BYTES:])
    if unpacked_bytes > MAX_FILE_BYTES:
        size = size_text(MAX_FILE_BYTES)
        raise InputError(f"unpacks to more than {size}", file=path, field="journal")
    for field, time in (("start", content.start), ("end", content.end)):
        if not plausible_time(time):
            raise InputError(f"cannot be in the year {time.year}", file=path, field=field)
    if content.end < content.start:
        raise InputError("is before the start", file=path, field="end")
    return content
