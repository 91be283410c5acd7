from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from kscheduler_ui.browse import lists
from kscheduler_ui.browse.scale_down import scale_down_panel
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.forecasts import PageAnswers
from kscheduler_ui.clusters.loads import NodeLoads
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.node_map import grouping_of, node_map
from kscheduler_ui.clusters.pod_index import STATUSES
from kscheduler_ui.clusters.scope import Page, Scope, cluster_page
from kscheduler_ui.clusters.stalls import recent_stalls
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.common.http import MissingError, page_of
from scheduler_core.analysis.never_created import never_created
from scheduler_core.analysis.pending import by_cause, not_started, pending_workloads
from scheduler_core.framework.announcements import announcement_of
from scheduler_core.framework.not_judged import why_pods_incomplete
from scheduler_core.model.metrics import NodeMetrics


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    cluster = Cluster.objects.with_data().first()
    return redirect("overview", cluster.slug) if cluster else redirect("snapshots")


@cluster_page
def overview(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    page = page_of(request, pending_workloads(at), size=20)
    grouping = grouping_of(request)
    connection = connection_status(scope.cluster) if scope.revision is None else None
    stalled, stalls_loading = recent_stalls(scope, at)
    listed = {stall.key for stall in stalled if stall.rolling}
    answers = PageAnswers(scope, at)
    groups = (group for workload in page for group in by_cause(at, workload))
    pending = [group.answered(answers) for group in groups]
    return "browse/overview.html", {
        "warnings": connection.status.health.warnings if connection else at.source.warnings,
        "ours": sum(map(at.is_ours, at.state.waiting.values())),
        "stalled": [stall for stall in stalled if stall.rolling],
        "stalls_loading": stalls_loading,
        "never_created": [each for each in never_created(at) if each.key not in listed],
        "held_by_quota": {stall.key for stall in stalled} - listed,
        "page": page,
        "pending": pending,
        "forecast_loading": answers.loading,
        "starting": not_started(at),
        "counts": at.pods.statuses,
        "pod_count": at.pods.statuses.total(),
        "grouping": grouping,
        "map": node_map(NodeLoads.of(at), grouping),
        "gaps": at.gaps,
        "unseen": next(iter(why_pods_incomplete(at.state)), ""),
        "source": at.source,
        "skipped": sum(at.source.skipped_kinds.values()),
    }


@cluster_page
def pods(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    namespace, workload = request.GET.get("namespace"), request.GET.get("workload", "")
    return "browse/pods.html", {
        "workload": f"{namespace}/{workload}" if namespace and "/" in workload else "",
        **lists.pod_table(request, at),
        "total": at.pods.statuses.total(),
        "namespaces": sorted(at.pods.namespaces),
        "statuses": [(key, label, at.pods.statuses[key]) for key, label in STATUSES.items()],
    }


@cluster_page
def nodes(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    loads = NodeLoads.of(at)
    page = page_of(request, lists.matching_nodes(at, request.GET))
    return "browse/nodes.html", {
        "page": page,
        "rows": [loads.node(row) for row in page],
        "loads": loads,
        "zones": sorted(filter(None, loads.groups("zone"))),
        "pools": sorted(filter(None, loads.groups("pool"))),
        "statuses": lists.NODE_STATUSES,
    }


@cluster_page
def node(request: HttpRequest, scope: Scope, at: ClusterAt, name: str) -> Page:
    row = at.state.nodes.row.get(name)
    if row is None:
        raise MissingError(f"There is no node {name} in this view of {scope.cluster.name}.")
    loads = NodeLoads.of(at)
    summary = loads.node(row)
    nominated = sorted(key for key, to in at.state.nominations.items() if to == name)
    binding = [key for key in nominated if announcement_of(at.state.waiting[key], at.state)]
    return "browse/node.html", {
        **lists.pod_table(request, at, node=name),
        **scale_down_panel(request, scope, at, summary.node),
        "node": summary.node,
        "labels": sorted(summary.node.metadata.labels.items()),
        "room": loads.room(at.state, row),
        "measured": summary.usages[0].used is not None,
        "sample": at.state.objects.get(NodeMetrics, name),
        "nominated": [key for key in nominated if key not in binding],
        "binding": binding,
    }
