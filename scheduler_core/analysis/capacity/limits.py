"""How far each pool may grow: Karpenter's limits, and cluster-autoscaler's maximums."""

from collections.abc import Iterator, Mapping
from math import ceil

from scheduler_core.analysis.capacity.offers import NodeOffer, ScaledPool
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import node_groups
from scheduler_core.controllers.autoscalers.common.catalog import added
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES, usage
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.quantity import CPU, format_amount, is_bytes
from scheduler_core.model.requests import Amounts, amounts_of
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.scenario import MAX_NEW_NODES
from scheduler_core.state import ClusterState

_REPLICAS = "replicas"


class RaisedLimit(ResultStruct, frozen=True):
    """A setting of a pool that a plan goes beyond."""

    autoscaler: str
    pool: str
    field: str
    """`limits.cpu`, `replicas` or `maximum`."""
    now: str
    to: str

    def __str__(self) -> str:
        kind = "NodePool" if self.autoscaler == "Karpenter" else "node group"
        field = "the maximum" if self.field == "maximum" else self.field
        return f"{field} of the {kind} {self.pool} from {self.now} to {self.to}"


class Limits:
    def __init__(self, state: ClusterState, pools: Mapping[str, NodePool]) -> None:
        self._most: dict[ScaledPool, Amounts] = {}
        self._used: dict[ScaledPool, Amounts] = {}
        used = usage(state) if pools else {}
        for name, obj in pools.items():
            pool, static = ScaledPool("Karpenter", name), obj.spec.replicas
            self._most[pool], self._used[pool] = amounts_of(obj.spec.limits), used.get(name, {})
            if static is not None:
                self._most[pool][_REPLICAS] = self._used[pool][_REPLICAS] = static
        for group in node_groups(state):
            pool = ScaledPool("cluster-autoscaler", group.name)
            self._most[pool], self._used[pool] = {NODES: group.max_size}, {NODES: group.target}

    def room_for(self, offer: NodeOffer, plan: Mapping[NodeOffer, int]) -> int:
        """How many nodes of the offer can be added to the plan."""
        if not (offer.pool and (most := self._most.get(offer.pool))):
            return MAX_NEW_NODES
        used, each, room = self._use(offer.pool, plan), _counted(offer), MAX_NEW_NODES
        for name, limit in most.items():
            if (left := limit - used.get(name, 0)) < 0:
                return 0
            room = min(room, left // each[name]) if each.get(name) else room
        return room

    def excess(self, plan: Mapping[NodeOffer, int]) -> float:
        """By how much the plan exceeds the limits, each as a share of what it would have to be."""
        return round(sum(1 - limit / used for _, _, limit, used in self._exceeded(plan)), 9)

    def to_raise(self, plan: Mapping[NodeOffer, int]) -> list[RaisedLimit]:
        found = []
        for pool, name, limit, used in self._exceeded(plan):
            field = name if name == _REPLICAS else f"limits.{name}"
            field = field if pool.autoscaler == "Karpenter" else "maximum"
            found.append(RaisedLimit(*pool, field, format_amount(name, limit), _up(name, used)))
        return found

    def _exceeded(
        self, plan: Mapping[NodeOffer, int]
    ) -> Iterator[tuple[ScaledPool, str, int, int]]:
        for pool in sorted({offer.pool for offer, count in plan.items() if offer.pool and count}):
            most = self._most.get(pool, {})
            used = self._use(pool, plan) if most else {}
            for name, limit in most.items():
                if used.get(name, 0) > max(limit, 0):
                    yield pool, name, limit, used[name]

    def _use(self, pool: ScaledPool, plan: Mapping[NodeOffer, int]) -> Amounts:
        used = self._used[pool]
        for offer, count in plan.items():
            if offer.pool == pool:
                used = added(used, _counted(offer), count)
        return used


def _counted(offer: NodeOffer) -> Amounts:
    return offer.capacity | {NODES: 1, _REPLICAS: 1}


def _up(resource: str, amount: int) -> str:
    """In whole CPUs or Gi, and never too little."""
    if is_bytes(resource):
        return f"{ceil(amount / 2**30)}Gi"
    return str(ceil(amount / 1000) if resource == CPU else amount)
