"""Writing to the terminal: results to stdout, and warnings and errors to stderr."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, NoReturn

import msgspec
import typer

from scheduler_core.analysis.spreadsheet import to_csv
from scheduler_core.versions.kubernetes import KubernetesVersion

NO_PLACE = 1
BAD_INPUT = 2
NOT_JUDGED = 3
# What a shell reports for a process that SIGPIPE ended.
BROKEN_PIPE = 141

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# JSON escapes the rest by itself.
_CONTROL_IN_JSON = re.compile(r"[\x80-\x9f\u202a-\u202e\u2066-\u2069]")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


def printable(text: str) -> str:
    """Text from a cluster must not move the cursor or restyle the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def warn(text: str) -> None:
    typer.echo(printable(text), err=True)


@contextmanager
def writing_results() -> Iterator[None]:
    """Handles a failed write, which would exit with 1: the code for a pod that has no place."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Or Python would try the write again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(BROKEN_PIPE) from None
        warn(f"Error: the output cannot be written: {error.strerror}")
        raise typer.Exit(BAD_INPUT) from None


def as_plain(result: object) -> Any:
    """As dicts and lists. It goes through JSON, so YAML shows the same values and no aliases."""
    return msgspec.json.decode(msgspec.json.encode(result))


def print_version(version: KubernetesVersion, *, err: bool = False) -> None:
    """The last line of every answer in text. Beside CSV it goes to stderr."""
    typer.secho(("" if err else "\n") + printable(version.sentence), dim=True, err=err)


def version_field(version: KubernetesVersion) -> dict[str, Any]:
    return {"kubernetes": version.to_json()}


def print_and_exit(
    result: Any,
    version: KubernetesVersion,
    output: Format,
    print_text: Callable[[Any], None],
    *,
    doubtful: bool = False,
) -> NoReturn:
    """Exits with 0 if `result.ok`. `doubtful`: it might be ok, had everything been judged."""
    with writing_results():
        if output is Format.TABLE:
            print_text(result)
            print_version(version)
        else:
            write_document(as_plain(result) | version_field(version), output)
    raise typer.Exit(0 if result.ok else NOT_JUDGED if doubtful else NO_PLACE)


def write_csv(rows: Iterable[Iterable[str]]) -> None:
    typer.echo(to_csv([*map(printable, row)] for row in rows), nl=False)


def write_document(document: dict[str, Any], form: Format) -> None:
    if form is Format.JSON:
        _write(_json(document) + b"\n")
    else:
        _write(_yaml(document))


def write_list(
    key: str, items: Iterable[Any], form: Format, rest: Callable[[], dict[str, Any]] = dict
) -> None:
    """`{key: [items]}`, an item at a time: with every node listed, all would not fit in memory.

    `rest` gives the document's other fields, once the items are made. Only whole lines are written,
    because a spinner would erase an open one.
    """
    opening, between = f"{key}:\n".encode(), b""
    if form is Format.JSON:
        opening, between = f'{{"{key}": [\n'.encode(), b",\n"
    held = b""
    for item in items:
        if held:
            _write(held + between)
        body = _json(item) if form is Format.JSON else _yaml([item])
        held = body if held else opening + body
    more = rest()
    if not held:
        write_document({key: []} | more, form)
    elif form is Format.JSON:
        _write(held + (b"\n]," + _json(more)[1:] + b"\n" if more else b"\n]}\n"))
    else:
        _write(held + (_yaml(more) if more else b""))


def _json(data: object) -> bytes:
    body = msgspec.json.format(msgspec.json.encode(data))
    if body.isascii():
        return body
    return _CONTROL_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", body.decode()).encode()


def _yaml(data: object) -> bytes:
    import yaml

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(data, Dumper=dumper, sort_keys=False, allow_unicode=True, encoding="utf-8")


def _write(data: bytes) -> None:
    typer.echo(data, nl=False)
