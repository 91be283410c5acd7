"""Loads and merges kubeconfig files, and selects a context as kubectl does."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
import yaml
from msgspec import Struct, field
from msgspec.structs import replace

from scheduler_core.cluster.target import Target
from scheduler_core.model.errors import InputError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Named(Struct):
    name: str = ""
    value: str = ""
    extension: Any = None


class ExecConfig(Struct, rename="camel"):
    command: str = ""
    args: list[str] = []
    env: list[Named] = []
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class AuthProvider(Struct):
    name: str = ""
    config: dict[str, str] = {}


class ClusterConfig(Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Named] = []


class AuthInfo(Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    auth_provider: AuthProvider | None = None
    exec: ExecConfig | None = None


class ContextConfig(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedEntry(Struct):
    name: str = ""
    cluster: ClusterConfig = field(default_factory=ClusterConfig)
    user: AuthInfo = field(default_factory=AuthInfo)
    context: ContextConfig = field(default_factory=ContextConfig)


class _File(Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_NamedEntry] = []
    users: list[_NamedEntry] = []
    contexts: list[_NamedEntry] = []


class ResolvedContext(Struct):
    """One context, with the cluster and the user that it names."""

    context: str
    """Empty for a pod's service account."""
    namespace: str
    cluster: ClusterConfig
    cluster_name: str
    cluster_file: Path
    user: AuthInfo
    user_name: str
    user_file: Path

    @property
    def server(self) -> str:
        server = self.cluster.server.rstrip("/")
        return server if "://" in server else f"http://{server}"

    def bad_cluster(self, problem: str) -> InputError:
        return InputError(f"cluster {self.cluster_name}: {problem}", file=str(self.cluster_file))

    def bad_user(self, problem: str) -> InputError:
        return InputError(f"user {self.user_name}: {problem}", file=str(self.user_file))


def resolve_context(target: Target) -> ResolvedContext:
    """Raises InputError."""
    files = _files(target.kubeconfig)
    contexts = _merged(files, "contexts")
    name = target.context or next((f.current_context for _, f in files if f.current_context), "")
    if not (name or target.kubeconfig) and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _service_account()
    if not files:
        advice = "name one with --kubeconfig or, if the command reads dumps, give one with -f"
        raise InputError(
            f"there is no such kubeconfig; {advice}", file=_search_path(target.kubeconfig)
        )
    paths = os.pathsep.join(str(path) for path, _ in files)
    if name not in contexts:
        problem = f"has no context {name}" if name else "has no current context"
        choices = f"; --context can be {', '.join(sorted(contexts))}" if contexts else ""
        raise InputError(problem + choices, file=paths)
    context = contexts[name][1].context
    clusters = _merged(files, "clusters")
    users = {"": (contexts[name][0], _NamedEntry())} | _merged(files, "users")
    for what, wanted, known in (
        ("cluster", context.cluster, clusters),
        ("user", context.user, users),
    ):
        if wanted not in known:
            problem = f"context {name} names the {what} {wanted!r}, which is not defined"
            raise InputError(problem, file=paths)
    (cluster_file, cluster), (user_file, user) = clusters[context.cluster], users[context.user]
    resolved = ResolvedContext(
        name,
        context.namespace or "default",
        *(cluster.cluster, cluster.name, cluster_file),
        *(user.user, user.name, user_file),
    )
    if not cluster.cluster.server:
        raise resolved.bad_cluster("server is missing")
    return resolved


def list_contexts(kubeconfig: str | None = None) -> dict[str, str]:
    """Each context's server, by the context's name. Runs no exec plugin. Raises InputError."""
    files = _files(kubeconfig)
    servers = {name: each.cluster.server for name, (_, each) in _merged(files, "clusters").items()}
    contexts = _merged(files, "contexts").items()
    return {name: servers.get(each.context.cluster, "") for name, (_, each) in contexts}


class _Loader(yaml.CSafeLoader):
    """Reads dates as strings, as kubectl does."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_document(path: Path) -> Any:
    """The file's first YAML document, which is all that kubectl reads. Raises InputError."""
    try:
        return next(yaml.load_all(path.read_bytes(), _Loader), None) or {}
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=str(path)) from None
    except (yaml.YAMLError, ValueError) as error:
        # The parser's message can quote a line with a token in it.
        mark = getattr(error, "problem_mark", None)
        where = f": line {mark.line + 1} is not YAML" if mark else ""
        raise InputError(f"is not a valid kubeconfig{where}", file=str(path)) from None


def with_current_user(resolved: ResolvedContext) -> ResolvedContext:
    """Reads the user from its file again, since another program may have renewed its tokens."""
    users = _merged([(resolved.user_file, _read(resolved.user_file))], "users")
    if resolved.user_name not in users:
        raise resolved.bad_user("is no longer defined")
    return replace(resolved, user=users[resolved.user_name][1].user)


def _search_path(kubeconfig: str | None) -> str:
    return kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"


def _files(kubeconfig: str | None) -> list[tuple[Path, _File]]:
    paths = [Path(path).expanduser() for path in _search_path(kubeconfig).split(os.pathsep) if path]
    return [(path, _read(path)) for path in paths if path.exists()]


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(_without_nulls(read_document(path)), _File)
    except (msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"is not a valid kubeconfig: {error}", file=str(path)) from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value if each is not None]
    return value


def _merged(files: list[tuple[Path, _File]], section: str) -> dict[str, tuple[Path, _NamedEntry]]:
    """The first file to define a name wins."""
    return {
        entry.name: (path, entry)
        for path, file in reversed(files)
        for entry in _unique(path, section, getattr(file, section))
    }


def _unique(path: Path, section: str, entries: list[_NamedEntry]) -> Iterator[_NamedEntry]:
    seen = set()
    for entry in entries:
        if entry.name in seen:
            raise InputError(f"{section} has two entries named {entry.name!r}", file=str(path))
        seen.add(entry.name)
        yield entry


def _service_account() -> ResolvedContext:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    token = SERVICE_ACCOUNT / "token"
    try:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError as error:
        problem = "There is no kubeconfig, and this pod's service account cannot be used"
        raise InputError(f"{problem}: {error}") from None
    return ResolvedContext(
        "",
        namespace,
        *(ClusterConfig(server, certificate_authority="ca.crt"), server, token),
        *(AuthInfo(token_file=token.name), "of this pod", token),
    )
