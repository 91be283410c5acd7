from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from ninja import File, Form, Query, Router, Status, UploadedFile

from kscheduler_ui.api import schemas
from kscheduler_ui.api.auth import OPERATOR
from kscheduler_ui.api.responses import Listing, require_valid, responses_of
from kscheduler_ui.clusters.models import Checkpoint
from kscheduler_ui.snapshots import store, views
from kscheduler_ui.snapshots.views import UploadForm

router = Router(tags=["snapshots"], by_alias=True)

_GZIP = {"application/gzip": {"schema": {"type": "string", "format": "binary"}}}


@router.get("/snapshots", response=responses_of(schemas.Page[schemas.Snapshot]))
def list_snapshots(request: HttpRequest, query: Query[Listing]) -> Any:
    """The newest first."""
    return query.page(store.snapshots(), _summary)


@router.post("/snapshots", response=responses_of(schemas.Snapshot, 201, 403, 413), auth=OPERATOR)
def upload_snapshot(
    request: HttpRequest,
    dump: File[list[UploadedFile]],
    cluster: Form[str] = "",
    config: File[UploadedFile | None] = None,
) -> Any:
    """`dump` is one or more files, as `kscheduler explain -f` reads them. `cluster` is a name
    to keep snapshots together under, and `config` a KubeSchedulerConfiguration.
    """
    form = UploadForm(request.POST, request.FILES)
    require_valid(form)
    return Status(201, _summary(form.save(request)))


@router.get("/snapshots/{id}", response=responses_of(schemas.Snapshot))
def get_snapshot(request: HttpRequest, id: schemas.Id) -> Any:
    return _summary(store.find(id))


@router.get(
    "/snapshots/{id}/download",
    response=responses_of(None),
    openapi_extra={"responses": {200: {"content": _GZIP}}},
)
def download_snapshot(request: HttpRequest, id: schemas.Id) -> HttpResponse:
    """A file for `kscheduler explain -f`."""
    return views.download(request, id)


@router.delete("/snapshots/{id}", response=responses_of(None, 204, 403), auth=OPERATOR)
def delete_snapshot(request: HttpRequest, id: schemas.Id) -> Any:
    store.delete(request, store.find(id))
    return Status(204, None)


def _summary(snapshot: Checkpoint) -> dict[str, Any]:
    return {
        "id": snapshot.pk,
        "name": snapshot.name,
        "cluster": snapshot.cluster.slug,
        "revision": snapshot.revision,
        "taken": snapshot.time,
        "created": snapshot.created,
        "nodes": snapshot.nodes,
        "pods": snapshot.pods,
        "pending": snapshot.pending,
        "sizeBytes": snapshot.size_bytes,
        "sha256": snapshot.sha256,
        "url": reverse("overview", args=[snapshot.scope]),
    }
