"""Serving under a path prefix, whether or not the proxy takes it off."""

from typing import Any

from django.conf import settings
from django.urls import set_script_prefix

from kscheduler_ui.web.body_limit import Application


def under_prefix(application: Application) -> Application:
    async def handle(scope: Any, receive: Any, send: Any) -> None:
        prefix, path = settings.PATH_PREFIX, scope["path"]
        rest = path.removeprefix(prefix) if f"{path}/".startswith(f"{prefix}/") else path
        set_script_prefix(prefix)  # Django does this for pages, but not for sockets.
        await application(
            scope | {"root_path": prefix, "path": prefix + (rest or "/")}, receive, send
        )

    return handle if settings.PATH_PREFIX else application
