"""Answers that a browser saves as a file."""

from collections.abc import Iterable, Sequence

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from scheduler_core.analysis.spreadsheet import to_csv


def download_of(body: bytes, content_type: str, name: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(body, content_type, headers=headers)


def csv_download(rows: Iterable[Sequence[object]], name: str) -> HttpResponse:
    return download_of(to_csv(rows).encode(errors="replace"), "text/csv; charset=utf-8", name)
