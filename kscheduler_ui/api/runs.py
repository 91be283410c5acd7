from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from ninja import Query, Router, Status
from ninja.errors import HttpError

from kscheduler_ui.api import schemas
from kscheduler_ui.api.auth import OPERATOR
from kscheduler_ui.api.responses import JSON, Listing, cluster_named, responses_of
from kscheduler_ui.audit.log import user_of
from kscheduler_ui.capacity.node_claim_views import node_claims_of
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.common.http import first_or_404
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from scheduler_core import InputError

router = Router(tags=["runs"], by_alias=True)

_YAML = {"application/yaml": {"schema": {"type": "string"}}}


class RunListing(Listing):
    kind: str = ""
    state: schemas.RunState | None = None


@router.get("/runs", response=responses_of(schemas.Page[schemas.Run]))
def list_runs(request: HttpRequest, query: Query[RunListing]) -> Any:
    """The newest first."""
    lifecycle.rescue()
    rows = Run.objects.filter(parent=None).defer("request")
    if query.kind:
        rows = rows.filter(kind=query.kind)
    if query.state:
        also = [Run.State.SPLIT] if query.state == "running" else []
        rows = rows.filter(state__in=[query.state, *also])
    return query.page(rows, lifecycle.summary)


@router.post("/runs", response=responses_of(schemas.Run, 202, 403), auth=OPERATOR)
def start_run(request: HttpRequest, response: HttpResponse, body: schemas.NewRun) -> Any:
    """Ask for the address in `Location` until `state` is neither `queued` nor `running`."""
    scope = Scope(cluster_named(body.cluster), body.revision)
    run = lifecycle.start(scope, body.kind, body.request, request.user.get_username())
    response["Location"] = reverse("api:get_run", args=[run.pk])
    return Status(202, lifecycle.summary(run))


@router.get("/runs/{id}", response=responses_of(schemas.WholeRun, 200, 409))
def get_run(request: HttpRequest, id: schemas.Id) -> HttpResponse:
    """With its result, once it is done."""
    lifecycle.rescue()
    try:
        return HttpResponse(lifecycle.to_json(_find(id)), JSON)
    except InputError as error:
        raise HttpError(409, str(error)) from None


@router.get(
    "/runs/{id}/node-claims",
    response=responses_of(None),
    openapi_extra={"responses": {200: {"content": _YAML}}},
)
def get_node_claims(request: HttpRequest, id: schemas.Id) -> HttpResponse:
    """A node plan as Karpenter's NodeClaims, for `kubectl apply`."""
    return node_claims_of(_find(id))


@router.post("/runs/{id}/cancel", response=responses_of(schemas.Run, 200, 403), auth=OPERATOR)
def cancel_run(request: HttpRequest, id: schemas.Id) -> Any:
    """A run that has ended stays as it is."""
    lifecycle.cancel(_find(id))
    return lifecycle.summary(_find(id))


@router.delete("/runs/{id}", response=responses_of(None, 204, 403), auth=OPERATOR)
def delete_run(request: HttpRequest, id: schemas.Id) -> Any:
    lifecycle.delete(_find(id), user_of(request))
    return Status(204, None)


def _find(pk: int) -> Run:
    found = Run.objects.select_related("cluster").filter(parent=None, pk=pk)
    return first_or_404(found, f"There is no run {pk}. It may have been deleted.")
