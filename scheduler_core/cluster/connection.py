"""An authenticated connection to an API server, returning raw JSON."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3

from scheduler_core.model.errors import InputError
from scheduler_core.version import __version__

_SERVICE_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECT_TIMEOUT_SECONDS = 10
# The API server itself gives up on a request after 60.
_READ_TIMEOUT_SECONDS = 70
# Only an answer of "too many requests" is tried again: the request had no effect.
_RETRIES = urllib3.Retry(
    total=5, connect=0, read=0, other=0, redirect=0, raise_on_status=False, raise_on_redirect=False
)


class ClusterError(Exception):
    """A request failed."""


class UnreachableError(ClusterError):
    """No answer came."""


class ApiError(ClusterError):
    """The API server refused a request with an HTTP `status`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status = status


class _Status(msgspec.Struct):
    message: str


class Connection:
    """Safe to share between threads. Close it, or use it in a `with` block."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        """Finds credentials as kubectl does, and sends nothing yet. Raises InputError."""
        # The import takes a second, which commands that read files should not pay.
        from kubernetes import client

        self._settings = client.Configuration()
        self.namespace = _configure(self._settings, kubeconfig, context)
        """The context's default namespace."""
        self._settings.retries = _RETRIES
        self._pool = client.ApiClient(self._settings).rest_client.pool_manager

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.clear()

    @property
    def server(self) -> str:
        return str(self._settings.host).rstrip("/")

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int] | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        """The body of a successful answer. Raises ClusterError."""
        try:
            response = self._pool.request(
                method,
                f"{self.server}{path}?{urlencode(query)}" if query else self.server + path,
                body=body,
                headers=self._headers() | ({"Content-Type": content_type} if body else {}),
                timeout=urllib3.Timeout(
                    connect=_CONNECT_TIMEOUT_SECONDS, read=_READ_TIMEOUT_SECONDS
                ),
                retries=_RETRIES,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise UnreachableError(_cause(error)) from None
        if response.status >= 300:
            raise ApiError(response.status, _message(response))
        return bytes(response.data)

    def _headers(self) -> dict[str, str]:
        # Asking each time lets the client renew a token that has expired. One from a file ends in
        # a newline.
        credentials = self._settings.auth_settings().values()
        return {
            "Accept": "application/json",
            "Accept-Encoding": "gzip",
            "User-Agent": f"kscheduler/{__version__}",
        } | {entry["key"]: entry["value"].strip() for entry in credentials if entry["value"]}


def default_namespace(kubeconfig: str | None = None, context: str | None = None) -> str:
    """The namespace that kubectl would use without -n. Raises InputError."""
    with Connection(kubeconfig, context) as connection:
        return connection.namespace


def _configure(settings: Any, kubeconfig: str | None, context: str | None) -> str:
    listed = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(path).expanduser() for path in listed.split(os.pathsep) if path]
    if present := [str(path) for path in paths if path.exists()]:
        return _from_kubeconfig(settings, os.pathsep.join(present), context)
    if not (kubeconfig or context) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _from_service_account(settings)
    advice = "name a kubeconfig with --kubeconfig, or a dump of the cluster with -f"
    raise InputError(f"there is no such kubeconfig; {advice}", file=listed)


def _from_kubeconfig(settings: Any, paths: str, context: str | None) -> str:
    import yaml
    from kubernetes import config

    try:
        contexts, current = _contexts(paths, context)
        config.load_kube_config(paths, current, settings, persist_config=False)
    except config.ConfigException as error:
        # The client goes on to quote the whole entry, credentials included.
        problem = str(error).removeprefix("Invalid kube-config file. ").partition(" in ")[0]
        raise InputError(f"is not a usable kubeconfig: {problem}", file=paths) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=paths) from None
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        # A parser's message can quote a line with a token in it.
        raise InputError("is not a valid kubeconfig", file=paths) from None
    return str(contexts[current].get("namespace") or "default")


def _contexts(paths: str, wanted: str | None) -> tuple[dict[str, Any], str]:
    """The contexts by name, and the one to use."""
    from kubernetes.config.kube_config import KubeConfigMerger

    merger = KubeConfigMerger(paths)
    merged = merger.config
    entries = (getattr(entry, "value", entry) for entry in merged.value.get("contexts") or ())
    contexts = {entry["name"]: entry["context"] for entry in entries}
    # kubectl takes the first file's current context, where the client would take the last's.
    currents = (file.get("current-context") for file in merger.config_files.values())
    name = wanted or next(filter(None, currents), "")
    if name not in contexts:
        problem = f"has no context {name}" if name else "has no current context"
        choices = f"; --context can be {', '.join(sorted(contexts))}" if contexts else ""
        raise InputError(problem + choices, file=paths)
    return contexts, name


def _from_service_account(settings: Any) -> str:
    from kubernetes import config

    try:
        config.load_incluster_config(settings)
        return _SERVICE_ACCOUNT_NAMESPACE.read_text().strip()
    except (config.ConfigException, OSError) as error:
        problem = "There is no kubeconfig, and this pod's service account cannot be used"
        raise InputError(f"{problem}: {error}") from None


def _cause(error: BaseException) -> str:
    """The innermost reason, without urllib3's account of its pools."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)


def _message(response: Any) -> str:
    try:
        return msgspec.json.decode(response.data, type=_Status).message
    except (msgspec.DecodeError, UnicodeDecodeError):
        return str(response.reason)
