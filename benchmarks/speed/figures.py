"""What a part of the benchmark is given, and what it answers with."""

from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.speed.workloads import WORKLOADS

RELEASE = "cdd327c"


@dataclass(frozen=True)
class Setup:
    folder: Path
    """For generated input, which the parts share, and which `--keep` lets a later run reuse."""
    nodes: int = 5_000
    """Everything else is in proportion, so that a small run goes through the same code."""
    workloads: tuple[str, ...] = WORKLOADS
    questions: tuple[str, ...] = ()
    """All of them, if none is named."""
    release: str = RELEASE
    race_release: bool = False
    """Whether the race is against the release, and not against kube-scheduler."""
    runs: int = 1
    seed: int = 1

    def scaled(self, at_full_size: int) -> int:
        return max(1, at_full_size * self.nodes // 5_000)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    def about(self, subject: str) -> "Figure":
        return replace(self, name=f"{subject}: {self.name}")

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    @property
    def number(self) -> str:
        digits = 0 if self.value >= 100 or isinstance(self.value, int) else 2
        return f"{self.value:,.{digits}f}"

    @property
    def target(self) -> str:
        bounds = ("at most", self.at_most), ("at least", self.at_least)
        outcome = "MISSED" if self.missed else "met"
        return " ".join(f"{outcome}: {words} {n:,g}" for words, n in bounds if n is not None)

    def __str__(self) -> str:
        return f"{self.name:<64} {self.number:>10} {self.unit:<8} {self.target}".rstrip()


class Row:
    """Figures about one subject, as a line of a table. Their notes follow on lines of their own."""

    def __init__(self, subject: str, *cells: Figure, width: int = 18) -> None:
        self._subject, self._cells, self._width = subject, cells, width
        self.figures = [cell.about(subject) for cell in cells]
        self.header = self._line("", [cell.name for cell in cells])

    def __str__(self) -> str:
        texts = [
            f"{cell.number} {cell.unit}".rstrip() + f" ({cell.target})" * bool(cell.target)
            for cell in self._cells
        ]
        notes = (f"    {cell.name + ':':<9}{cell.note}" for cell in self._cells if cell.note)
        return "\n".join([self._line(self._subject, texts), *notes])

    def _line(self, first: str, texts: list[str]) -> str:
        # Each line is printed once it is known, so a width cannot follow from the values.
        widths = (30 if cell.target else max(len(cell.name), 8) for cell in self._cells)
        return "  ".join([first.ljust(self._width), *map(str.ljust, texts, widths)]).rstrip()
