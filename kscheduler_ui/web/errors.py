"""Error pages.

Under ASGI, Django draws them on a thread that belongs to no request, where nothing else would
give their database connection back.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, connection
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views import defaults

from kscheduler_ui.web.health import Handler
from kscheduler_ui.web.watchman import DATABASE_DOWN, DISK_FULL, watchman

_AGAIN_SECONDS = 3


class MissingError(Http404):
    """A 404 whose text is written for the reader."""


@contextmanager
def _releasing_the_database() -> Iterator[None]:
    try:
        yield
    finally:
        if not connection.in_atomic_block:
            connection.close()


@_releasing_the_database()
def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return defaults.bad_request(request, exception)


@_releasing_the_database()
def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return defaults.permission_denied(request, exception)


@_releasing_the_database()
def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    reason = str(exception) if isinstance(exception, MissingError) else ""
    return render(request, "404.html", {"reason": reason}, status=404)


@_releasing_the_database()
def server_error(request: HttpRequest) -> HttpResponse:
    error = sys.exception()
    if not isinstance(error, OperationalError | InterfaceError):
        return defaults.server_error(request)
    full = any(words in str(error) for words in ("disk is full", "No space left"))
    return _unavailable(
        request, DISK_FULL if full or DISK_FULL in watchman.troubles else DATABASE_DOWN
    )


def refuse_without_the_database(get_response: Handler) -> Handler:
    """Middleware. Else each request would wait for a connection before it failed."""

    def handle(request: HttpRequest) -> HttpResponse:
        down = DATABASE_DOWN in watchman.troubles
        return _unavailable(request, DATABASE_DOWN) if down else get_response(request)

    return handle


def _unavailable(request: HttpRequest, trouble: str) -> HttpResponse:
    """Drawn without the frame, which reads the database."""
    reading = request.method == "GET"
    page = render_to_string("503.html", {"trouble": trouble, "reading": reading})
    response = HttpResponse(page, status=503, headers={"Retry-After": _AGAIN_SECONDS})
    if reading:
        response["Refresh"] = _AGAIN_SECONDS
    vars(response)["trouble"] = trouble  # for the API, which answers in JSON
    return response
