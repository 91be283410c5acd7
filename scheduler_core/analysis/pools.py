"""Each pool's limits, load, cost and trouble, with the nodes and the pods that it waits for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from scheduler_core.analysis.autoscale import Forecast
from scheduler_core.analysis.autoscaler_gaps import autoscaler_gaps
from scheduler_core.analysis.pool_members import (
    CLUSTER_AUTOSCALER,
    KARPENTER,
    MEMBERSHIP_KINDS,
    PendingInPool,
    PoolKey,
    pending_by_pool,
    pool_members,
)
from scheduler_core.analysis.pool_standing import (
    Cost,
    Limit,
    Load,
    PoolStanding,
    Trouble,
    cost_of,
)
from scheduler_core.analysis.view import ClusterView
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import NodeGroup, node_groups
from scheduler_core.controllers.autoscalers.cluster_autoscaler.status import statuses
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES, usage, why_inactive
from scheduler_core.framework.not_judged import why_incomplete
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.model.karpenter import INITIALIZED, NodePool
from scheduler_core.model.node import INSTANCE_TYPE, Node
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.requests import amounts_of
from scheduler_core.model.text import amount_text, as_sentence, counted, listed
from scheduler_core.simulate.launches import IncomingNode, LaunchedNode
from scheduler_core.simulate.measures import GPU, ResultStruct, columns
from scheduler_core.state import ClusterState

Tone = Literal["bad", "warn", "good", "neutral"]

_UNHELPED = ("refused", "stranded", "stuck")


class PoolsReport(ResultStruct, frozen=True):
    verdict: str
    tone: Tone
    pools: list[PoolStanding]
    """The autoscaled ones first, and among each sort those in trouble."""
    other_pending: list[PendingInPool]
    """The Pending pods that are for no one pool."""
    cost: Cost
    warnings: list[str]

    @property
    def autoscaled(self) -> int:
        return sum(bool(pool.autoscaler) for pool in self.pools)


def pools_report(view: ClusterView, forecast: Forecast | None) -> PoolsReport:
    """`forecast` may be of an earlier revision. Without one, no node is said to be coming."""
    state = view.state
    kinds = *MEMBERSHIP_KINDS, InstanceTypes
    pools, cost = state.derive(
        "pools", kinds, lambda: (dict(_pools(state)), cost_of(state, state.nodes.objects))
    )
    pending = pending_by_pool(state, forecast)
    coming = defaultdict[PoolKey, list[IncomingNode]](list)
    launches = defaultdict[PoolKey, list[LaunchedNode]](list)
    if forecast:
        for node in forecast.incoming:
            coming[PoolKey(node.autoscaler, node.pool)].append(node)
        for new in (*forecast.launches, *forecast.later):
            launches[PoolKey(new.autoscaler, new.pool)].append(new)
    amounts = {resource: columns(state, resource) for resource in (CPU, MEMORY, GPU)}
    found = []
    for key, rows in pool_members(state).items():
        # Summed as Python's integers, which many nodes' bytes cannot overflow.
        loads = (Load(r, *(sum(c[rows].tolist()) for c in pair)) for r, pair in amounts.items())
        pool = replace(
            pools[key],
            requests=[load for load in loads if load.allocatable],
            incoming=sorted(coming[key], key=lambda n: (not n.stuck, n.since or view.now, n.name)),
            launches=launches[key],
            pending=pending.get(key, []),
        )
        found.append(replace(pool, troubles=_troubles(pool)))
    found.sort(key=_urgency)
    others = pending.get(None, [])
    verdict, tone = _verdict(state, found, others)
    return PoolsReport(verdict, tone, found, others, cost, list(dict.fromkeys(_warnings(state))))


def _pools(state: ClusterState) -> Iterator[tuple[PoolKey, PoolStanding]]:
    """As far as they do not depend on pods."""
    groups, used = {group.name: group for group in node_groups(state)}, usage(state)
    for key, rows in pool_members(state).items():
        nodes = [state.nodes.objects[row] for row in rows]
        types = Counter(node.metadata.labels.get(INSTANCE_TYPE, "") for node in nodes)
        pool = PoolStanding(
            key.name,
            key.autoscaler,
            [node.name for node in nodes],
            sorted({node.pool for node in nodes} - {""}),
            {name: count for name, count in types.most_common() if name},
            [node.name for node in nodes if not node.ready and not _is_starting(node, key)],
            cost_of(state, nodes),
        )
        if key.autoscaler == KARPENTER:
            obj = state.objects.get(NodePool, key.name)
            pool = _of_node_pool(pool, obj, used.get(key.name, {}))
        elif key.autoscaler == CLUSTER_AUTOSCALER:
            pool = _of_group(pool, groups[key.name])
        yield key, pool


def _is_starting(node: Node, key: PoolKey) -> bool:
    return key.autoscaler == KARPENTER and INITIALIZED not in node.metadata.labels


def _of_node_pool(
    pool: PoolStanding, obj: NodePool | None, used: Mapping[str, int]
) -> PoolStanding:
    if obj is None:
        why = "Karpenter made its nodes, but there is no such NodePool here."
        return replace(pool, troubles=[Trouble("unknown", "warn", "NodePool missing", why)])
    limits = [Limit(r, used.get(r, 0), most) for r, most in amounts_of(obj.spec.limits).items()]
    troubles, notes = [], [f"Its weight is {obj.spec.weight}."] * bool(obj.spec.weight)
    if obj.metadata.deletion_timestamp:
        troubles.append(Trouble("deleting", "warn", "Being deleted", _launches_none(obj)))
    elif obj.spec.replicas is not None:
        notes.append(as_sentence(why_inactive(obj)))
    elif why_inactive(obj):
        troubles.append(Trouble("not ready", "bad", "Not Ready", _launches_none(obj)))
    healthy = obj.status.condition("NodeRegistrationHealthy")
    if healthy and healthy.status == "False":
        why = "Its latest nodes failed to join the cluster."
        troubles.append(Trouble("unhealthy", "bad", "Unhealthy", why))
    fixed = obj.spec.replicas is not None
    return replace(pool, limits=limits, troubles=troubles, notes=notes, fixed_size=fixed)


def _launches_none(obj: NodePool) -> str:
    return as_sentence(f"{why_inactive(obj)}, so it launches no node")


def _of_group(pool: PoolStanding, group: NodeGroup) -> PoolStanding:
    troubles, notes = [], []
    if not group.healthy:
        why = "Too many of its nodes are not Ready, so it is not scaled up."
        troubles.append(Trouble("unhealthy", "bad", "Unhealthy", why))
    if group.backoff:
        troubles.append(Trouble("backoff", "bad", "Backed off", as_sentence(group.backoff)))
    if group.doubt:
        notes.append(as_sentence(f"Its nodes, requests and cost may be wrong: {group.doubt}"))
    if group.candidates:
        notes.append(f"cluster-autoscaler finds {counted(group.candidates, 'node')} unneeded.")
    return replace(
        pool,
        limits=[Limit(NODES, group.target, group.max_size, group.min_size)],
        troubles=troubles,
        notes=notes,
        fixed_size=group.min_size == group.max_size,
        id=group.id,
    )


def _troubles(pool: PoolStanding) -> list[Trouble]:
    found = list(pool.troubles)
    if stuck := sum(bool(node.stuck) for node in pool.incoming):
        why = f"{_are(stuck, 'new node')} not expected to come."
        found.append(Trouble("stuck", "bad", "Stuck", why))
    held = sum(len(group.pods) for group in pool.pending if group.at_limit)
    reached = [_limit_text(each) for each in pool.limits if each.is_reached]
    word = "limit" if pool.autoscaler == KARPENTER else "maximum"
    if held or (reached and not pool.fixed_size):
        why = f"It has reached its {word} of {listed(reached)}"
        why = why if reached else f"Its {word} leaves too little for another node"
        why += f", which holds back {counted(held, 'pod')}." if held else "."
        found.append(Trouble("limit", "bad" if held else "warn", f"At its {word}", why))
    if down := len(set(pool.not_ready) - {node.name for node in pool.incoming}):
        why = f"{_are(down, 'node')} not Ready."
        found.append(Trouble("nodes", "warn", f"{down:,} not Ready", why))
    return sorted(found, key=lambda trouble: trouble.severity != "bad")


def _limit_text(limit: Limit) -> str:
    nodes = limit.resource == NODES
    return counted(limit.limit, "node") if nodes else amount_text(limit.resource, limit.limit)


def _urgency(pool: PoolStanding) -> tuple[object, ...]:
    """Only by kind of trouble, so that pools seldom change places while somebody reads."""
    severities = {trouble.severity for trouble in pool.troubles}
    calm = "bad" not in severities, not severities, not (pool.pending or pool.incoming)
    return not pool.autoscaler, *calm, not pool.name, pool.name, pool.autoscaler


def _warnings(state: ClusterState) -> Iterator[str]:
    yield from (gap.problem for gap in autoscaler_gaps(state))
    for status in statuses(state):
        if status.problem:
            yield f"cluster-autoscaler's groups may be missing: {status.problem}."
        elif status.stopped:
            yield "cluster-autoscaler finds the cluster unhealthy, and scales none of its groups."


_STATES = {
    "not ready": "is not Ready",
    "unhealthy": "is unhealthy",
    "backoff": "is backed off",
    "stuck": "has a new node that is stuck",
    "deleting": "is being deleted",
    "unknown": "lacks its NodePool",
    "nodes": "has a node that is not Ready",
}


def _verdict(
    state: ClusterState, pools: list[PoolStanding], others: list[PendingInPool]
) -> tuple[str, Tone]:
    if reasons := why_incomplete(state):
        return f"Nodes or pods may be missing from these figures: {listed(reasons)}.", "warn"
    scaled, waiting = [pool for pool in pools if pool.autoscaler], len(state.waiting)
    if not scaled:
        size = f"{counted(len(state.nodes), 'node')} in {counted(len(pools), 'pool')}"
        return f"No autoscaler is known to scale the {size}.", "neutral"
    pods = _by_outcome([*others, *(group for pool in pools for group in pool.pending)])
    troubled, clauses = [pool for pool in scaled if pool.troubles], []
    if len(troubled) == 1:
        worst = troubled[0].troubles[0]
        condition = _STATES.get(worst.kind) or f"is {worst.title.lower()}"
        clauses.append(f"the pool {troubled[0].name} {condition}")
    elif troubled:
        clauses.append(f"{len(troubled):,} of {len(scaled):,} autoscaled pools are in trouble")
    if coming := sum(not node.stuck for pool in scaled for node in pool.incoming):
        clauses.append(f"{_are(coming, 'node')} on {'its' if coming == 1 else 'their'} way")
    if launches := sum(len(pool.launches) for pool in scaled):
        clauses.append(f"{counted(launches, 'node')} will be launched")
    if unhelped := sum(pods[outcome] for outcome in _UNHELPED):
        clauses.append(f"no node will come for {counted(unhelped, 'Pending pod')}")
    if unknown := pods["not judged"] + pods["pending"]:
        clauses.append(f"it is not known whether a node will come for {counted(unknown, 'pod')}")
    if not clauses:
        rest = "no pod needs a new node" if waiting else "no pod is Pending"
        return f"No autoscaled pool is in trouble, and {rest}.", "good"
    bad = unhelped or any(pool.troubles[0].severity == "bad" for pool in troubled)
    tone: Tone = "bad" if bad else "warn" if troubled or unknown else "neutral"
    sentence = ", ".join(clauses[:-1]) + ", and " * (len(clauses) > 1) + clauses[-1]
    return as_sentence(sentence), tone


def _by_outcome(groups: Iterable[PendingInPool]) -> Counter[str]:
    found = Counter[str]()
    for group in groups:
        found[group.outcome] += len(group.pods)
    return found


def _are(number: int, noun: str) -> str:
    return f"{counted(number, noun)} {'is' if number == 1 else 'are'}"
