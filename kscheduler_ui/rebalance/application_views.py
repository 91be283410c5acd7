"""Applying plans."""

import msgspec
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from kscheduler_ui.audit.log import user_of
from kscheduler_ui.clusters.following import following_of
from kscheduler_ui.clusters.presence import presence_of
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.errors import MissingError
from kscheduler_ui.common.responses import page_of
from kscheduler_ui.common.roles import Role, requires
from kscheduler_ui.rebalance import approving
from kscheduler_ui.rebalance.forms import ApprovalForm
from kscheduler_ui.rebalance.models import APPLICATION_VERSION, OPEN, Application, PlannedEviction
from kscheduler_ui.rebalance.plan_page import places
from kscheduler_ui.rebalance.views import find_plan
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from scheduler_core import InputError
from scheduler_core.live.evict import Progress
from scheduler_core.rebalance.plan import PlanEntry

_PODS_SHOWN = 100


@require_http_methods(["GET", "POST"])
@requires(Role.ADMIN)
def apply(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    parsed = Scope.parse(scope)
    following, run = following_of(parsed), find_plan(parsed, pk)
    without = places(request.GET.getlist("without"))
    entries = approving.evictions_of(run, without)
    rights = approving.check_rights(following, {entry.pod.partition("/")[0] for entry in entries})
    form = ApprovalForm(request.POST if request.method == "POST" else None)
    obstacle = _obstacle(run, entries)
    if form.is_valid() and rights.passed and not obstacle:
        try:
            pause = form.cleaned_data["pause_seconds"]
            approving.approve(run, entries, user_of(request), pause)
        except InputError as error:
            obstacle = str(error)
    applications = Application.objects.filter(cluster=run.cluster)
    # The second click of two must lead to the plan under way, and to its Stop button.
    if form.is_bound and (approved := applications.filter(run=run).first()):
        return redirect("application", run.cluster.slug, approved.pk)
    context = {
        "scope": Scope(run.cluster, None),
        "run": run,
        "entries": entries,
        "shown": entries[:_PODS_SHOWN],
        "unticked": len(without),
        "notes": lifecycle.result_of(run)["notes"],
        "form": form,
        "rights": rights,
        "obstacle": obstacle,
        "under_way": applications.filter(state__in=OPEN).first(),
    }
    return render(request, "rebalance/apply.html", context, status=409 if form.is_bound else 200)


@require_safe
def application(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    parsed = Scope.parse(scope)
    approving.expire(parsed.cluster.pk)
    found = _find(parsed, pk)
    if found.version > APPLICATION_VERSION:
        problem = f"the record has format version {found.version}: upgrade kscheduler to read it"
        return render(request, "unreadable.html", {"problem": problem}, status=409)
    page = page_of(request, found.steps.order_by("pk"))
    context = {
        "scope": Scope(parsed.cluster, None),
        "application": found,
        "page": page,
        "rows": [(step, *_read(step, found)) for step in page],
        "begun": found.steps.exclude(progress=None).count(),
        "evicted": found.steps.filter(progress__state="done").exists(),
    }
    return render(request, "rebalance/application.html", context)


@require_POST
@requires(Role.OPERATOR)
def stop(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    approving.stop(_find(Scope.parse(scope), pk), user_of(request))
    return redirect("application", scope, pk)


def _obstacle(run: Run, entries: list[PlanEntry]) -> str:
    presence = presence_of(Scope.parse(run.cluster.slug).cluster)
    if not (presence and presence.connected):
        return "The cluster is not connected, so nothing can be applied now."
    return approving.obstacle(run, entries)


def _find(scope: Scope, pk: int) -> Application:
    found = Application.objects.filter(cluster=scope.cluster, pk=pk).first()
    if found is None:
        raise MissingError(f"{scope.cluster.name} has no applied plan {pk}.")
    return found


def _read(step: PlannedEviction, application: Application) -> tuple[PlanEntry, Progress]:
    entry = msgspec.convert(step.entry, PlanEntry)
    progress = msgspec.convert(step.progress, Progress) if step.progress else Progress.of(entry)
    if application.open or progress.over:
        return entry, progress
    text = "It was not evicted."
    if progress.evicted_at:
        text = "It was evicted. What became of its replacement was not seen."
    elif step.claimed:
        text = "Its eviction may have been asked for. The answer was not seen."
    return entry, msgspec.structs.replace(progress, state="stopped", text=text)
