from typing import Any

from channels.routing import URLRouter
from channels.sessions import SessionMiddlewareStack
from django.urls import re_path

from kscheduler_ui.stream.consumers import DecisionStream


async def _refuse(scope: Any, receive: Any, send: Any) -> None:
    await send({"type": "websocket.close"})


ROUTES: list[Any] = [
    re_path(r"^clusters/(?P<slug>[-\w]+)/stream/$", DecisionStream.as_asgi(), name="stream"),  # type: ignore[arg-type]
    re_path("", _refuse),  # type: ignore[arg-type]
]

application = SessionMiddlewareStack(URLRouter(ROUTES))
