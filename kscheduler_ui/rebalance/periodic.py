"""Planning at intervals. Celery beat calls `tick`, and calling it twice does no harm."""

import logging
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from kscheduler_ui.audit.log import audit_as
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.rebalance import approving
from kscheduler_ui.rebalance.models import OPEN, Application, Schedule
from kscheduler_ui.rebalance.run_types import RUN_TYPE, PlanRequest
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.celery import app
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RunRequest
from scheduler_core import InputError

logger = logging.getLogger(__name__)

# No account can have a name with a space.
USER = "the schedule"
KEPT_PLANS = 20


@transaction.atomic
def set_schedule(
    cluster: Cluster, request: RunRequest, minutes: int, *, automatic: bool, user: str
) -> None:
    """With no minutes there is none. What the old one had begun to apply is stopped."""
    # Of two saves at once, neither would see the other's new row.
    Cluster.objects.select_for_update(no_key=True).only("pk").get(pk=cluster.pk)
    Schedule.objects.filter(cluster=cluster).delete()
    for application in Application.objects.filter(cluster=cluster, user=USER, state__in=OPEN):
        approving.stop(application, user)
    action = "ended the schedule of rebalancing"
    if minutes:
        Schedule.objects.create(
            cluster=cluster,
            request=request,
            minutes=minutes,
            automatic=automatic,
            due=timezone.now(),
        )
        how = "applied automatically" if automatic else "applied only on approval"
        title = PlanRequest.of(request).title
        action = f"scheduled rebalancing every {minutes} minutes, {how}: {title}"
    audit_as(user, action, cluster)


@app.task(name="kscheduler.plan_on_schedule")
def tick() -> None:
    for pk in list(Schedule.objects.values_list("pk", flat=True)):
        with transaction.atomic():
            if schedule := Schedule.objects.select_for_update().filter(pk=pk).first():
                _advance(schedule)


def _advance(schedule: Schedule) -> None:
    approving.expire(schedule.cluster_id)
    try:
        if schedule.awaited:
            _approve_if_automatic(schedule, schedule.awaited)
        elif schedule.due <= timezone.now() and _can_plan(schedule.cluster):
            _plan(schedule)
    except InputError as error:
        logger.warning("the schedule of %s missed a turn: %s", schedule.cluster.slug, error)
    schedule.save()


def _can_plan(cluster: Cluster) -> bool:
    """Whether a plan made now would be of the cluster as it is."""
    connection = connection_status(cluster)
    applying = Application.objects.filter(cluster=cluster, state__in=OPEN).exists()
    return bool(connection and connection.connected and not applying)


def _plan(schedule: Schedule) -> None:
    schedule.due = timezone.now() + timedelta(minutes=schedule.minutes)
    cluster = schedule.cluster
    schedule.awaited = lifecycle.start(Scope(cluster, None), RUN_TYPE, schedule.request, USER)
    unused = Run.objects.filter(cluster=cluster, kind=RUN_TYPE, user=USER, application=None)
    surplus = list(unused.order_by("-pk").values_list("pk", flat=True)[KEPT_PLANS:])
    Run.objects.filter(pk__in=surplus).delete()


def _approve_if_automatic(schedule: Schedule, run: Run) -> None:
    if run.open:
        return
    schedule.awaited = None
    ready = schedule.automatic and run.state == Run.State.DONE
    if ready and (evictions := approving.evictions_of(run)):
        approving.approve(run, evictions, USER)
