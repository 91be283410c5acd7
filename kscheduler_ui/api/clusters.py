from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from ninja import Field, Query, Router, Schema

from kscheduler_ui.api import schemas
from kscheduler_ui.api.responses import cluster_named, responses_of
from kscheduler_ui.clusters.forecasts import open_to_forecast
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.clusters.versions import with_newest_versions
from scheduler_core.analysis.pending import by_cause, pending_report, pending_workloads
from scheduler_core.framework.not_judged import why_pods_incomplete
from scheduler_core.versions.kubernetes import KubernetesVersion

router = Router(by_alias=True)


@router.get("/clusters", response=responses_of(schemas.Page[schemas.Cluster]), tags=["clusters"])
def list_clusters(request: HttpRequest) -> Any:
    """All of them, on one page."""
    found = Cluster.objects.with_data().with_status().order_by("slug")
    return {"items": [_summary(*each) for each in with_newest_versions(found)], "next": None}


class PendingQuery(Schema):
    cluster: str = Field(description="Its slug.")
    namespace: str = Field("", description="The default is all namespaces.")
    cursor: str = Field("", pattern=r"^[0-9]{0,9}$", description="The last page's `next`.")
    limit: int = Field(50, ge=1, le=500, description="How many workloads to explain.")


@router.get("/pending", response=responses_of(schemas.Pending), tags=["pending"])
def get_pending(request: HttpRequest, query: Query[PendingQuery]) -> Any:
    """What is Pending now and why, as the overview shows it. The largest workloads come first."""
    cluster, namespace = cluster_named(query.cluster), query.namespace or None
    connection = connection_status(cluster)
    start = int(query.cursor or 0)
    end = start + query.limit
    with open_to_forecast(cluster) as at:
        workloads = [each for each in pending_workloads(at) if namespace in (None, each.namespace)]
        groups = [group for workload in workloads[start:end] for group in by_cause(at, workload)]
        pods = {pod.key for workload in workloads for pod in workload.pods}
        return pending_report(at, groups, namespace) | {
            "cluster": cluster.slug,
            "state": connection and connection.state,
            "revision": at.revision,
            "time": (connection and connection.as_of) or at.time,
            "kubernetes": at.version.to_json(),
            "pendingPods": len(pods),
            "next": str(end) if end < len(workloads) else None,
            "notJudged": [
                {"object": "Pod", "why": w} for w in why_pods_incomplete(at.state, namespace)
            ],
            "warnings": [gap.problem for gap in at.warnings(pods)],
        }


def _summary(cluster: Cluster, version: KubernetesVersion | None) -> dict[str, Any]:
    connection = connection_status(cluster)
    return {
        "slug": cluster.slug,
        "name": cluster.name,
        "source": cluster.source,
        "state": connection and connection.state,
        "live": bool(connection and connection.live),
        "revision": cluster.revision,
        "newestDecision": cluster.last_decision,
        "kubernetes": version.to_json() if version else None,
        "url": reverse("overview", args=[cluster.slug]),
    }
