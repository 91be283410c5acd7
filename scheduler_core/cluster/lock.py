"""The Lease that lets one plan at a time be applied to a cluster."""

from contextlib import suppress
from datetime import datetime

from scheduler_core.cluster.connection import ClusterError, Connection
from scheduler_core.cluster.lease import LeaseElection, inspect
from scheduler_core.cluster.rate_limit import Guard, pause

LOCK_NAME = "kscheduler-rebalance"
_POLL_SECONDS = 0.1


class LeaseLock:
    """A `ports.Lock`."""

    def __init__(self, connection: Connection, namespace: str, who: str, **timings: float) -> None:
        self._connection = connection
        self._namespace = namespace
        self._key = f"{namespace}/{LOCK_NAME}"
        self._election = LeaseElection(connection, namespace, LOCK_NAME, elect=True, **timings)
        self._election.identity = f"{who} on {self._election.identity}"

    def take(self, guard: Guard) -> str:
        """A holder that is seen to renew is alive. One that is not is waited out."""
        self._election.start()
        renewals: set[datetime | None] = set()
        while not (standing := self._election.standing()).leading:
            if standing.problem or standing.switched_off:
                return self.lost()
            if standing.holder not in ("", self._election.identity):
                with suppress(ClusterError):
                    found = inspect(self._connection, self._namespace, LOCK_NAME)
                    if found.holder == standing.holder:
                        renewals.add(found.renewed_at)
                if len(renewals) > 1:
                    return self._taken_by(standing.holder)
            pause(_POLL_SECONDS, guard)
        return ""

    def lost(self) -> str:
        standing = self._election.standing()
        if standing.leading:
            return ""
        if standing.switched_off:
            return f"The Lease {self._key} has been switched off with `kscheduler live off`."
        if standing.holder not in ("", self._election.identity):
            return self._taken_by(standing.holder)
        return standing.problem or f"The Lease {self._key} was not renewed in time."

    def release(self) -> None:
        self._election.stop()

    def _taken_by(self, holder: str) -> str:
        # The rest is a UUID.
        name = holder.rpartition("_")[0] or holder
        return f"Another plan is being applied, by {name}, who holds the Lease {self._key}."
