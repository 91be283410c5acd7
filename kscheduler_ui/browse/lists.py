"""Searching, filtering and sorting pods and nodes by a URL's query."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import eq
from typing import Any

import numpy as np
from django.http import HttpRequest, QueryDict

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.loads import TITLES, NodeLoads
from kscheduler_ui.clusters.pod_rows import Category, Order, PodRow, PodRows
from kscheduler_ui.common.http import page_of
from scheduler_core.analysis.pool_members import CLUSTER_AUTOSCALER, PoolKey, pool_members
from scheduler_core.model.node import Node
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.simulate.measures import GPU

_REQUESTS: dict[str, Order] = {CPU: "cpu", MEMORY: "memory", GPU: "gpus"}
_ORDERS: dict[str, Order] = {"name": "key", "age": "created", "node": "node"}
_STATUS_FILTERS: dict[str, tuple[str, Callable[[Node], bool]]] = {
    "schedulable": ("Schedulable", lambda node: node.ready and not node.spec.unschedulable),
    "cordoned": ("Cordoned", lambda node: node.spec.unschedulable),
    "not-ready": ("Not ready", lambda node: not node.ready),
    "tainted": ("Tainted", lambda node: bool(node.spec.taints)),
}
NODE_STATUSES = [(key, label) for key, (label, _) in _STATUS_FILTERS.items()]


@dataclass(frozen=True)
class ListedPod:
    row: PodRow
    requests: list[tuple[str, int]]


def pod_table(request: HttpRequest, at: ClusterAt, node: str = "") -> dict[str, Any]:
    """The context of `browse/pod_table.html`."""
    loads = NodeLoads.of(at)
    rows = _matching_pods(at.pods.rows, request.GET, node or request.GET.get("node", ""))
    orders = _ORDERS | {resource: _REQUESTS[resource] for resource in loads.shown}
    page = page_of(request, rows.sorted_by(orders.get(request.GET.get("sort", ""), "urgency")))
    listed = [ListedPod(row, [(r, getattr(row, orders[r])) for r in loads.shown]) for row in page]
    return {"page": page, "pods": listed, "resources": loads.titles}


def _matching_pods(rows: PodRows, query: QueryDict, node: str) -> PodRows:
    exact: dict[Category, str | None] = {
        "node": node,
        "namespace": query.get("namespace"),
        "status": query.get("status"),
    }
    for category, wanted in exact.items():
        if wanted:
            rows = rows.where(category, partial(eq, wanted))
    if workload := query.get("workload"):
        rows = rows.where("workload", lambda own: workload in (own, own.partition("/")[0]))
    for word in query.get("q", "").split():
        label, equals, value = word.partition("=")
        has_label = partial(_has, (label, value))
        rows = rows.where("labels", has_label) if equals else rows.containing(word)
    return rows


def _has(label: tuple[str, str], labels: tuple[tuple[str, str], ...]) -> bool:
    return label in labels


def matching_nodes(at: ClusterAt, query: QueryDict) -> list[int]:
    """The rows of the nodes to list, in order."""
    loads = NodeLoads.of(at)
    nodes = list(enumerate(loads.nodes.objects))
    if zone := query.get("zone"):
        nodes = [(row, node) for row, node in nodes if node.zone == zone]
    if pool := query.get("pool"):
        nodes = [(row, node) for row, node in nodes if node.pool == pool]
    if group := query.get("group"):
        members = set(pool_members(at.state).get(PoolKey(CLUSTER_AUTOSCALER, group), ()))
        nodes = [(row, node) for row, node in nodes if row in members]
    if status := _STATUS_FILTERS.get(query.get("status", "")):
        nodes = [(row, node) for row, node in nodes if status[1](node)]
    for word in query.get("q", "").lower().split():
        nodes = [(row, node) for row, node in nodes if word in _searchable(node)]
    rows = [row for row, _ in nodes]
    if (resource := query.get("sort", "")) in TITLES:
        fullness = np.nan_to_num(loads.fractions(resource), nan=-1).tolist()
        rows.sort(key=fullness.__getitem__, reverse=True)
    return rows


def _searchable(node: Node) -> str:
    labels = (f"{key}={value}" for key, value in node.metadata.labels.items())
    return " ".join([node.name, *labels, *map(str, node.spec.taints)]).lower()
