"""Helpers for responses: a page of a long list, and files to download."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from scheduler_core.analysis.spreadsheet import to_csv

T = TypeVar("T")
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
