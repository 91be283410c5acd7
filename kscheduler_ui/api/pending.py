from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from kscheduler_ui.api import schemas
from kscheduler_ui.api.lists import cluster_named
from kscheduler_ui.api.replies import answers
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.presence import presence_of
from scheduler_core.analysis.pending import by_cause, pending_report, pending_workloads
from scheduler_core.framework.not_judged import why_pods_incomplete

router = Router(tags=["pending"], by_alias=True)


class PendingQuery(Schema):
    cluster: str = Field(description="Its slug.")
    namespace: str = Field("", description="The default is all namespaces.")
    cursor: str = Field("", pattern=r"^[0-9]{0,9}$", description="The last page's `next`.")
    limit: int = Field(50, ge=1, le=500, description="How many workloads to explain.")


@router.get("/pending", response=answers(schemas.Pending))
def get_pending(request: HttpRequest, query: Query[PendingQuery]) -> Any:
    """What is Pending now and why, as the overview shows it. The largest workloads come first."""
    cluster, namespace = cluster_named(query.cluster), query.namespace or None
    presence = presence_of(cluster)
    start = int(query.cursor or 0)
    end = start + query.limit
    with open_cluster(cluster) as at:
        workloads = [each for each in pending_workloads(at) if namespace in (None, each.namespace)]
        groups = [group for workload in workloads[start:end] for group in by_cause(at, workload)]
        pods = {pod.key for workload in workloads for pod in workload.pods}
        return pending_report(at, groups, namespace) | {
            "cluster": cluster.slug,
            "state": presence and presence.state,
            "revision": at.revision,
            "time": (presence and presence.as_of) or at.time,
            "pendingPods": len(pods),
            "next": str(end) if end < len(workloads) else None,
            "notJudged": [
                {"object": "Pod", "why": w} for w in why_pods_incomplete(at.state, namespace)
            ],
            "warnings": [gap.problem for gap in at.warnings(pods)],
        }
