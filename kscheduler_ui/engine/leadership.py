"""Leader election on a database row, so that one engine at a time records a cluster."""

import os
import secrets
import socket

import msgspec
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from kscheduler_ui.clusters.models import ENGINE_TIMEOUT, EngineState
from scheduler_core.live.status import Status


class LeadershipLostError(Exception):
    """Another engine has taken over."""


class Leadership:
    """Times are the database's, since the engines' clocks may differ."""

    def __init__(self, cluster_id: int) -> None:
        self._cluster_id = cluster_id
        self._identity = f"{_host()} {os.getpid()} {secrets.token_hex(3)}"

    def claim(self) -> bool:
        row = EngineState.objects.filter(cluster_id=self._cluster_id)
        dead = filter(_has_died_here, row.values_list("holder", flat=True))
        row = row.filter(
            Q(holder__in=["", self._identity, *dead]) | Q(seen__lt=Now() - ENGINE_TIMEOUT)
        )
        return bool(row.update(holder=self._identity, seen=Now(), status={}))

    def confirm(self) -> None:
        """Call it inside any transaction that writes history. Raises SupersededError."""
        if not self._held().update(seen=Now()):
            raise LeadershipLostError

    def report(self, status: Status, metrics: bytes = b"") -> None:
        """Raises SupersededError."""
        facts = {"status": msgspec.to_builtins(status), "metrics": metrics.decode()}
        if not self._held().update(seen=Now(), **facts):
            raise LeadershipLostError

    def holds(self) -> bool:
        return self._held().exists()

    def release(self) -> None:
        self._held().update(holder="")

    def _held(self) -> QuerySet[EngineState]:
        return EngineState.objects.filter(cluster_id=self._cluster_id, holder=self._identity)


def _host() -> str:
    return socket.gethostname()[:60]


def _has_died_here(holder: str) -> bool:
    """Lets a restarted engine take over at once. A mistake is safe: the old one cannot write."""
    host, _, rest = holder.partition(" ")
    if host != _host() or os.name != "posix":
        return False
    try:
        os.kill(int(rest.partition(" ")[0]), 0)
    except (OSError, ValueError) as error:
        return isinstance(error, ProcessLookupError)
    return False
