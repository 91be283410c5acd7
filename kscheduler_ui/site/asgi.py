"""The application that uvicorn serves."""

from channels.routing import ProtocolTypeRouter
from django.conf import settings
from django.core.asgi import get_asgi_application

from kscheduler_ui.common.startup import prepare
from kscheduler_ui.site.middleware import limit_bodies, under_prefix

prepare()
_pages = limit_bodies(get_asgi_application())

from kscheduler_ui.stream import consumers  # noqa: E402 (its models need Django set up)

if settings.DEPLOYED:
    from kscheduler_ui.deployed.postgres import pool_connections

    pool_connections()

application = under_prefix(ProtocolTypeRouter({"http": _pages, "websocket": consumers.application}))
