"""Estimates how many batch pods would fit in resources that are requested but unused."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.analysis.usage.profiles import Profiles
from scheduler_core.analysis.usage.rollup import MEASURED, WorkloadContainer
from scheduler_core.analysis.usage.samples import is_usable, is_warmed_up
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.framework.decision import Decision
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.metrics import NODE_EXPIRY_SECONDS, NodeMetrics, PodMetrics
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Container, Pod, PodSpec, Resources
from scheduler_core.model.quantity import (
    CPU,
    MEMORY,
    Quantity,
    format_amount,
    parse_quantity,
    resource_title,
)
from scheduler_core.model.requests import Amounts, amounts_of
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.measures import NodeResult, ResultStruct
from scheduler_core.state import ClusterState, Put
from scheduler_core.state.arrays import Ints
from scheduler_core.state.cluster import on_node

MAX_PER_NODE = 500

# Not Koordinator's own names, which a cluster may have in use already.
_BATCH = {CPU: "kscheduler/batch-cpu", MEMORY: "kscheduler/batch-memory"}
_MIN_REQUESTS = {CPU: "10m", MEMORY: "1Mi"}
_NEEDS_AN_AGENT = (
    "Schedulers count requests. Using this room takes a node agent, such as Koordinator's, that "
    "offers it as a resource and evicts batch pods when their neighbours need it back."
)


class ColocationQuestion(ConfigStruct, frozen=True):
    """What one batch pod needs, and the percent of each node's allocatable that is kept clear."""

    cpu: Quantity = parse_quantity("500m")
    memory: Quantity = parse_quantity("1Gi")
    margin: Annotated[int, Meta(ge=0, le=90)] = 10

    def needs(self) -> Amounts:
        """Raises InputError."""
        given = {CPU: self.cpu, MEMORY: self.memory}
        for resource, quantity in given.items():
            if quantity.milli < parse_quantity(_MIN_REQUESTS[resource]).milli:
                raise InputError(f"must be at least {_MIN_REQUESTS[resource]}", field=resource)
        return amounts_of(given)

    def shape(self) -> str:
        return f"{self.cpu} CPU and {self.memory} memory"


class BatchRoom(ResultStruct, frozen=True):
    """One resource on a node or on all nodes, in millicores or bytes."""

    allocatable: int
    requested: int
    used: int
    """As last measured."""
    busy: int
    """With every pod at its own busy level."""
    offered: int
    batch: int = 0

    @property
    def percent_now(self) -> int:
        return round(100 * self.used / (self.allocatable or 1))

    @property
    def percent_after(self) -> int:
        return round(100 * (self.used + self.batch) / (self.allocatable or 1))


class OpenNode(NodeResult, frozen=True):
    """A node that offers its unused resources, and how many batch pods fit there."""

    pods: int
    cpu: BatchRoom
    memory: BatchRoom
    limit: str
    """What stops one more."""


class ClosedNode(NodeResult, frozen=True):
    """A node that offers nothing, and why."""

    reason: str
    """`down`, `cordoned`, `tainted`, `no metrics` or `stale`."""
    why: str


class Colocation(ResultStruct, frozen=True):
    verdict: str
    ok: bool
    pods: int
    cpu: BatchRoom
    memory: BatchRoom
    """Summed over `nodes`."""
    nodes: list[OpenNode]
    closed: list[ClosedNode]
    notes: list[str]


