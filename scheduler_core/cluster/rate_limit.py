"""A client-side rate limiter, exponential backoff, and a sleep that can be cancelled."""

import math
import random
import threading
import time
from collections.abc import Callable

Guard = Callable[[], None]
"""A check that raises to cancel a request or a wait."""

_GUARD_PERIOD_SECONDS = 0.05


def unguarded() -> None:
    pass


def pause(seconds: float, guard: Guard) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        guard()
        time.sleep(min(left, _GUARD_PERIOD_SECONDS))


class Backoff:
    """Exponential backoff, with jitter so that clients do not all retry at the same moment."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self._first = self._next = first_seconds
        self._longest = longest_seconds

    def next_seconds(self) -> float:
        delay, self._next = self._next, min(2 * self._next, self._longest)
        return random.uniform(delay / 2, delay)

    def reset(self) -> None:
        self._next = self._first


class RateLimiter:
    """A token bucket that serves threads in the order in which they ask."""

    def __init__(self, qps: float, burst: int, clock: Callable[[], float] = time.monotonic) -> None:
        """A `qps` of 0 or less is no limit."""
        self._qps = qps if 0 < qps < math.inf else 0
        self._burst = max(burst, 1)
        self._tokens = float(self._burst)
        self._clock = clock
        self._counted_at = clock()
        self._lock = threading.Lock()

    def reserve(self) -> float:
        """Takes a token, and returns how many seconds the caller must wait to use it."""
        return max(0, -self._change(-1) / self._qps) if self._qps else 0

    @property
    def waiting(self) -> int:
        """How many requests are being throttled."""
        return max(0, round(-self._change(0)))

    def _change(self, tokens: int) -> float:
        with self._lock:
            now = self._clock()
            earned = (now - self._counted_at) * self._qps
            self._tokens = min(self._tokens + earned, self._burst) + tokens
            self._counted_at = now
            return self._tokens
