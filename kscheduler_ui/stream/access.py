"""Who may open a socket. Browsers apply no same-origin rule to them, so we must."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth import get_user
from django.http import HttpRequest
from django.http.request import split_domain_port, validate_host

from kscheduler_ui.accounts.tokens import holder_of
from kscheduler_ui.common.roles import role_of


def comes_from_our_page(scope: Mapping[str, Any]) -> bool:
    """Or from no page at all: a script sends no Origin, and a browser always does."""
    headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
    host, origin = headers.get(b"host", ""), headers.get(b"origin")
    if not validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS):
        return False
    try:
        return origin is None or urlsplit(origin).netloc.lower() == host.lower()
    except ValueError:
        return False


def is_signed_in(scope: Mapping[str, Any]) -> bool:
    """Asks the database afresh, so that signing out or revoking a token ends a socket too."""
    authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return bool(role_of(holder_of(token.strip())))
    request, session = HttpRequest(), scope["session"]
    request.session = session.__class__(session.session_key)
    return bool(role_of(get_user(request)))
