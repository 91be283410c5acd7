from collections import Counter

from django.http import HttpRequest

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.scope import Page, Scope, cluster_page
from kscheduler_ui.common.http import MissingError, page_of
from scheduler_core.analysis.gangs import GangStanding, gang_standings
from scheduler_core.analysis.tenants import headline, overpromised, tenant_standings
from scheduler_core.model.requests import amounts_of
from scheduler_core.model.text import amounts_text
from scheduler_core.plugins.common.gangs import TOPOLOGY_ANNOTATION, gang_keys, gang_named

# The row of each waiting gang takes a trial of the whole gang.
_GANGS_SHOWN = 20


@cluster_page
def gangs(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    rows = gang_standings(at)
    states = Counter(row.state for row in rows)
    return "batch/gangs.html", {
        "page": page_of(request, rows, _GANGS_SHOWN),
        "stuck": states["waiting"] + states["partial"],
    }


@cluster_page
def gang(request: HttpRequest, scope: Scope, at: ClusterAt, key: str) -> Page:
    if key not in gang_keys(at.state):
        raise MissingError(f"There is no gang {key} in this view of the cluster.")
    row = GangStanding(at, gang_named(at.state, key))
    found, group = row.gang, row.gang.group
    return "batch/gang.html", {
        "row": row,
        "gang": found,
        "page": page_of(request, [*row.waiting, *found.placed, *found.succeeded]),
        "topology": group and group.metadata.annotations.get(TOPOLOGY_ANNOTATION),
        "resources": group and amounts_text(amounts_of(group.spec.min_resources)),
    }


@cluster_page
def tenants(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    rows = at.remember("tenants", lambda: tenant_standings(at))
    return "batch/tenants.html", {
        "page": page_of(request, rows),
        "headline": headline(rows),
        "owed": any(row.owed for row in rows),
        "overpromised": amounts_text(overpromised(at, rows)),
    }
