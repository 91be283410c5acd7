from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from kscheduler_ui.audit.log import user_of
from kscheduler_ui.clusters.scope import Scope, cluster_view
from kscheduler_ui.common.http import csv_download, download_of, first_or_404, page_of
from kscheduler_ui.common.roles import Role
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RUN_TYPES, RunRequest, RunType, run_type_named
from scheduler_core import InputError


def find_run(scope: Scope, pk: int, *, done: bool = False) -> Run:
    found = Run.objects.select_related("cluster").filter(cluster=scope.cluster, parent=None, pk=pk)
    found = found.filter(state=Run.State.DONE) if done else found
    return first_or_404(found, f"{scope.cluster.name} has no {'finished ' * done}run {pk}.")


def start_run(request: HttpRequest, scope: Scope, run_type: str, asked: RunRequest) -> HttpResponse:
    """Goes to the new run's page. Raises InputError."""
    run = lifecycle.start(scope, run_type, asked, request.user.get_username())
    return redirect("run", scope.cluster.slug, run.pk)


def start_or_explain(
    request: HttpRequest, scope: Scope, run_type: str, asked: RunRequest
) -> HttpResponse:
    """For a lone button, which has no form to show an error in."""
    try:
        return start_run(request, scope, run_type, asked)
    except InputError as error:
        messages.error(request, f"That cannot be run: {error}")
        return redirect("runs", scope)


@cluster_view()
def runs(request: HttpRequest, scope: Scope) -> HttpResponse:
    lifecycle.rescue()
    found = Run.objects.filter(cluster=scope.cluster, parent=None).defer("request")
    page = page_of(request, found.order_by("-pk"), size=25)
    busy = any(run.open for run in page)
    return render(request, "runs/runs.html", {"scope": scope, "page": page, "busy": busy})


@cluster_view()
def run(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    lifecycle.rescue()
    found = find_run(scope, pk)
    section, title = (run_type_named(found.kind) if found.kind in RUN_TYPES else RunType).section
    context: dict[str, object] = {"scope": Scope(scope.cluster, None), "run": found}
    context |= {"section": section, "section_title": title}
    if found.state != Run.State.DONE:
        return render(request, "runs/run.html", context)
    run_type = run_type_named(found.kind)
    context |= run_type.context(request, found, run_type.read(lifecycle.result_json(found)))
    return render(request, run_type.template, context)


@cluster_view("POST", role=Role.OPERATOR)
def cancel(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    lifecycle.cancel(find_run(scope, pk))
    return redirect("run", scope, pk)


@cluster_view("POST", role=Role.OPERATOR)
def again(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    found = find_run(scope, pk)
    return start_or_explain(request, scope, found.kind, found.request)


@cluster_view("GET", "POST", role=Role.OPERATOR)
def delete(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    found = find_run(scope, pk)
    if request.method == "GET":
        return render(request, "runs/delete.html", {"scope": scope, "run": found})
    lifecycle.delete(found, user_of(request))
    messages.success(request, "The run is deleted.")
    return redirect("runs", scope)


@cluster_view()
def export_json(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    found = find_run(scope, pk, done=True)
    return download_of(lifecycle.to_json(found), "application/json", f"run-{pk}.json")


@cluster_view()
def export_csv(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    found = find_run(scope, pk, done=True)
    heading, *rows = run_type_named(found.kind).table(lifecycle.result_of(found))
    table = [[*heading, "kubernetes"], *([*row, str(found.kubernetes)] for row in rows)]
    return csv_download(table, f"run-{pk}.csv")
