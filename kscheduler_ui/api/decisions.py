from operator import attrgetter
from typing import Any

import msgspec
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from ninja import Field, Query, Router
from ninja.errors import HttpError

from kscheduler_ui.api import schemas
from kscheduler_ui.api.responses import JSON, Listing, cluster_named, responses_of
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.common.http import first_or_404
from kscheduler_ui.decisions import queries
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.decisions.queries import newest
from kscheduler_ui.decisions.store import detailed
from scheduler_core import InputError
from scheduler_core.explain.report import to_json

router = Router(tags=["decisions"], by_alias=True)


class DecisionListing(Listing):
    namespace: str = ""
    node: str = ""
    scheduler: str = ""
    workload: str = Field("", description="`web` or `Deployment/web`.")
    outcome: schemas.Outcome | None = None
    disagreed: bool = Field(False, description="Only where we and the other scheduler differ.")


@router.get("/decisions", response=responses_of(schemas.Page[schemas.Decision]))
def list_decisions(request: HttpRequest, query: Query[DecisionListing]) -> Any:
    """The newest first."""
    filters = queries.filters_in(query.model_dump(exclude_defaults=True))
    by = "number" if query.cluster else "pk"
    within = Q((f"{by}__lt", int(query.cursor))) if query.cursor else Q()
    asked = [cluster_named(query.cluster)] if query.cluster else None
    found = []
    for cluster in asked or Cluster.objects.filter(last_decision__gt=0):
        for row in newest(cluster.pk, filters, query.limit + 1, within):
            row.cluster = cluster
            found.append(row)
    return query.cut(sorted(found, key=attrgetter(by), reverse=True), _summary, by)


@router.get("/decisions/{cluster}/{number}", response=responses_of(schemas.WholeDecision, 200, 409))
def get_decision(request: HttpRequest, cluster: str, number: schemas.Id) -> HttpResponse:
    """With its whole trace, which lists every node."""
    found = StoredDecision.objects.filter(cluster=cluster_named(cluster), number=number)
    stored = first_or_404(found, f"{cluster} has no decision {number}, or no longer.")
    whole = _summary(stored) | {"revision": stored.revision, "attempts": stored.attempts}
    try:
        with detailed(stored) as details:
            whole |= {"problem": details.problem, "trace": to_json(details.explanation)}
    except InputError as error:
        raise HttpError(409, str(error)) from None
    # Not through the schema, which would drop a field that the command line has gained.
    return HttpResponse(msgspec.json.encode(whole), JSON)


def _summary(row: StoredDecision) -> dict[str, Any]:
    return {"cluster": row.cluster.slug} | queries.to_json(row.cluster, row)
