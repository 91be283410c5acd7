"""Signing in through OpenID Connect: the code flow with PKCE, which Authlib carries out."""

import logging
from datetime import timedelta
from functools import cache
from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from kscheduler_ui.accounts.identities import admit
from kscheduler_ui.accounts.provider import Provider
from kscheduler_ui.audit.log import audit
from kscheduler_ui.common.http import MissingError

logger = logging.getLogger(__name__)

# Groups are read only at a sign-in, so this is how long a change to them can go unnoticed.
SESSION_LIFETIME = timedelta(hours=12)

_TIME_TO_SIGN_IN_SECONDS = 1800
_TIMEOUT_SECONDS = 10
_NEXT = "after_sign_in"


@login_not_required
@never_cache
@require_GET
def begin(request: HttpRequest) -> HttpResponse:
    client = _client(_provider())
    request.session[_NEXT] = request.GET.get("next", "")
    if not request.user.is_authenticated:
        request.session.set_expiry(_TIME_TO_SIGN_IN_SECONDS)
    try:
        redirect_uri = request.build_absolute_uri(reverse("oidc-callback"))
        response: HttpResponse = client.authorize_redirect(request, redirect_uri)
    except _failures() as error:
        return _failed(request, error)
    return response


@login_not_required
@never_cache
@require_GET
def finish(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    try:
        claims = _claims(request, provider)
    except _failures() as error:
        return _failed(request, error)
    try:
        user = admit(provider, claims)
    except PermissionDenied as refusal:
        return render(request, "accounts/refused.html", {"why": refusal}, status=403)
    wanted = request.session.pop(_NEXT, "")
    login(request, user, settings.ACCOUNT_BACKEND)
    request.session.set_expiry(timezone.now() + SESSION_LIFETIME)
    audit(request, None, "signed in with single sign-on")
    here = wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None)
    return redirect(wanted if here else "home")


def _claims(request: HttpRequest, provider: Provider) -> dict[str, Any]:
    client = _client(provider)
    required = {
        "iss": {"essential": True, "values": [provider.issuer]},
        "aud": {"essential": True, "values": [provider.client_id]},
    }
    token = client.authorize_access_token(request, claims_options=required)
    if "userinfo" not in token:
        raise ValueError("the provider sent no ID token")
    claims = dict(token["userinfo"])
    if provider.groups_in(claims) is None and client.server_metadata.get("userinfo_endpoint"):
        more = client.userinfo(token=token)
        claims = {**more, **claims} if more.get("sub") == claims["sub"] else claims
    return claims


def _provider() -> Provider:
    if settings.OIDC is None:
        raise MissingError("Single sign-on is not set up here.")
    return settings.OIDC


@cache
def _client(provider: Provider) -> Any:
    """Cached, as it holds the provider's endpoints and keys. Most processes never need Authlib."""
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": provider.scopes,
            "code_challenge_method": "S256",
            "default_timeout": _TIMEOUT_SECONDS,
        },
    )


def _failures() -> tuple[type[Exception], ...]:
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    # A failed request is an OSError.
    return AuthlibBaseError, JoseError, OSError, ValueError


def _failed(request: HttpRequest, error: Exception) -> HttpResponse:
    """Part of the reason can come from the address, so the page does not repeat it."""
    logger.warning("single sign-on failed: %.300r", error)
    unreachable = isinstance(error, OSError)
    why = (
        "The identity provider cannot be reached."
        if unreachable
        else "The identity provider did not confirm who you are, or the attempt took too long."
    )
    context = {"why": f"{why} The server's log has the details."}
    return render(request, "accounts/refused.html", context, status=502 if unreachable else 400)
