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
    leaves_doubt,
    path_of,
)
from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.devices import ClaimUpdate
from scheduler_core.cluster.pacing import Backoff, RateLimit
from scheduler_core.cluster.statuses import Statuses
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.pod import Pod

DEFAULT_QPS = 50
DEFAULT_BURST = 100
CLOSE_SECONDS = 5.0
_RESENDS = 3
_MOST_HELD_BACK = 8
# With a burst on top, more than this only lengthens the API server's own queues.
_MOST_BINDINGS = 16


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
        self._binding: set[str] = set()

        def client() -> Client:
            return Client(
                connection, lambda: not self._closed and may_write(), RateLimit(qps, burst)
            )

        self._client = client()
        self._statuses = Statuses(self._client)
        # These have limits of their own, so that no number of them holds a binding back.
        self._events = events.Events(client(), instance or socket.gethostname())
        self._poller = client()
        # What became of a lost binding may be asked even after the right to write has gone.
        self._inquirer = Client(connection, lambda: True, RateLimit(0, 0))

    def bind(self, pod: Pod, node: str) -> None:
        self._binding.add(pod.metadata.uid)
        try:
            self._send_binding(pod, node)
        except ClusterError as error:
            if not leaves_doubt(error):
                raise
            self._settle(pod, node, error)
        finally:
            self._binding.discard(pod.metadata.uid)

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
        held_back = self._client.limit.waiting
        return held_back >= _MOST_HELD_BACK or len(self._binding) >= _MOST_BINDINGS

    def close(self) -> None:
        deadline = time.monotonic() + CLOSE_SECONDS
        self._statuses.close(CLOSE_SECONDS)
        self._events.close(max(0, deadline - time.monotonic()))
        self._closed = True

    def _send_binding(self, pod: Pod, node: str) -> None:
        binding = {
            "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.metadata.uid},
            "target": {"kind": "Node", "name": node},
        }
        self._client.send("POST", f"{path_of(pod)}/binding", binding)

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
                        self._send_binding(pod, node)
                        return
                    harmless_from = time.monotonic() + TIMEOUT_SECONDS
            try:
                self._client.pause(backoff.next_seconds())
            except NotAllowedError as error:
                raise ClusterError(f"the pod may or may not be bound: {doubt}; {error}") from None


def _is_on(found: Manifest | None, pod: Pod, node: str) -> bool:
    """False if the pod is on no node yet. Raises if it can never be on this one."""
    if found is None:
        raise ClusterError(f"pod {pod.key} was deleted")
    actual: str = found["spec"].get("nodeName", "")
    if actual not in ("", node):
        raise ClusterError(f'pod {pod.name} is already assigned to node "{actual}"')
    return actual == node
