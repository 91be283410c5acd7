"""How much of each node is requested."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kscheduler_ui.clusters.cluster_at import ClusterAt
from scheduler_core.model.node import Node
from scheduler_core.model.quantity import CPU, MEMORY, PODS, is_gpu
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats, Ints

GPU = "gpu"
TITLES = {CPU: "CPU", MEMORY: "Memory", GPU: "GPU", PODS: "Pods"}


@dataclass(frozen=True)
class Usage:
    resource: str
    requested: int
    allocatable: int

    @property
    def title(self) -> str:
        return TITLES.get(self.resource, self.resource)

    @property
    def free(self) -> int:
        return max(0, self.allocatable - self.requested)

    @property
    def percent(self) -> int:
        """Rounded down, so that 100 means that nothing is left."""
        if not self.allocatable:
            return 100 if self.requested else 0
        return 100 * self.requested // self.allocatable


@dataclass(frozen=True)
class NodeSummary:
    node: Node
    usages: list[Usage]
    pods: Usage

    @property
    def barriers(self) -> list[str]:
        """The taints that keep pods away, but for those that only repeat the node's status."""
        return [
            str(taint)
            for taint in self.node.spec.taints
            if taint.effect != "PreferNoSchedule" and taint.key not in _STATUS_TAINTS
        ]


_STATUS_TAINTS = {
    f"node.kubernetes.io/{name}" for name in ("unschedulable", "not-ready", "unreachable")
}


class Loads:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self.nodes = state.nodes
        self._gpus = [resource for resource in self.nodes.resources if is_gpu(resource)]
        self.shown = [CPU, MEMORY, *([GPU] if self._gpus else [])]

    @classmethod
    def of(cls, at: ClusterAt) -> "Loads":
        return at.remember("loads", lambda: cls(at.state))

    @property
    def titles(self) -> list[tuple[str, str]]:
        return [(resource, TITLES[resource]) for resource in self.shown]

    def node(self, row: int) -> NodeSummary:
        return NodeSummary(self.nodes.objects[row], self.total([row]), self.usage(PODS, [row]))

    def total(self, rows: Sequence[int]) -> list[Usage]:
        return [self.usage(resource, rows) for resource in self.shown]

    def room(self, row: int) -> list[Usage]:
        """Every resource that the node has, or that its pods ask for."""
        asked = {resource for info in self._state.pods.on(row) for resource in info.requests}
        others = sorted({*self.nodes.resources, *asked} - {CPU, MEMORY, PODS})
        usages = [self.usage(resource, [row]) for resource in (CPU, MEMORY, PODS, *others)]
        return [usage for usage in usages if usage.allocatable or usage.requested]

    def usage(self, resource: str, rows: Sequence[int]) -> Usage:
        requested, allocatable = self._columns(resource)
        # Summed as Python's integers, which many nodes' bytes cannot overflow.
        return Usage(resource, sum(requested[rows].tolist()), sum(allocatable[rows].tolist()))

    def fractions(self, resource: str) -> Floats:
        """For each node, the share that is requested. NaN where it has none of the resource."""
        requested, allocatable = self._columns(resource)
        return requested / np.where(allocatable > 0, allocatable, np.nan)

    def groups(self, by: str) -> dict[str, list[int]]:
        return self._groups[by]

    @cached_property
    def _groups(self) -> dict[str, dict[str, list[int]]]:
        zones, pools = defaultdict(list), defaultdict(list)
        for row, node in enumerate(self.nodes.objects):
            zones[node.zone].append(row)
            pools[node.pool].append(row)
        return {"zone": dict(zones), "pool": dict(pools)}

    def _columns(self, resource: str) -> tuple[Ints, Ints]:
        if resource == GPU:
            return self._gpu_columns
        pods = self._state.pods
        requested = pods.per_node if resource == PODS else pods.requested(resource)
        return requested, self.nodes.allocatable(resource)

    @cached_property
    def _gpu_columns(self) -> tuple[Ints, Ints]:
        zeros = self.nodes.zeros
        return (
            sum(map(self._state.pods.requested, self._gpus), zeros),
            sum(map(self.nodes.allocatable, self._gpus), zeros),
        )
