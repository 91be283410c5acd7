"""Starting, cancelling and retrying runs, and reading and exporting their results."""

from datetime import timedelta
from typing import Any

import msgspec
import zstandard
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.urls import reverse

from kscheduler_ui.audit.log import audit_as
from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.runs.lanes import Lane, dispatch
from kscheduler_ui.runs.models import OPEN, RESULT_VERSION, Run
from kscheduler_ui.runs.types import RunRequest, run_type_named
from scheduler_core import InputError

HEARTBEAT_TIMEOUT = timedelta(seconds=30)
"""After this, a run's worker is taken for dead, or its message for lost."""
NO_WORKER_TIMEOUT = timedelta(minutes=3)
MAX_TRIES = 2
MAX_OPEN = 50
MAX_REQUEST_BYTES = 2 * 2**20


def start(scope: Scope, type_name: str, request: RunRequest, user: str) -> Run:
    """Raises InputError."""
    cluster, run_type = scope.cluster, run_type_named(type_name)
    if len(msgspec.json.encode(request)) > MAX_REQUEST_BYTES:
        raise InputError(f"a run's request may have {MAX_REQUEST_BYTES // 2**20} MiB")
    request = run_type.storable(request)
    title = run_type.title(request)
    revision = cluster.revision if scope.revision is None else scope.revision
    checkpoint = history.checkpoint_before(cluster, revision)
    if checkpoint and scope.revision is None and cluster.source == Cluster.Source.DUMPS:
        revision = checkpoint.revision
    if checkpoint is None or revision > cluster.revision:
        raise InputError(f"this moment of {cluster.name} is not stored")
    if Run.objects.filter(state__in=OPEN, parent=None).count() >= MAX_OPEN:
        raise InputError(f"{MAX_OPEN} runs are under way: wait for one, or cancel it")
    run = Run.objects.create(
        cluster=cluster,
        revision=revision,
        moment=history.time_at(cluster, revision) or checkpoint.time,
        kind=type_name,
        title=title[:300],
        subject=run_type.subject(request)[:600],  # PostgreSQL could not index more
        request=request,
        user=user,
        short=run_type.is_short(request),
        touched=Now(),
    )
    dispatch(run.pk, Lane.SHORT if run.short else Lane.LONG)
    return run


def cancel(run: Run) -> None:
    """The run shows as cancelled at once. Its worker stops at its next step."""
    _end(run.pk, Run.State.CANCELLED)


@transaction.atomic
def delete(run: Run, user: str) -> None:
    audit_as(user, f"deleted run {run.pk}: {run.title}", run.cluster)
    run.delete()


@transaction.atomic
def _end(pk: int, state: Run.State, verdict: str = "") -> None:
    # Lock the parent before its parts, as a finishing part does, or the two could deadlock.
    Run.objects.select_for_update().filter(pk=pk).only("pk").first()
    family = Run.objects.filter(Q(pk=pk) | Q(parent=pk), state__in=OPEN)
    family.update(state=state, verdict=verdict, finished=Now())


def fail(run: Run, why: str) -> None:
    """A part that fails also fails its parent."""
    _end(run.parent_id or run.pk, Run.State.FAILED, why)


def rescue() -> None:
    """Retries or fails runs whose worker or message was lost. Safe to call at any time."""
    stale = Run.objects.filter(touched__lt=Now() - HEARTBEAT_TIMEOUT)
    for run in stale.filter(state=Run.State.RUNNING):
        same = stale.filter(pk=run.pk, state=Run.State.RUNNING, tries=run.tries)
        if run.tries >= MAX_TRIES:
            fail(run, f"Its worker died, {run.tries} times. It may have run out of memory.")
        elif same.update(state=Run.State.QUEUED, touched=Now(), done=0):
            _send_again(run)
    worked = Run.objects.filter(tries__gt=0, touched__gte=Now() - NO_WORKER_TIMEOUT)
    for run in stale.filter(state=Run.State.QUEUED):
        old = Run.objects.filter(pk=run.pk, created__lt=Now() - NO_WORKER_TIMEOUT)
        if old.exists() and not worked.exclude(state=Run.State.QUEUED).exists():
            fail(run, "No worker took it up. Check that one is running, and can reach the broker.")
        elif stale.filter(pk=run.pk, state=Run.State.QUEUED).update(touched=Now()):
            _send_again(run)


def _send_again(run: Run) -> None:
    """A short run also goes to the long lane, in case the short one has no worker."""
    for lane in Lane if run.short else [Lane.LONG]:
        dispatch(run.pk, lane)


def result_of(run: Run) -> Any:
    """As plain data. Raises InputError."""
    return msgspec.json.decode(result_json(run))


def result_json(run: Run) -> bytes:
    """Raises InputError."""
    if (version := run.result.version) > RESULT_VERSION:
        raise InputError(f"the result has format version {version}: upgrade kscheduler to read it")
    return zstandard.decompress(bytes(run.result.data))


def summary(run: Run) -> dict[str, Any]:
    """Fields may be added here, but never changed or removed."""
    return {
        "id": run.pk,
        "kind": run.kind,
        "title": run.title,
        "cluster": run.cluster.slug,
        "revision": run.revision,
        "user": run.user,
        "state": "running" if run.state == Run.State.SPLIT else run.state,
        "percent": 100 if run.state == Run.State.DONE else run.percent,
        "created": run.created,
        "finished": run.finished,
        "soFar": run.so_far,
        "verdict": run.verdict,
        "ok": run.ok,
        "kubernetes": version.to_json() if (version := run.mirrored) else None,
        "url": reverse("run", args=[run.cluster.slug, run.pk]),
    }


def to_json(run: Run) -> bytes:
    """Raises InputError."""
    result = msgspec.Raw(result_json(run)) if run.state == Run.State.DONE else None
    whole = {"version": RESULT_VERSION, "request": run.request, "result": result}
    return msgspec.json.encode(summary(run) | whole)
