"""The files in a path, a folder or an archive. Nothing is unpacked to disk."""

import io
import os
import re
import zlib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot import large, limits
from scheduler_core.snapshot.large import CHUNK_BYTES, Chunks, Large
from scheduler_core.snapshot.sniffing import HEAD_BYTES, is_ignored, may_hold_objects

T = TypeVar("T")

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma", b"BZh9": "bz2"}
_USUAL_RATIO = 20
_ZIP_MARKS = (b"PK\x03\x04", b"PK\x05\x06")
_TAR_MARK = re.compile(rb".{257}ustar(?:\0|  \0)", re.DOTALL)


class File(NamedTuple):
    name: str
    content: bytes | Large | None
    """None if its name or its first bytes show that it holds no objects."""
    direct: bool
    """Whether it was asked for by name, and not found in a folder or an archive."""


def files_in_path(path: Path) -> Iterator[File]:
    """Raises InputError."""
    try:
        if path.is_dir():
            yield from _folder(path)
        else:
            yield from _on_disk(path, direct=True)
    except OSError as error:
        raise unreadable(error, str(error.filename or path)) from None


def files_in_stream(stream: IO[bytes], name: str) -> Iterator[File]:
    """Raises InputError."""
    try:
        content = large.kept(_chunks(stream, name, limits.MAX_FILE_BYTES))
    except OSError as error:
        raise unreadable(error, name) from None
    if isinstance(content, Large):
        head = content.head
        if not (head.startswith((*_COMPRESSIONS, *_ZIP_MARKS)) or _TAR_MARK.match(head)):
            yield File(name, content, direct=True)
            return
        content = bytes(content.whole())
    yield from _Unpacker(name, len(content)).files(io.BytesIO(content), name, direct=True)


def unreadable(error: OSError, name: str) -> InputError:
    return InputError(f"cannot be read: {error.strerror or error}", file=name)


def read_whole(stream: IO[bytes], name: str, limit_bytes: int) -> bytes:
    return large.joined(_chunks(stream, name, limit_bytes))


def _chunks(stream: IO[bytes], name: str, limit_bytes: int) -> Iterator[bytes]:
    size_bytes = 0
    while chunk := stream.read(CHUNK_BYTES):
        size_bytes += len(chunk)
        _check_size(size_bytes, name, limit_bytes)
        yield chunk


