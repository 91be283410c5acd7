"""How sockets reach the database, dozens of times a second."""

from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from channels.db import database_sync_to_async
from django.conf import settings

P = ParamSpec("P")
T = TypeVar("T")


def reading(read: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """A pooled connection goes back each time. SQLite's stays, as a new one parses the schema."""
    return database_sync_to_async(read) if settings.DEPLOYED else sync_to_async(read)
