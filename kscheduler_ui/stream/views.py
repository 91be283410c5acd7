from django.http import HttpRequest

from kscheduler_ui.browse.loads import Loads
from kscheduler_ui.browse.node_map import node_map
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.scope import Page, Scope, cluster_page
from kscheduler_ui.stream.feed import OUTCOMES, PAGE_SIZE, matching, number_in

_HIGHLIGHTED = 3


@cluster_page
def feed(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    cluster, before = scope.cluster, number_in(request.GET, "before")
    found = matching(cluster, request.GET).filter(number__lte=cluster.last_decision)
    if before is not None:
        found = found.filter(number__lt=before)
    if scope.revision is not None:
        found = found.filter(revision__lte=scope.revision)
    rows = list(found.order_by("-number")[: PAGE_SIZE + 1])
    grouping = "pool" if request.GET.get("by") == "pool" else "zone"
    return "stream/feed.html", {
        "rows": rows[:PAGE_SIZE],
        "older": rows[PAGE_SIZE - 1].number if len(rows) > PAGE_SIZE else None,
        "streaming": before is None and scope.revision is None,
        "outcomes": OUTCOMES.items(),
        "namespaces": sorted({*at.pods.namespaces, request.GET.get("namespace", "")} - {""}),
        "grouping": grouping,
        "map": node_map(Loads.of(at), grouping),
        "recent": {row.node for row in rows[:_HIGHLIGHTED]},
    }
