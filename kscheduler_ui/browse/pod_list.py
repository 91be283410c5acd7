"""Searching, filtering and sorting pods by a URL's query."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from django.http import HttpRequest, QueryDict

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.loads import Loads
from kscheduler_ui.clusters.pod_index import PodRow
from kscheduler_ui.common.responses import page_of
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.simulate.measures import GPU

_REQUESTS = {CPU: attrgetter("cpu"), MEMORY: attrgetter("memory"), GPU: attrgetter("gpus")}


@dataclass(frozen=True)
class ListedPod:
    row: PodRow
    requests: list[tuple[str, int]]


def table(request: HttpRequest, at: ClusterAt, node: str = "") -> dict[str, Any]:
    """The context of `browse/pod_table.html`."""
    loads = Loads.of(at)
    rows = _matching(at.pods.rows, request.GET, node or request.GET.get("node", ""))
    page = page_of(request, _sorted(rows, request.GET.get("sort", ""), loads.shown))
    listed = [ListedPod(row, [(r, _REQUESTS[r](row)) for r in loads.shown]) for row in page]
    return {"page": page, "pods": listed, "resources": loads.titles}


def _matching(rows: list[PodRow], query: QueryDict, node: str) -> list[PodRow]:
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


def _sorted(rows: list[PodRow], by: str, resources: list[str]) -> list[PodRow]:
    if by == "name":
        return rows
    if by == "age":
        return sorted(rows, key=attrgetter("created"), reverse=True)
    if by in resources:
        return sorted(rows, key=_REQUESTS[by], reverse=True)
    return sorted(rows, key=attrgetter("node" if by == "node" else "urgency"))
