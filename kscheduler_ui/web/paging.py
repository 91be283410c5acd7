from collections.abc import Sequence
from typing import TypeVar

from django.core.paginator import Page, Paginator
from django.http import HttpRequest

T = TypeVar("T")


def page_of(request: HttpRequest, items: Sequence[T], size: int = 50) -> Page[T]:
    return Paginator(items, size).get_page(request.GET.get("page"))
