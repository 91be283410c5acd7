"""Choosing decisions by a URL's query, and their JSON form."""

from collections.abc import Mapping
from typing import Any

from django.db.models import QuerySet
from django.http import QueryDict
from django.urls import reverse

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.schedulers.agreement import DISAGREEMENTS

PAGE_SIZE = 50
OUTCOMES = {
    "bound": "Placed",
    "unschedulable": "No node",
    "preempts": "Preempts",
    "gated": "Held",
    "failed": "Failed",
}

_COLUMNS = ("namespace", "node", "scheduler", "outcome")
_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet", "Pod")
_LARGEST = 2**63 - 1


def matching(cluster: Cluster, query: QueryDict) -> QuerySet[StoredDecision]:
    return filtered(query).filter(cluster=cluster)


def filtered(query: Mapping[str, Any]) -> QuerySet[StoredDecision]:
    wanted = {name: _text(query, name) for name in _COLUMNS}
    rows = StoredDecision.objects.filter(**{k: v for k, v in wanted.items() if v})
    if workload := _text(query, "workload"):
        rows = rows.filter(workload__in=[workload, *(f"{k}/{workload}" for k in _WORKLOAD_KINDS)])
    if query.get("disagreed"):
        rows = rows.filter(agreement__in=DISAGREEMENTS)
    return rows.defer("trace", "context")


def number_in(query: QueryDict, name: str) -> int | None:
    text = _text(query, name)
    return min(int(text[:20]), _LARGEST) if text.isascii() and text.isdigit() else None


def to_json(cluster: Cluster, row: StoredDecision) -> dict[str, Any]:
    """Fields may be added here, but never changed or removed."""
    return {
        "number": row.number,
        "time": row.time.isoformat(),
        "pod": row.pod,
        "uid": row.uid,
        "workload": row.workload,
        "scheduler": row.scheduler,
        "basis": row.basis,
        "outcome": row.outcome,
        "node": row.node or None,
        "cause": row.cause,
        "message": row.message,
        "nodes": row.node_count,
        "feasible": row.feasible,
        "agreement": row.agreement or None,
        "rank": row.rank,
        "url": reverse("decision", args=[cluster.slug, row.number]),
    }


def _text(query: Mapping[str, Any], name: str) -> str:
    return str(query.get(name, "")).replace("\0", "").strip()
