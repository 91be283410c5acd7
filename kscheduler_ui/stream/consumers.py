import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from channels.generic.websocket import AsyncJsonWebsocketConsumer
from channels.routing import URLRouter
from channels.sessions import SessionMiddlewareStack
from django.conf import settings
from django.contrib.auth import get_user
from django.db import Error
from django.http import HttpRequest, QueryDict
from django.http.request import split_domain_port, validate_host
from django.urls import re_path

from kscheduler_ui.accounts.tokens import user_of_token
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.common.roles import role_of
from kscheduler_ui.common.service_monitor import DATABASE_DOWN, service_monitor
from kscheduler_ui.stream.notifications import database_async, group_of, relay, shared_reads
from kscheduler_ui.stream.subscription import Message, Subscription

logger = logging.getLogger(__name__)

SIGNED_OUT = 4401
_SERVER_ERROR = 4500
_STATUS_SECONDS = 1
_REDRAW_SECONDS = 0.25
# Nobody can read a list that is replaced so fast, and drawing it takes time from scheduling.
_CROWDED_REDRAW_SECONDS = 0.5


def is_same_origin(scope: Mapping[str, Any]) -> bool:
    """Browsers apply no same-origin rule to sockets. A script sends no Origin, and is let in."""
    headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
    host, origin = headers.get(b"host", ""), headers.get(b"origin")
    if not validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS):
        return False
    try:
        return origin is None or urlsplit(origin).netloc.lower() == host.lower()
    except ValueError:
        return False


def is_signed_in(scope: Mapping[str, Any]) -> bool:
    """Asks the database afresh, so that signing out or revoking a token ends a socket too."""
    authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return bool(role_of(user_of_token(token.strip())))
    request, session = HttpRequest(), scope["session"]
    request.session = session.__class__(session.session_key)
    return bool(role_of(get_user(request)))


class DecisionStream(AsyncJsonWebsocketConsumer):
    """docs/stream.md describes the messages."""

    _sender: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        cluster = None
        with suppress(Error):
            if DATABASE_DOWN not in service_monitor.troubles:
                cluster = await database_async(self._admit)()
        if cluster is None:
            await self.close()
            return
        self._cluster_id, self._notified = cluster.pk, asyncio.Event()
        await self.channel_layer.group_add(group_of(cluster.pk), self.channel_name)
        await self.accept()
        relay.join(cluster.pk)
        subscription = Subscription(cluster, QueryDict(self.scope["query_string"]))
        self._sender = asyncio.create_task(self._keep_sending(subscription))

    async def disconnect(self, code: int) -> None:
        if self._sender:
            self._sender.cancel()
            relay.leave(self._cluster_id)
            await self.channel_layer.group_discard(group_of(self._cluster_id), self.channel_name)

    async def receive(self, *_: Any, **__: Any) -> None:
        """Clients have nothing to say."""

    async def dispatch(self, message: dict[str, Any]) -> None:
        """Channels would go to the database's thread before each notification, to tidy up."""
        if message["type"] == "news":
            self._notified.set()
        else:
            await super().dispatch(message)

    def _admit(self) -> Cluster | None:
        if not (is_same_origin(self.scope) and is_signed_in(self.scope)):
            return None
        return Cluster.objects.filter(slug=self.scope["url_route"]["kwargs"]["slug"]).first()

    async def _keep_sending(self, subscription: Subscription) -> None:
        try:
            await self._send_while_signed_in(subscription)
            await self.close(SIGNED_OUT)
        except OSError:
            pass  # The client has gone.
        except Error:
            await self.close(_SERVER_ERROR)  # Pages and the log tell of the database.
        except Exception:
            logger.exception("a stream failed")
            await self.close(_SERVER_ERROR)

    async def _send_while_signed_in(self, subscription: Subscription) -> None:
        next_status, last, crowded = 0.0, subscription.start, False
        while True:
            if monotonic() >= next_status:
                if (status := await database_async(self._status)(subscription)) is None:
                    return
                await self.send_json(status)
                next_status = monotonic() + _STATUS_SECONDS
            self._notified.clear()
            if subscription.format != "status":
                read = partial(subscription.batch_after, last)
                text, last, more, crowded = await shared_reads.shared(
                    (subscription.key, last), read
                )
                if text:
                    await self.send(text)
                if more:
                    continue
            if subscription.format != "json":
                # All pages wake together, so that the markup is made once.
                period = _CROWDED_REDRAW_SECONDS if crowded else _REDRAW_SECONDS
                await asyncio.sleep(period - monotonic() % period)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._notified.wait(), next_status - monotonic())

    def _status(self, subscription: Subscription) -> Message | None:
        return subscription.status() if is_signed_in(self.scope) else None


async def _refuse(scope: Any, receive: Any, send: Any) -> None:
    await send({"type": "websocket.close"})


ROUTES: list[Any] = [
    re_path(r"^clusters/(?P<slug>[-\w]+)/stream/$", DecisionStream.as_asgi(), name="stream"),  # type: ignore[arg-type]
    re_path("", _refuse),  # type: ignore[arg-type]
]

application = SessionMiddlewareStack(URLRouter(ROUTES))
