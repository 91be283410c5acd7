"""Telling a cluster's sockets that the database has something new.

The news carries nothing. Each socket reads on from its own place, so a burst is coalesced, a slow
reader delays nobody else, and lost news is made up for by the next.
"""

import asyncio
import logging
from collections import Counter

from channels.db import database_sync_to_async
from channels.layers import get_channel_layer
from django.db import Error

from kscheduler_ui.clusters.models import Cluster

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


def group_of(cluster_id: int) -> str:
    return f"cluster.{cluster_id}"


class Tailer:
    """The in-memory layer does not reach the engine's process, so one task here polls for it."""

    def __init__(self) -> None:
        self._listeners: Counter[int] = Counter()
        self._task: asyncio.Task[None] | None = None

    def join(self, cluster_id: int) -> None:
        self._listeners[cluster_id] += 1
        if self._task is None:
            self._task = asyncio.create_task(self._poll())

    def leave(self, cluster_id: int) -> None:
        self._listeners -= Counter([cluster_id])
        if self._task and not self._listeners:
            self._task.cancel()
            self._task = None

    async def _poll(self) -> None:
        layer = get_channel_layer()
        known: set[tuple[int, int]] = set()
        assert layer is not None
        while True:
            try:
                newest = await _newest(list(self._listeners))
            except Error as error:
                logger.warning("the database cannot be read: %s", error)
                await asyncio.sleep(1)
                continue
            for cluster_id, _ in newest - known:
                await layer.group_send(group_of(cluster_id), {"type": "news"})
            known = newest
            await asyncio.sleep(_POLL_SECONDS)


@database_sync_to_async
def _newest(cluster_ids: list[int]) -> set[tuple[int, int]]:
    return set(Cluster.objects.filter(pk__in=cluster_ids).values_list("pk", "last_decision"))


tailer = Tailer()
