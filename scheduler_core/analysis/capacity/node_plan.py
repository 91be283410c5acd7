"""The answer of `simulate nodes`."""

from typing import Any

from scheduler_core.analysis.capacity.answer import Answer
from scheduler_core.analysis.capacity.limits import RaisedLimit
from scheduler_core.analysis.capacity.node_claims import NodeClaims
from scheduler_core.analysis.capacity.trials import StuckPods
from scheduler_core.model.text import money
from scheduler_core.simulate.launches import IncomingNode, LaunchedNode
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Orders


class Purchase(ResultStruct, frozen=True):
    """Nodes of one shape to add in one zone."""

    shape: str
    zone: str
    count: int
    price: float | None
    """Of one node. None if the instance types have prices, but none for this one."""
    cost: float | None
    like: str
    """The node that it copies, if any."""
    capacity_type: str = ""
    traits: str = ""
    """The labels and taints that tell it from other nodes of its shape."""
    autoscaler: str = ""
    pool: str = ""
    """The autoscaler's NodePool or node group."""
    step: int = 0
    """1 or 2 if the plan is in two steps. The second waits until the first has its pods."""

    @property
    def variant(self) -> str:
        return ", ".join(filter(None, (self.capacity_type, self.traits)))

    @property
    def prices(self) -> tuple[str, str]:
        """Of one node and of all, as text."""
        if self.price is None or self.cost is None:
            return "no price", "no price"
        return money(self.price), money(self.cost)


class Placed(ResultStruct, frozen=True):
    """A pod that needs a node, and the node that it gets under the plan."""

    pod: str
    to: str
    new: bool
    """Whether the node is one of the plan's."""
    incoming: bool = False
    """Whether the node is on its way."""


class NeededNode(ResultStruct, frozen=True):
    """Pods that a pool's node would help, if it has an instance type that is not known."""

    group: StuckPods
    pools: list[str]
    needs: str
    """What the node must have for one of the pods."""


class NodePlan(Answer, frozen=True):
    """The nodes to add, and which pods they help."""

    nodes: list[Purchase]
    cost: float
    """Of the nodes that have a price."""
    pricing: str
    """Where the prices come from."""
    offers: int
    """How many kinds of node there were to choose from."""
    simulations: int
    """How many plans were simulated."""
    placements: list[Placed]
    unhelped: list[StuckPods]
    scenario: dict[str, Any] | None
    orders: Orders = Orders()
    needed: list[NeededNode] = []
    limits: list[RaisedLimit] = []
    incoming: list[IncomingNode] = []
    by_itself: bool = False
    """Whether the autoscalers would reach the goal without a plan."""
    launches: list[LaunchedNode] = []
    """What they would launch without one."""
    node_claims: NodeClaims | None = None
    """None if there is no node to add."""
    certain: bool = False
    """Whether counting shows that it holds in every order, so that `orders` were not needed."""

    @property
    def has_steps(self) -> bool:
        return any(each.step for each in self.nodes)

    @property
    def evidence(self) -> str:
        """A sentence on why the plan can be trusted, if there is one to say."""
        if self.certain:
            return "It holds in every order of events: no pod's rivals can fill all of its nodes."
        held = self.orders.tried > 1 and not self.orders.failed
        return f"It held in {self.orders.tried:,} orders of events." if held else ""
