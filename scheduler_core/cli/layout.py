"""Wrapped lines, headings and tables for a terminal, drawn with rich."""

import sys
from collections.abc import Container, Iterable, Sequence

from rich import box
from rich.console import Console, JustifyMethod
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from scheduler_core.cli.terminal import printable

# A pipe has no width, and wrapped lines would defeat grep.
_PIPE_WIDTH = 400


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class TerminalPage:
    """Everything is printed as Text, so nothing from a cluster is ever read as markup."""

    def __init__(self) -> None:
        self._console = _Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
        self._piped = not sys.stdout.isatty()

    @property
    def width(self) -> int:
        return self._console.width

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        if self._piped:
            self.unbroken(text, style, indent)
            return
        for part in Text(printable(text)).wrap(self._console, max(self._console.width - indent, 1)):
            self.unbroken(part.plain.rstrip(), style, indent)

    def unbroken(self, text: str, style: str = "", indent: int = 0) -> None:
        """A line that the terminal alone may wrap, so that it can be copied."""
        self._console.print(Text(" " * indent + printable(text), style), soft_wrap=True)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], numbers: Container[int] = ()
    ) -> None:
        """`numbers` are the columns to align right."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", pad_edge=False)
        for index, title in enumerate(header):
            side: JustifyMethod = "right" if index in numbers else "left"
            table.add_column(Text(printable(title)), justify=side, overflow="fold")
        for row in rows:
            table.add_row(*(Text(printable(str(cell))) for cell in row))
        self._console.print(Padding(table, (0, 0, 0, 2), expand=False))

    def titled_table(
        self,
        title: str,
        header: Sequence[str],
        rows: Sequence[Sequence[object]],
        numbers: Container[int] = (),
        *,
        most: int,
    ) -> None:
        """Nothing if there are no rows, and only the first if there are too many."""
        if rows:
            self.heading(title)
            self.table(header, rows[:most], numbers)
        if (more := len(rows) - most) > 0:
            self.line(f"and {more:,} more: see -o json", "dim", indent=2)
