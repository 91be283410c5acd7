"""Error pages.

Under ASGI, Django draws them on a thread that belongs to no request, where nothing else would
give their database connection back.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views import defaults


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
