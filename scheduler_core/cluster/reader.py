"""Takes a snapshot of a running cluster by listing each kind once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus

from scheduler_core.cluster.connection import (
    ApiError,
    ClusterError,
    Connection,
    UnreachableError,
)
from scheduler_core.cluster.lister import (
    FORBIDDEN_OR_NOT_SERVED,
    PAGE_SIZE,
    Lister,
    Model,
    ProgressCallback,
    snapshot_of,
)
from scheduler_core.cluster.metrics_poller import MetricsFetch
from scheduler_core.cluster.server_version import server_version
from scheduler_core.cluster.target import Target
from scheduler_core.model.cluster_autoscaler import USUAL_NAMESPACE, ConfigMap
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import AUTOSCALERS_ONLY, WATCHED
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.openshift import Scheduler
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import Namespace
from scheduler_core.model.snapshot import Snapshot, Unread
from scheduler_core.model.text import listed

# For a user who may list namespaces but not all pods, each namespace costs a request.
_MAX_NAMESPACES_TRIED = 500


def read_cluster(
    target: Target,
    progress: ProgressCallback | None = None,
    namespaces: Sequence[str] = (),
    page_size: int = PAGE_SIZE,
) -> Snapshot:
    """Lists every kind that scheduling uses, and changes nothing. Raises InputError.

    A kind that may not be listed across the cluster is tried in `namespaces` and the context's.
    """
    with Connection(target) as connection:
        try:
            fallback = [*dict.fromkeys([*namespaces, connection.namespace])]
            return _read(connection, progress, fallback, page_size)
        except UnreachableError as error:
            raise InputError(f"Cannot reach the cluster at {connection.server}: {error}") from None
        except ClusterError as error:
            problem = f"The cluster at {connection.server} refused the request: {error}"
            raise InputError(problem) from None
        except InputError as error:
            raise error.within(file=connection.server) from None


def _read(
    connection: Connection, progress: ProgressCallback | None, namespaces: list[str], page_size: int
) -> Snapshot:
    taken_at = datetime.now(UTC)
    version = server_version(connection)
    metrics = MetricsFetch(connection)
    objects: list[KubeObject] = []
    refused: dict[Model, int] = {}
    warnings: list[str] = []
    for model in sorted(WATCHED, key=lambda model: (model is not Namespace, model is not Pod)):
        others = [obj.name for obj in objects[:_MAX_NAMESPACES_TRIED]] if model is Pod else []
        fallback = (
            [USUAL_NAMESPACE] if model is ConfigMap else [*dict.fromkeys(namespaces + others)]
        )
        lister = Lister(connection, model, fallback=fallback, page_size=page_size)
        try:
            listing = lister.list(progress)
        except ClusterError as error:
            if isinstance(error, ApiError) and error.status in FORBIDDEN_OR_NOT_SERVED:
                refused[model] = error.status
                objects += [Unread.forbidden(model)] * (error.status == HTTPStatus.FORBIDDEN)
            elif model in AUTOSCALERS_ONLY:
                # A CRD's conversion webhook is often down when its autoscaler is.
                refused[model] = HTTPStatus.FORBIDDEN
                objects.append(Unread.failing(model))
            else:
                raise
            continue
        objects += listing.objects.values()
        unread = [Unread.undecodable(model, *each) for each in listing.unreadable.items()]
        objects += unread
        warnings += (f"{each.problem}." for each in unread[:1])
        if lister.only_namespaces:
            refused[model] = HTTPStatus.FORBIDDEN
            objects.append(Unread.forbidden(model, lister.only_namespaces))
            namespaces = [*lister.only_namespaces] if model is Pod else namespaces
    if Node in refused and Unread.forbidden(Pod) in objects:
        tried = listed(namespaces, joint="or")
        raise InputError(f"you may list neither nodes nor pods, not even those of {tried}")
    # Only OpenShift serves it, and few users may list it. Without it, the default profile is used.
    with suppress(ApiError):
        objects += Lister(connection, Scheduler).list().objects.values()
    snapshot = snapshot_of(objects + metrics.samples(), refused, version, taken_at)
    return replace(snapshot, warnings=(*snapshot.warnings, *warnings))
