"""Carrying decisions out on a real API server."""

import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Literal

from scheduler_core.cluster import events, volumes
from scheduler_core.cluster.client import (
    TIMEOUT_SECONDS,
    Client,
    Manifest,
    NotAllowedError,
    eviction_of,
    leaves_doubt,
    path_of,
)
from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.devices import ClaimUpdate
from scheduler_core.cluster.rate_limit import Backoff, RateLimit
from scheduler_core.cluster.statuses import Statuses
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.pod import Pod

DEFAULT_QPS = 50
DEFAULT_BURST = 100
CLOSE_SECONDS = 5.0
_RESENDS = 3
_MAX_HELD_BACK = 8
# With a burst on top, more than this only lengthens the API server's own queues.
_MAX_BINDINGS = 16
# A binding that takes longer waits for something of its own, such as a webhook, and is no sign
# that the server is busy.
_SLOW_SECONDS = 0.05
# Each one that hangs takes a thread here, and one of this account's seats in the API server.
_HUNG_SECONDS = 1.0
_MAX_HUNG_PER_NAMESPACE = 64


class ApiWriter:
    """A `ports.Writer`. What it could not do, it raises as ClusterError."""

    def __init__(
        self,
        connection: Connection,
        may_write: Callable[[], bool],
        *,
        qps: float = DEFAULT_QPS,
        burst: int = DEFAULT_BURST,
        instance: str = "",
    ) -> None:
        self._closed = False
        self._binding: dict[str, tuple[str, float]] = {}
        """By UID, the namespace and the start of each binding under way, the newest last."""

        def client() -> Client:
            return Client(
                connection, lambda: not self._closed and may_write(), RateLimit(qps, burst)
            )

        self._client = client()
        self._statuses = Statuses(self._client)
        # These have limits of their own, so that no number of them holds a binding back.
        self._events = events.Events(client(), instance or socket.gethostname())
        self._poller = client()
        self._resender = client()
        # What became of a lost binding may be asked even after the right to write has gone.
        self._inquirer = Client(connection, lambda: True, RateLimit(0, 0))

    def bind(self, pod: Pod, node: str) -> None:
        now = time.monotonic()
        began = (at for space, at in self._binding.copy().values() if space == pod.namespace)
        if (hung := sum(now - at > _HUNG_SECONDS for at in began)) >= _MAX_HUNG_PER_NAMESPACE:
            raise ClusterError(f"{hung} bindings in the namespace {pod.namespace} are unanswered")
        self._binding[pod.metadata.uid] = pod.namespace, now
        try:
            _send_binding(self._client, pod, node)
        except ClusterError as error:
            if not leaves_doubt(error):
                raise
            self._settle(pod, node, error)
        finally:
            self._binding.pop(pod.metadata.uid, None)

    def preempt(self, victim: Pod, preemptor: Pod, node: str) -> None:
        if not self._statuses.mark_preempted(victim, preemptor):
            return
        options = {"preconditions": {"uid": victim.metadata.uid}}
        try:
            self._client.send("DELETE", path_of(victim), options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise
            return
        note = f"Preempted by pod {preemptor.metadata.uid} on node {node}"
        self._events.record(victim, events.PREEMPTED, note, preemptor)

    def evict(self, victim: Pod, beneficiary: Pod, node: str) -> None:
        try:
            self._client.send(
                "POST", f"{path_of(victim)}/eviction", eviction_of(victim), wait_if_busy=False
            )
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return
        note = f"Evicted from node {node}, as pod {beneficiary.key} has no place"
        self._events.record(victim, events.PREEMPTED, note, beneficiary)

    def bind_volumes(self, objects: Sequence[volumes.Chosen], timeout_seconds: float) -> None:
        for chosen in objects:
            volumes.hand_over(self._client, chosen)
        volumes.wait_until_bound(self._poller, objects, timeout_seconds)

    def update_claim(self, claim: ResourceClaim) -> None:
        ClaimUpdate(self._client, claim).run()

    def report_binding(self, pod: Pod, node: str) -> None:
        self._statuses.forget(pod)
        self._events.record(pod, events.SCHEDULED, f"Successfully assigned {pod.key} to {node}")

    def report_failure(
        self,
        pod: Pod,
        reason: Literal["Unschedulable", "SchedulerError"],
        message: str,
        nominated_node: str,
    ) -> None:
        self._statuses.report_failure(pod, reason, message, nominated_node)
        self._events.record(pod, events.FAILED, message)

    def clear_nomination(self, pod: Pod) -> None:
        self._statuses.clear_nomination(pod)

    @property
    def congested(self) -> bool:
        if self._client.limit.waiting >= _MAX_HELD_BACK:
            return True
        starts = [at for _, at in self._binding.copy().values()][-_MAX_BINDINGS:]
        return len(starts) == _MAX_BINDINGS and time.monotonic() - starts[0] < _SLOW_SECONDS

    def close(self) -> None:
        deadline = time.monotonic() + CLOSE_SECONDS
        self._statuses.close(CLOSE_SECONDS)
        self._events.close(max(0, deadline - time.monotonic()))
        self._closed = True

    def _settle(self, pod: Pod, node: str, doubt: ClusterError) -> None:
        """Returns if the pod is on the node, and raises once it is known that it will not be.

        To see the pod unbound proves nothing while the first request may still be on its way, so
        the binding is sent again: only one of them can take effect. Meanwhile the room stays held.
        """
        backoff, resends = Backoff(0.1, 2), 0
        harmless_from = time.monotonic() + TIMEOUT_SECONDS
        while True:
            asked_at = time.monotonic()
            try:
                found = self._inquirer.read(path_of(pod), pod.metadata.uid)
            except ClusterError:
                pass
            else:
                if _is_on(found, pod, node):
                    return
                if asked_at > harmless_from:
                    raise doubt
                if resends < _RESENDS:
                    resends += 1
                    with suppress(ClusterError):
                        _send_binding(self._resender, pod, node)
                        return
                    harmless_from = time.monotonic() + TIMEOUT_SECONDS
            try:
                self._client.pause(backoff.next_seconds())
            except NotAllowedError as error:
                raise ClusterError(f"the pod may or may not be bound: {doubt}; {error}") from None


def _send_binding(client: Client, pod: Pod, node: str) -> None:
    binding = {
        "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.metadata.uid},
        "target": {"kind": "Node", "name": node},
    }
    client.send("POST", f"{path_of(pod)}/binding", binding)


def _is_on(found: Manifest | None, pod: Pod, node: str) -> bool:
    """False if the pod is on no node yet. Raises if it can never be on this one."""
    if found is None:
        raise ClusterError(f"pod {pod.key} was deleted")
    actual: str = found["spec"].get("nodeName", "")
    if actual not in ("", node):
        raise ClusterError(f'pod {pod.name} is already assigned to node "{actual}"')
    return actual == node
