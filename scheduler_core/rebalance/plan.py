"""A plan, as plain data that outlives its state."""

from typing import Literal

import msgspec

from scheduler_core.simulate.measures import Data

Verdict = Literal["move", "remove", "skip"]
Obstacle = Literal["", "returns", "noPlace", "noHelp", "budget", "unsafe", "gone", "leftOut"]

MAX_TIED = 100


class Entry(Data, frozen=True):
    pod: str
    uid: str
    workload: str
    profile: str
    strategy: str
    source: str = msgspec.field(name="from")
    selected_because: str
    verdict: Verdict
    why: str
    obstacle: Obstacle = ""
    """The kind of reason for a skip."""
    to: str | None = None
    """Where its replacement would go, if it would have one with a place."""
    tied: list[str] = []
    """The nodes that are as good as `to`, with `to` itself. A plan keeps MAX_TIED of them."""
    tied_count: int = 0


class Protected(Data, frozen=True):
    pod: str
    node: str
    strategy: str
    why: str


class Finding(Data, frozen=True):
    strategy: str
    text: str


class Balance(Data, frozen=True):
    """Of the nodes that take pods. A node's use is its requests over its allocatable."""

    nodes_in_use: int
    deviation: dict[str, float]
    """By resource, the standard deviation of use, in percentage points."""
    lowest: dict[str, float]
    highest: dict[str, float]


class Plan(Data, frozen=True):
    verdict: str
    candidates: list[Entry]
    protected: list[Protected]
    findings: list[Finding]
    before: Balance
    after: Balance
    notes: list[str] = []

    @property
    def evictions(self) -> list[Entry]:
        return [entry for entry in self.candidates if entry.verdict != "skip"]
