"""Making, scheduling and applying rebalancing plans."""

from typing import Any

import msgspec
import yaml
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from kscheduler_ui.audit.log import user_of
from kscheduler_ui.clusters.following import check_rbac, following_of
from kscheduler_ui.clusters.scope import Scope, cluster_view
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.common.http import MissingError, first_or_404, page_of
from kscheduler_ui.common.roles import Role, require_role
from kscheduler_ui.rebalance import approving, periodic
from kscheduler_ui.rebalance.approving import DEFAULT_PAUSE_SECONDS
from kscheduler_ui.rebalance.models import (
    APPLICATION_VERSION,
    OPEN,
    Application,
    PlannedEviction,
    Schedule,
)
from kscheduler_ui.rebalance.run_types import RUN_TYPE, PlanRequest, positions
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RunRequest
from kscheduler_ui.runs.views import find_run, start_or_explain, start_run
from scheduler_core import InputError
from scheduler_core.live.evict import Progress
from scheduler_core.rebalance.plan import PlanEntry
from scheduler_core.rebalance.policy import parse_policy
from scheduler_core.rebalance.presets import PRESETS

OWN = "own"
_MAX_BYTES = 2**20
_INTERVALS = {5: "5 minutes", 15: "15 minutes", 60: "hour", 360: "6 hours", 1440: "day"}
_PLANS_SHOWN = 8
_PODS_SHOWN = 100


class PolicyForm(forms.Form):
    """Draw it with `rebalance/policy_fields.html`."""

    choice = forms.ChoiceField(
        choices=[(name, name) for name in (*PRESETS, OWN)], initial=next(iter(PRESETS))
    )
    text = forms.CharField(
        label="Paste it",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 8, "spellcheck": "false"}),
    )
    file = forms.FileField(label="Or choose its file", required=False)

    presets = PRESETS

    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if data.get("choice") != OWN:
            return data | {"request": {"preset": data.get("choice")}}
        file, text = data.get("file"), data.get("text", "")
        if not (file or text.strip()):
            raise forms.ValidationError("Paste a DeschedulerPolicy, or choose its file.")
        name, body = (file.name, file.read(_MAX_BYTES + 1)) if file else ("", text.encode())
        try:
            if len(body) > _MAX_BYTES:
                raise InputError("a policy may have 1 MiB", file=name)
            return data | {"request": {"policy": parse_policy(body, name).document}}
        except InputError as error:
            raise forms.ValidationError(str(error)) from None

    @property
    def request(self) -> RunRequest:
        request: RunRequest = self.cleaned_data["request"]
        return request


class ScheduleForm(PolicyForm):
    minutes = forms.TypedChoiceField(
        label="Make a plan",
        coerce=int,
        initial=60,
        choices=[
            *((minutes, f"Every {span}") for minutes, span in _INTERVALS.items()),
            (0, "Never"),
        ],
    )
    automatic = forms.BooleanField(label="Apply each plan without asking", required=False)


class ApprovalForm(forms.Form):
    pause_seconds = forms.FloatField(
        label="Seconds to pause between moves",
        initial=DEFAULT_PAUSE_SECONDS,
        min_value=0,
        max_value=3600,
    )


@cluster_view("GET", "HEAD", "POST")
def rebalance(request: HttpRequest, scope: Scope) -> HttpResponse:
    plans = Run.objects.filter(cluster=scope.cluster, kind=RUN_TYPE).order_by("-pk")
    if request.method == "POST":
        require_role(request.user, Role.OPERATOR)
        form = PolicyForm(request.POST, request.FILES)
        try:
            if form.is_valid():
                return start_run(request, scope, RUN_TYPE, form.request)
        except InputError as error:
            form.add_error(None, str(error))
    else:
        form = PolicyForm(initial=_initial_of(plans.values_list("request", flat=True).first()))
    approving.expire(scope.cluster.pk)
    planned = Schedule.objects.filter(cluster=scope.cluster).first()
    applications = Application.objects.filter(cluster=scope.cluster).defer("policy")
    context = {
        "scope": scope,
        "form": form,
        "plans": plans.defer("request")[:_PLANS_SHOWN],
        "page": page_of(request, applications.order_by("-pk"), 10),
        "schedule": planned,
        "scheduled": planned and PlanRequest.of(planned.request).title,
    }
    return render(request, "rebalance/rebalance.html", context, status=400 if form.errors else 200)


