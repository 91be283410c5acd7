"""The documents in a file, which are JSON or YAML according to how the file begins."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot.json_reader import DecodeBatch, JsonReader
from scheduler_core.snapshot.text import TextBuffer

# YAML may begin with brackets too, but then its first key has no quotes.
_JSON_START = re.compile(rb'(?:\[\s*)*(?:\{\s*["}]|\[\s*["\]])')
_SLASH_COMMENT = re.compile(rb"//\s|/\*")


def documents(
    text: TextBuffer, warn: Callable[[str], None], decode: DecodeBatch | None
) -> Iterator[Any]:
    """Each document. `decode` is given for a dump: see `JsonReader`. Raises InputError."""
    start = text.next_document(0)
    if text.match(_SLASH_COMMENT, start):
        raise InputError("begins with a comment that neither JSON nor YAML allows: take it out")
    yaml_start = 0 if start < text.end else None
    if text.match(_JSON_START, start):
        found, yaml_start = JsonReader(text, decode).read(start)
        yield from found
    if yaml_start is not None:
        # Importing PyYAML would slow the start of every command.
        from scheduler_core.snapshot.yaml_dump import dump_documents
        from scheduler_core.snapshot.yaml_reader import yaml_documents

        rest = text.rest(yaml_start)
        yield from (
            dump_documents(rest, warn, decode) if decode else yaml_documents(rest, warn, dump=False)
        )
