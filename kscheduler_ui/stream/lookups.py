"""Sockets that want the same thing at the same time share one reading of the database."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from channels.db import database_sync_to_async
from django.conf import settings

from kscheduler_ui.stream.reader import Batch

P = ParamSpec("P")
T = TypeVar("T")


def reading(read: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """A pooled connection goes back each time. SQLite's stays, as a new one parses the schema."""
    return database_sync_to_async(read) if settings.DEPLOYED else sync_to_async(read)


_MAX_KEPT = 64


class Lookups:
    """For the event loop. Call `forget` before passing news on, so none is missed by joining."""

    def __init__(self) -> None:
        self._begun: dict[Hashable, asyncio.Task[Batch]] = {}

    def forget(self) -> None:
        self._begun.clear()

    async def shared(self, key: Hashable, read: Callable[[], Batch]) -> Batch:
        if key not in self._begun:
            if len(self._begun) >= _MAX_KEPT:
                self.forget()
            self._begun[key] = asyncio.create_task(reading(read)())
            self._begun[key].add_done_callback(partial(self._ended, key))
        # A socket that closes must not take the others' answer with it.
        return await asyncio.shield(self._begun[key])

    def _ended(self, key: Hashable, task: asyncio.Task[Batch]) -> None:
        """Decisions stay true. That there are none does not, and news of them may get lost."""
        lasting = not task.cancelled() and not task.exception() and task.result().text
        if not lasting and self._begun.get(key) is task:
            del self._begun[key]