@cluster_view("GET", "POST", role=Role.ADMIN)
def schedule(request: HttpRequest, scope: Scope) -> HttpResponse:
    following = following_of(scope)
    cluster, rbac = following.cluster, check_rbac(following, evict_in=())
    initial = {}
    if old := Schedule.objects.filter(cluster=cluster).first():
        initial = _initial_of(old.request) | {"minutes": old.minutes, "automatic": old.automatic}
    form = ScheduleForm(initial=initial)
    if request.method == "POST":
        form = ScheduleForm(request.POST, request.FILES)
    if form.is_valid():
        minutes, automatic = form.cleaned_data["minutes"], form.cleaned_data["automatic"]
        if minutes and automatic and not rbac.passed:
            form.add_error(None, "Plans cannot be applied until the rights to evict are in place.")
        else:
            user = user_of(request)
            periodic.set_schedule(cluster, form.request, minutes, automatic=automatic, user=user)
            messages.success(request, "The schedule is saved.")
            return redirect("rebalance", cluster.slug)
    context = {"scope": Scope(cluster, None), "form": form, "rbac": rbac}
    return render(request, "rebalance/schedule.html", context, status=400 if form.errors else 200)


@cluster_view("POST", role=Role.OPERATOR)
def untick(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    """Carries the ticks to the approval, to another page of the plan, or into a new plan.

    Later moves depend on earlier ones, so a plan with fewer is made anew, of the same moment.
    """
    run = find_plan(scope, pk)
    without = positions(request.POST.getlist("shown")) - positions(request.POST.getlist("ticked"))
    arguments, query = [run.cluster.slug, pk], {"without": sorted(without)}
    if "apply" in request.POST:
        return redirect(reverse("apply-plan", args=arguments, query=query))
    if page := sorted(positions(request.POST.getlist("page"))):
        query["page"] = page
        return redirect(reverse("run", args=arguments, query=query, fragment="results"))
    evictions = enumerate(approving.evictions_of(run), 1)
    left_out = [
        *PlanRequest.of(run.request).leave_out,
        *(e.pod for i, e in evictions if i in without),
    ]
    asked = run.request | {"leaveOut": left_out}
    return start_or_explain(request, Scope(run.cluster, run.revision), RUN_TYPE, asked)


@cluster_view("GET", "POST", role=Role.ADMIN)
def apply(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    following, run = following_of(scope), find_plan(scope, pk)
    without = positions(request.GET.getlist("without"))
    entries = approving.evictions_of(run, without)
    rbac = check_rbac(following, evict_in={entry.pod.partition("/")[0] for entry in entries})
    form = ApprovalForm(request.POST if request.method == "POST" else None)
    obstacle = _obstacle(run, entries)
    if form.is_valid() and rbac.passed and not obstacle:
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
        "rbac": rbac,
        "obstacle": obstacle,
        "under_way": applications.filter(state__in=OPEN).first(),
    }
    return render(request, "rebalance/apply.html", context, status=409 if form.is_bound else 200)


@cluster_view()
def application(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    approving.expire(scope.cluster.pk)
    found = _find(scope, pk)
    if found.version > APPLICATION_VERSION:
        problem = f"the record has format version {found.version}: upgrade kscheduler to read it"
        raise InputError(problem)
    page = page_of(request, found.steps.order_by("pk"))
    context = {
        "scope": Scope(scope.cluster, None),
        "application": found,
        "page": page,
        "rows": [(step, *_read(step, found)) for step in page],
        "begun": found.steps.exclude(progress=None).count(),
        "evicted": found.steps.filter(progress__state="done").exists(),
    }
    return render(request, "rebalance/application.html", context)


@cluster_view("POST", role=Role.OPERATOR)
def stop(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    approving.stop(_find(scope, pk), user_of(request))
    return redirect("application", scope, pk)


def find_plan(scope: Scope, pk: int) -> Run:
    run = find_run(scope, pk, done=True)
    if run.kind != RUN_TYPE:
        raise MissingError(f"Run {pk} is not a plan for rebalancing.")
    return run


def _initial_of(request: RunRequest | None) -> dict[str, Any]:
    if request is None:
        return {}
    question = PlanRequest.of(request)
    if question.preset:
        return {"choice": question.preset}
    return {"choice": OWN, "text": yaml.safe_dump(question.policy, sort_keys=False)}


def _obstacle(run: Run, entries: list[PlanEntry]) -> str:
    connection = connection_status(Scope.parse(run.cluster.slug).cluster)
    if not (connection and connection.connected):
        return "The cluster is not connected, so nothing can be applied now."
    return approving.obstacle(run, entries)


def _find(scope: Scope, pk: int) -> Application:
    found = Application.objects.filter(cluster=scope.cluster, pk=pk)
    return first_or_404(found, f"{scope.cluster.name} has no applied plan {pk}.")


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
