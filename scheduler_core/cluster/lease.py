"""A scheduler's Lease: its holder, the schedulers that it runs, and the `live off` switch."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from scheduler_core.cluster.client import Manifest, parse_manifest, retry_on_conflict
from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.model.pod import OUR_SCHEDULER

DEFAULT_NAMESPACE = "kube-system"
SWITCH_ANNOTATION = "kscheduler/live"
_OFF = "off"
SCHEDULING_ANNOTATION = "kscheduler/scheduling"
# The holder's clock is not ours.
_CLOCK_SKEW = timedelta(seconds=30)


class LeaseClient:
    def __init__(
        self, connection: Connection, namespace: str, name: str, timeout_seconds: float = 15
    ) -> None:
        self.key = f"{namespace}/{name}"
        self._connection = connection
        self._name = name
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._timeout_seconds = timeout_seconds

    def read(self) -> Manifest:
        """A missing Lease is returned as a blank one, and writing that creates it."""
        try:
            return self._request("GET", f"{self._collection}/{self._name}")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return {"metadata": {"name": self._name}, "spec": {}}

    def write(self, lease: Manifest) -> None:
        """Fails with a conflict if the Lease has changed since it was read."""
        if lease_exists(lease):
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
        return parse_manifest(answer)


class LeaseState(NamedTuple):
    exists: bool
    switched_off: bool
    holder: str
    renewed_at: datetime | None
    """By the holder's clock."""
    duration_seconds: int
    scheduling: tuple[str, ...] = ()
    """The schedulerNames whose pods the holder was binding when it last renewed."""


class ActiveSchedulers(msgspec.Struct):
    """The JSON in SCHEDULING_ANNOTATION."""

    holder: str
    names: tuple[str, ...]


def read_lease(
    connection: Connection, namespace: str, name: str, timeout_seconds: float = 15
) -> LeaseState:
    """Raises ClusterError."""
    lease = LeaseClient(connection, namespace, name, timeout_seconds).read()
    renewed = lease["spec"].get("renewTime")
    return LeaseState(
        lease_exists(lease),
        is_switched_off(lease),
        holder_of(lease),
        datetime.fromisoformat(renewed) if renewed else None,
        lease["spec"].get("leaseDurationSeconds", 0),
        _active_schedulers(lease),
    )


def set_switch(connection: Connection, namespace: str, name: str, on: bool) -> None:
    """Switches binding on or off for every replica that uses this Lease. Raises ClusterError."""
    store = LeaseClient(connection, namespace, name)

    def flip() -> None:
        lease = store.read()
        if is_switched_off(lease) == on:
            annotations = lease["metadata"].setdefault("annotations", {})
            if on:
                del annotations[SWITCH_ANNOTATION]
            else:
                annotations[SWITCH_ANNOTATION] = _OFF
            store.write(lease)

    retry_on_conflict(flip)


def lease_exists(lease: Manifest) -> bool:
    return "resourceVersion" in lease["metadata"]


def holder_of(lease: Manifest) -> str:
    return str(lease["spec"].get("holderIdentity") or "")


def _active_schedulers(lease: Manifest) -> tuple[str, ...]:
    """The annotation counts only if the current holder wrote it. client-go would leave it there."""
    try:
        text = lease["metadata"].get("annotations", {}).get(SCHEDULING_ANNOTATION, "")
        active = msgspec.json.decode(text, type=ActiveSchedulers)
    except msgspec.DecodeError:
        return ()
    return active.names if active.holder == holder_of(lease) else ()


def is_switched_off(lease: Manifest) -> bool:
    return bool(lease["metadata"].get("annotations", {}).get(SWITCH_ANNOTATION) == _OFF)


def running_schedulers(
    connection: Connection, lease_namespace: str, names: Iterable[str]
) -> dict[str, bool]:
    """A name is left out if no Lease of that name can be read."""
    running = {}
    for name in names:
        try:
            lease = read_lease(connection, lease_namespace, quote(name, safe=""))
        except ClusterError:
            continue
        if lease.renewed_at:
            expiry = lease.renewed_at + timedelta(seconds=lease.duration_seconds) + _CLOCK_SKEW
            held = bool(lease.holder) and datetime.now(UTC) < expiry and not lease.switched_off
            running[name] = held and (name != OUR_SCHEDULER or name in lease.scheduling)
    return running
