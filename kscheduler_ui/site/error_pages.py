"""The pages for errors, for an outage and for a cluster that is still loading.

Under ASGI, Django renders them on a thread that belongs to no request, where nothing else would
give their database connection back.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from django.db import InterfaceError, OperationalError, connection
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin
from django.views import defaults

from kscheduler_ui.common.http import Handler, LoadingError, MissingError
from kscheduler_ui.common.service_monitor import DATABASE_DOWN, DISK_FULL, service_monitor

_OUTAGE_RETRY_SECONDS = 3
_LOADING_RETRY_SECONDS = 1


@contextmanager
def _releasing_the_database() -> Iterator[None]:
    try:
        yield
    finally:
        if not connection.in_atomic_block:
            connection.close()


bad_request = _releasing_the_database()(defaults.bad_request)
forbidden = _releasing_the_database()(defaults.permission_denied)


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
        request, DISK_FULL if full or DISK_FULL in service_monitor.troubles else DATABASE_DOWN
    )


def refuse_without_the_database(get_response: Handler) -> Handler:
    """Middleware. Else each request would wait for a connection before it failed."""

    def handle(request: HttpRequest) -> HttpResponse:
        down = DATABASE_DOWN in service_monitor.troubles
        return _unavailable(request, DATABASE_DOWN) if down else get_response(request)

    return handle


def _unavailable(request: HttpRequest, trouble: str) -> HttpResponse:
    """Rendered without base.html, which reads the database."""
    reading = request.method == "GET"
    page = render_to_string("503.html", {"trouble": trouble, "reading": reading})
    response = HttpResponse(page, status=503, headers={"Retry-After": _OUTAGE_RETRY_SECONDS})
    if reading:
        response["Refresh"] = _OUTAGE_RETRY_SECONDS
    vars(response)["trouble"] = trouble  # for the API, which answers in JSON
    return response


class ShowLoading(MiddlewareMixin):
    """A browser asks again by `Refresh`, and page.js does for a part of a page."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, LoadingError):
            return None
        response = render(request, "loading.html", {"doing": error}, status=HTTPStatus.ACCEPTED)
        response["Refresh"] = response["Retry-After"] = _LOADING_RETRY_SECONDS
        response["Cache-Control"] = "no-store"
        return response
