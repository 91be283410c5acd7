"""The `oidc` auth provider of a kubeconfig's user."""

import base64
import os
import time
from typing import Any
from urllib.parse import quote_plus, urlencode

import filelock
import msgspec
import platformdirs
import urllib3
import yaml
from msgspec import Struct

from scheduler_core.cluster.kubeconfig import ResolvedContext, read_document, with_current_user
from scheduler_core.cluster.transport import pool_to, read_pem, tls_context

_MARGIN_SECONDS = 10
_TIMEOUT_SECONDS = 20


class _Claims(Struct):
    exp: float


class _ProviderResponse(Struct):
    """The fields that we read from the discovery document or the token endpoint."""

    token_endpoint: str = ""
    id_token: str = ""
    refresh_token: str | None = None
    error: str = ""


def id_token(resolved: ResolvedContext) -> tuple[str, float]:
    """Returns a valid token and its expiry, refreshing it if needed. Raises InputError."""
    token = _settings(resolved).get("id-token", "")
    if _expiry(token) < time.time() + _MARGIN_SECONDS:
        try:
            # A provider that sees one refresh token twice may end the whole login.
            folder = platformdirs.user_cache_path("kscheduler", ensure_exists=True)
            with filelock.FileLock(folder / "oidc.lock"):
                token = _refreshed(with_current_user(resolved))
        except OSError as error:
            problem = f"the OIDC token cannot be renewed: {error.filename}: {error.strerror}"
            raise resolved.bad_user(problem) from None
    return token, _expiry(token)


def _settings(resolved: ResolvedContext) -> dict[str, str]:
    return resolved.user.auth_provider.config if resolved.user.auth_provider else {}


def _expiry(token: str) -> float:
    try:
        claims = base64.urlsafe_b64decode(token.split(".")[1] + "==")
        return msgspec.json.decode(claims, type=_Claims).exp
    except (IndexError, ValueError, msgspec.DecodeError):
        return 0


def _refreshed(resolved: ResolvedContext) -> str:
    settings = _settings(resolved)
    if _expiry(settings.get("id-token", "")) >= time.time() + _MARGIN_SECONDS:
        return settings["id-token"]
    for key in ("idp-issuer-url", "client-id", "refresh-token"):
        if not settings.get(key):
            raise resolved.bad_user(f"the OIDC token has expired, and there is no {key}")
    if not os.access(resolved.user_file, os.W_OK):
        raise resolved.bad_user(
            "the OIDC token has expired. Renewing it could replace the refresh token, and this"
            " file cannot be written"
        )
    issuer = settings["idp-issuer-url"].rstrip("/")
    endpoint = _request(resolved, f"{issuer}/.well-known/openid-configuration").token_endpoint
    if not endpoint:
        raise resolved.bad_user(f"the OIDC provider {issuer} names no token endpoint")
    grant = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
    client, secret = settings["client-id"], settings.get("client-secret", "")
    answer = _request(resolved, endpoint, grant, f"{quote_plus(client)}:{quote_plus(secret)}")
    if not (answer.id_token or answer.refresh_token):
        # Some providers take the client's name only in the form.
        named = {"client_id": client} | ({"client_secret": secret} if secret else {})
        answer = _request(resolved, endpoint, grant | named)
    renewed = {"id-token": answer.id_token, "refresh-token": answer.refresh_token}
    if renewed := {key: value for key, value in renewed.items() if value}:
        _store(resolved, renewed)
    if not answer.id_token:
        why = answer.error or "no id_token"
        raise resolved.bad_user(f"the OIDC provider did not renew the token ({why}); sign in again")
    return answer.id_token


def _request(
    resolved: ResolvedContext,
    url: str,
    form: dict[str, str] | None = None,
    login: str | None = None,
) -> _ProviderResponse:
    settings, make_error, field = (
        _settings(resolved),
        resolved.bad_user,
        "idp-certificate-authority",
    )
    data = settings.get(f"{field}-data", "")
    path = "" if data else settings.get(field, "")
    context = tls_context(read_pem(field, path, data, resolved.user_file, make_error), make_error)
    headers = urllib3.make_headers(basic_auth=login)
    if form:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    try:
        with pool_to(url, "", make_error, ssl_context=context) as pool:
            response = pool.request(
                "POST" if form else "GET",
                url,
                body=urlencode(form) if form else None,
                headers=headers,
                timeout=_TIMEOUT_SECONDS,
                retries=urllib3.Retry(connect=0, read=0, other=0, redirect=0 if form else 5),
            )
        return msgspec.json.decode(response.data, type=_ProviderResponse)
    except urllib3.exceptions.HTTPError as error:
        why = getattr(error, "reason", error)
        raise make_error(f"the OIDC provider at {url} cannot be reached: {why}") from None
    except msgspec.DecodeError:
        return _ProviderResponse(error=f"HTTP {response.status}")


class _Dumper(yaml.SafeDumper):
    def quoted(self, text: str) -> yaml.ScalarNode:
        """Go reads 012345678901, 1e3 and y as other than text, although PyYAML does not."""
        plain = len(text) > 1 and text[0].isalpha()
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if plain else '"')


_Dumper.add_representer(str, _Dumper.quoted)


def _store(resolved: ResolvedContext, tokens: dict[str, Any]) -> None:
    document = read_document(resolved.user_file)
    for entry in filter(None, document["users"]):
        if entry.get("name") == resolved.user_name:
            entry["user"]["auth-provider"]["config"].update(tokens)
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, encoding="utf-8")
    # In place, which keeps the file's links and mode and makes no second copy of its keys.
    with resolved.user_file.open("r+b") as file:
        file.write(text)
        file.truncate()
