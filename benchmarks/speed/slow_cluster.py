"""What the slow paths' workloads are made of."""

import random
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from scheduler_core.framework.decision import Decision
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import ZONE
from scheduler_core.state import ClusterState

Json = dict[str, Any]

NOW = datetime(2026, 1, 1, tzinfo=UTC)
HOST = "kubernetes.io/hostname"
NODE_MILLICORES = 32_000


class Cluster:
    def __init__(self, nodes: int, waiting: int) -> None:
        self.objects: list[KubeObject] = []
        self.random = random.Random(1)
        self.waiting = waiting
        self.zone_of = {f"node-{n:04}": f"zone-{n % 3}" for n in range(nodes)}
        self.nodes = list(self.zone_of)
        room = {"cpu": f"{NODE_MILLICORES}m", "memory": "128Gi", "pods": "110"}
        for node, zone in self.zone_of.items():
            self.add(
                "v1",
                "Node",
                node,
                {"labels": {HOST: node, ZONE: zone}},
                status={"allocatable": room},
            )

    def add(self, api: str, kind: str, name: str, meta: Json | None = None, **body: Any) -> None:
        metadata = {"name": name, "uid": name, **(meta or {})}
        manifest = {"apiVersion": api, "kind": kind, "metadata": metadata, **body}
        self.objects.append(decode_object(manifest))

    def pod(
        self,
        name: str,
        millicores: int = 100,
        app: str = "app",
        status: Json | None = None,
        **spec: Any,
    ) -> None:
        requests = {"cpu": f"{millicores}m", "memory": f"{2 * millicores}Mi"}
        spec["containers"] = [{"name": "main", "resources": {"requests": requests}}]
        self.add("v1", "Pod", name, {"labels": {"app": app}}, spec=spec, status=status or {})


class Workload(NamedTuple):
    name: str
    fill: Callable[[Cluster], None]
    took_its_path: Callable[[Decision, ClusterState], bool]
