"""Credentials for the API server, loaded as kubectl loads them and refreshed when they expire."""

import base64
import math
import threading
import time
from typing import NamedTuple
from urllib.parse import quote

import urllib3
from msgspec.structs import replace

from scheduler_core.cluster.exec_plugin import find_program, run_plugin
from scheduler_core.cluster.kubeconfig import ResolvedContext, resolve_context
from scheduler_core.cluster.raw_http import RawHttpPool, raw_pool_for
from scheduler_core.cluster.target import Impersonation, Target
from scheduler_core.cluster.transport import KeyPair, pool_for, read_pem
from scheduler_core.model.errors import InputError

Headers = tuple[tuple[str, str], ...]

_TOKEN_FILE_SECONDS = 60.0
_MARGIN_SECONDS = 10.0
_RENEW_PERIOD_SECONDS = 1.0


class Login(NamedTuple):
    pool: urllib3.PoolManager
    raw_pool: RawHttpPool | None
    headers: Headers
    pair: KeyPair | None

    def close(self) -> None:
        self.pool.clear()
        if self.raw_pool:
            self.raw_pool.clear()


class _AuthData(NamedTuple):
    authorization: str = ""
    pair: KeyPair | None = None
    expiry: float = math.inf


class Credentials:
    def __init__(self, target: Target) -> None:
        """Checks the kubeconfig. Runs no plugin and asks no provider yet. Raises InputError."""
        self._who = target.impersonation or Impersonation.exported()
        self._resolved = resolved = _validated(resolve_context(target), self._who)
        self._target = replace(target, context=resolved.context or None)
        self.server, self.context = resolved.server, resolved.context
        self.namespace, self.acts_as = resolved.namespace, resolved.user.as_user
        self.compresses = not resolved.cluster.disable_compression
        self._lock = threading.Lock()
        pair = _client_key_pair(resolved)
        pool = pool_for(resolved, pair)
        self._login = Login(pool, raw_pool_for(pool, self.server), (), pair)
        self._stale_at = self._expiry = self._renewed_at = self._failed_at = -math.inf
        self._failure: InputError | None = None
        if not (resolved.user.exec or resolved.user.auth_provider):
            self.current()

    def current(self) -> Login:
        """Raises InputError. Threads wait for a refresh only if the current login has expired."""
        if time.time() >= self._stale_at and self._lock.acquire(time.time() >= self._expiry):
            try:
                if time.time() >= self._stale_at:
                    self._log_in(self._resolved)
            except InputError:
                if time.time() >= self._expiry:
                    raise
            finally:
                self._lock.release()
        return self._login

    def renew(self, refused: Login) -> bool:
        """Reloads the kubeconfig after a 401. Returns True if that gave new credentials."""
        with self._lock:
            if self._login == refused and time.time() - self._renewed_at > _RENEW_PERIOD_SECONDS:
                try:
                    resolved = _validated(resolve_context(self._target), self._who)
                    # The context may have been pointed at another cluster since.
                    if resolved.server == self.server:
                        self._log_in(resolved)
                finally:
                    self._renewed_at = time.time()
            return self._login != refused

    def close(self) -> None:
        self._login.close()

    def _log_in(self, resolved: ResolvedContext) -> None:
        # Threads that waited for a failed login share its error, so the user is prompted only once.
        if self._failure and time.time() - self._failed_at < _RENEW_PERIOD_SECONDS:
            raise self._failure.with_traceback(None)
        try:
            auth = _authenticate(resolved)
            login = self._login
            if (auth.pair, resolved.cluster) != (login.pair, self._resolved.cluster):
                pool = pool_for(resolved, auth.pair)
                login.close()
                login = Login(pool, raw_pool_for(pool, self.server), (), auth.pair)
        except InputError as error:
            self._failure, self._failed_at = error, time.time()
            raise
        authorization = [("Authorization", auth.authorization)] if auth.authorization else []
        self._login = login._replace(headers=(*authorization, *_impersonation(resolved)))
        self._resolved, self._failure = resolved, None
        # Some exec plugins return an expiry in the past with a token that still works.
        now = time.time()
        left = auth.expiry - now if auth.expiry > now else _MARGIN_SECONDS
        self._expiry, self._stale_at = now + left, now + max(left - _MARGIN_SECONDS, left / 2)


