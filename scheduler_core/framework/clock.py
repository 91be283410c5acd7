"""Clocks and a stopwatch. Time is passed in, so that the same input gives the same output."""

from collections.abc import Callable
from datetime import UTC, datetime
from time import perf_counter

Clock = Callable[[], datetime]


def wall_clock() -> datetime:
    return datetime.now(UTC)


class VirtualClock:
    """A clock that moves only when it is told to."""

    def __init__(self, start: datetime) -> None:
        self._now = start

    def __call__(self) -> datetime:
        return self._now

    def advance_to(self, time: datetime) -> None:
        self._now = max(self._now, time)


class Stopwatch:
    """Measures real time in seconds, summed by lap name."""

    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = perf_counter()

    def lap(self, name: str) -> None:
        now = perf_counter()
        self.laps[name] = self.laps.get(name, 0) + now - self._last
        self._last = now
