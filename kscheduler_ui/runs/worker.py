"""The Celery tasks that execute runs, and that retry those of dead workers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from threading import Event, Thread

import msgspec
import zstandard
from django.db import Error, connection, transaction
from django.db.models import F, QuerySet, Sum
from django.db.models.functions import Now

from kscheduler_ui.common.http import MissingError
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.celery import app
from kscheduler_ui.runs.models import Run, RunResult
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, run_type_named
from scheduler_core import InputError

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.5


class _AbandonedError(Exception):
    """The run was cancelled, or given to another worker."""


@app.task(name=lifecycle.PERFORM_RUN_TASK)
def perform(pk: int) -> None:
    """A message that comes twice finds the run taken, and does nothing."""
    with transaction.atomic():
        queued = Run.objects.filter(pk=pk, state=Run.State.QUEUED)
        if not queued.update(state=Run.State.RUNNING, tries=F("tries") + 1, touched=Now()):
            return
        run = Run.objects.select_related("cluster").get(pk=pk)
    attempt = _RunAttempt(run)
    try:
        with attempt.heartbeat():
            attempt.execute()
    except _AbandonedError:
        pass
    except (InputError, MissingError) as error:
        attempt.fail(str(error))
    except Error:
        logger.exception("run %s lost the database, and is left to be tried again", pk)
    except Exception:
        logger.exception("run %s failed", pk)
        attempt.fail("kscheduler met an error of its own. The worker's log has the details.")


def _pin_version(ctx: RunContext) -> None:
    """For a run that has not opened the cluster."""
    if not ctx.run.version_json:
        with ctx.cluster():
            pass


class _RunAttempt:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._progress = run.done, run.total
        self._abandoned = False

    def execute(self) -> None:
        run, run_type = self._run, run_type_named(self._run.kind)
        ctx = RunContext(run, run.request, self._set_progress)
        if parts := list(run.parts.order_by("pk")):
            changed = run.cluster.instance_types_changed
            if changed and changed > parts[0].created:
                raise InputError("The instance types were changed while it ran. Run it again.")
            self._finish(run_type.merge(ctx, [lifecycle.result_of(part) for part in parts]))
        elif requests := [] if run.parent_id else run_type.split(ctx):
            _pin_version(ctx)
            self._split(requests)
        else:
            output = run_type.work(ctx)
            _pin_version(ctx)
            self._finish(output)

    def fail(self, why: str) -> None:
        if self._owned_row().exists():
            lifecycle.fail(self._run, why)

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Sends heartbeats from a thread, so that a long step is not taken for a dead worker."""
        over = Event()
        thread = Thread(target=self._send_heartbeats, args=[over], name="heartbeat")
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _set_progress(self, done: int, total: int) -> None:
        if self._abandoned:
            raise _AbandonedError
        self._progress = done, total

    def _send_heartbeats(self, over: Event) -> None:
        while not over.wait(_HEARTBEAT_SECONDS):
            done, total = self._progress
            try:
                self._abandoned = not self._owned_row().update(
                    touched=Now(), done=done, total=total
                )
                self._add_up_parts()
            except Error:
                connection.close()
        with suppress(Error):
            connection.close()

    def _add_up_parts(self) -> None:
        if parent := self._run.parent_id:
            parts = Run.objects.filter(parent=parent)
            done = parts.filter(state=Run.State.DONE).count()
            running = parts.filter(state=Run.State.RUNNING, total__gt=0)
            partly = running.aggregate(sum=Sum(100 * F("done") / F("total")))["sum"] or 0
            whole = Run.objects.filter(pk=parent, state=Run.State.SPLIT)
            whole.update(done=100 * done + partly, total=100 * parts.count())

    @transaction.atomic
    def _split(self, requests: list[RunRequest]) -> None:
        run = self._run
        if not self._owned_row().update(state=Run.State.SPLIT, tries=0):
            raise _AbandonedError
        for request in requests:
            part = run.parts.create(
                cluster=run.cluster,
                revision=run.revision,
                kind=run.kind,
                request=request,
                version_json=run.version_json,
                touched=Now(),
            )
            lifecycle.dispatch(part.pk)

    def _finish(self, output: RunOutput) -> None:
        run, data = self._run, zstandard.compress(msgspec.json.encode(output.data, enc_hook=str))
        with transaction.atomic():
            # Of parts that end together, one after the other looks whether any is left.
            whole = Run.objects.select_for_update().filter(pk=run.parent_id or run.pk).first()
            facts = {"verdict": output.verdict, "ok": output.ok, "judged": output.judged}
            if whole is None or not self._owned_row().update(
                state=Run.State.DONE, touched=Now(), finished=Now(), **facts
            ):
                raise _AbandonedError
            RunResult.objects.create(run=run, data=data)
            for model, rows in groupby(output.rows, lambda row: row._meta.model):
                model._default_manager.bulk_create(rows, batch_size=500)
            if run.parent_id is None:
                run.parts.all().delete()
            elif not whole.parts.exclude(state=Run.State.DONE).exists():
                waiting = Run.objects.filter(pk=whole.pk, state=Run.State.SPLIT)
                waiting.update(state=Run.State.QUEUED, touched=Now())
                lifecycle.dispatch(whole.pk)

    def _owned_row(self) -> QuerySet[Run]:
        return Run.objects.filter(pk=self._run.pk, state=Run.State.RUNNING, tries=self._run.tries)


@app.task(name="kscheduler.rescue_runs")
def rescue_runs() -> None:
    lifecycle.rescue()
