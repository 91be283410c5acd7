"""What a page answers while its cluster is being loaded."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from kscheduler_ui.clusters.background import LoadingError

_AGAIN_SECONDS = "1"


class ShowLoading(MiddlewareMixin):
    """A browser asks again by `Refresh`, and page.js does for a part of a page."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, LoadingError):
            return None
        response = render(request, "loading.html", {"doing": error}, status=HTTPStatus.ACCEPTED)
        response["Refresh"] = response["Retry-After"] = _AGAIN_SECONDS
        response["Cache-Control"] = "no-store"
        return response
