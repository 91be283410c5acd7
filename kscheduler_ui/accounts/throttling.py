"""What django-axes calls when it counts wrong passwords."""

from threading import Lock
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from kscheduler_ui.audit.log import note

_TURNS = [Lock() for _ in range(16)]


def no_address(request: HttpRequest) -> str:
    """Failures count against the name alone, or a guesser with many addresses would go on.

    Not None, which would slip through the unique index that keeps one count for each name.
    """
    return "0.0.0.0"


def turn_of(name: str) -> Lock:
    """A failure counts only once the password is hashed, so guesses sent at once must queue."""
    return _TURNS[hash(User.normalize_username(name.strip())) % len(_TURNS)]


def locked_out(request: HttpRequest, *_: Any) -> HttpResponse:
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    why = (
        f"There were too many wrong passwords for this name. Try again in {seconds // 60} minutes, "
        "or ask an admin for a one-time link."
    )
    response = render(request, "accounts/refused.html", {"why": why}, status=429)
    response["Retry-After"] = seconds
    return response


def note_failure(request: HttpRequest, name: str) -> None:
    """Only of accounts that exist: another name may be a password typed in the wrong field."""
    counted = getattr(request, "axes_failures_since_start", 0)
    if counted == settings.AXES_FAILURE_LIMIT and User.objects.filter(username=name).exists():
        note(name, f"was locked out after {counted} wrong passwords")
