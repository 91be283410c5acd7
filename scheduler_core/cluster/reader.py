"""A snapshot of a running cluster."""

from datetime import UTC, datetime
from http import HTTPStatus

from scheduler_core.cluster.connection import (
    ApiError,
    ClusterError,
    Connection,
    UnreachableError,
    default_namespace,
)
from scheduler_core.cluster.listing import (
    REFUSALS,
    Collection,
    Model,
    Progress,
    server_version,
    snapshot_of,
)
from scheduler_core.cluster.polling import OneReading
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import WATCHED
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot

__all__ = ["default_namespace", "read_cluster"]


def read_cluster(
    kubeconfig: str | None, context: str | None, progress: Progress | None = None
) -> Snapshot:
    """Lists every kind that scheduling uses, and changes nothing. Raises InputError."""
    with Connection(kubeconfig, context) as connection:
        try:
            return _read(connection, progress)
        except UnreachableError as error:
            raise InputError(f"Cannot reach the cluster at {connection.server}: {error}") from None
        except ClusterError as error:
            problem = f"The cluster at {connection.server} refused the request: {error}"
            raise InputError(problem) from None
        except InputError as error:
            raise error.within(file=connection.server) from None


def _read(connection: Connection, progress: Progress | None) -> Snapshot:
    taken_at = datetime.now(UTC)
    version = server_version(connection)
    reading = OneReading(connection)
    objects: list[KubeObject] = []
    refused: dict[Model, int] = {}
    for model in WATCHED:
        try:
            listing = Collection(connection, model).list(progress)
        except ApiError as error:
            if error.status not in REFUSALS:
                raise
            refused[model] = error.status
            continue
        if listing.unreadable:
            raise next(iter(listing.unreadable.values()))
        objects += listing.objects.values()
    if refused.get(Node) == refused.get(Pod) == HTTPStatus.FORBIDDEN:
        raise InputError("you may list neither nodes nor the pods of all namespaces")
    return snapshot_of(objects + reading.samples(), refused, version, taken_at)
