"""A file's text as UTF-8, read a chunk at a time, and what lies between its documents."""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from scheduler_core.model.errors import InputError

CHUNK_BYTES = 2**20

_LOOKAHEAD_BYTES = 4096
# Files that were appended to each other keep their byte order marks, and DOS ends one with Ctrl-Z.
_FILLER = re.compile(rb"(?:\s++|\xef\xbb\xbf|\x1a)++|Cluster info dumped to .*")
# `kubectl cluster-info dump` prints container logs between its lists.
_LOG_START = b"==== START logs for "
_LOG_TITLE = re.compile(_LOG_START + rb"(?:.*? ====)?")
_LOG_END = b"==== END logs for "


class TextBuffer:
    """A window that slides over a file. Offsets count UTF-8 bytes from the start of the file."""

    def __init__(self, chunks: Iterator[bytes], chunk_bytes: int = CHUNK_BYTES) -> None:
        first = next(chunks, b"")
        self._chunks: Iterator[bytes] = chain([first], chunks)
        encoding = json.detect_encoding(first)
        if not encoding.startswith("utf-8"):
            self._chunks = map(str.encode, codecs.iterdecode(self._chunks, encoding, "replace"))
        self.chunk_bytes = chunk_bytes
        self._data = bytearray()
        self.start = 0
        """The offset before which the text has been released."""
        self.end = 0
        """The offset up to which the file has been read."""
        self._first_line = 1

    def read_to(self, end: int) -> bool:
        """Reads at least that far, and says whether the file is that long."""
        while self.end < end and (chunk := next(self._chunks, b"")):
            self._data += chunk
            self.end += len(chunk)
        return self.end >= end

    def head(self, size_bytes: int) -> bytes:
        """The start of a file of which nothing has been released yet."""
        self.read_to(size_bytes)
        return bytes(memoryview(self._data)[:size_bytes])

    def slice(self, start: int, end: int) -> bytearray:
        """A copy of text that has been read, and not yet released."""
        return self._data[start - self.start : end - self.start]

    def slices(self, spans: list[tuple[int, int]]) -> list[bytearray]:
        """Like `slice`, without a call for each."""
        data, base = self._data, self.start
        return [data[start - base : end - base] for start, end in spans]

    def array(self, start: int, end: int) -> NDArray[np.uint8]:
        """Like `slice`, with no copy. Let go of it before reading on or releasing."""
        return np.frombuffer(self._data, np.uint8)[start - self.start : end - self.start]

    def match(self, pattern: re.Pattern[bytes], offset: int) -> bytes:
        """The text that the pattern matches at this offset, which is empty if it does not."""
        self.read_to(offset + _LOOKAHEAD_BYTES)
        found = pattern.match(self._data, offset - self.start)
        return bytes(found[0]) if found else b""

    def line_at(self, offset: int) -> int:
        # Ten times as fast as `bytes.count`.
        newlines = np.count_nonzero(self.array(self.start, offset) == ord("\n"))
        return self._first_line + int(newlines)

    def release(self, offset: int) -> None:
        """Frees the text before this offset."""
        self._first_line = self.line_at(offset)
        del self._data[: offset - self.start]
        self.start = offset

    def drain(self) -> None:
        """Reads to the end and keeps nothing. Only there does an archive verify its checksum."""
        deque(self._chunks, maxlen=0)

    def next_document(self, offset: int) -> int:
        """The first offset from this one that is not blank space or a container's log."""
        while True:
            offset += len(filler := self.match(_FILLER, offset))
            if self.match(_LOG_TITLE, offset):
                offset = self._log_end(offset)
            elif not filler:
                return offset

    def rest(self, offset: int) -> bytes:
        """All from this offset on. Blank lines replace the rest and logs, to keep line numbers."""
        while self.read_to(self.end + 1):
            pass
        parts: list[bytes | memoryview] = [b"\n" * (self.line_at(offset) - 1)]
        view = memoryview(self._data)
        while (found := self._data.find(b"\n" + _LOG_START, offset - self.start)) >= 0:
            parts.append(view[offset - self.start : found])
            offset = self._log_end(self.start + found + 1)
            parts.append(b"\n" * self._data.count(b"\n", found, offset - self.start))
        parts.append(view[offset - self.start :])
        self._data, self.start = bytearray(), self.end
        return b"".join(parts)

    def _log_end(self, offset: int) -> int:
        title = self.match(_LOG_TITLE, offset).removeprefix(_LOG_START)
        last_line = _LOG_END + title
        while not title or (found := self._data.find(last_line, offset - self.start)) < 0:
            offset = max(offset, self.end - len(last_line))
            if not self.read_to(self.end + 1):
                raise InputError("is cut short: it ends in the middle of a container's log")
        return self.start + found + len(last_line)
