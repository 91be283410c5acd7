"""The OpenID Connect provider that the environment names. The settings import this."""

import ipaddress
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from kscheduler_ui import environment

_PREFIX = "KSCHEDULER_OIDC_"


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str
    groups_claim: str
    groups: dict[str, list[str]]
    """By the name of the role that they give."""


def from_environment() -> Provider | None:
    """Raises ImproperlyConfigured."""
    if not (issuer := _text("ISSUER")):
        return None
    if not _is_protected(issuer):
        raise ImproperlyConfigured(f"{_PREFIX}ISSUER must be an https:// address, not {issuer!r}")
    client_id, secret = _text("CLIENT_ID"), environment.secret(f"{_PREFIX}CLIENT_SECRET")
    if not (client_id and secret):
        raise ImproperlyConfigured(
            f"{_PREFIX}ISSUER needs {_PREFIX}CLIENT_ID and {_PREFIX}CLIENT_SECRET"
        )
    # Only commas separate them, as a group's name may have spaces.
    groups = {
        role: [name.strip() for name in _text(f"{role.upper()}_GROUPS").split(",") if name.strip()]
        for role in ("viewer", "operator", "admin")
    }
    if not any(groups.values()):
        raise ImproperlyConfigured(
            f"nobody could sign in through {issuer}: set {_PREFIX}VIEWER_GROUPS, "
            f"{_PREFIX}OPERATOR_GROUPS or {_PREFIX}ADMIN_GROUPS"
        )
    scopes = environment.words(f"{_PREFIX}SCOPES") or ["profile", "email"]
    scope = " ".join(dict.fromkeys(["openid", *scopes]))
    return Provider(issuer, client_id, secret, scope, _text("GROUPS_CLAIM") or "groups", groups)


def _text(name: str) -> str:
    return os.environ.get(_PREFIX + name, "").strip()


def _is_protected(address: str) -> bool:
    try:
        parts = urlsplit(address)
        if parts.scheme == "http" and parts.hostname != "localhost":
            return ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
