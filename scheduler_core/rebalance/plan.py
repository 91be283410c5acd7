"""A rebalancing plan, as plain data that can be stored."""

from typing import Literal

import msgspec

from scheduler_core.rebalance.descheduler.strategy_run import ProtectedPod
from scheduler_core.simulate.measures import ResultStruct

Verdict = Literal["move", "remove", "skip"]
Obstacle = Literal["", "returns", "noPlace", "noHelp", "budget", "unsafe", "gone", "leftOut"]

MAX_TIED = 100


class PlanEntry(ResultStruct, frozen=True):
    """One selected pod, and the verdict on evicting it."""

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
    """The node of its replacement, if there is one and it can be scheduled."""
    tied: list[str] = []
    """The nodes that score as high as `to`, including `to`. A plan keeps MAX_TIED of them."""
    tied_count: int = 0


class StrategySummary(ResultStruct, frozen=True):
    """A sentence on what one strategy saw, or why it chose no pod."""

    strategy: str
    text: str


class UtilizationStats(ResultStruct, frozen=True):
    """How evenly the schedulable nodes are used. A node's use is requests over allocatable."""

    nodes_in_use: int
    deviation: dict[str, float]
    """By resource, the standard deviation of use, in percentage points."""
    lowest: dict[str, float]
    highest: dict[str, float]


class Plan(ResultStruct, frozen=True):
    verdict: str
    candidates: list[PlanEntry]
    protected: list[ProtectedPod]
    findings: list[StrategySummary]
    before: UtilizationStats
    after: UtilizationStats
    notes: list[str] = []

    @property
    def evictions(self) -> list[PlanEntry]:
        return [entry for entry in self.candidates if entry.verdict != "skip"]
