"""Leader election on a Lease, and the switch on it that stops every replica."""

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
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from scheduler_core.cluster.client import Manifest, parse, until_no_conflict
from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.events import micro_time
from scheduler_core.cluster.interfaces import Standing

logger = logging.getLogger(__name__)

DEFAULT_NAMESPACE = "kube-system"
LEASE_SECONDS = 15
RENEW_DEADLINE_SECONDS = 10
RETRY_SECONDS = 2
# A standby waits up to this many retry periods between tries.
JITTER = 1.2
SWITCH = "kscheduler/live"
_OFF = "off"
_VOUCHED = "kscheduler/scheduling"
# Renewals go on while the scheduling thread hangs, so its word must run out.
_VOUCH_SECONDS = 5


class Lease:
    def __init__(
        self, connection: Connection, namespace: str, name: str, timeout_seconds: float = 15
    ) -> None:
        self.key = f"{namespace}/{name}"
        self._connection = connection
        self._name = name
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._timeout_seconds = timeout_seconds

    def read(self) -> Manifest:
        """One that does not exist reads as blank, and writing that creates it."""
        try:
            return self._request("GET", f"{self._collection}/{self._name}")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return {"metadata": {"name": self._name}, "spec": {}}

    def write(self, lease: Manifest) -> None:
        """A conflict if anyone has written it since it was read."""
        if _exists(lease):
            self._request("PUT", f"{self._collection}/{self._name}", lease)
        else:
            self._request("POST", self._collection, lease)

    def _request(self, method: str, path: str, body: Manifest | None = None) -> Manifest:
        deadline = time.monotonic() + self._timeout_seconds

        def in_time() -> None:
            if time.monotonic() > deadline:
                raise ClusterError("the API server is too busy")

        answer = self._connection.request(
            method,
            path,
            body=msgspec.json.encode(body) if body else None,
            timeout_seconds=self._timeout_seconds,
            guard=in_time,
        )
        return parse(answer)


class LeaseState(NamedTuple):
    exists: bool
    switched_off: bool
    holder: str
    renewed_at: datetime | None
    """By the holder's clock."""
    duration_seconds: int
    scheduling: tuple[str, ...] = ()
    """The schedulerNames whose pods the holder was binding when it last renewed."""


class _Word(msgspec.Struct):
    holder: str
    names: tuple[str, ...]


def inspect(
    connection: Connection, namespace: str, name: str, timeout_seconds: float = 15
) -> LeaseState:
    """Raises ClusterError."""
    lease = Lease(connection, namespace, name, timeout_seconds).read()
    renewed = lease["spec"].get("renewTime")
    return LeaseState(
        _exists(lease),
        _is_off(lease),
        _holder(lease),
        datetime.fromisoformat(renewed) if renewed else None,
        lease["spec"].get("leaseDurationSeconds", 0),
        _vouched(lease),
    )


def switch(connection: Connection, namespace: str, name: str, on: bool) -> None:
    """Stop every replica that uses this Lease from binding, or let them. Raises ClusterError."""
    store = Lease(connection, namespace, name)

    def flip() -> None:
        lease = store.read()
        if _is_off(lease) == on:
            annotations = lease["metadata"].setdefault("annotations", {})
            if on:
                del annotations[SWITCH]
            else:
                annotations[SWITCH] = _OFF
            store.write(lease)

    until_no_conflict(flip)


class _View(NamedTuple):
    leads_until: float = -math.inf
    holder: str = ""
    switched_off: bool = False
    problem: str = ""


