from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods, require_safe

from kscheduler_ui.accounts.roles import Role, requires
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.snapshots.forms import UploadForm
from kscheduler_ui.web.errors import MissingError
from kscheduler_ui.web.paging import page_of
from scheduler_core.model.text import counted
from scheduler_core.snapshot import FETCH_COMMAND, SUFFIX


@require_safe
def snapshots(request: HttpRequest) -> HttpResponse:
    page = page_of(request, _snapshots().order_by("-created"))
    return render(request, "snapshots/list.html", {"page": page, "command": FETCH_COMMAND})


@require_http_methods(["GET", "POST"])
@requires(Role.OPERATOR)
def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if form.is_valid():
        stored = form.save()
        size = f"{counted(stored.nodes, 'node')} and {counted(stored.pods, 'pod')}"
        messages.success(request, f"Imported {size}.")
        return redirect("overview", stored.cluster.slug)
    context = {"form": form, "command": FETCH_COMMAND}
    return render(request, "snapshots/upload.html", context, status=400 if form.errors else 200)


@require_safe
def download(request: HttpRequest, pk: int) -> HttpResponse:
    snapshot = _find(pk)
    name = f"{snapshot.cluster.slug}-{snapshot.revision}{SUFFIX}"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(bytes(snapshot.data), "application/gzip", headers=headers)


@require_http_methods(["GET", "POST"])
@requires(Role.OPERATOR)
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    snapshot = _find(pk)
    if request.method == "GET":
        return render(request, "snapshots/delete.html", {"snapshot": snapshot})
    if snapshot.cluster.source == Cluster.Source.DUMPS:
        snapshot.delete()
    else:
        # History may rest on it. Without a name, it goes when retention no longer needs it.
        Checkpoint.objects.filter(pk=pk).update(name="")
    messages.success(request, f"Deleted the snapshot {snapshot.name}.")
    return redirect("snapshots")


def _snapshots() -> QuerySet[Checkpoint]:
    return Checkpoint.objects.exclude(name="").defer("data").select_related("cluster")


def _find(pk: int) -> Checkpoint:
    snapshot = _snapshots().filter(pk=pk).first()
    if snapshot is None:
        raise MissingError("There is no such snapshot. It may have been deleted.")
    return snapshot