def colocate(trials: Trials, profiles: Profiles, question: ColocationQuestion) -> Colocation:
    """Raises InputError."""
    needs, state = question.needs(), trials.settled.fork()
    closed, rooms, profiled = [], {}, 0
    for node in state.nodes.objects:
        trials.check_cancelled()
        if objection := _objection(trials, node):
            closed.append(ClosedNode(node.name, node.zone, node.pool, *objection))
        else:
            rooms[node.name], known = _expected(trials, profiles, node, question.margin)
            profiled += known
    nodes = state.nodes.objects
    advertised = [_advertising(node, rooms.get(node.name, {})) for node in nodes]
    for node in advertised:
        state.apply(Put(node))
    placed, last = _fill(trials, state, needs)
    offers = []
    for row, node in enumerate(nodes):
        if node.name in rooms:
            pods = int(placed[row])
            cpu, memory = (replace(rooms[node.name][r], batch=pods * needs[r]) for r in MEASURED)
            offers.append(
                OpenNode(node.name, node.zone, node.pool, pods, cpu, memory, _limit(last, row))
            )
    offers.sort(key=lambda offer: (-offer.pods, offer.node))
    cpu, memory = _total([o.cpu for o in offers]), _total([o.memory for o in offers])
    pods = sum(offer.pods for offer in offers)
    notes = _notes(trials, list(rooms), profiled) if offers else []
    verdict = _verdict(question, offers, closed, cpu, memory)
    return Colocation(verdict, pods > 0, pods, cpu, memory, offers, closed, notes)


def _objection(trials: Trials, node: Node) -> tuple[str, str] | None:
    if not node.ready:
        return "down", "it is not ready"
    if node.spec.unschedulable:
        return "cordoned", "it is cordoned"
    if taints := [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]:
        return "tainted", f"it is tainted {listed(taints)}"
    sample = trials.state.objects.get(NodeMetrics, node.name)
    if not (sample and sample.timestamp and CPU in sample.usage and sample.used(MEMORY)):
        return "no metrics", "its use has not been measured"
    if (age := sample.age_seconds(trials.now)) > NODE_EXPIRY_SECONDS:
        return "stale", f"its last sample is {counted(int(age // 60), 'minute')} old"
    return None


