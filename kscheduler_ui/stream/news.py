"""Telling a cluster's sockets that the database has something new.

The news carries nothing. Each socket reads on from its own place, so a burst is coalesced, a slow
reader delays nobody else, and lost news is made up for: a socket also looks once a second.
"""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import Error
from redis import RedisError

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.stream.lookups import Lookups, reading

logger = logging.getLogger(__name__)

SHARED_LAYER, SHARED_GROUP = "shared", "news"

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1
_SILENCE_SECONDS = 60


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
        lookups.forget()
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
                await _tell(cluster_id)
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
                    news = await asyncio.wait_for(shared.receive(channel), _SILENCE_SECONDS)
                    await _tell(news["cluster"])
        except (RedisError, OSError) as error:
            if not failing:
                logger.warning("Redis cannot be reached, so streams lag by a second: %s", error)
            failing = True
            await asyncio.sleep(_RETRY_SECONDS)
        with suppress(RedisError, OSError):
            await shared.flush()


async def _tell(cluster_id: int) -> None:
    layer = get_channel_layer()
    assert layer is not None
    lookups.forget()
    await layer.group_send(group_of(cluster_id), {"type": "news"})


@reading
def _newest(cluster_ids: list[int]) -> set[tuple[int, int]]:
    return set(Cluster.objects.filter(pk__in=cluster_ids).values_list("pk", "last_decision"))


relay = Relay()
lookups = Lookups()
