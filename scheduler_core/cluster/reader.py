"""A snapshot of a running cluster."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from typing import TypeVar

import msgspec

from scheduler_core.cluster.connection import (
    ApiError,
    ClusterError,
    Connection,
    UnreachableError,
    default_namespace,
)
from scheduler_core.model.decoding import decode_json
from scheduler_core.model.defaults import apply_defaults
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import KEPT_REASONS, Event
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject, Struct
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.sharing import SharedParts
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.versions import OLDER_VERSIONS

__all__ = ["default_namespace", "read_cluster"]

T = TypeVar("T")
Progress = Callable[[str], None]

PAGE_SIZE = 1000
_LIST_ATTEMPTS = 3


class _PageMeta(Struct, frozen=True):
    token: str = msgspec.field(default="", name="continue")


class _Page(Struct, frozen=True):
    metadata: _PageMeta
    items: list[msgspec.Raw] | None = None


class _Version(Struct, frozen=True):
    git_version: str


def read_cluster(
    kubeconfig: str | None, context: str | None, progress: Progress | None = None
) -> Snapshot:
    """Lists every kind that scheduling uses, and changes nothing. Raises InputError."""
    with Connection(kubeconfig, context) as connection:
        try:
            return _read(connection, progress or (lambda _: None))
        except UnreachableError as error:
            raise InputError(f"Cannot reach the cluster at {connection.server}: {error}") from None
        except ClusterError as error:
            problem = f"The cluster at {connection.server} refused the request: {error}"
            raise InputError(problem) from None
        except InputError as error:
            raise error.within(file=connection.server) from None


def _read(connection: Connection, progress: Progress) -> Snapshot:
    taken_at = datetime.now(UTC)
    version = _decode(connection.request("GET", "/version"), _Version).git_version
    objects: list[KubeObject] = []
    forbidden: list[type[KubeObject]] = []
    unserved: list[type[KubeObject]] = []
    for model in KINDS.values():
        try:
            objects += _list_any_version(connection, model, progress)
        except ApiError as error:
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            (forbidden if error.status == HTTPStatus.FORBIDDEN else unserved).append(model)
    if Node in forbidden and Pod in forbidden:
        raise InputError("you may list neither nodes nor the pods of all namespaces")
    warnings = (
        (forbidden, "You may not list {} across the cluster, so answers leave them out."),
        (unserved, "The cluster does not serve {}."),
    )
    return Snapshot(
        apply_defaults(objects),
        # A kind that is not served has no objects, so nothing is missing.
        listed_kinds=frozenset(kind for kind, model in KINDS.items() if model not in forbidden),
        warnings=tuple(
            text.format(", ".join(model.plural for model in models))
            for models, text in warnings
            if models
        ),
        server_version=version,
        taken_at=taken_at,
    )


def _list_any_version(
    connection: Connection, model: type[KubeObject], progress: Progress
) -> list[KubeObject]:
    *preferred, oldest = model.api_version, *OLDER_VERSIONS.get(model.__name__, ())
    for api_version in preferred:
        try:
            return _list(connection, model, api_version, progress)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
    return _list(connection, model, oldest, progress)


def _list(
    connection: Connection, model: type[KubeObject], api_version: str, progress: Progress
) -> list[KubeObject]:
    for _ in range(_LIST_ATTEMPTS - 1):
        try:
            return list(_objects(connection, model, api_version, progress))
        except ApiError as error:
            # A long listing can outlive the revision that it began at.
            if error.status != HTTPStatus.GONE:
                raise
    return list(_objects(connection, model, api_version, progress))


def _objects(
    connection: Connection, model: type[KubeObject], api_version: str, progress: Progress
) -> Iterator[KubeObject]:
    path = f"/{'api' if api_version == 'v1' else 'apis'}/{api_version}/{model.plural}"
    query: dict[str, str | int] = {"limit": PAGE_SIZE}
    parts = SharedParts()
    count = 0
    while True:
        progress(f"Listing {model.plural}" + (f" ({count:,} so far)" if count else ""))
        page = _decode(connection.request("GET", path, query), _Page)
        for item in page.items or ():
            obj = decode_json(item, model, api_version)
            parts.share(obj)
            count += 1
            if not isinstance(obj, Event) or obj.reason in KEPT_REASONS:
                yield obj
        if not page.metadata.token:
            return
        query["continue"] = page.metadata.token


def _decode(body: bytes, target: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=target)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise InputError("does not answer as a Kubernetes API server does") from None
