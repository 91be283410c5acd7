"""Whether a scheduler is binding pods right now, going by its Lease alone."""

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
    """Clocks are never compared: a renewal counts from when it is seen to happen."""

    def __init__(
        self,
        read: Callable[[], LeaseState],
        name: str,
        patience_seconds: float,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self._read = read
        self._name = name
        self._patience_seconds = patience_seconds
        self._clock = clock
        self._renewal: datetime | None = None
        self._renewed_at = float("-inf")
        self._trouble = self._said = _UNREAD

    @property
    def obstacle(self) -> str:
        """Why no pod is routed. Empty if they are. For any thread."""
        silent = self._clock() - self._renewed_at > self._patience_seconds
        return self._trouble or ("the Lease is not being renewed" if silent else "")

    def look(self) -> None:
        try:
            state = self._read()
        except (ClusterError, InputError) as error:
            self._trouble, self._renewal = f"the Lease cannot be read: {error}", None
        else:
            if self._renewal and state.renewed_at != self._renewal:
                self._renewed_at = self._clock()
            self._trouble, self._renewal = self._trouble_with(state), state.renewed_at
        if (obstacle := self.obstacle) != self._said:
            self._said = obstacle
            logger.info("not routing" if obstacle else "routing", extra={"reason": obstacle})

    def _trouble_with(self, state: LeaseState) -> str:
        if state.switched_off:
            return "binding was stopped by `kscheduler live off`"
        if not state.holder:
            return "nobody holds the Lease, so live mode is off"
        if self._name not in state.scheduling:
            return f"the Lease's holder is not binding pods for {self._name}"
        return ""
