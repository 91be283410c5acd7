"""The Celery tasks that execute runs, and that retry those of dead workers."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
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
from kscheduler_ui.runs.lanes import Lane, dispatch
from kscheduler_ui.runs.models import Run, RunResult
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, run_type_named
from scheduler_core import InputError
from scheduler_core.model.garbage_collection import collector_paused

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.5
_UNCOLLECTED_SECONDS = 1
SHORT_SECONDS = 3.0
"""A short run that has worked for longer makes way for one that waits. Loading does not count."""


class _AbandonedError(Exception):
    """The run was cancelled, or given to another worker."""


class _NotShortError(Exception):
    """The run holds up the short lane."""


@app.task(name=Lane.LONG.task)
def perform(pk: int) -> None:
    _perform(pk, Lane.LONG)


@app.task(name=Lane.SHORT.task)
def perform_short(pk: int) -> None:
    _perform(pk, Lane.SHORT)


def _perform(pk: int, lane: Lane) -> None:
    """A message that comes twice finds the run taken, and does nothing."""
    with transaction.atomic():
        queued = Run.objects.filter(pk=pk, state=Run.State.QUEUED)
        queued = queued.filter(short=True) if lane is Lane.SHORT else queued
        if not queued.update(state=Run.State.RUNNING, tries=F("tries") + 1, touched=Now()):
            return
        run = Run.objects.select_related("cluster").get(pk=pk)
    attempt = _RunAttempt(run, lane)
    try:
        with attempt.heartbeat():
            attempt.execute()
    except _AbandonedError:
        pass
    except _NotShortError:
        attempt.change_lanes()
    except (InputError, MissingError) as error:
        attempt.fail(str(error))
    except Error:
        logger.exception("run %s lost the database, and is left to be tried again", pk)
    except Exception:
        logger.exception("run %s failed", pk)
        attempt.fail("kscheduler met an error of its own. The worker's log has the details.")


def _put_off_collecting(over: Event) -> None:
    """It would take a sixth of a short run. Only for a moment, as old forks pile up meanwhile."""
    with collector_paused():
        over.wait(_UNCOLLECTED_SECONDS)


def _pin_version(ctx: RunContext) -> None:
    """For a run that has not opened the cluster."""
    if not ctx.run.version_json:
        with ctx.cluster():
            pass


class _RunAttempt:
    def __init__(self, run: Run, lane: Lane) -> None:
        self._run, self._lane = run, lane
        self._progress, self._so_far = (run.done, run.total), run.so_far
        self._working_since: float | None = None
        self._stop: type[Exception] | None = None

    def execute(self) -> None:
        run, run_type = self._run, run_type_named(self._run.kind)
        ctx = RunContext(run, run.request, self._set_progress, self._set_so_far)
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

    def change_lanes(self) -> None:
        """It starts over there, and this attempt does not count as one that died."""
        anew = {"tries": F("tries") - 1, "touched": Now(), "done": 0, "so_far": self._so_far}
        if self._owned_row().update(state=Run.State.QUEUED, short=False, **anew):
            dispatch(self._run.pk)

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Sends heartbeats from a thread, so that a long step is not taken for a dead worker."""
        over = Event()
        thread = Thread(target=self._send_heartbeats, args=[over], name="heartbeat")
        thread.start()
        if self._lane is Lane.SHORT:
            Thread(target=_put_off_collecting, args=[over], name="collector").start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _set_progress(self, done: int, total: int) -> None:
        if self._stop:
            raise self._stop
        self._progress = done, total
        self._working_since = self._working_since or time.monotonic()

    def _set_so_far(self, answer: str) -> None:
        self._so_far = answer

    def _send_heartbeats(self, over: Event) -> None:
        while not over.wait(_HEARTBEAT_SECONDS):
            try:
                self._report()
            except Error:
                connection.close()
        with suppress(Error):
            connection.close()

    def _report(self) -> None:
        done, total = self._progress
        if not self._owned_row().update(touched=Now(), done=done, total=total, so_far=self._so_far):
            self._stop = _AbandonedError
        elif self._holds_up_the_short_lane():
            self._stop = _NotShortError
        self._add_up_parts()

    def _holds_up_the_short_lane(self) -> bool:
        since = self._working_since
        if self._lane is Lane.LONG or since is None or time.monotonic() - since < SHORT_SECONDS:
            return False
        # One that has only just come may yet be taken by another worker.
        a_moment_ago = Now() - timedelta(seconds=_HEARTBEAT_SECONDS)
        waiting = Run.objects.filter(state=Run.State.QUEUED, short=True, touched__lt=a_moment_ago)
        return waiting.exists()

    def _add_up_parts(self) -> None:
        if parent := self._run.parent_id:
            parts = Run.objects.filter(parent=parent)
            done = parts.filter(state=Run.State.DONE).count()
            running = parts.filter(state=Run.State.RUNNING, total__gt=0)
            partly = running.aggregate(sum=Sum(100 * F("done") / F("total")))["sum"] or 0
            whole = Run.objects.filter(pk=parent, state=Run.State.SPLIT)
            whole.update(done=100 * done + partly, total=100 * parts.count())
            # Until a part is done, the first one that has an answer speaks for the whole.
            if not done and (first := running.exclude(so_far="").order_by("pk").first()):
                whole.exclude(parts__state=Run.State.DONE).update(so_far=first.so_far)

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
            dispatch(part.pk)

    def _finish(self, output: RunOutput) -> None:
        run, data = self._run, zstandard.compress(msgspec.json.encode(output.data, enc_hook=str))
        with transaction.atomic():
            # Of parts that end together, one after the other looks whether any is left.
            whole = Run.objects.select_for_update().filter(pk=run.parent_id or run.pk).first()
            facts = {"verdict": output.verdict, "ok": output.ok, "judged": output.judged}
            if whole is None or not self._owned_row().update(
                state=Run.State.DONE, touched=Now(), finished=Now(), so_far="", **facts
            ):
                raise _AbandonedError
            RunResult.objects.create(run=run, data=data)
            for model, rows in groupby(output.rows, lambda row: row._meta.model):
                model._default_manager.bulk_create(rows, batch_size=500)
            if run.parent_id is None:
                run.parts.all().delete()
            else:
                self._finish_part(whole)

    def _finish_part(self, whole: Run) -> None:
        self._add_up_parts()
        waiting = Run.objects.filter(pk=whole.pk, state=Run.State.SPLIT)
        done = whole.parts.filter(state=Run.State.DONE).select_related("result").order_by("pk")
        if answer := run_type_named(whole.kind).so_far(list(map(lifecycle.result_of, done))):
            waiting.update(so_far=answer)
        if not whole.parts.exclude(state=Run.State.DONE).exists():
            waiting.update(state=Run.State.QUEUED, touched=Now())
            dispatch(whole.pk)

    def _owned_row(self) -> QuerySet[Run]:
        return Run.objects.filter(pk=self._run.pk, state=Run.State.RUNNING, tries=self._run.tries)


@app.task(name="kscheduler.rescue_runs")
def rescue_runs() -> None:
    lifecycle.rescue()
