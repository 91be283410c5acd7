"""Refusing an oversized request by its headers. Django would store all of it first."""

import json
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

from django.conf import settings

Application = Callable[[Any, Any, Any], Awaitable[None]]


def limit_bodies(application: Application) -> Application:
    async def handle(scope: Any, receive: Any, send: Any) -> None:
        refusal = _refusal(dict(scope["headers"])) if scope["type"] == "http" else None
        if refusal is None:
            await application(scope, receive, send)
            return
        status, text = refusal
        kind = b"text/plain; charset=utf-8"
        if scope["path"].startswith(f"{settings.PATH_PREFIX}/api/"):
            kind, text = b"application/json", json.dumps({"detail": text.strip()})
        headers = [(b"content-type", kind), (b"connection", b"close")]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": text.encode()})

    return handle


def _refusal(headers: dict[bytes, bytes]) -> tuple[int, str] | None:
    if b"transfer-encoding" in headers:
        return HTTPStatus.LENGTH_REQUIRED, "A request with a body needs a Content-Length.\n"
    if int(headers.get(b"content-length", 0)) > settings.MAX_UPLOAD_BYTES:
        return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, (
            f"An upload may have {settings.MAX_UPLOAD_BYTES // 2**20:,} MB. Compress the dump, "
            "import it with `kscheduler serve -f`, or raise KSCHEDULER_MAX_UPLOAD_MB.\n"
        )
    return None
