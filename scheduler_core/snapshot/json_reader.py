"""The JSON reader. It splits a file into documents and list items, for msgspec to decode.

A dump is many times larger than what is kept of it, so its text is never in memory whole. msgspec
cannot read a stream. ijson can, but it builds every field, which alone takes longer than this
whole load. So this module finds where each item ends, by counting brackets.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw

from scheduler_core.model.decoding import json_problem
from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.brackets import outer_brackets
from scheduler_core.snapshot.text import TextBuffer

ListFields = dict[str, Any]
"""What a List says ahead of its items. Empty for an array, and for documents in a row."""
DecodeBatch = Callable[[list[Raw], ListFields], list[Any]]
"""Decodes values whose syntax has not been checked. It gives None for each that it leaves."""

_OPENING = re.compile(rb"\s*+[\[{]")
_YAML_MARK = re.compile(rb"---|#")
_LINE = re.compile(rb".+")
_ITEMS_KEY = re.compile(rb'[{,]\s*+"items"\s*+:\s*+\[\Z')
_TRAILING_COMMA = re.compile(rb",(?=\s*+[\]}])")
_STRING_OR_TRAILING_COMMA = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|' + _TRAILING_COMMA.pattern)
_LAST_TOKEN = re.compile(r'(?:"(?:[^"\\]++|\\.)*+\\?|[\w.+-]*+)\s*+\Z')
_CUT_SHORT = "is cut short: the JSON ends in the middle of a document"
_RAW = msgspec.json.Decoder(Raw)


def plain(value: Any, target: Any = Any, *, errors: str = "replace") -> Any:
    """Raw JSON as plain data, or as `target`. Any other value as it is. Raises InputError.

    By default, bytes that are not UTF-8 are replaced, as kubectl replaces them.
    """
    if not isinstance(value, Raw):
        return value
    try:
        return msgspec.json.decode(str(value, "utf-8", errors), type=target)
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text: save it as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(json_problem(error)) from None


class JsonReader:
    """Reads JSON documents that follow each other.

    With `decode`, an array becomes a list and a List a dict. Their items, and other documents,
    go through `decode`. What it leaves stays `Raw`, as every document does without it.
    """

    def __init__(self, text: TextBuffer, decode: DecodeBatch | None) -> None:
        self._text = text
        self._decode = decode
        self._brackets: Iterator[tuple[int, int]] = iter(())
        self._batch: list[tuple[int, int]] = []
        """The start and end of each value that is still to be decoded."""
        self._values: list[Any] = []
        self._list_fields: ListFields = {}

    def read(self, start: int) -> tuple[list[Any], int | None]:
        """The documents, and the offset of any YAML that follows them. Raises InputError."""
        text = self._text
        if not text.read_to(start + text.chunk_bytes):
            # A backup has a file for each object. Those need no splitting, and a scan would
            # double their time.
            whole = text.slice(start, text.end)
            if whole.startswith(b"{") and b'"items"' not in whole:
                with suppress(msgspec.DecodeError, RecursionError):
                    return [_RAW.decode(whole)], None
        try:
            yaml_start = self._documents(start)
        finally:
            # Also after an error, whose cause may lie in the batch: a missing quote, say.
            self._flush()
        return self._values, yaml_start

    def _documents(self, end: int) -> int | None:
        text = self._text
        while True:
            # A new scan each time, as the quotes and brackets in a log must not be counted.
            self._brackets = outer_brackets(text, end)
            while opening := text.match(_OPENING, end):
                start, _ = next(self._brackets)
                end = self._array(start) if opening.endswith(b"[") else self._object(start)
                self._release(end)
            start = text.next_document(end)
            if start == text.end:
                return None
            if text.match(_YAML_MARK, start):
                return end
            end = start
            if not text.match(_OPENING, start):
                end += len(text.match(_LINE, start))
                self._batch.append((start, end))
                self._flush()

    def _array(self, start: int) -> int:
        """Reads a document, and returns its end. So do `_object` and `_list`."""
        if self._decode:
            items, end = self._items(start, 1, {})
            self._values.append(items)
        else:
            self._batch.append((start, end := self._end_of(0, start)))
        return end

    def _object(self, start: int) -> int:
        previous, opens = start, False
        for offset, depth in self._brackets:
            if depth > 1:
                continue
            if depth == 0:
                self._batch.append((start, offset + 1))
                return offset + 1
            # Those at depth 1 open and close in turn. A key lies before each that opens.
            opens = not opens
            if opens and self._decode:
                key = self._text.slice(previous, offset + 1)
                if key.endswith(b"[") and _ITEMS_KEY.search(key):
                    return self._list(start, offset)
            previous = offset
        raise self._unfinished(start)

    def _list(self, start: int, items_start: int) -> int:
        """The fields before and after the items are decoded as two small objects."""
        before = plain(self._checked(self._text.slice(start, items_start) + b"[]}", start))
        items, items_end = self._items(items_start, 2, before)
        opening = b'{"items":[]'
        end = self._end_of(0, items_end, opening)
        after = plain(self._checked(opening + self._text.slice(items_end, end), items_end))
        for key in ("apiVersion", "kind", "items"):
            if key in before and after.get(key, before[key]) != before[key]:
                raise InputError("appears twice in one List: keep one", field=key)
        self._values.append(before | after | {"items": items})
        return end

    def _items(self, start: int, depth: int, fields: ListFields) -> tuple[list[Any], int]:
        """The items of the array that opens at `start`, and its end."""
        self._flush()
        documents, items = self._values, list[Any]()
        self._values, self._list_fields = items, fields
        # What lies between two objects is checked as an array, in which `{}` stands for them.
        end, opening = start + 1, b"["
        for offset, found in self._brackets:
            between = self._text.slice(end, offset)
            if found < depth or opening == b"[" or between.strip() != b",":
                closing = self._text.slice(offset, offset + 1) if found < depth else b"{}]"
                self._flush()
                scalars = plain(self._checked(opening + between + closing, end), list[Raw])
                items += scalars[opening != b"[" : None if found < depth else -1]
            if found < depth:
                self._values, self._list_fields = documents, {}
                return items, offset + 1
            end, opening = self._end_of(depth, offset), b"[{}"
            self._batch.append((offset, end))
            self._release(end)
        raise self._unfinished(end, opening)

    def _end_of(self, depth: int, start: int, opening: bytes = b"") -> int:
        """The end of the object or array that is open at this depth."""
        for offset, found in self._brackets:
            if found == depth:
                return offset + 1
        raise self._unfinished(start, opening)

    def _unfinished(self, start: int, opening: bytes = b"") -> InputError:
        """`opening` stands for the text before `start`, which may have been freed."""
        self._checked(opening + self._text.slice(start, self._text.end), start, unfinished=True)
        return InputError(_CUT_SHORT)

    def _release(self, offset: int) -> None:
        """Once a chunk has been read, decodes the batch and frees the text before this offset."""
        if offset - self._text.start >= self._text.chunk_bytes:
            self._flush()
            self._text.release(offset)

    def _flush(self) -> None:
        if not self._batch:
            return
        spans, self._batch = self._batch, []
        batch = list(map(Raw, self._text.slices(spans)))
        decoded = self._decode(batch, self._list_fields) if self._decode else [None] * len(batch)
        self._values += [
            self._checked(raw, span[0]) if value is None else value
            for value, raw, span in zip(decoded, batch, spans, strict=True)
        ]

    def _checked(self, value: Any, offset: int, *, unfinished: bool = False) -> Raw:
        """One value whose syntax is valid, without the trailing commas that editing leaves."""
        try:
            try:
                return _RAW.decode(value)
            except msgspec.DecodeError:
                if _TRAILING_COMMA.search(value):
                    value = _STRING_OR_TRAILING_COMMA.sub(rb"\1", bytes(value))
                return _RAW.decode(value)
        except RecursionError as error:
            raise InputError(json_problem(error)) from None
        except msgspec.DecodeError as error:
            line = self._text.line_at(offset)
            problem = _syntax_problem(value, line, unfinished)
            raise InputError(
                problem or f"{json_problem(error)} in the value that begins on line {line}"
            ) from None


def _syntax_problem(value: Any, first_line: int, unfinished: bool) -> str:
    """msgspec has an error's position only in its message. The standard library has it as data."""
    try:
        json.loads(str(value, "utf-8", "replace"), parse_int=str)
    except RecursionError as error:
        return json_problem(error)
    except json.JSONDecodeError as error:
        if unfinished and _LAST_TOKEN.match(error.doc, error.pos):
            return _CUT_SHORT
        problem = f"{error.msg.removesuffix(' at')} (line {first_line + error.lineno - 1})"
        return f"is not valid JSON: {problem}; if it is YAML, put a line with --- above it"
    # It allows NaN, Infinity and half of a surrogate pair.
    return ""
