"""The engine's end of the news, in the deployed shape."""

import asyncio
import logging
from functools import partial
from threading import Event, Thread
from typing import Any

from channels.layers import get_channel_layer
from django.db import transaction
from django.db.models.signals import post_save
from redis import RedisError

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.stream.news import SHARED_GROUP, SHARED_LAYER

logger = logging.getLogger(__name__)


def publish_news() -> None:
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
                        news = {"type": "news", "cluster": self._marked.pop()}
                        runner.run(layer.group_send(SHARED_GROUP, news))
                except (RedisError, OSError) as error:
                    if not failing:
                        logger.warning("news cannot be published on Redis: %s", error)
                    failing = True
                else:
                    failing = False

    def _mark(self, cluster_id: int) -> None:
        self._marked.add(cluster_id)
        self._woken.set()