def _check_size(size_bytes: int, name: str, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise InputError(f"is larger than the limit of {limits.size_text(limit_bytes)}", file=name)


def _folder(root: Path) -> Iterator[File]:
    def fail(error: OSError) -> None:
        raise error

    visited = set()
    for folder, folders, names in os.walk(root, onerror=fail, followlinks=True):
        place = Path(folder).resolve()
        # A link may lead back into a folder that has been read.
        if place in visited:
            folders.clear()
            continue
        visited.add(place)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(folder, name)
            if is_ignored(name) or not path.is_file():
                yield File(str(path), None, direct=False)
            else:
                yield from _on_disk(path, direct=False)


def _on_disk(path: Path, *, direct: bool) -> Iterator[File]:
    name = os.fsencode(path).decode(errors="replace")
    with path.open("rb") as stream:
        if not stream.seekable():
            yield from files_in_stream(stream, name)
            return
        unpacker = _Unpacker(name, os.fstat(stream.fileno()).st_size, on_disk=True)
        yield from unpacker.files(stream, name, direct=direct)


class _Metered(io.RawIOBase):
    """Reports how much is read from a stream, so that a bomb is stopped while it unpacks."""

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

    def __init__(self, name: str, size_bytes: int, *, on_disk: bool = False) -> None:
        self._name = name
        self._size_bytes = size_bytes
        self._on_disk = on_disk
        self._expanded_bytes = 0
        self._members = 0

    def spend(self, size_bytes: int) -> None:
        self._expanded_bytes += size_bytes
        allowed = limits.FREE_EXPANSION_BYTES + limits.MAX_EXPANSION_RATIO * self._size_bytes
        if self._expanded_bytes > allowed:
            limit = f"{limits.MAX_EXPANSION_RATIO} times its size"
        elif self._expanded_bytes > limits.MAX_EXPANDED_BYTES:
            limit = limits.size_text(limits.MAX_EXPANDED_BYTES)
        else:
            return
        raise InputError(f"unpacks to more than the limit of {limit}", file=self._name)

    def files(
        self, stream: Any, name: str, *, direct: bool, depth: int = 0, again: Chunks | None = None
    ) -> Iterator[File]:
        """`again` reads the same stream from its start, where that is possible."""
        if depth > limits.MAX_ARCHIVE_DEPTH:
            raise InputError(f"is packed more than {limits.MAX_ARCHIVE_DEPTH} times", file=name)
        if depth:
            stream = io.BufferedReader(_Metered(stream, self), HEAD_BYTES)
            head = stream.peek()
        else:
            head = stream.read(HEAD_BYTES)
            stream.seek(0)
        if module := next((m for mark, m in _COMPRESSIONS.items() if head.startswith(mark)), None):
            yield from _intact(self._compressed(module, stream, name, direct, depth), name)
        elif head.startswith(_ZIP_MARKS):
            yield from _intact(self._zip(stream, name, depth), name)
        elif _TAR_MARK.match(head):
            yield from _intact(self._tar(stream, name, depth), name)
        elif again:
            yield File(name, large.repeatable(head, again), direct)
        elif direct or may_hold_objects(name, head):
            yield File(name, self._content(stream, name, depth), direct)
        else:
            yield File(name, None, direct)

    def _content(self, stream: Any, name: str, depth: int) -> bytes | Large:
        if not depth:
            _check_size(self._size_bytes, name, limits.MAX_FILE_BYTES)
            if self._on_disk and self._size_bytes >= large.FROM_BYTES:
                return large.mapped(stream.fileno())
        return large.kept(_chunks(stream, name, limits.MAX_FILE_BYTES))

    def _compressed(
        self, module: str, stream: Any, name: str, direct: bool, depth: int
    ) -> Iterator[File]:
        def again() -> Iterator[bytes]:
            return _intact(self._unpacked(module, stream, name), name)

        # A stored snapshot comes this way, and is decoded while it unpacks.
        lazily = direct and not depth and self._size_bytes * _USUAL_RATIO >= large.FROM_BYTES
        with import_module(module).open(stream) as inner:
            yield from self.files(
                inner, name, direct=direct, depth=depth + 1, again=again if lazily else None
            )

    def _unpacked(self, module: str, stream: Any, name: str) -> Iterator[bytes]:
        stream.seek(0)
        self._expanded_bytes = 0
        with import_module(module).open(stream) as inner:
            for chunk in _chunks(inner, name, limits.MAX_FILE_BYTES):
                self.spend(len(chunk))
                yield chunk

    def _zip(self, stream: Any, name: str, depth: int) -> Iterator[File]:
        import zipfile

        if depth:  # a zip's index is at its end
            stream = io.BytesIO(read_whole(stream, name, limits.MAX_FILE_BYTES))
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
        if self._members > limits.MAX_FILES:
            raise InputError(f"holds more than {limits.MAX_FILES:,} files", file=self._name)
        parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]
        name = "/".join([archive, *parts])
        hidden = any(part.startswith(".") for part in parts)
        if stream is None or hidden or not parts or is_ignored(parts[-1]):
            yield File(name, None, direct=False)
        else:
            yield from self.files(stream, name, direct=False, depth=depth + 1)


def _intact(parts: Iterator[T], name: str) -> Iterator[T]:
    try:
        yield from parts
    except Exception as error:
        if not isinstance(error, _damage()):
            raise
        raise InputError(f"is a damaged or incomplete archive: {error}", file=name) from None


def _damage() -> tuple[type[Exception], ...]:
    import lzma
    import tarfile
    import zipfile

    general = (OSError, EOFError, ValueError, NotImplementedError)
    return (*general, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)
