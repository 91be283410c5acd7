"""The panel of a node's page that says why the node is still here."""

from typing import Any

from django.http import HttpRequest

from kscheduler_ui.clusters.cluster_at import ClusterAt
from scheduler_core.analysis.capacity.scale_down import ScaleDownCheck, rules_in
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.autoscalers.common.catalog import catalog_of
from scheduler_core.model.node import Node


def scale_down_panel(request: HttpRequest, at: ClusterAt, node: Node) -> dict[str, Any]:
    """It simulates, so a large cluster's page asks for it in a second request."""
    if not rules_in(at.state):
        return {}
    if at.large and "why" not in request.GET:
        return {"lazy": True}
    context = AnalysisContext(at.state, at.simulation_engine(), at.now, at.seed)
    found = ScaleDownCheck(context).judge(node)
    assert found
    pods = [info.key for info in at.state.pods.on_node(node.name)]
    gaps = at.warnings(pods, "drain") if found.autoscaler and pods else []
    return {
        "lazy": at.large,
        "scale_down": found,
        "price": catalog_of(at.state).price_of(node),
        "notes": [
            *found.notes,
            *(gap.problem for gap in gaps if gap.kind == "PodDisruptionBudget"),
        ],
    }
