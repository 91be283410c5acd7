"""Reading large JSON lists a chunk at a time, so that their text is never in memory whole.

This is only a short cut. Whatever is unusual or broken is left to the reader of whole files, which
has the last word on what input means.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from scheduler_core.snapshot.text import LIST_KEYS, trailing_position

Envelope = dict[str, Any]
Digest = Callable[[list[Raw], Envelope], Iterable[Any]]
"""Takes items, and what their list has said so far. What it gives must not refer to their text."""

_BATCH = 256
_LOOKAHEAD_BYTES = 4096
# An API server stores nothing above 1.5 MB.
_LARGEST_VALUE_BYTES = 16 * 2**20

_MARK = re.compile(rb"[ \t\r\n]*+([][{}:,])[ \t\r\n]*+")
_BYTE_ORDER_MARK = re.compile(rb"\xef\xbb\xbf")
_ONE = msgspec.json.Decoder(Raw)
_MANY = msgspec.json.Decoder(list[Raw])


class _UnusualError(Exception):
    pass


def streamed_lists(chunks: Iterator[bytes], digest: Digest) -> list[Any] | None:
    """The Lists and arrays that follow each other, with their items digested. Else None."""
    cursor, documents = _Cursor(chunks), list[Any]()
    try:
        cursor.take(_BYTE_ORDER_MARK)
        while not (documents and cursor.at_end()):
            is_array = cursor.mark(b"[{") == b"["
            documents.append(_items(cursor, digest, {}) if is_array else _list(cursor, digest))
    except (_UnusualError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return documents


def _list(cursor: "_Cursor", digest: Digest) -> Envelope:
    found: Envelope = {}
    while True:
        key = msgspec.json.decode(cursor.value(), type=str)
        cursor.mark(b":")
        if key in found:
            raise _UnusualError
        if key == "items":
            cursor.mark(b"[")
            found[key] = _items(cursor, digest, found)
        else:
            found[key] = msgspec.json.decode(cursor.value())
        if cursor.mark(b",}") == b"}":
            break
    if "items" not in found or not str(found.get("kind", "List")).endswith("List"):
        raise _UnusualError
    return {key: found.get(key) for key in LIST_KEYS}


def _items(cursor: "_Cursor", digest: Digest, envelope: Envelope) -> list[Any]:
    digested: list[Any] = []
    batch: list[Raw] = []
    for run in cursor.array():
        batch += run
        if len(batch) >= _BATCH:
            digested += digest(batch, envelope)
            batch = []
    digested += digest(batch, envelope)
    return digested


class _Cursor:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._text = b""
        self._position = 0

    def at_end(self) -> bool:
        return self._position == len(self._text) and not self._read_on()

    def take(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        while len(self._text) - self._position < _LOOKAHEAD_BYTES and self._read_on():
            pass
        if found := pattern.match(self._text, self._position):
            self._position = found.end()
        return found

    def mark(self, expected: bytes) -> bytes:
        return self._spaced_mark(expected)[1]

    def value(self) -> Raw:
        """Within a list, something always follows a value, and msgspec says where."""
        while True:
            rest = memoryview(self._text)[self._position :]
            try:
                _ONE.decode(rest)
            except msgspec.DecodeError as error:
                if size := trailing_position(error):
                    self._position += size
                    return Raw(rest[:size])
            if len(rest) > _LARGEST_VALUE_BYTES or not self._read_on():
                raise _UnusualError

    def array(self) -> Iterator[list[Raw]]:
        """The values up to the closing bracket, in runs."""
        if self._text.startswith(b"]", self._position):
            self.mark(b"]")
            return
        guessing = True
        while True:
            yield [self.value()]
            if (comma := self._spaced_mark(b",]"))[1] == b"]":
                return
            if guessing and b"\n" in comma[0]:
                try:
                    yield self._run(comma[0])
                except msgspec.DecodeError:
                    guessing = False

    def _run(self, separator: bytes) -> list[Raw]:
        """Indentation nearly always tells where an item ends. If it misleads, this cannot parse."""
        end = self._text.rfind(b"}" + separator + b"{", self._position) + 1
        if not end:
            return []
        run = _MANY.decode(b"".join((b"[", memoryview(self._text)[self._position : end], b"]")))
        self._position = end + len(separator)
        return run

    def _spaced_mark(self, expected: bytes) -> re.Match[bytes]:
        found = self.take(_MARK)
        if found is None or found[1] not in expected:
            raise _UnusualError
        return found

    def _read_on(self) -> bool:
        if chunk := next(self._chunks, b""):
            self._text, self._position = self._text[self._position :] + chunk, 0
        return bool(chunk)
