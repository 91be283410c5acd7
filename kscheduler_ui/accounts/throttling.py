"""Lockout after wrong passwords: the hooks that django-axes calls."""

import secrets
from datetime import timedelta
from ipaddress import IPv6Address
from threading import Lock
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from kscheduler_ui.accounts.links import hash_of
from kscheduler_ui.audit.log import audit_as

_LOGIN_LOCKS = [Lock() for _ in range(16)]
_COOKIE_MAX_AGE = timedelta(days=365)
# Not None, which would slip through the unique index that keeps one count for each name.
_UNKNOWN_BROWSER = "0.0.0.0"


def client_key(request: HttpRequest) -> str:
    """What django-axes takes for the address. It keeps one count for each name and address.

    A browser that has signed in under this name has a count of its own, so strangers cannot lock
    it out. All others share one, or a guesser with many addresses would go on.
    """
    cookie = _cookie_for(request.POST.get("username", ""))
    known = request.get_signed_cookie(cookie, None, max_age=_COOKIE_MAX_AGE)
    return known or _UNKNOWN_BROWSER


def remember_browser(response: HttpResponse, name: str) -> None:
    response.set_signed_cookie(
        _cookie_for(name),
        str(IPv6Address(secrets.randbits(128))),
        max_age=_COOKIE_MAX_AGE,
        path=reverse("sign-in"),
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )


def _cookie_for(name: str) -> str:
    """A cookie's name is part of what is signed, so one account's is no good for another."""
    return f"kscheduler_known_{hash_of(User.normalize_username(name.strip()))[:32]}"


def login_lock(name: str) -> Lock:
    """A failure counts only once the password is hashed, so guesses sent at once must queue."""
    return _LOGIN_LOCKS[hash(User.normalize_username(name.strip())) % len(_LOGIN_LOCKS)]


def locked_out(request: HttpRequest, *_: Any) -> HttpResponse:
    seconds = int(settings.AXES_COOLOFF_TIME.total_seconds())
    why = (
        f"There were too many wrong passwords for this name. Try again in {seconds // 60} minutes, "
        "use a browser that you have signed in with before, or ask an admin for a one-time link."
    )
    response = render(request, "accounts/refused.html", {"why": why}, status=429)
    response["Retry-After"] = seconds
    return response


def audit_lockout(request: HttpRequest, name: str) -> None:
    """Only of accounts that exist: another name may be a password typed in the wrong field."""
    counted = getattr(request, "axes_failures_since_start", 0)
    if counted == settings.AXES_FAILURE_LIMIT and User.objects.filter(username=name).exists():
        audit_as(name, f"was locked out after {counted} wrong passwords")