def _expected(
    trials: Trials, profiles: Profiles, node: Node, margin: int
) -> tuple[dict[str, BatchRoom], int]:
    """The node's room by resource, and how many of its pods have a usage profile.

    A pod that has not warmed up is assumed to use all its requests, on top of the sample.
    """
    state = trials.settled
    sample, row = state.objects.of(NodeMetrics)[node.name], state.nodes.row[node.name]
    assert sample.timestamp
    busy, profiled = {resource: sample.used(resource) for resource in MEASURED}, 0
    for info in state.pods.on(row):
        more: Amounts | None = info.requests
        if info.key not in trials.state.waiting and is_warmed_up(info.pod, sample.timestamp):
            more = _headroom_needed(trials, profiles, info.pod)
            profiled += more is not None
        for resource in MEASURED:
            busy[resource] += (more or {}).get(resource, 0)
    rooms = {}
    for resource in MEASURED:
        whole = int(state.nodes.allocatable(resource)[row])
        requested = int(state.pods.requested(resource)[row])
        most = min(busy[resource], whole)
        offered = max(min(requested, whole) - most - whole * margin // 100, 0)
        rooms[resource] = BatchRoom(whole, requested, sample.used(resource), most, offered)
    return rooms, profiled


def _headroom_needed(trials: Trials, profiles: Profiles, pod: Pod) -> Amounts | None:
    """How far its workload's busy level is above its use now. None if that is not known."""
    samples = trials.state.objects.of(PodMetrics)
    sample = samples.get(pod.key)
    if not (sample and sample.containers and is_usable(pod, sample, trials.now, len(samples))):
        return None
    rise = {resource: -sample.used(resource) for resource in MEASURED}
    for container in sample.containers:
        profile = profiles.get(WorkloadContainer(pod.namespace, *workload_of(pod), container.name))
        if profile is None or profile.doubt(trials.now):
            return None
        for resource, amount in profile.busy.items():
            rise[resource] += amount
    return {resource: max(amount, 0) for resource, amount in rise.items()}


def _as_batch(amounts: Amounts) -> dict[str, Quantity]:
    return {_BATCH[r]: Quantity.from_milli(1000 * amount) for r, amount in amounts.items()}


def _advertising(node: Node, rooms: dict[str, BatchRoom]) -> Node:
    batch = _as_batch({resource: room.offered for resource, room in rooms.items()})
    return replace(node, status=replace(node.status, allocatable=node.status.allocatable | batch))


def _fill(trials: Trials, state: ClusterState, needs: Amounts) -> tuple[Ints, Decision]:
    """Pods by node, and the last decision.

    Batch pods have no rules about one another, so each decision admits one to every node it can.
    """
    wanted = _as_batch(needs)
    container = Container("batch", resources=Resources(wanted, wanted))
    spec = PodSpec((container,), priority=-(2**31), preemption_policy="Never")

    def batch_pod(name: str) -> Pod:
        return Pod(ObjectMeta(name, namespace="(colocation)", uid=name), spec)

    names, placed = state.nodes.names, state.nodes.zeros.copy()
    most = min(state.nodes.allocatable(_BATCH[r]).max(initial=0) // needs[r] for r in MEASURED)
    turn = 0
    while True:
        trials.report(turn, max(min(int(most), MAX_PER_NODE), 1))
        decision = trials.engine.decide(state, batch_pod("next"), trials.now, seed=trials.seed)
        if decision.failed:
            raise InputError(f"the scheduler failed on a batch pod: {decision.message}")
        if turn == MAX_PER_NODE or not decision.feasible.any():
            return placed, decision
        for row in np.flatnonzero(decision.feasible).tolist():
            state.apply(Put(on_node(batch_pod(f"batch-{row}-{turn}"), names[row])))
        placed += decision.feasible
        turn += 1


def _limit(last: Decision, row: int) -> str:
    short = {f"Insufficient {name}": resource_title(r) for r, name in _BATCH.items()}
    blockers = [blocker for blocker in last.blockers if blocker.nodes[row]]
    lacking = listed(short[b.cause.reason] for b in blockers if b.cause.reason in short)
    limits = [f"no more unused {lacking}"] if lacking else []
    limits += [blocker.caption for blocker in blockers if blocker.cause.reason not in short]
    return "; ".join(limits) or f"counting stops at {MAX_PER_NODE}"


def _total(rooms: list[BatchRoom]) -> BatchRoom:
    return BatchRoom(
        *(sum(getattr(room, name) for room in rooms) for name in BatchRoom.__struct_fields__)
    )


def _notes(trials: Trials, nodes: list[str], profiled: int) -> list[str]:
    pods = sum(int(trials.settled.pods.per_node[trials.settled.nodes.row[n]]) for n in nodes)
    basis = (
        "This rests on one instant, as no pod here has a day of samples. At a busier time there "
        "is less room."
    )
    if profiled:
        basis = (
            f"Room is kept for {profiled:,} of these nodes' {counted(pods, 'pod')} to reach their "
            "p95 of CPU and their peak of memory all at once."
        )
        if profiled < pods:
            basis += " The rest count as last measured or, if they have just started, as requested."
    return [_NEEDS_AN_AGENT, basis, *trials.notes()]


def _verdict(
    question: ColocationQuestion,
    offers: list[OpenNode],
    closed: list[ClosedNode],
    cpu: BatchRoom,
    memory: BatchRoom,
) -> str:
    if not offers:
        reasons = [node.reason for node in closed]
        parts = (f"{reasons.count(r):,} {r}" for r in dict.fromkeys(reasons))
        tally = listed(parts, 5).replace("no metrics", "without metrics")
        return f"No node offers anything: {tally}." if closed else "There are no nodes."
    if not (pods := sum(offer.pods for offer in offers)):
        best = max(offers, key=lambda offer: (offer.cpu.offered, offer.memory.offered))
        room = format_amount(CPU, best.cpu.offered), format_amount(MEMORY, best.memory.offered, 1)
        most = f" {best.node} offers {room[0]} CPU and {room[1]} memory." * bool(best.cpu.offered)
        return f"No batch pod of {question.shape()} fits in what is requested but unused.{most}"
    return (
        f"{counted(pods, 'batch pod')} of {question.shape()} would fit in what is requested but "
        f"unused. On the {counted(len(offers), 'open node')}, CPU use would go from "
        f"{cpu.percent_now}% to {cpu.percent_after}%, and memory from {memory.percent_now}% to "
        f"{memory.percent_after}%. kube-scheduler cannot use that room by itself."
    )
