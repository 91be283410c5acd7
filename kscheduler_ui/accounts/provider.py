"""The OpenID Connect provider that the environment names. The settings import this."""

import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import msgspec
from django.core.exceptions import ImproperlyConfigured

from kscheduler_ui.common import environment

_PREFIX = "KSCHEDULER_OIDC_"


@dataclass(frozen=True, eq=False)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str
    groups_claim: str
    groups: dict[str, list[str]]
    """By the name of the role that they give."""

    def groups_in(self, claims: Mapping[str, object]) -> list[object] | None:
        """None if the claims do not say."""
        found = _nested(claims, self.groups_claim)
        return found if found is None or isinstance(found, list) else [found]


def from_environment() -> Provider | None:
    """Raises ImproperlyConfigured."""
    if not (issuer := _text("ISSUER")):
        return None
    if not _is_https_or_loopback(issuer):
        raise ImproperlyConfigured(f"{_PREFIX}ISSUER must be an https:// address, not {issuer!r}")
    client_id, secret = _text("CLIENT_ID"), environment.secret(f"{_PREFIX}CLIENT_SECRET")
    if not (client_id and secret):
        raise ImproperlyConfigured(
            f"{_PREFIX}ISSUER needs {_PREFIX}CLIENT_ID and {_PREFIX}CLIENT_SECRET"
        )
    groups = {role: _groups(f"{role.upper()}_GROUPS") for role in ("viewer", "operator", "admin")}
    if not any(groups.values()):
        raise ImproperlyConfigured(
            f"nobody could sign in through {issuer}: set {_PREFIX}VIEWER_GROUPS, "
            f"{_PREFIX}OPERATOR_GROUPS or {_PREFIX}ADMIN_GROUPS"
        )
    scopes = environment.words(f"{_PREFIX}SCOPES") or ["profile", "email"]
    scope = " ".join(dict.fromkeys(["openid", *scopes]))
    return Provider(issuer, client_id, secret, scope, _text("GROUPS_CLAIM") or "groups", groups)


def _groups(variable: str) -> list[str]:
    """A JSON list, or names between commas. Spaces belong to a name."""
    text = _text(variable)
    if not re.match(r'\[\s*["\]]', text):
        return [name.strip() for name in text.split(",") if name.strip()]
    try:
        return msgspec.json.decode(text, type=list[str])
    except msgspec.DecodeError as error:
        problem = f"{_PREFIX}{variable} is not a JSON list of names: {error}"
        raise ImproperlyConfigured(problem) from None


def _nested(claims: object, path: str) -> object:
    """A claim's own name may hold dots, as Auth0's URLs and Keycloak's client IDs do."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    outer = [name for name in claims if path.startswith(f"{name}.")]
    found = (_nested(claims[name], path.removeprefix(f"{name}.")) for name in outer)
    return next((each for each in found if each is not None), None)


def _text(name: str) -> str:
    return os.environ.get(_PREFIX + name, "").strip()


def _is_https_or_loopback(address: str) -> bool:
    try:
        parts = urlsplit(address)
        if parts.scheme == "http" and parts.hostname != "localhost":
            return ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
