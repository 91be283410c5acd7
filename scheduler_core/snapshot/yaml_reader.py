"""The YAML reader. It reads YAML as kubectl does, from libyaml's events.

PyYAML's own loader does not do here. It holds a whole document's node graph, recurses in C until
deep nesting crashes the process, expands aliases without limit, and disagrees with kubectl about
`1e9`, `y`, `=` and `12:30`.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from scheduler_core.model.coercion import MAX_DEPTH, REDACTED, Unquoted
from scheduler_core.model.errors import InputError

FREE_ALIAS_BYTES = 16 * 2**20
MAX_ALIAS_RATIO = 20

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes on true"), (False, "n no off false"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(
    r"[-+]?(?:0x[0-9a-fA-F]{1,15}|0o?[0-7]{1,20}|0b[01]{1,63}|0|[1-9][0-9]{0,17})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?")
_MAX_NUMBER_LENGTH = 64
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("bool", "float", "int", "null")}
# A value costs about this much memory however short its text is.
_NODE_BYTES = 16
_CODE_FENCE = re.compile(rb"^```.*", re.MULTILINE)


Runs = dict[str, list[Any]]


class _Anchor(NamedTuple):
    value: Any
    size: int
    height: int


def yaml_documents(
    text: bytes, warn: Callable[[str], None], *, dump: bool, read: Runs | None = None
) -> Iterator[Any]:
    """Each document that is not empty. Raises InputError.

    With `dump`, a scalar whose spelling would be lost is an `Unquoted`, and a List's items are
    packed as JSON one by one, which takes a tenth of the memory. A word of `read` that stands for
    an item or a document is taken out of it, and its values take the word's place.
    """
    text = cleaned(text)
    try:
        yield from _Builder(text, warn, dump, read or {}).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise InputError(f"is not valid YAML: {error.problem}{place}") from None
    except yaml.reader.ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise InputError(f"is not valid YAML: {error.reason} (line {line})") from None


def cleaned(text: bytes) -> bytes:
    """Without what editors, web pages, chats and redaction leave in YAML."""
    if not text.isascii():
        # Names and labels are ASCII, so a comment in a Windows code page loses nothing.
        text = text.replace(codecs.BOM_UTF8, b"").decode(errors="replace").encode()
        # Text copied from a web page is indented with these, which YAML would take into a key.
        text = text.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    # Redaction puts this in without quotes, where YAML takes a star for an alias.
    text = text.replace(b" " + REDACTED.encode(), b" _" + REDACTED.encode())
    if text.startswith(b"```"):
        text = _CODE_FENCE.sub(b"---", text)
    return text.rstrip(b"\x1a")


def plain_scalar(text: str) -> Any:
    """The value of a scalar that has no quotes."""
    return text if len(text) > _MAX_NUMBER_LENGTH else _resolve(text)


@lru_cache(maxsize=4096)
def _resolve(text: str) -> Any:
    if text in _WORDS:
        value = _WORDS[text]
        return value if value is None or text in ("true", "false") else Unquoted(text, value)
    digits = text.replace("_", "") if text[0] != "_" else text
    if _INTEGER.fullmatch(digits):
        bare = digits.lstrip("+-")
        number = int(digits, 8 if bare.isdigit() and bare[0] == "0" else 0)
        return number if str(number) == text else Unquoted(text, number)
    if _FLOAT.fullmatch(digits):
        return Unquoted(text, float(digits))
    return text


class _Builder:
    def __init__(self, text: bytes, warn: Callable[[str], None], dump: bool, read: Runs) -> None:
        loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
        self._next: Callable[[], Any] = loader(text).get_event
        self._warn = warn
        self._dump = dump
        self._read = read
        self._anchors: dict[str, _Anchor] = {}
        self._size = 0
        self._alias_allowance = FREE_ALIAS_BYTES + MAX_ALIAS_RATIO * len(text)
        self._deepest = 0
        self._spelling_matters = False

    def documents(self) -> Iterator[Any]:
        while event := self._next():
            if type(event) is MappingStartEvent and not event.anchor:
                yield from self._roots()
            elif run := self._run(event):
                yield from run
            elif isinstance(event, yaml.NodeEvent):
                document = self._items(event)
                if document is not None:
                    yield document

    def _run(self, event: Any) -> list[Any] | None:
        is_word = type(event) is ScalarEvent and event.implicit[0]
        return self._read.pop(event.value, None) if is_word else None

    def _roots(self) -> Iterator[dict[str, Any]]:
        """Appending one dump to another leaves out the `---`, so a second `kind` starts anew."""
        root: dict[str, Any] = {}
        while type(event := self._next()) is not MappingEndEvent:
            key = self._key(event, 1)
            if key in root and key in ("apiVersion", "kind"):
                yield root
                root = {}
            if key == "items" and key not in root:
                root[key] = self._items(self._next())
            else:
                self._entry(event, key, root, 1)
        yield root

    def _items(self, event: Any) -> Any:
        if not self._dump or type(event) is not yaml.SequenceStartEvent or event.anchor:
            return self._node(event, 1)
        items = []
        while type(event := self._next()) is not SequenceEndEvent:
            if run := self._run(event):
                items += run
                continue
            self._spelling_matters = False
            item = self._node(event, 2)
            items.append(item if self._spelling_matters else msgspec.Raw(msgspec.json.encode(item)))
        return items

    def _node(self, event: Any, depth: int) -> Any:
        if type(event) is AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._scalar(event) if type(event) is ScalarEvent else self._nested(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._scalar(event) if type(event) is ScalarEvent else self._nested(event, depth)
        self._anchors[event.anchor] = _Anchor(value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _scalar(self, event: Any) -> Any:
        text = event.value
        self._size += _NODE_BYTES + len(text)
        if not (event.implicit[0] or event.tag in _TYPED_TAGS):
            return text
        value = plain_scalar(text)
        if type(value) is Unquoted:
            self._spelling_matters = True
            return value if self._dump else value.value
        return value

    def _nested(self, event: Any, depth: int) -> Any:
        self._size += _NODE_BYTES
        if depth > self._deepest:
            self._descend(event, depth)
        if type(event) is not MappingStartEvent:
            items = []
            while type(event := self._next()) is not SequenceEndEvent:
                items.append(self._node(event, depth + 1))
            return items
        own: dict[str, Any] = {}
        while type(event := self._next()) is not MappingEndEvent:
            self._entry(event, self._key(event, depth), own, depth)
        return own

    def _key(self, event: Any, depth: int) -> str:
        if type(event) is ScalarEvent and event.anchor is None:
            self._size += len(event.value)
            return event.value
        key = self._node(event, depth + 1)
        if isinstance(key, dict | list):
            raise _error("a key is not text; render a Helm chart with `helm template` first", event)
        return key.text if isinstance(key, Unquoted) else str(key)

    def _entry(self, event: Any, key: str, own: dict[str, Any], depth: int) -> None:
        value = self._node(self._next(), depth + 1)
        if key == "<<":
            # Against the YAML specification, kubectl lets a merge replace the keys above it.
            for source in reversed(value) if isinstance(value, list) else (value,):
                if not isinstance(source, dict):
                    raise _error("only mappings can be merged with <<", event)
                own.update(source)
            return
        if key in own and not self._anchors:  # with anchors about, it may override a merged key
            self._warn(f"line {event.start_mark.line + 1} repeats a key; its last value is used")
        own[key] = value

    def _alias(self, event: Any, depth: int) -> Any:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            raise _error("an alias has no anchor before it", event)
        self._size += anchor.size
        self._alias_allowance -= anchor.size
        if self._alias_allowance < 0:
            raise _error(f"aliases make it over {MAX_ALIAS_RATIO} times larger", event)
        self._descend(event, depth + anchor.height)
        self._spelling_matters = True
        return anchor.value

    def _descend(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _error(f"it is nested more than {MAX_DEPTH} levels deep", event)
        self._deepest = max(self._deepest, depth)


def _error(problem: str, event: Any) -> InputError:
    return InputError(f"cannot be read as YAML: {problem} (line {event.start_mark.line + 1})")
