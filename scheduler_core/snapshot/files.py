"""The files in a path, a folder or an archive, within size limits. Nothing is unpacked to disk."""

import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.sniffing import HEAD_BYTES, is_ignored, may_hold_objects
from scheduler_core.snapshot.text import CHUNK_BYTES, TextBuffer

MAX_FILE_BYTES = 4 * 2**30

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma", b"BZh": "bz2"}
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_TAR_MAGIC = re.compile(rb".{257}ustar(?:\0|  \0)", re.DOTALL)
_MAGIC_BYTES = 512


class Limits(NamedTuple):
    """How much of one input is read. docs/input.md states the same figures."""

    max_file_bytes: int = MAX_FILE_BYTES
    max_files: int = 2_000_000
    max_archive_depth: int = 4
    # Real dumps compress 10 to 100 times; a run of one byte, 1,000 times and more.
    free_expansion_bytes: int = 64 * 2**20
    max_expansion_ratio: int = 500
    max_expanded_bytes: int = 32 * 2**30
    chunk_bytes: int = CHUNK_BYTES
    """How much is read at once."""


LIMITS = Limits()


class File(NamedTuple):
    name: str
    text: TextBuffer | None
    """None if it plainly holds no objects. It can be read until the next file is asked for."""
    direct: bool
    """Whether it was asked for by name, and not found in a folder or an archive."""


def files_in_path(path: Path) -> Iterator[File]:
    """Raises InputError."""
    with _reading(str(path)):
        yield from _folder(path) if path.is_dir() else _on_disk(path, direct=True)


def files_in_stream(stream: IO[bytes], name: str, limits: Limits = LIMITS) -> Iterator[File]:
    """Raises InputError."""
    with _reading(name):
        head = stream.read(_MAGIC_BYTES)
        chunks = _chunks(stream, name, limits, head)
        if head.startswith((*_COMPRESSIONS, *_ZIP_MAGIC)) or _TAR_MAGIC.match(head):
            # The limit on unpacking depends on the size, and a zip's index is at its end.
            packed = _joined(chunks)
            unpacker = _Unpacker(name, len(packed), limits)
            yield from unpacker.files(io.BytesIO(packed), name, direct=True)
        else:
            yield File(name, TextBuffer(chunks, limits.chunk_bytes), direct=True)


def read_file(path: str | Path, limit_bytes: int) -> bytes:
    """Raises InputError."""
    try:
        with Path(path).open("rb") as stream:
            return read_whole(stream, str(path), limit_bytes)
    except OSError as error:
        raise _unreadable(error, str(path)) from None


def read_whole(stream: IO[bytes], name: str, limit_bytes: int) -> bytes:
    return _joined(_chunks(stream, name, Limits(max_file_bytes=limit_bytes)))


def size_text(size_bytes: int) -> str:
    return f"{size_bytes // 2**30} GiB" if size_bytes >= 2**30 else f"{size_bytes // 2**20} MiB"


def _joined(chunks: Iterator[bytes]) -> bytes:
    """`bytes.join` would hold everything twice."""
    whole = io.BytesIO()
    whole.writelines(chunks)
    return whole.getvalue()


def _chunks(
    stream: IO[bytes], name: str, limits: Limits, head: bytes = b"", archive: str = ""
) -> Iterator[bytes]:
    """`head` has been read from the stream already. `archive` names what it is unpacked from."""
    size_bytes = 0
    with _unpacking(archive) if archive else _reading(name):
        while chunk := head + stream.read(limits.chunk_bytes):
            head = b""
            size_bytes += len(chunk)
            _check_size(size_bytes, name, limits.max_file_bytes)
            yield chunk


def _check_size(size_bytes: int, name: str, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise InputError(f"is larger than the limit of {size_text(limit_bytes)}", file=name)


def _folder(root: Path) -> Iterator[File]:
    for path in paths_in_folder(root):
        if is_ignored(path.name) or not path.is_file():
            yield File(str(path), None, direct=False)
        else:
            yield from _on_disk(path, direct=False)


def paths_in_folder(root: Path) -> Iterator[Path]:
    """In the order of their names, and not from hidden folders. Raises InputError."""

    def fail(error: OSError) -> None:
        raise _unreadable(error, str(root))

    visited = set()
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        place = Path(folder).resolve()
        # A link may lead back into a folder that has been read.
        if place in visited:
            folders.clear()
            continue
        visited.add(place)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names))


def _on_disk(path: Path, *, direct: bool) -> Iterator[File]:
    name = os.fsencode(path).decode(errors="replace")
    with path.open("rb") as stream:
        if not stream.seekable():
            yield from files_in_stream(stream, name)
            return
        unpacker = _Unpacker(name, os.fstat(stream.fileno()).st_size, LIMITS)
        yield from unpacker.files(stream, name, direct=direct)


