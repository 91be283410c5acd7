"""What is known of one pool, and what nodes cost."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from scheduler_core.analysis.pool_members import PendingInPool
from scheduler_core.controllers.autoscalers.common.catalog import capacity_type_of, catalog_of
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.model.node import Node
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.simulate.launches import IncomingNode, LaunchedNode, nodes_phrase
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.state import ClusterState

_TYPES_SHOWN = 3


class Limit(ResultStruct, frozen=True):
    """A NodePool's limit on capacity, or a group's range of sizes. Nodes on their way count."""

    resource: str
    used: int
    limit: int
    minimum: int | None = None

    @property
    def is_reached(self) -> bool:
        """A limit of 0 GPUs only keeps some instance types out."""
        return self.used >= self.limit and (self.limit > 0 or self.resource in (CPU, MEMORY, NODES))

    @property
    def percent(self) -> int:
        return 100 * self.used // self.limit if self.limit else 100 * self.is_reached


class Load(ResultStruct, frozen=True):
    resource: str
    requested: int
    allocatable: int

    @property
    def percent(self) -> int:
        return 100 * self.requested // self.allocatable


class CostPart(ResultStruct, frozen=True):
    capacity_type: str
    nodes: int
    price: float | None
    """None unless each of these nodes has one."""


class Cost(ResultStruct, frozen=True):
    price: float | None
    """None unless every node has one."""
    at_least: float
    """Of the nodes that have a price."""
    unpriced: int
    parts: list[CostPart]


class Trouble(ResultStruct, frozen=True):
    kind: Literal[
        "not ready", "unhealthy", "backoff", "stuck", "limit", "deleting", "unknown", "nodes"
    ]
    severity: Literal["bad", "warn"]
    title: str
    why: str


class PoolStanding(ResultStruct, frozen=True):
    name: str
    """Empty for the nodes that have no pool label."""
    autoscaler: str
    """Empty if nothing scales it."""
    nodes: list[str]
    labels: list[str]
    """What its nodes' labels call it. cluster-autoscaler may have several groups for one."""
    instance_types: dict[str, int]
    not_ready: list[str]
    cost: Cost
    id: str = ""
    """A group's name at its cloud."""
    fixed_size: bool = False
    limits: list[Limit] = []
    requests: list[Load] = []
    troubles: list[Trouble] = []
    """The worst first."""
    notes: list[str] = []
    incoming: list[IncomingNode] = []
    """Those that are stuck first, and then the oldest."""
    launches: list[LaunchedNode] = []
    pending: list[PendingInPool] = []

    @property
    def pending_pods(self) -> list[str]:
        return [key for group in self.pending for key in group.pods]

    @property
    def commonest_types(self) -> list[tuple[str, int]]:
        return list(self.instance_types.items())[:_TYPES_SHOWN]

    @property
    def launches_phrase(self) -> str:
        return nodes_phrase(self.launches)


def cost_of(state: ClusterState, nodes: Iterable[Node]) -> Cost:
    # Only a list has prices, and a catalog of the types seen would read every node for nothing.
    catalog = catalog_of(state) if state.objects.of(InstanceTypes) else None
    prices = defaultdict[str, list[float | None]](list)
    for node in nodes:
        price = catalog.price_of(node) if catalog else None
        prices[capacity_type_of(node.metadata.labels)].append(price)
    every = [price for part in prices.values() for price in part]
    parts = [CostPart(kind, len(part), _total(part)) for kind, part in sorted(prices.items())]
    return Cost(_total(every), round(sum(filter(None, every)), 6), every.count(None), parts)


def _total(prices: list[float | None]) -> float | None:
    return None if None in prices else round(sum(filter(None, prices)), 6)
