from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from kscheduler_ui.common.responses import download_of, page_of
from kscheduler_ui.common.roles import Role, requires
from kscheduler_ui.snapshots import keeping
from kscheduler_ui.snapshots.forms import UploadForm
from kscheduler_ui.snapshots.importing import kept_config
from scheduler_core.model.text import counted
from scheduler_core.snapshot import FETCH_COMMAND, SUFFIX


@require_safe
def snapshots(request: HttpRequest) -> HttpResponse:
    page = page_of(request, keeping.snapshots().order_by("-created"))
    return render(request, "snapshots/list.html", {"page": page, "command": FETCH_COMMAND})


@require_http_methods(["GET", "POST"])
@requires(Role.OPERATOR)
def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    if form.is_valid():
        stored = keeping.add(request, form)
        size = f"{counted(stored.nodes, 'node')} and {counted(stored.pods, 'pod')}"
        kept = "" if form.cleaned_data["config"] else kept_config(stored)
        messages.success(request, f"Imported {size}.{kept}")
        return redirect("overview", stored.cluster.slug)
    context = {"form": form, "command": FETCH_COMMAND}
    return render(request, "snapshots/upload.html", context, status=400 if form.errors else 200)


@require_safe
def download(request: HttpRequest, pk: int) -> HttpResponse:
    snapshot = keeping.find(pk)
    name = f"{snapshot.cluster.slug}-{snapshot.revision}{SUFFIX}"
    return download_of(bytes(snapshot.data), "application/gzip", name)


@require_http_methods(["GET", "POST"])
@requires(Role.OPERATOR)
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    snapshot = keeping.find(pk)
    if request.method == "GET":
        return render(request, "snapshots/delete.html", {"snapshot": snapshot})
    keeping.delete(request, snapshot)
    messages.success(request, f"Deleted the snapshot {snapshot.name}.")
    return redirect("snapshots")
