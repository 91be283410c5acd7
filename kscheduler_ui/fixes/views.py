from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe
from django.views.decorators.vary import vary_on_headers

from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.roles import Role, requires
from kscheduler_ui.fixes.run_types import KIND, FixesRun
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.views import start_or_explain
from scheduler_core import InputError


@require_safe
@vary_on_headers("HX-Request")
def panel(request: HttpRequest, scope: str, key: str) -> HttpResponse:
    lifecycle.rescue()
    return _panel(request, Scope.parse(scope), key)


@require_POST
@requires(Role.OPERATOR)
def find(request: HttpRequest, scope: str, key: str) -> HttpResponse:
    parsed = Scope.parse(scope)
    if not request.headers.get("HX-Request"):
        return start_or_explain(request, parsed, KIND, {"pod": key})
    try:
        lifecycle.start(parsed, KIND, {"pod": key}, request.user.get_username())
    except InputError as error:
        return _panel(request, parsed, key, f"That cannot be run: {error}")
    return _panel(request, parsed, key)


def _panel(request: HttpRequest, scope: Scope, key: str, problem: str = "") -> HttpResponse:
    """The latest search, and the latest result. A view of the past shows none from its future."""
    runs = Run.objects.filter(cluster=scope.cluster, kind=KIND, subject=key).order_by("-pk")
    if scope.revision is not None:
        runs = runs.filter(revision__lte=scope.revision)
    context: dict[str, Any] = {"scope": scope, "key": key, "problem": problem}
    context["latest"] = latest = runs.first()
    if latest and not latest.open and (done := runs.filter(state=Run.State.DONE).first()):
        try:
            context |= {"done": done} | FixesRun().context(request, done, lifecycle.result_of(done))
        except InputError as error:
            context["problem"] = f"The last result cannot be shown: {error}"
    whole = not request.headers.get("HX-Request")
    return render(request, "fixes/page.html" if whole else "fixes/card.html", context)
