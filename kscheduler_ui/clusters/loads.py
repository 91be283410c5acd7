"""How much of each node is requested, and how much is measured to be in use."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from weakref import WeakKeyDictionary

import numpy as np

from kscheduler_ui.clusters.cluster_at import ClusterAt
from scheduler_core.model.meta import Condition, ObjectMeta
from scheduler_core.model.metrics import NODE_EXPIRY_SECONDS
from scheduler_core.model.node import POOL_LABELS, ZONE, Node, NodeSpec, NodeStatus
from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.simulate.measures import GPU, NodeUse, columns
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats, Ints, Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.usage import MEASURED

TITLES = {CPU: "CPU", MEMORY: "Memory", GPU: "GPU", PODS: "Pods"}


@dataclass(frozen=True)
class ResourceLoad:
    resource: str
    requested: int
    allocatable: int
    used: int | None = None
    """As measured, if every node concerned has a fresh sample."""

    @property
    def used_percent(self) -> int:
        return 100 * (self.used or 0) // max(self.allocatable, 1)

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
    usages: list[ResourceLoad]
    pods: ResourceLoad

    @property
    def blocking_taints(self) -> list[str]:
        """The taints that keep pods away, but for those that only repeat the node's status."""
        return [
            str(taint)
            for taint in self.node.spec.taints
            if taint.effect != "PreferNoSchedule" and taint.key not in _STATUS_TAINTS
        ]


_STATUS_TAINTS = {
    f"node.kubernetes.io/{name}" for name in ("unschedulable", "not-ready", "unreachable")
}

# Pods change all the time, and one table of nodes lasts through many revisions.
_groups: WeakKeyDictionary[NodeTable, dict[str, dict[str, list[int]]]] = WeakKeyDictionary()
_unavailable: WeakKeyDictionary[NodeTable, Mask] = WeakKeyDictionary()


class NodeLoads:
    def __init__(
        self,
        nodes: NodeTable,
        columns: Callable[[str], tuple[Ints, Ints]],
        at: ClusterAt | None = None,
    ) -> None:
        """`columns` gives what is requested of a resource, and what there is, on each node."""
        self.nodes = nodes
        self._columns = cache(columns)
        self._fresh = at.state.usage.fresh(at.now, NODE_EXPIRY_SECONDS) if at else nodes.none
        self._used = (
            {resource: at.state.usage.used(resource) for resource in MEASURED} if at else {}
        )
        self.measured = bool(self._fresh.any())
        self.shown = [CPU, MEMORY, *([GPU] if self._columns(GPU)[1].any() else [])]

    @classmethod
    def of(cls, at: ClusterAt) -> "NodeLoads":
        return at.remember("loads", lambda: cls(at.state.nodes, partial(columns, at.state), at))

    @classmethod
    def of_uses(cls, uses: Sequence[NodeUse]) -> "NodeLoads":
        """From a stored result, whose nodes are in name order."""
        return cls(
            NodeTable(map(_minimal_node, uses)),
            lambda resource: (
                np.array([use.requested[resource] for use in uses], dtype=np.int64),
                np.array([use.allocatable[resource] for use in uses], dtype=np.int64),
            ),
        )

    @property
    def titles(self) -> list[tuple[str, str]]:
        return [(resource, TITLES[resource]) for resource in self.shown]

    def node(self, row: int) -> NodeSummary:
        return NodeSummary(self.nodes.objects[row], self.total([row]), self.usage(PODS, [row]))

    def total(self, rows: Sequence[int]) -> list[ResourceLoad]:
        return [self.usage(resource, rows) for resource in self.shown]

    def room(self, state: ClusterState, row: int) -> list[ResourceLoad]:
        """Every resource that the node has, or that its pods ask for."""
        asked = {resource for info in state.pods.on(row) for resource in info.requests}
        others = sorted({*self.nodes.resources, *asked} - {CPU, MEMORY, PODS})
        usages = [self.usage(resource, [row]) for resource in (CPU, MEMORY, PODS, *others)]
        return [usage for usage in usages if usage.allocatable or usage.requested]

    def usage(self, resource: str, rows: Sequence[int]) -> ResourceLoad:
        requested, allocatable = self._columns(resource)
        at = np.array(rows, dtype=np.intp)
        used = self._used.get(resource) if self.measured and self._fresh[at].all() else None
        # Summed as Python's integers, which many nodes' bytes cannot overflow.
        return ResourceLoad(
            resource,
            sum(requested[at].tolist()),
            sum(allocatable[at].tolist()),
            None if used is None else sum(used[at].tolist()),
        )

    def fractions(self, resource: str) -> Floats:
        """For each node, the share that is requested. NaN where it has none of the resource."""
        requested, allocatable = self._columns(resource)
        return requested / np.where(allocatable > 0, allocatable, np.nan)

    def groups(self, by: str) -> dict[str, list[int]]:
        """The rows of each `zone` or `pool`."""
        known = _groups.setdefault(self.nodes, {})
        if by not in known:
            rows = defaultdict(list)
            for row, name in enumerate(map(attrgetter(by), self.nodes.objects)):
                rows[name].append(row)
            known[by] = dict(rows)
        return known[by]

    def unavailable(self, rows: Sequence[int]) -> int:
        if self.nodes not in _unavailable:
            shut = [node.spec.unschedulable or not node.ready for node in self.nodes.objects]
            _unavailable[self.nodes] = np.array(shut, dtype=bool)
        return int(_unavailable[self.nodes][rows].sum())


def _minimal_node(use: NodeUse) -> Node:
    """As much of a node as a map shows."""
    meta = ObjectMeta(use.name, labels={ZONE: use.zone, POOL_LABELS[0]: use.pool})
    return Node(meta, *_spec_and_status(use.status))


@cache
def _spec_and_status(status: str) -> tuple[NodeSpec, NodeStatus]:
    conditions = (Condition("Ready", "False"),) if status == "down" else ()
    return NodeSpec(status == "cordoned"), NodeStatus(conditions=conditions)
