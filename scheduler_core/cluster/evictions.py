"""The Eviction API, and what each of its answers means."""

import socket
import time
from collections.abc import Collection
from contextlib import suppress
from http import HTTPStatus

from scheduler_core.cluster import events
from scheduler_core.cluster.client import (
    TIMEOUT_SECONDS,
    Client,
    eviction_of,
    leaves_doubt,
    path_of,
)
from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.interfaces import EvictionResponse
from scheduler_core.cluster.rate_limit import Backoff, Guard, RateLimit
from scheduler_core.cluster.rbac import missing_eviction_rights
from scheduler_core.cluster.writer import CLOSE_SECONDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed

_REMEDY = "The files deploy/rbac-observe.yaml and deploy/rbac-evict.yaml grant what is needed."
_BUDGET = "DisruptionBudget"
_SOON_SECONDS = 2
_MAX_NAMED = 10


class ApiEvictor:
    """A `ports.Evictor`."""

    def __init__(self, connection: Connection, lease_namespace: str) -> None:
        self._connection = connection
        self._lease_namespace = lease_namespace
        self._reader = Client(connection, lambda: True, RateLimit(0, 0))
        self._events: events.Events | None = None

    def obstacle(self, namespaces: Collection[str]) -> str:
        try:
            missing = missing_eviction_rights(self._connection, self._lease_namespace, namespaces)
        except ClusterError as error:
            return f"Cannot use the cluster at {self._connection.server}: {error}."
        return f"This account may not {listed(missing, _MAX_NAMED, 'or')}. {_REMEDY}" * bool(
            missing
        )

    def evict(
        self, pod: Pod, grace_seconds: int | None, note: str, guard: Guard
    ) -> EvictionResponse:
        answer = self._ask(pod, grace_seconds, guard)
        if answer.outcome == "unknown":
            answer = self._settle(pod, grace_seconds, guard, answer)
        if answer.outcome == "evicted":
            if self._events is None:
                self._events = events.Events(self._reader, socket.gethostname(), "kscheduler")
            self._events.record(pod, events.REBALANCED, note)
        return answer

    def close(self) -> None:
        if self._events:
            self._events.close(CLOSE_SECONDS)

    def _ask(self, pod: Pod, grace_seconds: int | None, guard: Guard) -> EvictionResponse:
        def may_write() -> bool:
            guard()
            return True

        eviction = eviction_of(pod, grace_seconds)
        client = Client(self._connection, may_write, RateLimit(0, 0))
        try:
            # After any wait the move has to be checked again, so waiting is left to the caller.
            client.send("POST", f"{path_of(pod)}/eviction", eviction, wait_if_busy=False)
        except ApiError as error:
            return self._meaning(pod, error)
        except ClusterError as error:
            words = f"The API server did not answer: {error}."
            return EvictionResponse(
                "unknown" if leaves_doubt(error) else "later", words, _SOON_SECONDS
            )
        return EvictionResponse("evicted")

    def _meaning(self, pod: Pod, error: ApiError) -> EvictionResponse:
        status = error.status
        words = " ".join(map(_sentence, filter(None, (error.message, error.causes.get(_BUDGET)))))
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            # A conflict can also be over the budget's status, with the pod still there.
            still_there = self._is_leaving(pod) is False
            return (
                EvictionResponse("later", words, _SOON_SECONDS)
                if still_there
                else EvictionResponse("gone")
            )
        if status == HTTPStatus.TOO_MANY_REQUESTS and error.retry_after_seconds is not None:
            # A busy server names a time, and so does a budget that has yet to be counted.
            # One that is spent names none.
            why = error.causes.get(_BUDGET, "The API server is busy")
            return EvictionResponse("later", _sentence(why), error.retry_after_seconds)
        if status == HTTPStatus.UNAUTHORIZED:
            return EvictionResponse(
                "failed", f"The API server no longer accepts these credentials: {words}"
            )
        if status == HTTPStatus.FORBIDDEN and "cannot create resource" in words:
            return EvictionResponse("failed", f"This account may not evict: {words} {_REMEDY}")
        if status < 500 or "more than one PodDisruptionBudget" in words:
            return EvictionResponse("refused", words)
        return EvictionResponse("unknown" if leaves_doubt(error) else "failed", words)

    def _settle(
        self, pod: Pod, grace_seconds: int | None, guard: Guard, doubt: EvictionResponse
    ) -> EvictionResponse:
        """To see the pod in place proves nothing while the request may still be on its way.

        So it is sent once more. Both name the UID, and a pod can be deleted only once.
        """
        backoff, resent = Backoff(0.1, 2), False
        harmless_from = time.monotonic() + TIMEOUT_SECONDS
        while (asked_at := time.monotonic()) < harmless_from + TIMEOUT_SECONDS:
            leaving = self._is_leaving(pod)
            if leaving:
                return EvictionResponse("evicted")
            if leaving is False and asked_at > harmless_from:
                return EvictionResponse("later", doubt.words)
            if leaving is False and not resent:
                resent = True
                # Whatever the guard raises has to wait until the first request's fate is known.
                with suppress(Exception):
                    if self._ask(pod, grace_seconds, guard).outcome == "evicted":
                        return EvictionResponse("evicted")
                    harmless_from = time.monotonic() + TIMEOUT_SECONDS
            time.sleep(backoff.next_seconds())
        return doubt

    def _is_leaving(self, pod: Pod) -> bool | None:
        """Whether it is terminating or gone. None if the server does not say."""
        try:
            found = self._reader.read(path_of(pod), pod.metadata.uid)
        except ClusterError:
            return None
        return found is None or "deletionTimestamp" in found["metadata"]


def _sentence(words: str) -> str:
    return words.strip().removesuffix(".") + "."
