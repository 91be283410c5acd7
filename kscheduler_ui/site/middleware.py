"""Middleware: the limit on bodies, the path prefix, the Content-Security-Policy and sign-in."""

import json
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse, set_script_prefix
from django_htmx.http import HttpResponseClientRedirect

from kscheduler_ui.common.http import Handler

Application = Callable[[Any, Any, Any], Awaitable[None]]
_POLICY = (
    "default-src 'self'; object-src 'none'; frame-src 'none'; worker-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def limit_bodies(application: Application) -> Application:
    async def handle(scope: Any, receive: Any, send: Any) -> None:
        refusal = _refusal(dict(scope["headers"])) if scope["type"] == "http" else None
        if refusal is None:
            await application(scope, receive, send)
            return
        status, text = refusal
        content_type = b"text/plain; charset=utf-8"
        if scope["path"].startswith(f"{settings.PATH_PREFIX}/api/"):
            content_type, text = b"application/json", json.dumps({"detail": text.strip()})
        headers = [(b"content-type", content_type), (b"connection", b"close")]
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


def under_prefix(application: Application) -> Application:
    async def handle(scope: Any, receive: Any, send: Any) -> None:
        prefix, path = settings.PATH_PREFIX, scope["path"]
        rest = path.removeprefix(prefix) if f"{path}/".startswith(f"{prefix}/") else path
        set_script_prefix(prefix)  # Django does this for pages, but not for sockets.
        await application(
            scope | {"root_path": prefix, "path": prefix + (rest or "/")}, receive, send
        )

    return handle if settings.PATH_PREFIX else application


def content_security_policy(get_response: Handler) -> Handler:
    def handle(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        return response

    return handle


class SignInRequired(LoginRequiredMiddleware):
    """Every view needs a login unless it says otherwise, or this is the demo."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponseBase | None:
        # The API also takes tokens, and does its own refusing.
        if settings.DEMO or (request.resolver_match and request.resolver_match.namespace == "api"):
            return None
        refusal = super().process_view(request, *view)
        if refusal and getattr(request, "htmx", None):
            # Otherwise the sign-in page would be swapped into a corner of the old one.
            return HttpResponseClientRedirect(reverse("sign-in"))
        return refusal
