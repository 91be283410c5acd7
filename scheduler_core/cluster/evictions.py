"""A client for the Eviction API, which turns each response into an outcome."""

import socket
import time
from collections.abc import Collection
from contextlib import suppress
from http import HTTPStatus

from scheduler_core.cluster import event_recorder
from scheduler_core.cluster.client import (
    TIMEOUT_SECONDS,
    Client,
    eviction_of,
    may_have_succeeded,
    path_of,
)
from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.interfaces import EvictionResponse
from scheduler_core.cluster.rate_limit import Backoff, Guard, RateLimiter
from scheduler_core.cluster.rbac import missing_eviction_permissions
from scheduler_core.cluster.writer import CLOSE_SECONDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed

_REMEDY = "The files deploy/rbac-observe.yaml and deploy/rbac-evict.yaml grant what is needed."
_PDB_CAUSE = "DisruptionBudget"
_RETRY_SECONDS = 2
_MAX_NAMED = 10


class ApiEvictionClient:
    """The `EvictionClient` for a real cluster."""

    def __init__(self, connection: Connection, lease_namespace: str) -> None:
        self._connection = connection
        self._lease_namespace = lease_namespace
        self._reader = Client(connection, lambda: True, RateLimiter(0, 0))
        self._recorder: event_recorder.EventRecorder | None = None

    def check_rbac(self, namespaces: Collection[str]) -> str:
        try:
            missing = missing_eviction_permissions(
                self._connection, self._lease_namespace, namespaces
            )
        except ClusterError as error:
            return f"Cannot use the cluster at {self._connection.server}: {error}."
        return f"This account may not {listed(missing, _MAX_NAMED, 'or')}. {_REMEDY}" * bool(
            missing
        )

    def evict(
        self, pod: Pod, grace_seconds: int | None, note: str, guard: Guard
    ) -> EvictionResponse:
        response = self._request(pod, grace_seconds, guard)
        if response.outcome == "unknown":
            response = self._resolve_unknown(pod, grace_seconds, guard, response)
        if response.outcome == "evicted":
            if self._recorder is None:
                self._recorder = event_recorder.EventRecorder(
                    self._reader, socket.gethostname(), "kscheduler"
                )
            self._recorder.record(pod, event_recorder.REBALANCED, note)
        return response

    def close(self) -> None:
        if self._recorder:
            self._recorder.close(CLOSE_SECONDS)

    def _request(self, pod: Pod, grace_seconds: int | None, guard: Guard) -> EvictionResponse:
        def may_write() -> bool:
            guard()
            return True

        eviction = eviction_of(pod, grace_seconds)
        client = Client(self._connection, may_write, RateLimiter(0, 0))
        try:
            # The move must be checked again after any wait, so the caller handles a 429.
            client.send("POST", f"{path_of(pod)}/eviction", eviction, wait_if_busy=False)
        except ApiError as error:
            return self._interpret(pod, error)
        except ClusterError as error:
            message = f"The API server did not answer: {error}."
            return EvictionResponse(
                "unknown" if may_have_succeeded(error) else "later", message, _RETRY_SECONDS
            )
        return EvictionResponse("evicted")

    def _interpret(self, pod: Pod, error: ApiError) -> EvictionResponse:
        status = error.status
        message = " ".join(
            map(_sentence, filter(None, (error.message, error.causes.get(_PDB_CAUSE))))
        )
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            # A conflict can also be on the PDB's status, with the pod still there.
            still_there = self._is_terminating(pod) is False
            return (
                EvictionResponse("later", message, _RETRY_SECONDS)
                if still_there
                else EvictionResponse("gone")
            )
        if status == HTTPStatus.TOO_MANY_REQUESTS and error.retry_after_seconds is not None:
            # A busy server sends Retry-After, and so does a PDB whose status is not synced yet. A
            # PDB that allows no more disruptions does not.
            why = error.causes.get(_PDB_CAUSE, "The API server is busy")
            return EvictionResponse("later", _sentence(why), error.retry_after_seconds)
        if status == HTTPStatus.UNAUTHORIZED:
            return EvictionResponse(
                "failed", f"The API server no longer accepts these credentials: {message}"
            )
        if status == HTTPStatus.FORBIDDEN and "cannot create resource" in message:
            return EvictionResponse("failed", f"This account may not evict: {message} {_REMEDY}")
        if status < 500 or "more than one PodDisruptionBudget" in message:
            return EvictionResponse("refused", message)
        return EvictionResponse("unknown" if may_have_succeeded(error) else "failed", message)

    def _resolve_unknown(
        self, pod: Pod, grace_seconds: int | None, guard: Guard, unknown: EvictionResponse
    ) -> EvictionResponse:
        """Finds out whether an eviction with no response took effect.

        A pod that is still there proves nothing while the request may be in flight, so the eviction
        is sent once more. Both requests name the UID, and a pod can be deleted only once.
        """
        backoff, resent = Backoff(0.1, 2), False
        in_flight_until = time.monotonic() + TIMEOUT_SECONDS
        while (asked_at := time.monotonic()) < in_flight_until + TIMEOUT_SECONDS:
            terminating = self._is_terminating(pod)
            if terminating:
                return EvictionResponse("evicted")
            if terminating is False and asked_at > in_flight_until:
                return EvictionResponse("later", unknown.message)
            if terminating is False and not resent:
                resent = True
                # The guard's error must wait until the outcome of the first request is known.
                with suppress(Exception):
                    if self._request(pod, grace_seconds, guard).outcome == "evicted":
                        return EvictionResponse("evicted")
                    in_flight_until = time.monotonic() + TIMEOUT_SECONDS
            time.sleep(backoff.next_seconds())
        return unknown

    def _is_terminating(self, pod: Pod) -> bool | None:
        """Whether the pod is terminating or gone. None if it cannot be read."""
        try:
            found = self._reader.read(path_of(pod), pod.metadata.uid)
        except ClusterError:
            return None
        return found is None or "deletionTimestamp" in found["metadata"]


def _sentence(message: str) -> str:
    return message.strip().removesuffix(".") + "."
