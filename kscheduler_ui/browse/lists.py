"""Searching, filtering and sorting pods and nodes by a URL's query."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from django.http import HttpRequest, QueryDict

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.loads import TITLES, NodeLoads
from kscheduler_ui.clusters.pod_index import PodRow
from kscheduler_ui.common.http import page_of
from scheduler_core.analysis.pool_members import CLUSTER_AUTOSCALER, PoolKey, pool_members
from scheduler_core.model.node import Node
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.simulate.measures import GPU

_REQUESTS = {CPU: attrgetter("cpu"), MEMORY: attrgetter("memory"), GPU: attrgetter("gpus")}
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
    page = page_of(request, _sorted_pods(rows, request.GET.get("sort", ""), loads.shown))
    listed = [ListedPod(row, [(r, _REQUESTS[r](row)) for r in loads.shown]) for row in page]
    return {"page": page, "pods": listed, "resources": loads.titles}


def _matching_pods(rows: list[PodRow], query: QueryDict, node: str) -> list[PodRow]:
    if node:
        rows = [row for row in rows if row.node == node]
    if namespace := query.get("namespace"):
        rows = [row for row in rows if row.namespace == namespace]
    if status := query.get("status"):
        rows = [row for row in rows if row.status == status]
    if workload := query.get("workload"):
        kind = "" if "/" in workload else f"{workload}/"
        rows = [r for r in rows if r.workload == workload or (kind and r.workload.startswith(kind))]
    for word in query.get("q", "").split():
        label, equals, value = word.partition("=")
        if equals:
            rows = [row for row in rows if row.pod.metadata.labels.get(label) == value]
        else:
            word = word.lower()
            rows = [row for row in rows if word in row.searchable]
    return rows


def _sorted_pods(rows: list[PodRow], by: str, resources: list[str]) -> list[PodRow]:
    if by == "name":
        return rows
    if by == "age":
        return sorted(rows, key=attrgetter("created"), reverse=True)
    if by in resources:
        return sorted(rows, key=_REQUESTS[by], reverse=True)
    return sorted(rows, key=attrgetter("node" if by == "node" else "urgency"))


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
