from django.db.models import Q
from django.http import HttpRequest

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.loads import NodeLoads
from kscheduler_ui.clusters.node_map import grouping_of, node_map
from kscheduler_ui.clusters.scope import Page, Scope, cluster_page
from kscheduler_ui.decisions.queries import OUTCOMES, PAGE_SIZE, filters_in, newest, number_in

_HIGHLIGHTED = 3


@cluster_page
def feed(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    cluster, before = scope.cluster, number_in(request.GET, "before")
    last = cluster.last_decision if before is None else min(before - 1, cluster.last_decision)
    filters = filters_in(request.GET)
    rows = newest(cluster.pk, filters, PAGE_SIZE + 1, Q(number__lte=last), scope.revision)
    grouping = grouping_of(request)
    return "stream/feed.html", {
        "rows": rows[:PAGE_SIZE],
        "older": rows[PAGE_SIZE - 1].number if len(rows) > PAGE_SIZE else None,
        "streaming": before is None and scope.revision is None,
        "outcomes": OUTCOMES.items(),
        "namespaces": sorted({*at.pods.namespaces, request.GET.get("namespace", "")} - {""}),
        "grouping": grouping,
        "map": node_map(NodeLoads.of(at), grouping),
        "recent": {row.node for row in rows[:_HIGHLIGHTED]},
    }
