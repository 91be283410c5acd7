"""Choosing decisions by a URL's query, and their JSON form."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from django.db.models import QuerySet
from django.http import QueryDict
from django.urls import reverse

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.schedulers.agreement import DISAGREEMENTS
from kscheduler_ui.stream.finding import Filters

PAGE_SIZE = 50
OUTCOMES = {
    "bound": "Placed",
    "unschedulable": "No node",
    "preempts": "Preempts",
    "gated": "Held",
    "failed": "Failed",
}

_COLUMNS = ("node", "workload", "namespace", "outcome", "scheduler")
_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet", "Pod")
_LARGEST = 2**63 - 1


def matching(cluster: Cluster, query: QueryDict) -> QuerySet[StoredDecision]:
    """For a short range of numbers. To search them all, give `filters_in` to `finding.newest`."""
    wanted = {f"{column}__in": values for column, values in filters_in(query).items()}
    return StoredDecision.objects.filter(cluster=cluster, **wanted).defer("trace", "context")


def filters_in(query: Mapping[str, Any]) -> Filters:
    filters = {name: [text] for name in _COLUMNS if (text := _text(query, name))}
    for workload in filters.get("workload", [])[:1]:
        filters["workload"] += [f"{kind}/{workload}" for kind in _WORKLOAD_KINDS]
    return filters | ({"agreement": list(DISAGREEMENTS)} if query.get("disagreed") else {})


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
        "url": f"{_feed_address(cluster.slug)}{row.number}/",
    }


@lru_cache(maxsize=64)
def _feed_address(slug: str) -> str:
    """A decision's page is below it. Reversing each would cost more than the rest of its JSON."""
    return reverse("feed", args=[slug])


def _text(query: Mapping[str, Any], name: str) -> str:
    return str(query.get(name, "")).replace("\0", "").strip()
