"""A node plan's NodeClaims as a download, for its page and for the API."""

import msgspec
from django.http import HttpRequest, HttpResponse

from kscheduler_ui.clusters.scope import Scope, cluster_view
from kscheduler_ui.common.http import MissingError, download_of
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.views import find_run
from scheduler_core.analysis.capacity.node_plan import NodePlan


def node_claims_of(run: Run) -> HttpResponse:
    """Raises MissingError, which says why there are none."""
    if (run.kind, run.state) != ("nodes", Run.State.DONE):
        raise MissingError(f"Run {run.pk} is not a finished node plan.")
    claims = msgspec.convert(lifecycle.result_of(run), NodePlan).node_claims
    if not (claims and claims.items):
        why = claims.left_out if claims else []
        raise MissingError(" ".join([f"Run {run.pk} has no NodeClaims.", *why]))
    return download_of(claims.as_yaml().encode(), "application/yaml", f"node-claims-{run.pk}.yaml")


@cluster_view()
def download(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    return node_claims_of(find_run(scope, pk))
