"""PostgreSQL's connection pool, and replacing the characters that it cannot store."""

import re
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import connection as current
from psycopg import OperationalError
from psycopg.types.json import Jsonb

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def prepare_connection(connection: Any, **_: Any) -> None:
    """Receives `connection_created`."""
    if _with_storable_text not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _with_storable_text)
    if connection.pool:
        _replace_if_dead(connection)
    else:
        # An engine whose machine dies in mid-write would keep the row that its standby needs.
        connection.connection.execute("SET idle_in_transaction_session_timeout = '60s'")


def pool_connections() -> None:
    """For the web process, which would otherwise open one for each request under way.

    The other roles do without: a pool does not survive a fork, and hides why connecting failed.
    """
    current.close()
    current.settings_dict["CONN_HEALTH_CHECKS"] = False
    current.settings_dict["OPTIONS"]["pool"] = {
        "min_size": 1,
        "max_size": settings.DATABASE_CONNECTIONS,
        "timeout": 15,
        "max_idle": 60,
        # It backs off without limit until this is over, and would be slow to see a recovery.
        "reconnect_timeout": 3,
    }


def _replace_if_dead(connection: Any) -> None:
    """After a restart all are dead. The pool's own check would pause ever longer between them."""
    pool = connection.pool
    try:
        pool.check_connection(connection.connection)
    except OperationalError:
        connection.close()
        pool.check()
        connection.connect()


def _with_storable_text(execute: Callable[..., Any], sql: str, values: Any, *rest: Any) -> Any:
    """Text from a cluster, a URL or an upload may hold a NUL, which fails the whole statement."""
    return execute(sql, _storable(values), *rest)


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", value)
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_storable(item) for item in value)
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, Jsonb):
        return Jsonb(_storable(value.obj), value.dumps)
    return value
