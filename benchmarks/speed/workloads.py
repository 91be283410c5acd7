"""The five backlogs on which the schedulers race."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from scheduler_core.model.node import HOSTNAME, ZONE

Manifest = dict[str, Any]

WORKLOADS = ("basic", "spread", "anti-affinity", "preferred-affinity", "varied")


class Cluster(NamedTuple):
    nodes: list[Manifest]
    placed: list[Manifest]
    pending: list[Manifest]

    def write(self, path: Path) -> Path:
        items = [*self.nodes, *self.placed, *self.pending]
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        return path


def cluster(workload: str, nodes: int, placed: int, pending: int) -> Cluster:
    """The pods belong to 47 apps. `varied` has 997, mixes the other four, and varies requests."""
    # With ten times the pods, nodes are ten times the size, so that as many have room.
    size = max(1, placed // (3 * nodes))
    pods = [_pod(workload, number) for number in range(placed + pending)]
    for number, pod in enumerate(pods[:placed]):
        pod["spec"]["nodeName"] = f"node-{number % nodes}"
    return Cluster([_node(number, size) for number in range(nodes)], pods[:placed], pods[placed:])


def _node(number: int, size: int) -> Manifest:
    name, cores = f"node-{number}", size * (8 << number % 3)
    room = {"cpu": str(cores), "memory": f"{4 * cores}Gi", "pods": "110"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, ZONE: f"zone-{number % 5}"}},
        "status": {"capacity": room, "allocatable": room},
    }


def _pod(workload: str, number: int) -> Manifest:
    varied = workload == "varied"
    app = number % (997 if varied else 47)
    labels = {"app": f"app-{app}"}
    millicores = 100 + (number % 1900 if varied else 10 * app)
    requests = {"cpu": f"{millicores}m", "memory": f"{256 + app}Mi"}
    container = {"name": "main", "image": "reg.test/app:1", "resources": {"requests": requests}}
    rules = _rules(WORKLOADS[app % 4] if varied else workload, {"matchLabels": labels})
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"pod-{number}", "namespace": "default", "labels": labels},
        "spec": {"containers": [container], **rules},
    }


def _rules(workload: str, selector: Manifest) -> Manifest:
    by_node, by_zone = ({"topologyKey": key, "labelSelector": selector} for key in (HOSTNAME, ZONE))
    if workload == "spread":
        hard = by_zone | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        soft = by_node | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        return {"topologySpreadConstraints": [hard, soft]}
    if workload == "anti-affinity":
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [by_node]}
        return {"affinity": {"podAntiAffinity": required}}
    if workload == "preferred-affinity":
        terms = [{"weight": 10, "podAffinityTerm": by_zone}]
        preferred = {"preferredDuringSchedulingIgnoredDuringExecution": terms}
        return {"affinity": {"podAffinity": preferred}}
    return {}
