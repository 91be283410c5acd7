"""Waits that can be called off: pauses, backoff and a rate limit."""

import math
import random
import threading
import time
from collections.abc import Callable

Guard = Callable[[], None]
"""Raises to call off whatever is about to be done, or is being waited for."""

_GUARD_PERIOD_SECONDS = 0.05


def unguarded() -> None:
    pass


def pause(seconds: float, guard: Guard) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        guard()
        time.sleep(min(left, _GUARD_PERIOD_SECONDS))


class Backoff:
    """Doubling delays, jittered so that the clients of a server don't all come back together."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self._first = self._next = first_seconds
        self._longest = longest_seconds

    def next_seconds(self) -> float:
        delay, self._next = self._next, min(2 * self._next, self._longest)
        return random.uniform(delay / 2, delay)

    def reset(self) -> None:
        self._next = self._first


class RateLimit:
    """A token bucket that serves threads in the order in which they ask."""

    def __init__(self, qps: float, burst: int) -> None:
        """A `qps` of 0 or less is no limit."""
        self._qps = qps if 0 < qps < math.inf else 0
        self._burst = max(burst, 1)
        self._tokens = float(self._burst)
        self._counted_at = time.monotonic()
        self._lock = threading.Lock()

    def take(self, guard: Guard) -> None:
        if self._qps:
            pause(-self._change(-1) / self._qps, guard)

    @property
    def waiting(self) -> int:
        """How many requests are held back."""
        return max(0, round(-self._change(0)))

    def _change(self, tokens: int) -> float:
        with self._lock:
            now = time.monotonic()
            earned = (now - self._counted_at) * self._qps
            self._tokens = min(self._tokens + earned, self._burst) + tokens
            self._counted_at = now
            return self._tokens
