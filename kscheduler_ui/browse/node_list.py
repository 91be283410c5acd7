"""Searching, filtering and sorting nodes by a URL's query."""

from collections.abc import Callable

import numpy as np
from django.http import QueryDict

from kscheduler_ui.clusters.loads import TITLES, Loads
from scheduler_core.model.node import Node

_TESTS: dict[str, tuple[str, Callable[[Node], bool]]] = {
    "schedulable": ("Schedulable", lambda node: node.ready and not node.spec.unschedulable),
    "cordoned": ("Cordoned", lambda node: node.spec.unschedulable),
    "not-ready": ("Not ready", lambda node: not node.ready),
    "tainted": ("Tainted", lambda node: bool(node.spec.taints)),
}
STATUSES = [(key, label) for key, (label, _) in _TESTS.items()]


def matching(loads: Loads, query: QueryDict) -> list[int]:
    """The rows of the nodes to list, in order."""
    nodes = list(enumerate(loads.nodes.objects))
    if zone := query.get("zone"):
        nodes = [(row, node) for row, node in nodes if node.zone == zone]
    if pool := query.get("pool"):
        nodes = [(row, node) for row, node in nodes if node.pool == pool]
    if status := _TESTS.get(query.get("status", "")):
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