class LeaseElection:
    """A `ports.Election` that can share a Lease with client-go's.

    Clocks are never compared: a Lease has expired once it has stood unchanged for its duration
    by our own clock, and a leader stops by its own clock well before that.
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
        self._lease = Lease(connection, namespace, name, renew_deadline_seconds / 2)
        self._elect = elect
        self._lease_seconds = math.ceil(lease_seconds)
        self._renew_deadline_seconds = renew_deadline_seconds
        self._retry_seconds = retry_seconds
        self._view = _View()
        self._seen: Manifest = {}
        self._seen_at = 0.0
        self._word: tuple[tuple[str, ...], float] = (), 0.0
        self._thread: threading.Thread | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        if self._thread is None:
            self._stopped.clear()
            self._thread = threading.Thread(target=self._run, name="lease", daemon=True)
            self._thread.start()

    def standing(self) -> Standing:
        view = self._view
        leads = time.monotonic() < view.leads_until and not self._stopped.is_set()
        return Standing(
            leads and not view.switched_off, view.holder, view.switched_off, view.problem
        )

    def vouch(self, names: Sequence[str]) -> None:
        self._word = tuple(names), time.monotonic() + _VOUCH_SECONDS

    def stop(self) -> None:
        self._stopped.set()
        if thread := self._thread:
            thread.join()
        self._thread, self._view = None, _View(switched_off=self._view.switched_off)

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._round()
            except Exception as error:
                self._note(error)
            held = self._view.holder == self.identity
            self._stopped.wait(self._retry_seconds * (1 if held else random.uniform(1, JITTER)))
        if self._elect and self._view.holder == self.identity:
            # If this fails, the others wait for the Lease to expire.
            with suppress(ClusterError):
                until_no_conflict(self._release)

    def _round(self) -> None:
        if not self._elect:
            self._view = _View(math.inf, self.identity, _is_off(self._lease.read()))
        elif -math.inf < self._view.leads_until < time.monotonic():
            # Another may have led meanwhile. Sitting out a round makes sure that the loop notices.
            self._view = self._view._replace(leads_until=-math.inf, holder="")
        else:
            until_no_conflict(self._contend)

    def _contend(self) -> None:
        lease = self._lease.read()
        # The holder of a Lease that was deleted does not know yet, and goes on binding.
        if _exists(lease) and lease["spec"] != self._seen:
            self._seen, self._seen_at = lease["spec"], time.monotonic()
        holder, off = self._seen.get("holderIdentity") or "", _is_off(lease)
        ours = holder == self.identity
        self._view = _View(self._view.leads_until if ours else -math.inf, holder, off)
        expires_at = self._seen_at + self._seen.get("leaseDurationSeconds", 0)
        if holder and not ours and time.monotonic() < expires_at:
            return
        sent_at, now = time.monotonic(), micro_time(datetime.now(UTC))
        spec = lease["spec"] | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._lease_seconds,
            "renewTime": now,
        }
        if _holder(lease) != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        names, until = self._word
        word = msgspec.json.encode(_Word(self.identity, names if sent_at < until else ()))
        lease["metadata"].setdefault("annotations", {})[_VOUCHED] = word.decode()
        self._lease.write(lease | {"spec": spec})
        self._seen = spec
        self._view = _View(sent_at + self._renew_deadline_seconds, self.identity, off)

    def _release(self) -> None:
        lease = self._lease.read()
        if _holder(lease) == self.identity:
            lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
            self._lease.write(lease)

    def _note(self, error: Exception) -> None:
        if not isinstance(error, ClusterError):
            logger.error("The election failed", exc_info=error)
        if self._elect:
            problem = f"The Lease {self._lease.key} cannot be taken or renewed: {error}."
            self._view = self._view._replace(problem=problem)
        else:
            problem = (
                f"The Lease {self._lease.key} cannot be read, so `kscheduler live` has no effect "
                f"on this process: {error}."
            )
            self._view = _View(math.inf, self.identity, self._view.switched_off, problem)


def _exists(lease: Manifest) -> bool:
    return "resourceVersion" in lease["metadata"]


def _holder(lease: Manifest) -> str:
    return str(lease["spec"].get("holderIdentity") or "")


def _vouched(lease: Manifest) -> tuple[str, ...]:
    """Another program that takes the Lease leaves the last holder's word on it."""
    try:
        text = lease["metadata"].get("annotations", {}).get(_VOUCHED, "")
        word = msgspec.json.decode(text, type=_Word)
    except msgspec.DecodeError:
        return ()
    return word.names if word.holder == _holder(lease) else ()


def _is_off(lease: Manifest) -> bool:
    return bool(lease["metadata"].get("annotations", {}).get(SWITCH) == _OFF)
