from collections.abc import Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

T = TypeVar("T")


def page_of(
    request: HttpRequest, items: "Sequence[T] | QuerySet[Any, T]", size: int = 50
) -> Page[T]:
    return Paginator(items, size).get_page(request.GET.get("page"))
