"""Reading a YAML dump nearly as fast as one in JSON.

Items and documents in kubectl's layout are translated to JSON and decoded in batches. Each run of
them is replaced by a word, and libyaml reads what is left. That is exact if it finds every word
where an item or a document belongs. If not, or if it has anything to report, it reads the original.
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import Raw

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.json_reader import DecodeBatch
from scheduler_core.snapshot.text import CHUNK_BYTES
from scheduler_core.snapshot.yaml_lines import LineTranslator
from scheduler_core.snapshot.yaml_reader import cleaned, yaml_documents

_WORD = "kscheduler-has-read-part-"
# A shorter text repeats too few lines to gain anything.
_MIN_TEXT_BYTES = 2**15
# More than an API server stores.
_MAX_OBJECT_BYTES = 4 * 2**20
_OTHER_LINE_BREAKS = b"\r", *(each.encode() for each in "\x85\u2028\u2029")
_DOCUMENT_MARK = b"---\n"
_ITEMS = re.compile(rb"\nitems:\n( *+- )")
_AFTER_ITEMS = re.compile(rb"\n(?=[A-Za-z])")


class _Part(NamedTuple):
    text: bytes
    lead: bytes | None = None
    """What stands before an item, or nothing for a document. None for all other text."""


def dump_documents(text: bytes, warn: Callable[[str], None], decode: DecodeBatch) -> Iterator[Any]:
    """Like `yaml_documents`, with objects put through `decode`. Raises InputError."""
    found = _translated_documents(cleaned(text), decode) if len(text) >= _MIN_TEXT_BYTES else None
    return yaml_documents(text, warn, dump=True) if found is None else iter(found)


def _translated_documents(text: bytes, decode: DecodeBatch) -> list[Any] | None:
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    # One byte is much faster to look for than several.
    if _WORD.encode() in text or any(b[:1] in text and b in text for b in _OTHER_LINE_BREAKS):
        return None
    left: list[bytes] = []
    runs: dict[str, list[Any]] = {}
    for lead, run in groupby(_translated(text), lambda part: part.lead):
        if lead is None:
            left += (part.text for part in run)
        else:
            runs[word := f"{_WORD}{len(runs)}"] = list(_decoded(run, decode))
            left.append((lead or _DOCUMENT_MARK) + f"{word}\n".encode())
    if not runs:
        return None
    warnings: list[str] = []
    try:
        found = list(yaml_documents(b"".join(left), warnings.append, dump=True, read=runs))
    except InputError:
        return None
    return None if warnings or runs else found


def _translated(text: bytes) -> Iterator[_Part]:
    """All parts of the text. Those that still have a lead are now JSON."""
    translator = LineTranslator()
    for block, lead in _parts(text):
        json = None
        if lead is not None and len(block) <= _MAX_OBJECT_BYTES:
            json = translator.json(block.removeprefix(_DOCUMENT_MARK))
        if json and lead:
            yield _Part(json[1:-1], lead)
        elif json and json.startswith(b"{"):
            yield _Part(json, lead)
        else:
            yield _Part(block)
    translator.forget()


def _parts(text: bytes) -> Iterator[_Part]:
    for start, end in _spans(text, _DOCUMENT_MARK, 0, len(text)):
        # A dump that was appended to another has no mark before it.
        first = start
        while items := _ITEMS.search(text, start, end):
            yield _Part(text[start : items.start(1)])
            after = _AFTER_ITEMS.search(text, items.end(), end)
            start, lead = after.end() if after else end, items[1]
            for item_start, item_end in _spans(text, lead, items.start(1), start):
                yield _Part(text[item_start:item_end], lead)
        yield _Part(text[start:end], b"" if start == first else None)


def _spans(text: bytes, lead: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Splits the text before each line that begins with `lead`."""
    while cut := text.find(b"\n" + lead, start, end) + 1:
        yield start, cut
        start = cut
    yield start, end


def _decoded(run: Iterator[_Part], decode: DecodeBatch) -> Iterator[Any]:
    while True:
        batch, size_bytes = [], 0
        for part in run:
            batch.append(Raw(part.text))
            if (size_bytes := size_bytes + len(part.text)) >= CHUNK_BYTES:
                break
        if not batch:
            return
        for raw, value in zip(batch, decode(batch, {}), strict=True):
            yield raw if value is None else value
