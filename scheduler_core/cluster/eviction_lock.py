"""A lock on a Lease, so that only one rebalancing plan is applied to a cluster at a time."""

from contextlib import suppress
from datetime import datetime

from scheduler_core.cluster.connection import ClusterError, Connection
from scheduler_core.cluster.leader_election import LeaseElector
from scheduler_core.cluster.lease import read_lease
from scheduler_core.cluster.rate_limit import Guard, pause

LOCK_NAME = "kscheduler-rebalance"
_POLL_SECONDS = 0.1


class LeaseLock:
    """The `EvictionLock` for a real cluster."""

    def __init__(self, connection: Connection, namespace: str, who: str, **timings: float) -> None:
        self._connection = connection
        self._namespace = namespace
        self._key = f"{namespace}/{LOCK_NAME}"
        self._election = LeaseElector(connection, namespace, LOCK_NAME, elect=True, **timings)
        self._election.identity = f"{who} on {self._election.identity}"

    def acquire(self, guard: Guard) -> str:
        """Gives up if the holder renews the Lease. Otherwise it waits for the Lease to expire."""
        self._election.start()
        renewals: set[datetime | None] = set()
        while not (status := self._election.leader_status()).leading:
            if status.problem or status.switched_off:
                return self.why_not_held()
            if status.holder not in ("", self._election.identity):
                with suppress(ClusterError):
                    found = read_lease(self._connection, self._namespace, LOCK_NAME)
                    if found.holder == status.holder:
                        renewals.add(found.renewed_at)
                if len(renewals) > 1:
                    return self._taken_by(status.holder)
            pause(_POLL_SECONDS, guard)
        return ""

    def why_not_held(self) -> str:
        status = self._election.leader_status()
        if status.leading:
            return ""
        if status.switched_off:
            return f"The Lease {self._key} has been switched off with `kscheduler live off`."
        if status.holder not in ("", self._election.identity):
            return self._taken_by(status.holder)
        return status.problem or f"The Lease {self._key} was not renewed in time."

    def release(self) -> None:
        self._election.stop()

    def _taken_by(self, holder: str) -> str:
        # The rest is a UUID.
        name = holder.rpartition("_")[0] or holder
        return f"Another plan is being applied, by {name}, who holds the Lease {self._key}."
