from django.http import HttpRequest, QueryDict

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.forecasts import recent_forecast
from kscheduler_ui.clusters.models import InstanceTypesFile
from kscheduler_ui.clusters.scope import Page, Scope, cluster_page
from kscheduler_ui.common.http import page_of
from scheduler_core.analysis.pool_standing import PoolStanding
from scheduler_core.analysis.pools import pools_report
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.snapshot.missing import fetch_command

_POOLS_SHOWN = 25
_ROWS_SHOWN, _ROWS_SHOWN_ALONE = 5, 200


@cluster_page
def pools(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    recent = recent_forecast(scope, at)
    report = pools_report(at, recent.forecast)
    chosen = "pool" in request.GET or "node" in request.GET
    page = page_of(request, _matching(report.pools, request.GET), _POOLS_SHOWN)
    types = at.state.objects.get(InstanceTypes, "cluster")
    files = InstanceTypesFile.objects.filter(cluster=scope.cluster)
    return "pools/pools.html", {
        "report": report,
        "recent": recent,
        "page": page,
        "scaled": [pool for pool in page if pool.autoscaler],
        "unscaled": [pool for pool in page if not pool.autoscaler],
        "chosen": chosen,
        "filtered": chosen or bool(request.GET.get("q", "").strip()),
        "searchable": len(report.pools) > _POOLS_SHOWN,
        "most": _ROWS_SHOWN_ALONE if chosen else _ROWS_SHOWN,
        "type_count": len(types.types) if types else 0,
        "types_file": files.values_list("name", flat=True).first(),
        "commands": [fetch_command(kind) for kind in ("NodePool", "ConfigMap")],
    }


def _matching(found: list[PoolStanding], query: QueryDict) -> list[PoolStanding]:
    if (name := query.get("pool")) is not None:
        found = [pool for pool in found if name == pool.name or name in pool.labels]
    if (node := query.get("node")) is not None:
        found = [pool for pool in found if node in pool.nodes]
    for word in query.get("q", "").lower().split():
        found = [pool for pool in found if word in f"{pool.name} {pool.id}".lower()]
    return found
