"""Approving, stopping and expiring the application of a rebalancing plan."""

from collections.abc import Container
from datetime import timedelta

import msgspec
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from kscheduler_ui.audit.log import audit_as
from kscheduler_ui.rebalance.models import OPEN, Application, PlannedEviction, Schedule
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from scheduler_core import InputError
from scheduler_core.live.evict import Pace
from scheduler_core.model.text import counted
from scheduler_core.rebalance.plan import Plan, PlanEntry

APPROVAL_TIMEOUT = timedelta(minutes=2)
"""An approval that no engine has taken up by then lapses, so that it cannot surprise anybody."""
DEFAULT_PAUSE_SECONDS = Pace().pause_seconds
_BUSY = "Another plan is being applied. Wait for it, or stop it."


def evictions_of(run: Run, without: Container[int] = ()) -> list[PlanEntry]:
    """`without` has positions in the list, from 1. Raises InputError."""
    evictions = msgspec.convert(lifecycle.result_of(run), Plan).evictions
    return [entry for position, entry in enumerate(evictions, 1) if position not in without]


def obstacle(run: Run, entries: list[PlanEntry]) -> str:
    expire(run.cluster_id)
    if Application.objects.filter(run=run).exists():
        return "This plan has been applied already. Make a new one."
    if Application.objects.filter(cluster_id=run.cluster_id, state__in=OPEN).exists():
        return _BUSY
    return "" if entries else "There is nothing to apply."


def approve(
    run: Run, entries: list[PlanEntry], user: str, pause_seconds: float = DEFAULT_PAUSE_SECONDS
) -> Application:
    """A plan is applied once at most, and a cluster has one under way. Raises InputError."""
    if why := obstacle(run, entries):
        raise InputError(why)
    policy = lifecycle.result_of(run)["policy"]
    try:
        with transaction.atomic():
            application = Application.objects.create(
                cluster_id=run.cluster_id,
                run=run,
                title=run.title,
                policy=policy,
                pause_seconds=pause_seconds,
                user=user,
            )
            steps = (
                PlannedEviction(application=application, pod=e.pod, entry=msgspec.to_builtins(e))
                for e in entries
            )
            PlannedEviction.objects.bulk_create(steps, batch_size=500)
            action = f"approved {counted(len(entries), 'eviction')} of the plan in run {run.pk}"
            audit_as(user, action, application.cluster)
    except IntegrityError:
        raise InputError(obstacle(run, entries) or _BUSY) from None
    return application


@transaction.atomic
def stop(application: Application, user: str) -> None:
    """No eviction begins after this returns, other than one that has been claimed."""
    rows = Application.objects.filter(pk=application.pk, state__in=OPEN)
    # Before the application's row, which is the order in which the schedule takes the two.
    if rows.exists():
        end_automatic_mode(application, user, f"rebalancing {application.pk} was stopped")
    if rows.filter(stop="").update(stop=f"It was stopped by {user}."):
        audit_as(user, f"stopped rebalancing {application.pk}", application.cluster)
    end(rows.filter(state=Application.State.APPROVED), f"It was stopped by {user} before it began.")


@transaction.atomic
def end_automatic_mode(application: Application, user: str, why: str) -> None:
    """Or the schedule's next plan would carry on where this one had to stop."""
    schedule = Schedule.objects.filter(cluster_id=application.cluster_id, automatic=True)
    if schedule.update(automatic=False):
        audit_as(user, f"switched automatic rebalancing off, as {why}", application.cluster)


def expire(cluster_id: int) -> None:
    waiting = Application.objects.filter(cluster_id=cluster_id, state=Application.State.APPROVED)
    why = "No engine took it up in time, so nothing was evicted."
    end(waiting.filter(created__lt=Now() - APPROVAL_TIMEOUT), why)


def end(rows: QuerySet[Application], verdict: str, *, complete: bool = False) -> None:
    state = Application.State.DONE if complete else Application.State.STOPPED
    for application in rows.filter(state__in=OPEN):
        with transaction.atomic():
            if rows.filter(pk=application.pk, state=application.state).update(
                state=state, verdict=verdict, finished=Now()
            ):
                action = f"ended rebalancing {application.pk}: {verdict}"
                audit_as("kscheduler", action, application.cluster)
