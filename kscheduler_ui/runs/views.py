from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from kscheduler_ui.audit.log import user_of
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.errors import MissingError
from kscheduler_ui.common.responses import csv_download, download_of, page_of
from kscheduler_ui.common.roles import Role, requires
from kscheduler_ui.runs import export, lifecycle
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RUN_TYPES, Request, RunType, run_type_named
from scheduler_core import InputError


def find_run(scope: Scope, pk: int, *, done: bool = False) -> Run:
    found = Run.objects.select_related("cluster").filter(cluster=scope.cluster, parent=None, pk=pk)
    run = found.first()
    if run is None or (done and run.state != Run.State.DONE):
        raise MissingError(f"{scope.cluster.name} has no {'finished ' * done}run {pk}.")
    return run


def start_run(request: HttpRequest, scope: Scope, kind: str, asked: Request) -> HttpResponse:
    """Goes to the new run's page. Raises InputError."""
    run = lifecycle.start(scope, kind, asked, request.user.get_username())
    return redirect("run", scope.cluster.slug, run.pk)


def start_or_explain(request: HttpRequest, scope: Scope, kind: str, asked: Request) -> HttpResponse:
    """For a lone button, which has no form to show an error in."""
    try:
        return start_run(request, scope, kind, asked)
    except InputError as error:
        messages.error(request, f"That cannot be run: {error}")
        return redirect("runs", scope)


@require_safe
def runs(request: HttpRequest, scope: str) -> HttpResponse:
    parsed = Scope.parse(scope)
    lifecycle.rescue()
    found = Run.objects.filter(cluster=parsed.cluster, parent=None).defer("request")
    page = page_of(request, found.order_by("-pk"), size=25)
    busy = any(run.open for run in page)
    return render(request, "runs/runs.html", {"scope": parsed, "page": page, "busy": busy})


@require_safe
def run(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    parsed = Scope.parse(scope)
    lifecycle.rescue()
    found = find_run(parsed, pk)
    context: dict[str, object] = {"scope": Scope(parsed.cluster, None), "run": found}
    section, title = (
        run_type_named(found.kind).section if found.kind in RUN_TYPES else RunType.section
    )
    context |= {"section": section, "section_title": title}
    if found.state != Run.State.DONE:
        return render(request, "runs/run.html", context)
    try:
        kind = run_type_named(found.kind)
        context |= kind.context(request, found, lifecycle.result_of(found))
    except InputError as error:
        return render(request, "unreadable.html", {"problem": error}, status=409)
    return render(request, kind.template, context)


@require_POST
@requires(Role.OPERATOR)
def cancel(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    lifecycle.cancel(find_run(Scope.parse(scope), pk))
    return redirect("run", scope, pk)


@require_POST
@requires(Role.OPERATOR)
def again(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    parsed = Scope.parse(scope)
    found = find_run(parsed, pk)
    return start_or_explain(request, parsed, found.kind, found.request)


@require_http_methods(["GET", "POST"])
@requires(Role.OPERATOR)
def delete(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    parsed = Scope.parse(scope)
    found = find_run(parsed, pk)
    if request.method == "GET":
        return render(request, "runs/delete.html", {"scope": parsed, "run": found})
    lifecycle.delete(found, user_of(request))
    messages.success(request, "The run is deleted.")
    return redirect("runs", scope)


@require_safe
def export_json(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    found = find_run(Scope.parse(scope), pk, done=True)
    return download_of(export.to_json(found), "application/json", f"run-{pk}.json")


@require_safe
def export_csv(request: HttpRequest, scope: str, pk: int) -> HttpResponse:
    found = find_run(Scope.parse(scope), pk, done=True)
    rows = run_type_named(found.kind).table(lifecycle.result_of(found))
    return csv_download(rows, f"run-{pk}.csv")
