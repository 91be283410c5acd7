"""Leader election among the replicas of a scheduler."""

import logging
import math
import random
import socket
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from scheduler_core.cluster.client import Manifest, retry_on_conflict
from scheduler_core.cluster.connection import ClusterError, Connection
from scheduler_core.cluster.event_recorder import micro_time
from scheduler_core.cluster.interfaces import LeaderStatus
from scheduler_core.cluster.lease import (
    SCHEDULING_ANNOTATION,
    ActiveSchedulers,
    LeaseClient,
    holder_of,
    is_switched_off,
    lease_exists,
)

logger = logging.getLogger(__name__)

LEASE_SECONDS = 15
RENEW_DEADLINE_SECONDS = 10
RETRY_SECONDS = 2
# A standby waits up to this many retry periods between tries.
JITTER = 1.2
# Renewals continue while the scheduling thread hangs, so the advertised names must expire.
_ADVERTISE_SECONDS = 5


class _ElectionState(NamedTuple):
    leads_until: float = -math.inf
    holder: str = ""
    switched_off: bool = False
    problem: str = ""


class LeaseElector:
    """Leader election on a Lease, compatible with client-go's.

    Clocks are never compared. A Lease has expired once it has been unchanged for its duration by
    our own clock, and a leader stops by its own clock well before that.
    """

    def __init__(
        self,
        connection: Connection,
        namespace: str,
        name: str,
        *,
        elect: bool = True,
        lease_seconds: float = LEASE_SECONDS,
        renew_deadline_seconds: float = RENEW_DEADLINE_SECONDS,
        retry_seconds: float = RETRY_SECONDS,
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        # One request that hangs must leave time for another before the deadline.
        self._lease = LeaseClient(connection, namespace, name, renew_deadline_seconds / 2)
        self._elect = elect
        self._lease_seconds = math.ceil(lease_seconds)
        self._renew_deadline_seconds = renew_deadline_seconds
        self._retry_seconds = retry_seconds
        self._state = _ElectionState()
        self._observed_spec: Manifest = {}
        self._observed_at = 0.0
        self._advertised: tuple[tuple[str, ...], float] = (), 0.0
        self._thread: threading.Thread | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        if self._thread is None:
            self._stopped.clear()
            self._thread = threading.Thread(target=self._run, name="lease", daemon=True)
            self._thread.start()

    def leader_status(self) -> LeaderStatus:
        state = self._state
        leads = time.monotonic() < state.leads_until and not self._stopped.is_set()
        return LeaderStatus(
            leads and not state.switched_off, state.holder, state.switched_off, state.problem
        )

    def advertise(self, names: Sequence[str]) -> None:
        self._advertised = tuple(names), time.monotonic() + _ADVERTISE_SECONDS

    def stop(self) -> None:
        self._stopped.set()
        if thread := self._thread:
            thread.join()
        self._thread, self._state = None, _ElectionState(switched_off=self._state.switched_off)

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._round()
            except Exception as error:
                self._handle_error(error)
            held = self._state.holder == self.identity
            self._stopped.wait(self._retry_seconds * (1 if held else random.uniform(1, JITTER)))
        if self._elect and self._state.holder == self.identity:
            # If this fails, the others wait for the Lease to expire.
            with suppress(ClusterError):
                retry_on_conflict(self._release)

    def _round(self) -> None:
        if not self._elect:
            self._state = _ElectionState(
                math.inf, self.identity, is_switched_off(self._lease.read())
            )
        elif -math.inf < self._state.leads_until < time.monotonic():
            # Another replica may have led meanwhile. Skip a round, so that the loop sees the gap.
            self._state = self._state._replace(leads_until=-math.inf, holder="")
        else:
            retry_on_conflict(self._try_acquire_or_renew)

    def _try_acquire_or_renew(self) -> None:
        lease = self._lease.read()
        # If the Lease was deleted, its holder may not know yet and still be binding.
        if lease_exists(lease) and lease["spec"] != self._observed_spec:
            self._observed_spec, self._observed_at = lease["spec"], time.monotonic()
        holder, off = self._observed_spec.get("holderIdentity") or "", is_switched_off(lease)
        ours = holder == self.identity
        self._state = _ElectionState(self._state.leads_until if ours else -math.inf, holder, off)
        expires_at = self._observed_at + self._observed_spec.get("leaseDurationSeconds", 0)
        if holder and not ours and time.monotonic() < expires_at:
            return
        sent_at, now = time.monotonic(), micro_time(datetime.now(UTC))
        spec = lease["spec"] | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._lease_seconds,
            "renewTime": now,
        }
        if holder_of(lease) != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        names, until = self._advertised
        active = msgspec.json.encode(
            ActiveSchedulers(self.identity, names if sent_at < until else ())
        )
        lease["metadata"].setdefault("annotations", {})[SCHEDULING_ANNOTATION] = active.decode()
        self._lease.write(lease | {"spec": spec})
        self._observed_spec = spec
        self._state = _ElectionState(sent_at + self._renew_deadline_seconds, self.identity, off)

    def _release(self) -> None:
        lease = self._lease.read()
        if holder_of(lease) == self.identity:
            lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
            self._lease.write(lease)

    def _handle_error(self, error: Exception) -> None:
        if not isinstance(error, ClusterError):
            logger.error("The election failed", exc_info=error)
        if self._elect:
            problem = f"The Lease {self._lease.key} cannot be taken or renewed: {error}."
            self._state = self._state._replace(problem=problem)
        else:
            problem = (
                f"The Lease {self._lease.key} cannot be read, so `kscheduler live` has no effect "
                f"on this process: {error}."
            )
            self._state = _ElectionState(math.inf, self.identity, self._state.switched_off, problem)
