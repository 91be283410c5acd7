"""A replay's line charts."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from kscheduler_ui.runs.plots import MAX_INTERVALS, Tick, value_axis
from scheduler_core.analysis.replay import Replay
from scheduler_core.analysis.replay.metrics import TimeSeries
from scheduler_core.model.text import time_unit

_DAY = 86400
_TIME_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, _DAY)
_UNIT_NAMES = {"d": "days", "h": "hours", "min": "minutes", "s": "seconds"}


class Chart(NamedTuple):
    title: str
    unit: str
    ticks: list[Tick]
    lines: dict[str, str]
    """The points of each course's line. The last is drawn on top."""
    summary: str
    """For those who cannot see it."""


def charts(result: Replay) -> Iterator[Chart]:
    courses = result.courses

    def chart(title: str, unit: str, of: Callable[[TimeSeries], Sequence[float]]) -> Chart:
        return _chart(title, unit, {name: of(course.series) for name, course in courses.items()})

    unit, length = time_unit(max(course.totals.waited_seconds for course in courses.values()))
    yield chart("Pending pods", "Pods that have no node", lambda series: series.pending)
    yield chart(
        "Waiting time",
        f"{_UNIT_NAMES[unit].capitalize()} so far, all pods together",
        lambda series: [seconds / length for seconds in series.waited_seconds],
    )
    yield chart("Nodes in use", "Not counting DaemonSet pods", lambda series: series.nodes_in_use)
    share = "Requests, in percent of allocatable"
    yield chart("CPU utilisation", share, lambda series: series.cpu_percent)
    yield chart("Memory utilisation", share, lambda series: series.memory_percent)
    if any(course.totals.has_gpus for course in courses.values()):
        yield chart("GPU utilisation", share, lambda series: series.gpu_percent)
        why = "Free, but short of CPU or memory"
        yield chart("Stranded GPUs", why, lambda series: series.stranded_gpus)


def time_ticks(start: datetime, end: datetime) -> list[Tick]:
    """At round times, in UTC."""
    first, length = start.timestamp(), (end - start).total_seconds()
    if not length:
        return []
    least = length / MAX_INTERVALS
    step = next((step for step in _TIME_STEPS if step >= least), _DAY * math.ceil(least / _DAY))
    ticks = []
    for seconds in range(math.ceil(first / step) * step, int(first + length) + 1, step):
        time = datetime.fromtimestamp(seconds, UTC)
        label = f"{time:%H:%M}" if step >= 60 else f"{time:%H:%M:%S}"
        at = f"{100 * (seconds - first) / length:.2f}"
        ticks.append(Tick(at, label if seconds % _DAY else f"{time:%b} {time.day}"))
    return ticks


def _chart(title: str, unit: str, values: Mapping[str, Sequence[float]]) -> Chart:
    top, ticks = value_axis(max(map(max, values.values())))
    summary = "; ".join(
        f"{name}: highest {max(line):,.0f}, last {line[-1]:,.0f}" for name, line in values.items()
    )
    lines = {name: _points(values[name], top) for name in reversed(list(values))}
    return Chart(title, unit, ticks, lines, summary)


def _points(line: Sequence[float], top: int) -> str:
    last = len(line) - 1
    return " ".join(
        f"{100 * index / last:.1f},{100 - 100 * value / top:.1f}"
        for index, value in enumerate(line)
        if index in (0, last) or not line[index - 1] == value == line[index + 1]
    )
