"""Searching, filtering and sorting pods by a URL's query."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, QueryDict

from kscheduler_ui.browse.loads import Loads
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.pod_index import STATUSES, PodRow
from kscheduler_ui.web.paging import page_of
from scheduler_core.model.quantity import is_gpu
from scheduler_core.model.requests import Amounts, pod_requests
from scheduler_core.simulate.measures import GPU

_STATUS_ORDER = {status: position for position, status in enumerate(STATUSES)}


@dataclass(frozen=True)
class ListedPod:
    row: PodRow
    requests: list[tuple[str, int]]


def table(request: HttpRequest, at: ClusterAt, node: str = "") -> dict[str, Any]:
    """The context of `browse/pod_table.html`."""
    loads = Loads.of(at)
    rows = _matching(at.pods.rows, request.GET, node or request.GET.get("node", ""))
    page = page_of(request, _sorted(at, rows, request.GET.get("sort", "")))
    listed = [
        ListedPod(row, [(r, _amount(_requests(at, row), r)) for r in loads.shown]) for row in page
    ]
    return {"page": page, "pods": listed, "resources": loads.titles}


def _matching(rows: list[PodRow], query: QueryDict, node: str) -> list[PodRow]:
    if node:
        rows = [row for row in rows if row.node == node]
    if namespace := query.get("namespace"):
        rows = [row for row in rows if row.namespace == namespace]
    if status := query.get("status"):
        rows = [row for row in rows if row.status == status]
    if workload := query.get("workload"):
        rows = [row for row in rows if workload in (row.workload, row.workload.partition("/")[0])]
    for word in query.get("q", "").split():
        label, equals, value = word.partition("=")
        if equals:
            rows = [row for row in rows if row.pod.metadata.labels.get(label) == value]
        else:
            word = word.lower()
            rows = [row for row in rows if word in row.key.lower() or word in row.node.lower()]
    return rows


def _sorted(at: ClusterAt, rows: list[PodRow], by: str) -> list[PodRow]:
    if by == "name":
        return rows
    if by == "node":
        return sorted(rows, key=lambda row: row.node)
    if by == "age":
        return sorted(rows, key=_created, reverse=True)
    if by in Loads.of(at).shown:
        return sorted(rows, key=lambda row: -_amount(_requests(at, row), by))
    return sorted(rows, key=lambda row: _STATUS_ORDER[row.status])


def _requests(at: ClusterAt, row: PodRow) -> Amounts:
    placed = at.state.pods.get(row.key)
    return placed.requests if placed else pod_requests(row.pod)[0]


def _amount(requests: Amounts, resource: str) -> int:
    if resource == GPU:
        return sum(amount for name, amount in requests.items() if is_gpu(name))
    return requests.get(resource, 0)


def _created(row: PodRow) -> float:
    created = row.pod.metadata.creation_timestamp
    return created.timestamp() if created else float("inf")
