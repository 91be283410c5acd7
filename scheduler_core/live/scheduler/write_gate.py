"""Decides whether this process may schedule and write at this moment."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from scheduler_core.cluster.interfaces import LeaderStatus, Link
from scheduler_core.live.status import Phase


class WriteGate:
    """Scheduling needs live mode, leadership, synced informers, and a relist of the pods.

    The relist makes sure that we have seen every binding of the previous leader.
    """

    def __init__(self, link: Link, call_soon: Callable[[Callable[[], None]], None]) -> None:
        self.live = False
        """Whether live mode is on. Any thread may set it."""
        self._link = link
        self._call_soon = call_soon
        self._candidate = False
        self._refresh: object | None = None
        self._caught_up = False
        self._ends_at = float("inf")
        # Releasing the Lease is a request, which must not block the scheduling thread.
        self._election_thread = ThreadPoolExecutor(1, "election")

    def leader_status(self) -> LeaderStatus:
        return self._link.election.leader_status() if self._candidate else LeaderStatus()

    def may_write(self) -> bool:
        """Any thread may call it."""
        status = self.leader_status()
        allowed = status.leading and not status.switched_off
        return self.live and allowed and monotonic() < self._ends_at

    def update_phase(self) -> Phase:
        """Joins or leaves the election as needed. Only the scheduling thread may call it."""
        election, informers = self._link.election, self._link.informers
        if (wanted := self.live) != self._candidate:
            self._candidate = wanted
            self._election_thread.submit(election.start if wanted else election.stop)
        if not (self.may_write() and informers.health().connected):
            self._refresh, self._caught_up = None, False
            return self._why_not()
        if self._refresh is None:
            self._refresh = ticket = object()
            informers.refresh(lambda: self._call_soon(lambda: self._catch_up(ticket)))
        return "scheduling" if self._caught_up else "catching up"

    def end_in(self, seconds: float) -> None:
        self._ends_at = min(self._ends_at, monotonic() + seconds)

    def close(self) -> None:
        self.end_in(0)
        if self._candidate:
            self._election_thread.submit(self._link.election.stop)
        self._election_thread.shutdown()

    def _catch_up(self, ticket: object) -> None:
        self._caught_up |= ticket is self._refresh

    def _why_not(self) -> Phase:
        status = self.leader_status()
        if not self._candidate:
            return "observing"
        if status.switched_off:
            return "switched off"
        return "catching up" if status.leading else "standby"
