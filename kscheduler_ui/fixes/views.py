from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.vary import vary_on_headers

from kscheduler_ui.clusters.scope import Scope, cluster_view
from kscheduler_ui.common.roles import Role
from kscheduler_ui.fixes.run_types import RUN_TYPE, FixesRun, is_workload
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.views import start_or_explain
from scheduler_core import InputError


@cluster_view()
@vary_on_headers("HX-Request")
def panel(request: HttpRequest, scope: Scope, key: str) -> HttpResponse:
    lifecycle.rescue()
    return _panel(request, scope, key)


@cluster_view("POST", role=Role.OPERATOR)
def find(request: HttpRequest, scope: Scope, key: str) -> HttpResponse:
    asked = {"workload" if is_workload(key) else "pod": key}
    if not request.headers.get("HX-Request"):
        return start_or_explain(request, scope, RUN_TYPE, asked)
    try:
        lifecycle.start(scope, RUN_TYPE, asked, request.user.get_username())
    except InputError as error:
        return _panel(request, scope, key, f"That cannot be run: {error}")
    return _panel(request, scope, key)


def _panel(request: HttpRequest, scope: Scope, key: str, problem: str = "") -> HttpResponse:
    """The latest search, and the latest result. A view of the past shows none from its future."""
    runs = Run.objects.filter(cluster=scope.cluster, kind=RUN_TYPE, subject=key).order_by("-pk")
    if scope.revision is not None:
        runs = runs.filter(revision__lte=scope.revision)
    context: dict[str, Any] = {"scope": scope, "key": key, "problem": problem}
    context["of_workload"] = is_workload(key)
    context["latest"] = latest = runs.first()
    if latest and not latest.open and (done := runs.filter(state=Run.State.DONE).first()):
        try:
            context |= {"done": done} | FixesRun().context(request, done, lifecycle.result_of(done))
        except InputError as error:
            context["problem"] = f"The last result cannot be shown: {error}"
    whole = not request.headers.get("HX-Request")
    return render(request, "fixes/page.html" if whole else "fixes/card.html", context)
