"""Whether this process may schedule at this moment."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from scheduler_core.cluster.interfaces import Link, Standing
from scheduler_core.live.status import Phase


class Permission:
    """It must be wanted, lead, be connected, and have seen all that the last leader bound."""

    def __init__(self, link: Link, call_soon: Callable[[Callable[[], None]], None]) -> None:
        self.wanted = False
        """Any thread may set it."""
        self._link = link
        self._call_soon = call_soon
        self._candidate = False
        self._refresh: object | None = None
        self._caught_up = False
        self._ends_at = float("inf")
        # Handing over a lease is a request, which must not hold the scheduling thread up.
        self._errands = ThreadPoolExecutor(1, "election")

    def standing(self) -> Standing:
        return self._link.election.standing() if self._candidate else Standing()

    def may_write(self) -> bool:
        """From any thread."""
        standing = self.standing()
        allowed = standing.leading and not standing.switched_off
        return self.wanted and allowed and monotonic() < self._ends_at

    def review(self) -> Phase:
        """On the scheduling thread."""
        election, feed = self._link.election, self._link.feed
        if (wanted := self.wanted) != self._candidate:
            self._candidate = wanted
            self._errands.submit(election.start if wanted else election.stop)
        if not (self.may_write() and feed.health().connected):
            self._refresh, self._caught_up = None, False
            return self._why_not()
        if self._refresh is None:
            self._refresh = ticket = object()
            feed.refresh(lambda: self._call_soon(lambda: self._catch_up(ticket)))
        return "scheduling" if self._caught_up else "catching up"

    def end_in(self, seconds: float) -> None:
        self._ends_at = min(self._ends_at, monotonic() + seconds)

    def close(self) -> None:
        self.end_in(0)
        if self._candidate:
            self._errands.submit(self._link.election.stop)
        self._errands.shutdown()

    def _catch_up(self, ticket: object) -> None:
        self._caught_up |= ticket is self._refresh

    def _why_not(self) -> Phase:
        standing = self.standing()
        if not self._candidate:
            return "observing"
        if standing.switched_off:
            return "switched off"
        return "catching up" if standing.leading else "standby"
