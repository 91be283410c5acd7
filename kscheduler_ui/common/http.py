"""Helpers for views: the errors that choose a page, pagination and downloads."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from scheduler_core.analysis.spreadsheet import to_csv

T = TypeVar("T")
M = TypeVar("M", bound=Model)
Handler = Callable[[HttpRequest], HttpResponse]


def page_of(
    request: HttpRequest, items: "Sequence[T] | QuerySet[Any, T]", size: int = 50
) -> Page[T]:
    return Paginator(items, size).get_page(request.GET.get("page"))


def download_of(body: bytes, content_type: str, name: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(body, content_type, headers=headers)


def csv_download(rows: Iterable[Sequence[object]], name: str) -> HttpResponse:
    return download_of(to_csv(rows).encode(errors="replace"), "text/csv; charset=utf-8", name)


class MissingError(Http404):
    """A 404 whose text is shown to the user."""


def first_or_404(rows: QuerySet[M], message: str) -> M:
    if (row := rows.first()) is None:
        raise MissingError(message)
    return row


class LoadingError(Exception):
    """The page is being prepared, so the browser should retry. Its text is shown to the user."""
