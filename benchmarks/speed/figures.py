"""What a part of the benchmark is given, and what it answers with."""

from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.speed.workloads import WORKLOADS


@dataclass(frozen=True)
class Setup:
    folder: Path
    """For generated input, which the parts share, and which `--keep` lets a later run reuse."""
    nodes: int = 5_000
    """Everything else is in proportion, so that a small run goes through the same code."""
    workloads: tuple[str, ...] = WORKLOADS

    def scaled(self, at_full_size: int) -> int:
        return max(1, at_full_size * self.nodes // 5_000)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def about(self, subject: str) -> "Figure":
        return replace(self, name=f"{subject}: {self.name}")

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self) -> str:
        digits = 0 if self.value >= 100 or isinstance(self.value, int) else 2
        line = f"{self.name:<64} {self.value:>10,.{digits}f} {self.unit:<8}"
        for words, bound in (("at most", self.at_most), ("at least", self.at_least)):
            if bound is not None:
                line += f" {'MISSED' if self.missed else 'met'}: {words} {bound:,g}"
        return line.rstrip()
