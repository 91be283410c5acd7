"""The Usage page's verdict, and a row for each container."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from scheduler_core.analysis.usage.profiles import (
    ContainerUsage,
    Percentiles,
    Profiles,
    RunningWorkload,
    running_workloads,
)
from scheduler_core.analysis.usage.sizing import RightSizeQuestion, Sizer
from scheduler_core.model.pod_spec import request_of
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.text import counted
from scheduler_core.state import ClusterState

FINDINGS = {
    "under": "Requests too little",
    "over": "Requests too much",
    "right": "About right",
    "unknown": "Too few samples",
}


class Gauge(NamedTuple):
    resource: str
    request: int
    spread: Percentiles

    @property
    def shares(self) -> dict[str, int]:
        """In percent of the bar, which ends at the request or at the peak."""
        amounts = self.spread._asdict() | {"request": self.request}
        return {name: 100 * n // (max(amounts.values()) or 1) for name, n in amounts.items()}


class ContainerRow(NamedTuple):
    """One container of a workload."""

    workload: RunningWorkload
    container: str
    cpu: int
    memory: int
    """Its requests."""
    profile: ContainerUsage | None
    finding: str
    doubt: str = ""

    @property
    def title(self) -> str:
        return FINDINGS[self.finding]

    @property
    def gauges(self) -> list[Gauge]:
        if self.profile is None:
            return []
        return [
            Gauge(CPU, self.cpu, self.profile.cpu),
            Gauge(MEMORY, self.memory, self.profile.memory),
        ]


class UsageReport:
    def __init__(self, state: ClusterState, profiles: Profiles, now: datetime) -> None:
        self._profiles = profiles
        self.revision, self.now = state.revision, now
        sizer = Sizer(state, profiles, now, RightSizeQuestion())
        self.rows = sorted(
            (row for w in running_workloads(state) for row in _rows(w, profiles, sizer, now)),
            key=_trouble_first,
        )
        self.counts = Counter(row.finding for row in self.rows)
        self.requested, self.busy = Counter[str](), Counter[str]()
        for row in self.rows:
            if row.profile and not row.doubt:
                pods = row.workload.placed
                self.requested[CPU] += pods * row.cpu
                self.requested[MEMORY] += pods * row.memory
                self.busy[CPU] += pods * row.profile.cpu.p95
                self.busy[MEMORY] += pods * row.profile.memory.peak
        sampled = [row.profile for row in self.rows if row.profile]
        self.samples = sum(profile.samples for profile in sampled)
        if sampled:
            self.first = min(sampled, key=lambda profile: profile.first_seconds).first
            self.last = max(sampled, key=lambda profile: profile.last_seconds).last

    @property
    def sound(self) -> bool:
        return self.counts["unknown"] < len(self.rows)

    @property
    def verdict(self) -> str:
        if not self.sound:
            return self._profiles.too_few() or "No running workload has a day of recent samples."
        over, under = self._workloads("over"), self._workloads("under")
        judged = self._workloads("over", "under", "right")
        if not (over or under):
            return f"The requests of {counted(judged, 'workload')} are about right."
        parts = [
            f"{number:,} request{'s' * (number == 1)} too {word}"
            for number, word in ((over, "much"), (under, "little"))
            if number
        ]
        busy, requested = (
            f"{n[CPU] / 1000:,.1f}".removesuffix(".0") for n in (self.busy, self.requested)
        )
        text = f"Of {counted(judged, 'workload')} with enough samples, {' and '.join(parts)}."
        return f"{text} When busy, they use {busy} of the {requested} CPUs that they request."

    def _workloads(self, *findings: str) -> int:
        return len({row.workload.reference for row in self.rows if row.finding in findings})


def _rows(
    workload: RunningWorkload, profiles: Profiles, sizer: Sizer, now: datetime
) -> list[ContainerRow]:
    rows = []
    for container in workload.containers:
        profile, finding = profiles.get(workload.key_of(container)), "unknown"
        doubt = profile.doubt(now) if profile else "it has no samples"
        if profile and not doubt:
            grows = [change.to > change.request for change in sizer.resizes(container, profile)]
            finding = "under" if any(grows) else "over" if grows else "right"
        requests = request_of(container, CPU), request_of(container, MEMORY)
        rows.append(ContainerRow(workload, container.name, *requests, profile, finding, doubt))
    return rows


def _trouble_first(row: ContainerRow) -> tuple[int, int]:
    off = abs(row.cpu - row.profile.cpu.p95) if row.profile else 0
    return list(FINDINGS).index(row.finding), -off * row.workload.placed
