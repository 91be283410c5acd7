"""Translating YAML in kubectl's layout to JSON, a line at a time.

A dump repeats nearly all of its lines. What a line adds to the JSON depends only on the collections
that are open there, so it is worked out once and then looked up. rapidyaml, ryaml and yaml-rs take
longer than that, and none of them reads scalars as kubectl does.

Only indentation and the simplest scalars are understood here. libyaml reads any other scalar, and
the caller is told to leave any other layout to it.
"""

import re
from collections.abc import Iterator
from itertools import islice
from operator import length_hint

import msgspec

from scheduler_core.model.coercion import MAX_DEPTH, Unquoted
from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.yaml_reader import plain_scalar, yaml_documents

_MAX_KEYS = 200
_MAX_LEARNED = 50_000

# YAML allows a key 1,024 characters.
_LINE = re.compile(rb"( *+)(- )?(?:([\w./][!-~]{0,999}):(?: (?=.)|$))?(.*)")
# Printable ASCII without escapes. Outside quotes, `#` may begin a comment, and `: ` ends a key.
_QUOTED = re.compile(rb'"[ !#-\[\]-~]*+"' rb"|'[ !#-&(-\[\]-~]*+'")
_PLAIN = re.compile(rb"[\w./](?:[ !$-9;-~]++|:(?=[!-~]))*+(?<! )")
_NO_SCALAR = b"&*!# \t"

_encode = msgspec.json.Encoder().encode


class _UnusualError(Exception):
    pass


class _Level:
    """An open mapping or sequence, as it stands after some line."""

    __slots__ = ("awaits_value", "closing", "indent", "keys", "lines", "moves", "parent")

    def __init__(
        self, parent: "_Level | None", indent: int, keys: tuple[bytes, ...], awaits_value: bool
    ) -> None:
        self.parent, self.indent, self.awaits_value = parent, indent, awaits_value
        self.keys = keys
        """Those so far. A sequence has none."""
        self.closing: bytes = (b"}" if keys else b"]") + parent.closing if parent else b""
        """The brackets that end it, and all around it."""
        self.lines: dict[bytes, _Step] = {}
        self.moves: dict[bytes, _Step] = {}
        """Like `lines`, for what stands before a line's value."""


_Step = tuple[bytes, _Level]
"""The JSON for a line, and the level after it."""


class LineTranslator:
    """Translates blocks of YAML. Each is faster for the lines that it shares with earlier ones."""

    def __init__(self) -> None:
        self._root = _Level(None, -1, (), awaits_value=True)
        self._levels: dict[tuple[object, ...], _Level] = {}
        self._scalars: dict[bytes, bytes] = {}
        self._learned = 0

    def json(self, block: bytes) -> bytes | None:
        """One mapping or sequence, whose every line ends with LF. None if it is unusual."""
        lines = block.split(b"\n")
        if lines.pop() or not lines:
            return None
        level, parts, rest = self._root, [], iter(lines)
        try:
            for line in rest:
                text, level = level.lines.get(line) or self._learn(level, line, lines, rest)
                parts.append(text)
        except _UnusualError:
            return None
        parts += b"null" * level.awaits_value, level.closing
        return b"".join(parts)

    def forget(self) -> None:
        """Levels form cycles, and the collector is paused during a load."""
        for level in (self._root, *self._levels.values()):
            level.lines.clear()
            level.moves.clear()
        self._levels, self._scalars, self._learned = {}, {}, 0

    def _learn(self, at: _Level, line: bytes, lines: list[bytes], rest: Iterator[bytes]) -> _Step:
        self._learned += 1
        if self._learned > _MAX_LEARNED:
            self.forget()
            raise _UnusualError
        found = _LINE.match(line)
        assert found
        spaces, dash, key, value = found.groups()
        if not (key or (dash and value)):
            raise _UnusualError
        head = line[: found.start(4)]
        if head not in at.moves:
            at.moves[head] = self._move(at, len(spaces), bool(dash), key, not value)
        text, level = at.moves[head]
        if value:
            # The scalar goes on over the lines that are blank or indented further.
            start = end = len(lines) - length_hint(rest)
            while end < len(lines) and not lines[end][: level.indent + 1].strip(b" "):
                end += 1
            if end > start:
                value = b"\n".join([value, *islice(rest, end - start)])
                return text + self._by_libyaml(value, level), level
            text += _simple(value) or self._by_libyaml(value, level)
        step = at.lines[line] = text, level
        return step

    def _move(self, at: _Level, indent: int, dash: bool, key: bytes | None, bare: bool) -> _Step:
        """The brackets, comma and key that a line begins with."""
        # A key's sequence need not be indented.
        if at.awaits_value and (indent > at.indent or (dash and indent == at.indent)):
            text = b"[" if dash else b"{"
            parent, keys = at, tuple[bytes, ...]()
        else:
            text = b"null" * at.awaits_value
            while at.parent and (at.indent > indent or not (dash or at.keys)):
                text, at = text + at.closing[:1], at.parent
            if not at.parent or at.indent != indent or dash == bool(at.keys):
                raise _UnusualError
            text, parent, keys = text + b",", at.parent, at.keys
        if dash:
            parent = self._level(parent, indent, (), False)
            if not key:
                return text, parent
            text, indent = text + b"{", indent + 2
        if not key or key in keys or len(keys) >= _MAX_KEYS:
            raise _UnusualError
        return text + _encode(key.decode()) + b":", self._level(parent, indent, (*keys, key), bare)

    def _level(self, parent: _Level, indent: int, keys: tuple[bytes, ...], bare: bool) -> _Level:
        if len(parent.closing) > MAX_DEPTH // 2:
            raise _UnusualError
        fields = parent, indent, keys, bare
        if fields not in self._levels:
            self._levels[fields] = _Level(*fields)
        return self._levels[fields]

    def _by_libyaml(self, value: bytes, level: _Level) -> bytes:
        """It gets the scalar alone, at the same indentation."""
        text = b" " * level.indent + (b"key: " if level.keys else b"- ") + value + b"\n"
        if text not in self._scalars:
            if value[0] in _NO_SCALAR:
                raise _UnusualError
            try:
                (document,) = yaml_documents(text, lambda _: None, dump=True)
            except InputError:
                raise _UnusualError from None
            scalar = document["key"] if level.keys else document[0]
            if isinstance(scalar, msgspec.Raw):
                scalar = msgspec.json.decode(scalar)
            if scalar and not isinstance(scalar, str | int):
                raise _UnusualError
            self._scalars[text] = _encode(scalar)
        return self._scalars[text]


def _simple(value: bytes) -> bytes | None:
    if _QUOTED.fullmatch(value):
        return b'"%b"' % value[1:-1]
    if _PLAIN.fullmatch(value) and type(scalar := plain_scalar(value.decode())) is not Unquoted:
        return _encode(scalar)
    return None
