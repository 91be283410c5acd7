"""The web process's checks of PostgreSQL, Redis, the workers and Celery beat."""

from contextlib import suppress
from functools import cache
from time import monotonic

import psycopg
from django.conf import settings
from django.db import connection
from redis import Redis, RedisError

from kscheduler_ui.common.service_monitor import DATABASE_DOWN

_REDIS_DOWN = (
    "Redis cannot be reached. New what-ifs and plans wait for it, and live pages lag by a second. "
    "Scheduling and history are not affected."
)
# Each role's heartbeat timeout in seconds, and what its absence means.
_ROLES = {
    "worker": (15, "No worker is running, so what-ifs and plans wait."),
    "beat": (30, "Beat is not running, so no scheduled plan starts."),
}


def publish_heartbeat(role: str) -> None:
    """For a worker or beat, every few seconds."""
    with suppress(RedisError):
        _redis().set(_key(role), 1, ex=_ROLES[role][0])


class ServiceChecks:
    def __init__(self) -> None:
        self._database: psycopg.Connection | None = None
        self._redis_since = monotonic()

    def troubles(self) -> list[str]:
        return [DATABASE_DOWN] * (not self._database_is_up()) + self._check_redis()

    def _database_is_up(self) -> bool:
        """On a connection of its own: the pool would wait, and may merely be busy."""
        with suppress(psycopg.Error):
            if self._database and self._database.execute("SELECT 1"):
                return True
        if self._database:
            self._database.close()
        try:
            self._database = psycopg.connect(**connection.get_connection_params(), autocommit=True)
        except psycopg.Error:
            self._database = None
        return self._database is not None

    def _check_redis(self) -> list[str]:
        try:
            absent = [role for role in _ROLES if not _redis().exists(_key(role))]
        except RedisError:
            self._redis_since = monotonic()
            return [_REDIS_DOWN]
        # Redis comes back empty, and the roles need a while to find it.
        waited = monotonic() - self._redis_since
        return [meaning for timeout, meaning in map(_ROLES.__getitem__, absent) if waited > timeout]


@cache
def _redis() -> Redis:
    client: Redis = Redis.from_url(
        settings.CELERY_BROKER_URL, socket_connect_timeout=2, socket_timeout=2, retry=None
    )
    return client


def _key(role: str) -> str:
    return f"kscheduler:present:{role}"
