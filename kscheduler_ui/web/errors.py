from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render


class MissingError(Http404):
    """A 404 whose text is written for the reader."""


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    reason = str(exception) if isinstance(exception, MissingError) else ""
    return render(request, "404.html", {"reason": reason}, status=404)