class _Metered(io.RawIOBase):
    """A stream that counts the bytes read, so that a zip bomb is stopped while it unpacks."""

    def __init__(self, stream: IO[bytes], unpacker: "_Unpacker") -> None:
        self._stream = stream
        self._unpacker = unpacker

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._stream.read(min(len(buffer), CHUNK_BYTES))
        self._unpacker.spend(len(chunk))
        buffer[: len(chunk)] = chunk
        return len(chunk)


class _Unpacker:
    """Opens one input, and whatever is packed in it, within the limits."""

    def __init__(self, name: str, size_bytes: int, limits: Limits) -> None:
        self._name = name
        self._size_bytes = size_bytes
        self._limits = limits
        self._expanded_bytes = 0
        self._members = 0

    def spend(self, size_bytes: int) -> None:
        limits = self._limits
        self._expanded_bytes += size_bytes
        allowed = limits.free_expansion_bytes + limits.max_expansion_ratio * self._size_bytes
        if self._expanded_bytes > allowed:
            limit = f"{limits.max_expansion_ratio} times its size"
        elif self._expanded_bytes > limits.max_expanded_bytes:
            limit = size_text(limits.max_expanded_bytes)
        else:
            return
        raise InputError(f"unpacks to more than the limit of {limit}", file=self._name)

    def files(self, stream: Any, name: str, *, direct: bool, depth: int = 0) -> Iterator[File]:
        limits = self._limits
        if depth > limits.max_archive_depth:
            raise InputError(f"is packed more than {limits.max_archive_depth} times", file=name)
        if depth:
            stream = io.BufferedReader(_Metered(stream, self), HEAD_BYTES)
            head = stream.peek()
        else:
            head = stream.read(_MAGIC_BYTES)
            stream.seek(0)
        if module := next((m for mark, m in _COMPRESSIONS.items() if head.startswith(mark)), None):
            with _unpacking(name), import_module(module).open(stream) as inner:
                yield from self.files(inner, name, direct=direct, depth=depth + 1)
        elif head.startswith(_ZIP_MAGIC):
            with _unpacking(name):
                yield from self._zip(stream, name, depth)
        elif _TAR_MAGIC.match(head):
            with _unpacking(name):
                yield from self._tar(stream, name, depth)
        else:
            chunks = _chunks(stream, name, limits, archive=self._name if depth else "")
            text = TextBuffer(chunks, limits.chunk_bytes)
            wanted = direct or may_hold_objects(name, text.head(HEAD_BYTES))
            if wanted and not depth:
                _check_size(self._size_bytes, name, limits.max_file_bytes)
            yield File(name, text if wanted else None, direct)

    def _zip(self, stream: Any, name: str, depth: int) -> Iterator[File]:
        import zipfile

        if depth:  # a zip's index is at its end
            stream = io.BytesIO(read_whole(stream, name, self._limits.max_file_bytes))
        with zipfile.ZipFile(stream) as archive:
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                if member.filename.endswith("/"):  # `is_dir` fails on an empty name.
                    continue
                if member.flag_bits & 1:
                    raise InputError("is protected by a password; unpack it first", file=name)
                with archive.open(member) as inner:
                    yield from self._member(inner, name, member.filename, depth)

    def _tar(self, stream: Any, name: str, depth: int) -> Iterator[File]:
        import tarfile

        with tarfile.open(fileobj=stream, mode="r|", errors="replace") as archive:
            for member in archive:
                if not member.isdir():
                    inner = archive.extractfile(member) if member.isfile() else None
                    yield from self._member(inner, name, member.name, depth)
        # A compressed stream's checksum is verified only at its end.
        while stream.read(CHUNK_BYTES):
            pass

    def _member(self, stream: Any, archive: str, path: str, depth: int) -> Iterator[File]:
        self._members += 1
        if self._members > self._limits.max_files:
            raise InputError(f"holds more than {self._limits.max_files:,} files", file=self._name)
        parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]
        name = "/".join([archive, *parts])
        hidden = any(part.startswith(".") for part in parts)
        if stream is None or hidden or not parts or is_ignored(parts[-1]):
            yield File(name, None, direct=False)
        else:
            yield from self.files(stream, name, direct=False, depth=depth + 1)


def _unreadable(error: OSError, name: str) -> InputError:
    return InputError(f"cannot be read: {error.strerror or error}", file=name)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _unreadable(error, str(error.filename or name)) from None


@contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, _archive_errors()):
            raise
        raise InputError(f"is a damaged or incomplete archive: {error}", file=name) from None


def _archive_errors() -> tuple[type[Exception], ...]:
    import lzma
    import tarfile
    import zipfile

    general = (OSError, EOFError, ValueError, NotImplementedError)
    return (*general, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
