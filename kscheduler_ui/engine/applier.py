"""Applies approved rebalancing plans. It runs in the engine process, where the demo cluster is."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from threading import Event
from time import monotonic

import msgspec
from django.db import Error, connection, transaction
from django.db.models.functions import Now

from kscheduler_ui.clusters.engines import simulating_engine, simulation_config
from kscheduler_ui.clusters.models import Following
from kscheduler_ui.clusters.status import running_schedulers_of
from kscheduler_ui.engine.leadership import Leadership
from kscheduler_ui.rebalance import approving
from kscheduler_ui.rebalance.models import OPEN, Application, PlannedEviction
from scheduler_core import InputError
from scheduler_core.cluster.interfaces import EvictionLink
from scheduler_core.live.evict import Pace, Progress, apply_plan
from scheduler_core.rebalance.plan import PlanEntry
from scheduler_core.rebalance.policy import policy_from

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_CUT_SHORT = "The engine that was applying it stopped, so it was not finished. Make a new plan."

Linker = Callable[[], AbstractContextManager[EvictionLink]]


class Applier:
    """Nothing is resumed: what a dead engine had last asked for cannot be known."""

    def __init__(self, following: Following, leadership: Leadership, link: Linker) -> None:
        self._following = following
        self._leadership = leadership
        self._link = link
        self._stopping = Event()

    def run(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self.poll()
            except Error as error:
                logger.debug("plans cannot be applied without the database: %s", error)
                connection.close()
        connection.close()

    def stop(self) -> None:
        self._stopping.set()

    def poll(self) -> None:
        rows = Application.objects.filter(cluster_id=self._following.cluster_id, state__in=OPEN)
        if not (rows.exists() and self._leadership.holds()):
            return
        for abandoned in rows.filter(state=Application.State.RUNNING):
            _end(abandoned, _CUT_SHORT)
        approving.expire(self._following.cluster_id)
        approved = rows.filter(state=Application.State.APPROVED)
        found = approved.first()
        if found and approved.filter(pk=found.pk).update(state=Application.State.RUNNING):
            verdict, complete = self._apply(found)
            _end(found, verdict, complete=complete)

    def _apply(self, application: Application) -> tuple[str, bool]:
        mirrored, own = self._following.mirrored, self._following.own
        stored = list(application.steps.order_by("pk").values_list("entry", flat=True))
        store = DatabaseProgressStore(application, self._leadership, self._stopping.is_set)
        try:
            policy, pace = policy_from(application.policy), Pace(application.pause_seconds)
            engine = simulating_engine(simulation_config(mirrored, own), mirrored)
            with self._link() as link:
                entries = msgspec.convert(stored, list[PlanEntry])
                # Our Lease can have any name, and the demo has none.
                ours = link._replace(running=lambda _: running_schedulers_of(application.cluster))
                summary = apply_plan(entries, policy, engine, ours, store, pace)
        except InputError as error:
            return f"Nothing was evicted: {error}", False
        except Exception:
            # Scheduling runs in this process too, and must go on.
            logger.exception("rebalancing %s failed", application.pk)
            return "kscheduler met an error of its own. The engine's log has the details.", False
        return summary.verdict, summary.finished


@transaction.atomic
def _end(application: Application, verdict: str, *, complete: bool = False) -> None:
    claimed = application.steps.exclude(claimed=None).values_list("pod", "progress")
    for pod, progress in claimed:
        if (progress or {}).get("state") not in ("done", "skipped", "refused"):
            why = f"the replacement of {pod} was not seen to be ready"
            approving.end_automatic_mode(application, "kscheduler", why)
    approving.end(Application.objects.filter(pk=application.pk), verdict, complete=complete)


class DatabaseProgressStore:
    def __init__(
        self, application: Application, leadership: Leadership, stopping: Callable[[], bool] = bool
    ) -> None:
        self._row = Application.objects.filter(pk=application.pk, state=Application.State.RUNNING)
        self._application = application
        self._steps = PlannedEviction.objects.filter(application=application)
        self._leadership = leadership
        self._stopping = stopping
        self._last_check = "", -_POLL_SECONDS

    @transaction.atomic
    def claim(self, entry: PlanEntry) -> bool:
        # With the row held, a stop is either seen here or comes after the claim.
        self._row.select_for_update().only("pk").first()
        self._last_check = self._why_stopped(), monotonic()
        if self._last_check[0]:
            return False
        return bool(self._steps.filter(pod=entry.pod, claimed=None).update(claimed=Now()))

    @transaction.atomic
    def save(self, progress: Progress) -> None:
        if progress.state == "stranded":
            why = f"{progress.pod} was left without a working replacement"
            approving.end_automatic_mode(self._application, "kscheduler", why)
        self._steps.filter(pod=progress.pod).update(progress=msgspec.to_builtins(progress))

    def stop_reason(self) -> str:
        if self._stopping():
            return "The engine was stopped, or its settings were changed."
        if monotonic() - self._last_check[1] >= _POLL_SECONDS:
            self._last_check = self._why_stopped(), monotonic()
        return self._last_check[0]

    def _why_stopped(self) -> str:
        stop = self._row.values_list("stop", flat=True).first()
        if stop is None or not self._leadership.holds():
            return "Another engine took over."
        return stop
