"""The errors that views raise to choose a page: not found, and still loading."""

from django.http import Http404


class MissingError(Http404):
    """A 404 whose text is written for the reader."""


class LoadingError(Exception):
    """The answer is being prepared: ask again shortly. Its text is for the reader."""
