"""A file's bytes as JSON or YAML documents, however the file was saved."""

import codecs
import re
from collections.abc import Callable, Iterable
from mmap import mmap
from typing import Any

import msgspec

from scheduler_core.model.coercion import REDACTED, free_form
from scheduler_core.model.decoding import json_problem
from scheduler_core.model.errors import InputError

Content = bytes | mmap

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_WIDE_ENCODINGS = (
    (re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"), "utf-32"),
    (re.compile(rb"\xff\xfe|\xfe\xff"), "utf-16"),
    (re.compile(rb"(?:[\t-~]\0){2}"), "utf-16-le"),
    (re.compile(rb"(?:\0[\t-~]){2}"), "utf-16-be"),
)
_LOG_START = b"\n==== START logs for "
_LOG_END = b"==== END logs for "
_BETWEEN_JSON = re.compile(rb"(?:\s|\xef\xbb\xbf|\x1a|Cluster info dumped to .*)*+")
_JSON_START = re.compile(rb'\{\s*["}]|\[\s*[\[\]{"]')
_SLASH_COMMENT = re.compile(rb"//\s|/\*")
_YAML_ONLY = re.compile(rb"---|#")
_CODE_FENCE = re.compile(rb"^```.*", re.MULTILINE)
_AT_BYTE = re.compile(r" \(byte ([0-9]+)\)")


class _List(msgspec.Struct):
    items: list[msgspec.Raw]
    api_version: Any = msgspec.field(default=None, name="apiVersion")
    kind: Any = None
    kscheduler: Any = None


class _MaybeYamlError(InputError):
    """Not JSON, in a way that YAML allows."""


LIST_KEYS = _List.__struct_encode_fields__

_LIST = msgspec.json.Decoder(_List)
_RAW = msgspec.json.Decoder(msgspec.Raw)


def as_utf8(content: Content) -> Content:
    for mark, encoding in _WIDE_ENCODINGS:
        if mark.match(content):
            return str(content, encoding, "replace").encode()
    return content


def plain_documents(content: bytes) -> list[Any]:
    """Every document as plain data. Raises InputError."""
    documents = _documents(as_utf8(content), lambda _: None, dump=False)
    try:
        return [free_form(plain(document)) for document in documents]
    except ValueError as error:
        raise InputError(str(error)) from None


def dump_documents(content: Content, warn: Callable[[str], None]) -> Iterable[Any]:
    """Every document, with it or its items left as `msgspec.Raw` JSON where that is cheaper."""
    return _documents(_without_logs(as_utf8(content)), warn, dump=True)


def plain(document: Any) -> Any:
    """A document as plain data."""
    return _decode(document, Any) if isinstance(document, msgspec.Raw) else document


def opened(document: msgspec.Raw) -> Any:
    """A document as plain data, except that a list's items stay raw."""
    if memoryview(document)[0] == ord("["):
        return _decode(document, list[msgspec.Raw])
    return _as_list(document) or plain(document)


def _decode(document: msgspec.Raw, target: Any) -> Any:
    try:
        try:
            return msgspec.json.decode(document, type=target)
        except UnicodeDecodeError:
            return msgspec.json.decode(str(document, "utf-8", "replace"), type=target)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(json_problem(error)) from None


def _as_list(json: msgspec.Raw | memoryview) -> dict[str, Any] | None:
    try:
        found = _LIST.decode(json)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return dict(zip(LIST_KEYS, msgspec.structs.astuple(found), strict=True))


def _documents(content: Content, warn: Callable[[str], None], *, dump: bool) -> Iterable[Any]:
    start = _skip_gap(content, 0)
    if start == len(content):
        return ()
    if _SLASH_COMMENT.match(content, start):
        raise InputError("begins with a comment that neither JSON nor YAML allows: take it out")
    if _JSON_START.match(content, start):
        # Nearly every large input is one List, which this reads in a single pass.
        if dump and (whole := _as_list(memoryview(content)[start:])):
            return (whole,)
        try:
            return _json_documents(content, start)
        except _MaybeYamlError as error:
            try:
                return list(_yaml_documents(content, warn, dump))
            except InputError:
                raise error from None
    return _yaml_documents(content, warn, dump)


def _yaml_documents(content: Content, warn: Callable[[str], None], dump: bool) -> Iterable[Any]:
    from scheduler_core.snapshot.yaml_reader import yaml_documents

    text = bytes(content)
    if not text.isascii():
        # Names and labels are ASCII, so a comment in a Windows code page loses nothing.
        text = text.replace(codecs.BOM_UTF8, b"").decode(errors="replace").encode()
        # Text copied from a web page is indented with these, which YAML would take into a key.
        text = text.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    # Redaction puts this in without quotes, where YAML takes a star for an alias.
    text = text.replace(b" " + REDACTED.encode(), b" _" + REDACTED.encode())
    if text.startswith(b"```"):
        text = _CODE_FENCE.sub(b"---", text)
    return yaml_documents(text.rstrip(b"\x1a"), warn, dump=dump)


def _json_documents(content: Content, start: int) -> list[msgspec.Raw]:
    view = memoryview(content)
    documents = []
    while start < len(content):
        end = len(content)
        try:
            _RAW.decode(view[start:])
        except (msgspec.DecodeError, RecursionError) as error:
            if not (size := trailing_position(error)):
                raise _json_error(error, content, start) from None
            end = start + size
        documents.append(msgspec.Raw(view[start:end]))
        start = _skip_gap(content, end)
    return documents


def trailing_position(error: Exception) -> int:
    """msgspec reads one document only, but says where the next one begins. 0 for other errors."""
    _, trailing, position = str(error).partition("trailing characters (byte ")
    return int(position[:-1]) - 1 if trailing else 0


def _json_error(error: Exception, content: Content, start: int) -> InputError:
    if "truncated" in str(error):
        return InputError("is cut short: the JSON ends in the middle of a document")
    if isinstance(error, RecursionError):
        return InputError(json_problem(error))
    found = _AT_BYTE.search(str(error))
    position = start + int(found[1]) - 1 if found else len(content)
    line = content[:position].count(b"\n") + 1
    problem = f"{_AT_BYTE.sub('', json_problem(error))} (line {line})"
    is_yaml = "trailing comma" in problem or _YAML_ONLY.match(content, start)
    return (_MaybeYamlError if is_yaml or content[start] == ord("[") else InputError)(problem)


def _skip_gap(content: Content, position: int) -> int:
    gap = _BETWEEN_JSON.match(content, position)
    return gap.end() if gap else position


def _without_logs(content: Content) -> Content:
    """`kubectl cluster-info dump` prints container logs between its lists."""
    parts: list[bytes] = []
    position = 0
    while (start := content.find(_LOG_START, position)) >= 0:
        title_end = content.find(b" ====", start + len(_LOG_START))
        end = content.find(_LOG_END + content[start + len(_LOG_START) : title_end], title_end)
        if title_end < 0 or end < 0:
            raise InputError("is cut short: it ends in the middle of a container's log")
        line_end = content.find(b"\n", end)
        line_end = len(content) if line_end < 0 else line_end
        # Blank lines take the log's place, so that errors name the right line.
        parts += content[position:start], b"\n" * content[start:line_end].count(b"\n")
        position = line_end
    return b"".join([*parts, content[position:]]) if parts else content
