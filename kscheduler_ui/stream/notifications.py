"""Notifying a cluster's sockets that the database has new decisions.

A notification has no payload. Each socket reads on from its own position, so a burst is coalesced
and a slow reader delays nobody else. A socket also polls once a second, in case one is lost.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from functools import partial
from threading import Event, Thread
from typing import Any, ParamSpec, TypeVar

from asgiref.sync import sync_to_async
from channels.db import database_sync_to_async
from channels.layers import get_channel_layer
from django.conf import settings
from django.db import Error, transaction
from django.db.models.signals import post_save
from redis import RedisError

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.stream.subscription import Batch

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

SHARED_LAYER, SHARED_GROUP = "shared", "news"

_MAX_KEPT = 64
_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1
_RESUBSCRIBE_SECONDS = 60


def database_async(read: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """A pooled connection goes back each time. SQLite's stays, as a new one parses the schema."""
    return database_sync_to_async(read) if settings.DEPLOYED else sync_to_async(read)


class SharedReads:
    """Sockets that want the same batch at once share one query. Use it on the event loop.

    Call `forget` before notifying, or a socket could join a query that began too early.
    """

    def __init__(self) -> None:
        self._begun: dict[Hashable, asyncio.Task[Batch]] = {}

    def forget(self) -> None:
        self._begun.clear()

    async def shared(self, key: Hashable, read: Callable[[], Batch]) -> Batch:
        if key not in self._begun:
            if len(self._begun) >= _MAX_KEPT:
                self.forget()
            self._begun[key] = asyncio.create_task(database_async(read)())
            self._begun[key].add_done_callback(partial(self._ended, key))
        # A socket that closes must not take the others' answer with it.
        return await asyncio.shield(self._begun[key])

    def _ended(self, key: Hashable, task: asyncio.Task[Batch]) -> None:
        """An empty result is not cached: it can go stale, and the notification may get lost."""
        lasting = not task.cancelled() and not task.exception() and task.result().text
        if not lasting and self._begun.get(key) is task:
            del self._begun[key]


def group_of(cluster_id: int) -> str:
    return f"cluster.{cluster_id}"


class Relay:
    """The in-memory layer does not reach the engine's process, so one task here speaks for it.

    That task listens on Redis in the deployed shape, and otherwise polls the database.
    """

    def __init__(self) -> None:
        self._listeners: Counter[int] = Counter()
        self._task: asyncio.Task[None] | None = None

    def join(self, cluster_id: int) -> None:
        self._listeners[cluster_id] += 1
        if self._task is None:
            self._task = asyncio.create_task(_listen() if settings.DEPLOYED else self._poll())

    def leave(self, cluster_id: int) -> None:
        self._listeners -= Counter([cluster_id])
        shared_reads.forget()
        # Listening costs nothing, so it goes on.
        if self._task and not self._listeners and not settings.DEPLOYED:
            self._task.cancel()
            self._task = None

    async def _poll(self) -> None:
        known: set[tuple[int, int]] = set()
        while True:
            try:
                newest = await _newest(list(self._listeners))
            except Error as error:
                logger.warning("the database cannot be read: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            for cluster_id, _ in newest - known:
                await _notify(cluster_id)
            known = newest
            await asyncio.sleep(_POLL_SECONDS)


async def _listen() -> None:
    shared: Any = get_channel_layer(SHARED_LAYER)
    failing = False
    while True:
        try:
            channel = await shared.new_channel()
            await shared.group_add(SHARED_GROUP, channel)
            failing = False
            # A dead connection is silent too, so after a silence it subscribes afresh.
            with suppress(TimeoutError):
                while True:
                    message = await asyncio.wait_for(shared.receive(channel), _RESUBSCRIBE_SECONDS)
                    await _notify(message["cluster"])
        except (RedisError, OSError) as error:
            if not failing:
                logger.warning("Redis cannot be reached, so streams lag by a second: %s", error)
            failing = True
            await asyncio.sleep(_RETRY_SECONDS)
        with suppress(RedisError, OSError):
            await shared.flush()


async def _notify(cluster_id: int) -> None:
    layer = get_channel_layer()
    assert layer is not None
    shared_reads.forget()
    await layer.group_send(group_of(cluster_id), {"type": "news"})


@database_async
def _newest(cluster_ids: list[int]) -> set[tuple[int, int]]:
    return set(Cluster.objects.filter(pk__in=cluster_ids).values_list("pk", "last_decision"))


relay = Relay()
shared_reads = SharedReads()


def start_publishing() -> None:
    """From now on, say on Redis when this process has stored decisions."""
    publisher = _Publisher()
    post_save.connect(publisher.saved, sender=Cluster, weak=False)
    Thread(target=publisher.run, name="news", daemon=True).start()


class _Publisher:
    """The recorder only leaves a mark, so it never waits for Redis, and nothing piles up."""

    def __init__(self) -> None:
        self._marked: set[int] = set()
        self._woken = Event()

    def saved(self, instance: Cluster, **_: Any) -> None:
        """Numbering decisions saves the cluster's row."""
        transaction.on_commit(partial(self._mark, instance.pk))

    def run(self) -> None:
        layer, failing = get_channel_layer(SHARED_LAYER), False
        assert layer is not None
        with asyncio.Runner() as runner:
            while self._woken.wait():
                self._woken.clear()
                try:
                    while self._marked:
                        message = {"type": "news", "cluster": self._marked.pop()}
                        runner.run(layer.group_send(SHARED_GROUP, message))
                except (RedisError, OSError) as error:
                    if not failing:
                        logger.warning("news cannot be published on Redis: %s", error)
                    failing = True
                else:
                    failing = False

    def _mark(self, cluster_id: int) -> None:
        self._marked.add(cluster_id)
        self._woken.set()
