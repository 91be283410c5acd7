"""DATABASE_URL and REDIS_URL, checked. No error here quotes them: they hold passwords."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from kscheduler_ui.common import environment

_MIN_KEY_LENGTH = 32
# Without these, a server that vanishes holds a thread for a quarter of an hour or more.
_TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}


@dataclass(frozen=True)
class Services:
    database: dict[str, Any] = field(repr=False)
    redis_url: str = field(repr=False)


def from_environment(secret_key: str) -> Services | None:
    """None in the embedded shape. Raises ImproperlyConfigured."""
    database_url, redis_url = environment.secret("DATABASE_URL"), environment.secret("REDIS_URL")
    if not (database_url or redis_url):
        return None
    if not (database_url and redis_url):
        given, missing = ("DATABASE_URL", "REDIS_URL")[:: 1 if database_url else -1]
        raise ImproperlyConfigured(
            f"{given} is set and {missing} is not. Set both for PostgreSQL and Redis, "
            f"or unset {given} for the embedded store."
        )
    _check("DATABASE_URL", database_url, "postgresql://USER:PASSWORD@HOST:5432/NAME", "postgres")
    _check("REDIS_URL", redis_url, "redis://:PASSWORD@HOST:6379/0", "rediss")
    database = dict(dj_database_url.parse(database_url, conn_health_checks=True))
    if not database["NAME"]:
        raise ImproperlyConfigured("DATABASE_URL names no database: end it with /NAME")
    if (number := urlsplit(redis_url).path.strip("/")) and not number.isdecimal():
        raise ImproperlyConfigured("REDIS_URL must end with a database's number, such as /0")
    if len(secret_key) < _MIN_KEY_LENGTH:
        raise ImproperlyConfigured(
            f"with DATABASE_URL, all processes must share a key of {_MIN_KEY_LENGTH} characters or "
            "more. Set KSCHEDULER_SECRET_KEY or KSCHEDULER_SECRET_KEY_FILE; "
            "`openssl rand -hex 32` makes one."
        )
    options: Any = database.get("OPTIONS", {})
    return Services(database | {"OPTIONS": _TIMEOUTS | options}, redis_url)


def _check(name: str, url: str, example: str, other_scheme: str) -> None:
    try:
        parts = urlsplit(url)
        # A stray / ? or # in a password would make the rest of it a host or a path, to be logged.
        whole = parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment
        usable = whole and parts.scheme in (urlsplit(example).scheme, other_scheme)
    except ValueError:
        usable = False
    if not usable:
        raise ImproperlyConfigured(
            f"{name} must look like {example}. Percent-encode any / ? # [ ] or @ in the password."
        )
