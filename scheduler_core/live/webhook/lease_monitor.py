"""Polls a scheduler's Lease to tell whether it is binding pods right now."""

import logging
from collections.abc import Callable
from datetime import datetime
from time import monotonic

from scheduler_core.cluster.connection import ClusterError
from scheduler_core.cluster.lease import LeaseState
from scheduler_core.model.errors import InputError

logger = logging.getLogger(__name__)

_UNREAD = "the Lease has not been read yet"


class LeaseMonitor:
    """Clocks are never compared. A renewal counts from the moment that we see it."""

    def __init__(
        self,
        read: Callable[[], LeaseState],
        name: str,
        timeout_seconds: float,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self._read = read
        self._name = name
        self._timeout_seconds = timeout_seconds
        self._clock = clock
        self._renewal: datetime | None = None
        self._renewed_at = float("-inf")
        self._problem = self._logged = _UNREAD

    @property
    def why_not_routing(self) -> str:
        """Why pods are not being routed, or empty if they are. Any thread may read it."""
        silent = self._clock() - self._renewed_at > self._timeout_seconds
        return self._problem or ("the Lease is not being renewed" if silent else "")

    def poll(self) -> None:
        try:
            state = self._read()
        except (ClusterError, InputError) as error:
            self._problem, self._renewal = f"the Lease cannot be read: {error}", None
        else:
            if self._renewal and state.renewed_at != self._renewal:
                self._renewed_at = self._clock()
            self._problem, self._renewal = self._problem_with(state), state.renewed_at
        if (why_not_routing := self.why_not_routing) != self._logged:
            self._logged = why_not_routing
            logger.info(
                "not routing" if why_not_routing else "routing", extra={"reason": why_not_routing}
            )

    def _problem_with(self, state: LeaseState) -> str:
        if state.switched_off:
            return "binding was stopped by `kscheduler live off`"
        if not state.holder:
            return "nobody holds the Lease, so live mode is off"
        if self._name not in state.scheduling:
            return f"the Lease's holder is not binding pods for {self._name}"
        return ""