def _validated(resolved: ResolvedContext, who: Impersonation) -> ResolvedContext:
    """Applies the impersonation flags, and drops the credentials that kubectl would ignore."""
    user = replace(
        resolved.user,
        as_user=who.user or resolved.user.as_user,
        as_uid=who.uid or resolved.user.as_uid,
        as_groups=list(who.groups) or resolved.user.as_groups,
    )
    if not user.as_user and (who.groups or who.uid):
        raise InputError("--as-group and --as-uid need --as")
    if not user.as_user and (user.as_groups or user.as_uid or user.as_user_extra):
        raise resolved.bad_user("as-groups, as-uid and as-user-extra need as")
    token, basic = user.token or user.token_file, user.username or user.password
    if token and basic:
        raise resolved.bad_user("has both a token and a password")
    if user.exec and user.auth_provider:
        raise resolved.bad_user("has both exec and auth-provider")
    certificate = user.client_certificate or user.client_certificate_data
    if token or basic or not resolved.server.startswith("https://"):
        user = replace(user, exec=None, auth_provider=None)
    elif user.exec and certificate:
        user = replace(user, exec=None)
    elif user.exec:
        find_program(resolved, user.exec)
    elif user.auth_provider and user.auth_provider.name != "oidc":
        problem = f"the auth-provider {user.auth_provider.name} is gone from kubectl too"
        raise resolved.bad_user(f"{problem}; use your cloud's exec plugin")
    return replace(resolved, user=user)


def _impersonation(resolved: ResolvedContext) -> Headers:
    user = resolved.user
    pairs = [
        ("User", user.as_user),
        ("Uid", user.as_uid),
        *(("Group", group) for group in user.as_groups),
        *(
            (f"Extra-{quote(key, safe='')}", value)
            for key, values in user.as_user_extra.items()
            for value in values
        ),
    ]
    if not all(value.isprintable() for _, value in pairs):
        raise resolved.bad_user("the identity to act as holds a control character")
    # Headers are written in Latin-1, and the server reads their bytes as UTF-8.
    return tuple(
        (f"Impersonate-{name}", value.encode().decode("latin-1")) for name, value in pairs if value
    )


def _client_key_pair(resolved: ResolvedContext) -> KeyPair | None:
    user, where = resolved.user, (resolved.user_file, resolved.bad_user)
    chain = read_pem(
        "client-certificate", user.client_certificate, user.client_certificate_data, *where
    )
    if not chain:
        return None
    if not (key := read_pem("client-key", user.client_key, user.client_key_data, *where)):
        raise resolved.bad_user("has a client certificate and no client-key")
    return KeyPair(chain, key)


def _authenticate(resolved: ResolvedContext) -> _AuthData:
    user = resolved.user
    # kubectl sends no credentials in the clear.
    if not resolved.server.startswith("https://"):
        return _AuthData()
    token, pair, expiry = user.token, _client_key_pair(resolved), math.inf
    if user.exec:
        status = run_plugin(resolved, user.exec)
        token = status.token or ""
        if status.client_certificate_data and status.client_key_data:
            pair = KeyPair(status.client_certificate_data.encode(), status.client_key_data.encode())
        if status.expiration_timestamp:
            expiry = status.expiration_timestamp.timestamp()
    elif user.auth_provider:
        from scheduler_core.cluster.oidc import id_token

        token, expiry = id_token(resolved)
    elif user.username or user.password:
        login = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return _AuthData(f"Basic {login}", pair)
    elif user.token_file:
        token, expiry = _token_from_file(resolved), time.time() + _TOKEN_FILE_SECONDS
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise resolved.bad_user("the token holds characters that no token has")
    return _AuthData(f"Bearer {token}" if token else "", pair, expiry)


def _token_from_file(resolved: ResolvedContext) -> str:
    user = resolved.user
    try:
        return (resolved.user_file.parent / user.token_file).read_text("utf-8", "replace")
    except OSError as error:
        if user.token:
            return user.token
        problem = f"tokenFile {user.token_file} cannot be read: {error.strerror}"
        raise resolved.bad_user(problem) from None
