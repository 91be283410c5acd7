"""Asking for plans."""

from typing import Any

import yaml
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from kscheduler_ui.audit.log import user_of
from kscheduler_ui.clusters.following import following_of
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.errors import MissingError
from kscheduler_ui.common.responses import page_of
from kscheduler_ui.common.roles import Role, demand, requires
from kscheduler_ui.rebalance import approving, periodic
from kscheduler_ui.rebalance.forms import OWN, PolicyForm, ScheduleForm
from kscheduler_ui.rebalance.models import Application, Schedule
from kscheduler_ui.rebalance.plan_page import places
from kscheduler_ui.rebalance.question import KIND, Question
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import Request
from kscheduler_ui.runs.views import find_run, start_or_explain, start_run
from scheduler_core import InputError

_PLANS_SHOWN = 8


@require_http_methods(["GET", "HEAD", "POST"])
def rebalance(request: HttpRequest, scope: str) -> HttpResponse:
    parsed = Scope.parse(scope)
    plans = Run.objects.filter(cluster=parsed.cluster, kind=KIND).order_by("-pk")
    if request.method == "POST":
        demand(request.user, Role.OPERATOR)
        form = PolicyForm(request.POST, request.FILES)
        try:
            if form.is_valid():
                return start_run(request, parsed, KIND, form.request)
        except InputError as error:
            form.add_error(None, str(error))
    else:
        form = PolicyForm(initial=_as_typed(plans.values_list("request", flat=True).first()))
    approving.expire(parsed.cluster.pk)
    planned = Schedule.objects.filter(cluster=parsed.cluster).first()
    applications = Application.objects.filter(cluster=parsed.cluster).defer("policy")
    context = {
        "scope": parsed,
        "form": form,
        "plans": plans.defer("request")[:_PLANS_SHOWN],
        "page": page_of(request, applications.order_by("-pk"), 10),
        "schedule": planned,
        "scheduled": planned and Question.of(planned.request).title,
    }
    return render(request, "rebalance/rebalance.html", context, status=400 if form.errors else 200)


@require_http_methods(["GET", "POST"])
@requires(Role.ADMIN)
def schedule(request: HttpRequest, scope: str) -> HttpResponse:
    following = following_of(Scope.parse(scope))
    cluster, rights = following.cluster, approving.check_rights(following)
    initial = {}
    if old := Schedule.objects.filter(cluster=cluster).first():
        initial = _as_typed(old.request) | {"minutes": old.minutes, "automatic": old.automatic}
    form = ScheduleForm(initial=initial)
    if request.method == "POST":
        form = ScheduleForm(request.POST, request.FILES)
    if form.is_valid():
        minutes, automatic = form.cleaned_data["minutes"], form.cleaned_data["automatic"]
        if minutes and automatic and not rights.passed:
            form.add_error(None, "Plans cannot be applied until the rights to evict are in place.")
        else:
            user = user_of(request)
            periodic.set_schedule(cluster, form.request, minutes, automatic=automatic, user=user)
            messages.success(request, "The schedule is saved.")
            return redirect("rebalance", cluster.slug)
    context = {"scope": Scope(cluster, None), "form": form, "rights": rights}
    return render(request, "rebalance/schedule.html", context, status=400 if form.errors else 200)


@require_POST
@requires(Role.OPERATOR)
def untick(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    """Carries the ticks to the approval, to another page of the plan, or into a new plan.

    Later moves depend on earlier ones, so a plan with fewer is made anew, of the same moment.
    """
    run = find_plan(Scope.parse(scope), pk)
    without = places(request.POST.getlist("shown")) - places(request.POST.getlist("ticked"))
    arguments, query = [run.cluster.slug, pk], {"without": sorted(without)}
    if "apply" in request.POST:
        return redirect(reverse("apply-plan", args=arguments, query=query))
    if page := sorted(places(request.POST.getlist("page"))):
        query["page"] = page
        return redirect(reverse("run", args=arguments, query=query, fragment="results"))
    evictions = enumerate(approving.evictions_of(run), 1)
    left_out = [*Question.of(run.request).leave_out, *(e.pod for i, e in evictions if i in without)]
    asked = run.request | {"leaveOut": left_out}
    return start_or_explain(request, Scope(run.cluster, run.revision), KIND, asked)


def find_plan(scope: Scope, pk: int) -> Run:
    run = find_run(scope, pk, done=True)
    if run.kind != KIND:
        raise MissingError(f"Run {pk} is not a plan for rebalancing.")
    return run


def _as_typed(request: Request | None) -> dict[str, Any]:
    if request is None:
        return {}
    question = Question.of(request)
    if question.preset:
        return {"choice": question.preset}
    return {"choice": OWN, "text": yaml.safe_dump(question.policy, sort_keys=False)}
