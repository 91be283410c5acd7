"""A rate-limited API client that checks, just before each request, that it may still write."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec

from scheduler_core.cluster.connection import (
    JSON,
    ApiError,
    ClusterError,
    Connection,
    UnreachableError,
)
from scheduler_core.cluster.lister import group_path
from scheduler_core.cluster.rate_limit import Backoff, RateLimiter, pause
from scheduler_core.model.meta import KubeObject

Manifest = dict[str, Any]

MERGE = "application/merge-patch+json"
STRATEGIC_MERGE = "application/strategic-merge-patch+json"
# The server times out first, so that a request that we gave up on cannot take effect later.
SERVER_TIMEOUT_SECONDS = 10
TIMEOUT_SECONDS = 15
_ATTEMPTS = 8


class NotAllowedError(ClusterError):
    def __init__(self) -> None:
        super().__init__("this scheduler has stopped binding")


class Client:
    def __init__(
        self, connection: Connection, may_write: Callable[[], bool], rate_limiter: RateLimiter
    ) -> None:
        self.rate_limiter = rate_limiter
        self._connection = connection
        self._may_write = may_write

    def check_may_write(self) -> None:
        if not self._may_write():
            raise NotAllowedError

    def pause(self, seconds: float) -> None:
        pause(seconds, self.check_may_write)

    def retry(self, write: Callable[[], None]) -> None:
        """Retries transient errors with backoff, so `write` must be idempotent."""
        backoff = Backoff(0.1, 5)
        for _ in range(_ATTEMPTS - 1):
            try:
                return write()
            except ClusterError as error:
                if not is_transient(error):
                    raise
            self.pause(backoff.next_seconds())
        return write()

    def send(
        self,
        method: str,
        path: str,
        body: Manifest | bytes | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        *,
        wait_if_busy: bool = True,
    ) -> bytes:
        self.pause(self.rate_limiter.reserve())
        return self._connection.request(
            method,
            path,
            {"timeout": f"{SERVER_TIMEOUT_SECONDS}s"},
            msgspec.json.encode(body) if isinstance(body, dict) else body,
            content_type,
            accept=accept,
            timeout_seconds=TIMEOUT_SECONDS,
            guard=self.check_may_write,
            wait_if_busy=wait_if_busy,
        )

    def read(self, path: str, uid: str = "") -> Manifest | None:
        """Gets the full object. Returns None if it is gone or its UID is not `uid`."""
        try:
            found = parse_manifest(self.send("GET", path))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None
        return found if uid in ("", found["metadata"]["uid"]) else None


def path_of(obj: KubeObject, api_version: str = "") -> str:
    scope = f"/namespaces/{obj.namespace}" if obj.namespaced else ""
    return f"{group_path(api_version or obj.api_version)}{scope}/{obj.plural}/{obj.name}"


def eviction_of(pod: KubeObject, grace_seconds: int | None = None) -> Manifest:
    return {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {
            "preconditions": {"uid": pod.metadata.uid},
            "gracePeriodSeconds": grace_seconds,
        },
    }


def parse_manifest(body: bytes) -> Manifest:
    try:
        return msgspec.json.decode(body, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise ClusterError("the answer is not a Kubernetes object") from None


def is_conflict(error: ClusterError) -> bool:
    return isinstance(error, ApiError) and error.status == HTTPStatus.CONFLICT


def is_transient(error: ClusterError) -> bool:
    """Whether the same request may succeed if it is retried."""
    if isinstance(error, ApiError):
        return error.status >= 500 or error.status == HTTPStatus.TOO_MANY_REQUESTS
    return isinstance(error, UnreachableError)


def may_have_succeeded(error: ClusterError) -> bool:
    """Whether the request may have taken effect despite the error."""
    if isinstance(error, ApiError):
        # Admission runs before the write, and reports an unreachable webhook as a 5xx.
        return error.status >= 500 and "failed calling webhook" not in str(error)
    return isinstance(error, UnreachableError) and error.sent


def retry_on_conflict(read_and_write: Callable[[], None]) -> None:
    for _ in range(_ATTEMPTS - 1):
        try:
            return read_and_write()
        except ApiError as error:
            if not is_conflict(error):
                raise
    return read_and_write()
