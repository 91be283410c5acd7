"""The panel of a node's page that says why the node is still here."""

from typing import Any

from django.http import HttpRequest

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.recent import recent_answer
from kscheduler_ui.clusters.scope import Scope
from scheduler_core.analysis.capacity.scale_down import ScaleDownCheck, rules_in
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.autoscalers.common.catalog import catalog_of
from scheduler_core.model.node import Node

_TTL_SECONDS = 10


def scale_down_panel(
    request: HttpRequest, scope: Scope, at: ClusterAt, node: Node
) -> dict[str, Any]:
    """It simulates, so a large cluster's page asks in a second request. Raises LoadingError."""
    if not rules_in(at.state):
        return {}
    if not at.large:
        return _judged(at, node)
    if "why" not in request.GET:
        return {"lazy": True}
    question, doing = ("scale-down", node.name), f"Trying the pods of {node.name} on other nodes"
    panel, _ = recent_answer(
        scope, at, question, lambda own, _: _judged(own, node), doing, _TTL_SECONDS
    )
    return panel | {"lazy": True}


def _judged(at: ClusterAt, node: Node) -> dict[str, Any]:
    context = AnalysisContext(at.state, at.simulation_engine(), at.now, at.seed)
    found = ScaleDownCheck(context).judge(node)
    assert found
    pods = [info.key for info in at.state.pods.on_node(node.name)]
    gaps = at.warnings(pods, "drain") if found.autoscaler and pods else []
    return {
        "scale_down": found,
        "price": catalog_of(at.state).price_of(node),
        "notes": [
            *found.notes,
            *(gap.problem for gap in gaps if gap.kind == "PodDisruptionBudget"),
        ],
    }
