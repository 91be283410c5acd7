import asyncio
import logging
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.db import Error
from django.http import QueryDict

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.common.service_monitor import DATABASE_DOWN, service_monitor
from kscheduler_ui.stream.access import comes_from_our_page, is_signed_in
from kscheduler_ui.stream.lookups import reading
from kscheduler_ui.stream.news import group_of, lookups, relay
from kscheduler_ui.stream.reader import Message, Reader

logger = logging.getLogger(__name__)

SIGNED_OUT = 4401
_SERVER_ERROR = 4500
_STATUS_SECONDS = 1
_REDRAW_SECONDS = 0.25
# Nobody can read a list that is replaced so fast, and drawing it takes time from scheduling.
_CROWDED_REDRAW_SECONDS = 0.5


class DecisionStream(AsyncJsonWebsocketConsumer):
    """docs/stream.md describes the messages."""

    _pump: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        cluster = None
        with suppress(Error):
            if DATABASE_DOWN not in service_monitor.troubles:
                cluster = await reading(self._admit)()
        if cluster is None:
            await self.close()
            return
        self._cluster_id, self._news = cluster.pk, asyncio.Event()
        await self.channel_layer.group_add(group_of(cluster.pk), self.channel_name)
        await self.accept()
        relay.join(cluster.pk)
        reader = Reader(cluster, QueryDict(self.scope["query_string"]))
        self._pump = asyncio.create_task(self._keep_sending(reader))

    async def disconnect(self, code: int) -> None:
        if self._pump:
            self._pump.cancel()
            relay.leave(self._cluster_id)
            await self.channel_layer.group_discard(group_of(self._cluster_id), self.channel_name)

    async def receive(self, *_: Any, **__: Any) -> None:
        """Clients have nothing to say."""

    async def dispatch(self, message: dict[str, Any]) -> None:
        """Channels would go to the database's thread before each piece of news, to tidy up."""
        if message["type"] == "news":
            self._news.set()
        else:
            await super().dispatch(message)

    def _admit(self) -> Cluster | None:
        if not (comes_from_our_page(self.scope) and is_signed_in(self.scope)):
            return None
        return Cluster.objects.filter(slug=self.scope["url_route"]["kwargs"]["slug"]).first()

    async def _keep_sending(self, reader: Reader) -> None:
        try:
            await self._send_while_signed_in(reader)
            await self.close(SIGNED_OUT)
        except OSError:
            pass  # The client has gone.
        except Error:
            await self.close(_SERVER_ERROR)  # Pages and the log tell of the database.
        except Exception:
            logger.exception("a stream failed")
            await self.close(_SERVER_ERROR)

    async def _send_while_signed_in(self, reader: Reader) -> None:
        next_status, last, crowded = 0.0, reader.start, False
        while True:
            if monotonic() >= next_status:
                if (status := await reading(self._status)(reader)) is None:
                    return
                await self.send_json(status)
                next_status = monotonic() + _STATUS_SECONDS
            self._news.clear()
            if reader.form != "status":
                read = partial(reader.batch_after, last)
                text, last, more, crowded = await lookups.shared((reader.question, last), read)
                if text:
                    await self.send(text)
                if more:
                    continue
            if reader.form != "json":
                # All pages wake together, so that the markup is made once.
                period = _CROWDED_REDRAW_SECONDS if crowded else _REDRAW_SECONDS
                await asyncio.sleep(period - monotonic() % period)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), next_status - monotonic())

    def _status(self, reader: Reader) -> Message | None:
        return reader.status() if is_signed_in(self.scope) else None
