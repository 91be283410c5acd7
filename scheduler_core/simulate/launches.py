"""What the autoscalers did in a sandbox, as results and in words."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.autoscalers.common.plan import Incoming, Launch, Obstacle
from scheduler_core.controllers.autoscalers.karpenter.pools import nodes_of
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed, money
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.sandbox import Sandbox


class LaunchedNode(ResultStruct, frozen=True):
    node: str
    autoscaler: str
    pool: str
    instance_type: str
    zone: str
    capacity_type: str
    price: float | None
    pods: list[str]
    """Those that it is launched for."""
    estimated: str = ""
    """Why the real autoscaler may choose other nodes, as a clause."""

    @classmethod
    def of(cls, launch: Launch, sandbox: Sandbox) -> "LaunchedNode":
        return cls(
            launch.name,
            launch.autoscaler,
            launch.pool,
            launch.instance_type,
            launch.zone,
            launch.capacity_type,
            launch.price,
            [listed_as(key, sandbox) for key in launch.pods],
            launch.estimated,
        )


class IncomingNode(ResultStruct, frozen=True):
    """A node that the real autoscaler has already asked for."""

    name: str
    autoscaler: str
    pool: str
    instance_type: str
    zone: str
    since: datetime | None
    stage: str
    stuck: str
    pods: list[str]

    @classmethod
    def of(cls, node: Incoming, sandbox: Sandbox) -> "IncomingNode":
        own = node.name, node.autoscaler, node.pool, node.instance_type, node.new.node.zone
        pods = [listed_as(key, sandbox) for key in node.pods]
        return cls(*own, node.since, node.stage, node.stuck, pods)


class PoolReason(ResultStruct, frozen=True):
    autoscaler: str
    pool: str
    kind: str
    why: str

    @classmethod
    def of(cls, obstacle: Obstacle) -> "PoolReason":
        return cls(obstacle.autoscaler, obstacle.pool, obstacle.kind, obstacle.why)


class AlikePools(NamedTuple):
    """Pools that launch no node for the same reasons."""

    autoscaler: str
    pools: list[str]
    """Empty if the reasons hold for every pool."""
    whys: tuple[str, ...]

    @property
    def names(self) -> str:
        return listed(self.pools, _ALIKE_NAMED) or self.autoscaler

    @property
    def why(self) -> str:
        return ". Also, ".join(self.whys)


def alike_pools(reasons: Iterable[PoolReason | Obstacle]) -> list[AlikePools]:
    """In the order given. A group for each zone would otherwise say everything three times."""
    whys: dict[tuple[str, str], list[str]] = {}
    for each in reasons:
        whys.setdefault((each.autoscaler, each.pool), []).append(each.why)
    found: dict[object, AlikePools] = {}
    for (autoscaler, pool), own in whys.items():
        alike = found.setdefault((autoscaler, *own), AlikePools(autoscaler, [], tuple(own)))
        alike.pools.extend(filter(None, [pool]))
    return list(found.values())


class Fate(NamedTuple):
    """What the autoscalers last decided for a pod. One field is set."""

    launch: Launch | None = None
    incoming: Incoming | None = None
    expected_on: str = ""
    obstacles: Sequence[Obstacle] = ()

    @property
    def unknown(self) -> list[Obstacle]:
        return [each for each in self.obstacles if each.kind == "unknown"]


def listed_as(key: str, sandbox: Sandbox) -> str:
    return known_as(sandbox.state.objects.get(Pod, key) or sandbox.removed[key])


def fates_of(sandbox: Sandbox) -> dict[str, Fate]:
    """By `known_as`, for the pods that the autoscalers have looked at."""
    fates: dict[str, Fate] = {}
    launched: dict[str, Fate] = {}
    for plan in sandbox.scale_ups:
        fates |= {key: Fate(obstacles=why) for key, why in plan.refused.items()}
        fates |= {key: launched.get(n) or Fate(expected_on=n) for key, n in plan.expected.items()}
        coming: list[Incoming | Launch] = [*plan.incoming, *plan.launches]
        for each in coming:
            fate = Fate(launch=each) if isinstance(each, Launch) else Fate(incoming=each)
            launched[each.new.node.name] = fate
            fates |= dict.fromkeys(each.pods, fate)
    return {listed_as(key, sandbox): fate for key, fate in fates.items()}


def nodes_that_came(sandbox: Sandbox) -> set[str]:
    """Those that were launched, or that were on their way."""
    came = {each.name for plan in sandbox.scale_ups for each in plan.launches}
    incoming = (each for plan in sandbox.scale_ups for each in plan.incoming)
    return came | {each.new.node.name for each in incoming if not each.stuck}


def open_question(fate: Fate, sandbox: Sandbox) -> str:
    """Why it cannot be told whether a node comes for a pod that has none. Empty if it can."""
    if fate.unknown:
        return "; ".join(filter(None, (unknown_clause(fate.unknown), full_clause(fate.obstacles))))
    if (node := fate.incoming) and node.stuck:
        return f"it waits for the node {node.name}, which may never start, as {node.stuck}"
    for obstacle in fate.obstacles:
        pool = sandbox.state.objects.get(NodePool, obstacle.pool)
        if pool and pool.spec.replicas and _has_lost_nodes(pool.name, sandbox):
            return f"the static pool {pool.name} replaces its nodes, which is not modelled"
    return ""


def _has_lost_nodes(pool: str, sandbox: Sandbox) -> bool:
    taken = (node for node in nodes_of(sandbox.before, pool) if node.name in sandbox.closed_nodes)
    now = (sandbox.state.objects.get(Node, node.name) for node in taken)
    return any(node is None or not node.ready for node in now)


def total_price(nodes: Iterable[LaunchedNode]) -> float | None:
    """None unless every one has a price."""
    prices = [node.price for node in nodes]
    return None if None in prices else round(sum(filter(None, prices)), 6)


def nodes_phrase(nodes: Sequence[LaunchedNode]) -> str:
    """`3 new nodes (2 m5.large and 1 c5.xlarge), at a price of 0.36`."""
    types = Counter(node.instance_type or node.pool for node in nodes).most_common()
    kinds = types[0][0] if len(types) == 1 else listed(_by_type(types), 4)
    about = any(node.estimated for node in nodes)
    price = total_price(nodes)
    phrase = f"{'about ' * (about and len(nodes) > 1)}{counted(len(nodes), 'new node')}"
    phrase += f" ({'such as ' * about}{kinds})"
    return phrase if price is None else f"{phrase}, at a price of {money(price)}"


def _by_type(types: list[tuple[str, int]]) -> list[str]:
    named = [f"{count:,} {name}" for name, count in types]
    if len(types) > 4:
        named[3:] = [f"{sum(count for _, count in types[3:]):,} of other types"]
    return named


def refusal_clause(obstacles: Sequence[Obstacle]) -> str:
    """Why no node comes. A pool that the pod could use says more than one that is not for it."""
    first: dict[str, Obstacle] = {}
    for each in obstacles:
        first.setdefault(each.pool, each)
    nearest = alike_pools(sorted(first.values(), key=lambda each: each.kind in _NOT_ITS_POOL))
    parts = [f"{listed(n.pools) or n.autoscaler}: {n.why}" for n in nearest[:_POOLS_SHOWN]]
    if more := sum(len(each.pools) or 1 for each in nearest[_POOLS_SHOWN:]):
        parts.append(f"and {counted(more, 'more pool')}")
    return "; ".join(parts)


def of_usable_pools(obstacles: Sequence[Obstacle]) -> list[Obstacle]:
    """Without those of pools that are not meant for the pod."""
    others = {each.pool for each in obstacles if each.kind in _NOT_ITS_POOL}
    return [each for each in obstacles if each.pool not in others]


def full_clause(obstacles: Sequence[Obstacle]) -> str:
    """Of the pools that only a limit holds back. Empty if there are none."""
    blocked = {each.pool for each in obstacles if each.kind != "limit"}
    full = [each for each in obstacles if each.pool and each.pool not in blocked]
    if len(pools := dict.fromkeys(each.pool for each in full)) > 1:
        return f"the pools {listed(pools)} would suit the pod, but are at their limits"
    return f"the pool {full[0].pool} would suit the pod, but {full[0].why}" if full else ""


def unknown_clause(unknown: Sequence[Obstacle]) -> str:
    if not unknown[0].pool:
        return unknown[0].why
    pools = listed(dict.fromkeys(each.pool for each in unknown if each.pool), 3, "or")
    return f"the pool {pools} launches a node only if it has an instance type with {unknown[0].why}"


_NOT_ITS_POOL = ("taint", "requirement")
_POOLS_SHOWN = 3
_ALIKE_NAMED = 12
