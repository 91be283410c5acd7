from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import File, Router, Status, UploadedFile

from kscheduler_ui.api import schemas
from kscheduler_ui.api.auth import ADMIN
from kscheduler_ui.api.responses import JSON, cluster_named, require_valid, responses_of
from kscheduler_ui.capacity import instance_type_views as views
from scheduler_core.snapshot.instance_types import instance_types_json

router = Router(tags=["instance types"], by_alias=True)

_PATH = "/clusters/{cluster}/instance-types"
_LIST = {JSON: {"schema": {"type": "array", "items": {"type": "object"}}}}


@router.get(
    _PATH, response=responses_of(None), openapi_extra={"responses": {200: {"content": _LIST}}}
)
def get_instance_types(request: HttpRequest, cluster: str) -> HttpResponse:
    """The list that is kept for the cluster, as a file for `--instance-types`."""
    return HttpResponse(instance_types_json(views.kept_types(cluster_named(cluster))), JSON)


@router.post(_PATH, response=responses_of(schemas.InstanceTypes, 200, 403, 413), auth=ADMIN)
def upload_instance_types(request: HttpRequest, cluster: str, file: File[UploadedFile]) -> Any:
    """`file` is what `--instance-types` reads. It replaces the cluster's list."""
    found, form = cluster_named(cluster), views.InstanceTypesForm(request.POST, request.FILES)
    require_valid(form)
    return {"cluster": found.slug, "types": len(form.save(request, found).types)}


@router.delete(_PATH, response=responses_of(None, 204, 403), auth=ADMIN)
def delete_instance_types(request: HttpRequest, cluster: str) -> Any:
    """Answers then use the types of the cluster's nodes and NodeClaims."""
    views.remove_types(request, cluster_named(cluster))
    return Status(204, None)
