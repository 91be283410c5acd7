"""Greedy bin packing: adds nodes, one offer at a time, until the pods fit or no offer helps."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.controllers.daemon_pods import targets_node
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.model.instance_types import size_price
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import PodGroup, PodGroupSpec
from scheduler_core.model.requests import Amounts, pod_requests
from scheduler_core.plugins.common.gangs import gang_key, gang_named
from scheduler_core.simulate.new_nodes import add_nodes
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import MAX_NEW_NODES, Step
from scheduler_core.state import ClusterState, Delete, Put

NodeCounts = Counter[NodeOffer]

# These plugins may accept a node that they rejected, once other pods are placed.
_ABOUT_OTHER_PODS = ("InterPodAffinity", "PodTopologySpread")
# About as many pods as a node holds: enough to judge a shape by.
_SAMPLE_CLASSES = 120
# Batches double in size while their nodes are used this well, relative to the first node.
_WORTH_REPEATING = 0.95
# So that a pod which requests nothing still counts.
_MIN_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class PodClass:
    """An equivalence class: pods that are scheduled alike. If one does not fit, none does."""

    example: Pod
    requests: Amounts
    offers: frozenset[NodeOffer]
    """The offers whose empty node accepts it, or could once other pods are placed."""
    needs_new: bool
    """Whether every existing node rejects it, for a reason that other pods cannot change."""

    @property
    def has_hope(self) -> bool:
        return bool(self.offers) or not self.needs_new

    @cached_property
    def weight(self) -> float:
        return size_price(self.requests) + _MIN_WEIGHT


PendingByClass = dict[PodClass, list[Pod]]


class NodeBatch(NamedTuple):
    """Some nodes of one offer, and the result of adding them."""

    offer: NodeOffer
    gain: float
    heaviest: float
    state: ClusterState
    left: PendingByClass


GreedyOrder = Callable[[NodeBatch], tuple[float, ...]]

GREEDY_ORDERS: tuple[GreedyOrder, ...] = (
    lambda batch: (batch.gain / batch.offer.price, batch.gain),
    lambda batch: (batch.heaviest, batch.gain / batch.offer.price),
    lambda batch: (batch.gain, -batch.offer.price),
)
"""The best value for money, the largest pod first, and the fewest nodes."""


def cost(plan: NodeCounts) -> float:
    return round(sum(offer.price * count for offer, count in plan.items()), 6)


def in_order(plan: NodeCounts) -> list[tuple[NodeOffer, int]]:
    pairs = [(offer, count) for offer, count in plan.items() if count]
    return sorted(pairs, key=lambda p: (p[0].name, p[0].zone, p[0].node.like))


def steps_of(plan: NodeCounts) -> tuple[Step, ...]:
    return tuple(offer.step(count) for offer, count in in_order(plan))


class TemplateNodes:
    """A cluster with one empty node of each offer, to test which of them a pod fits."""

    def __init__(self, trials: Trials, state: ClusterState, offers: Iterable[NodeOffer]) -> None:
        self._trials = trials
        self.sandbox = trials.sandbox(state)
        for group in list(_groups_without_minimum(state, trials.engine)):
            self.sandbox.put(group)
        self.nodes: dict[NodeOffer, str] = {}
        for offer in offers:
            trials.check_cancelled()
            self.nodes[offer] = add_nodes(self.sandbox, offer.node)[0].name

    def decide(self, pod: Pod) -> Decision:
        self._trials.check_cancelled()
        return self.sandbox.engine.decide(self.sandbox.state, pod, self._trials.now)

    def row(self, offer: NodeOffer) -> int:
        return self.sandbox.state.nodes.row[self.nodes[offer]]

    def free(self, offer: NodeOffer) -> Amounts:
        """The node's allocatable, less the requests of its DaemonSet pods."""
        nodes, pods, row = self.sandbox.state.nodes, self.sandbox.state.pods, self.row(offer)
        return {r: int(nodes.allocatable(r)[row] - pods.requested(r)[row]) for r in nodes.resources}

    def unschedulable_daemon(self, offer: NodeOffer) -> Pod | None:
        waiting = self.sandbox.state.waiting
        pods = (waiting[key] for key in self.sandbox.created if key in waiting)
        return next((p for p in pods if p.is_daemon and targets_node(p, self.nodes[offer])), None)

    def class_of(self, pod: Pod) -> PodClass:
        nodes, requests = self.sandbox.state.nodes, pod_requests(pod)[0]
        if not self.sandbox.engine.has_profile(pod):
            return PodClass(pod, requests, frozenset(), needs_new=True)
        barred = nodes.none
        for blocker in self.decide(pod).blockers:
            if blocker.plugin not in _ABOUT_OTHER_PODS:
                barred = barred | blocker.nodes
        offers = frozenset(offer for offer in self.nodes if not barred[self.row(offer)])
        needs_new = (barred | nodes.named(self.nodes.values())).all()
        return PodClass(pod, requests, offers, bool(needs_new))


def buy(
    trials: Trials,
    state: ClusterState,
    waiting: PendingByClass,
    offers: Sequence[NodeOffer],
    prefer: GreedyOrder,
) -> tuple[NodeCounts, list[Pod]]:
    """The nodes to add to `state` for these pods, and the pods that still do not fit."""
    state, plan = state.fork(), NodeCounts()
    for group in list(_groups_without_minimum(state, trials.engine)):
        state.apply(Put(group))
    for key in list(state.waiting):
        state.apply(Delete(Pod, key))
    left = dict(sorted(waiting.items(), key=lambda pair: -pair[0].weight))
    while left and plan.total() < MAX_NEW_NODES:
        best = _best(trials, state, left, offers, prefer, _SAMPLE_CLASSES)
        if best is None and len(left) > _SAMPLE_CLASSES:
            best = _best(trials, state, left, offers, prefer, len(left))
        if best is None:
            break
        batch, count = _add(trials, state, left, best, 1), 1
        if not batch.gain:
            break
        enough = _WORTH_REPEATING * batch.gain
        while batch.gain >= count * enough:
            state, left = batch.state, batch.left
            plan[best] += count
            count = min(2 * count, MAX_NEW_NODES - plan.total())
            if not count or sum(s.weight * len(pods) for s, pods in left.items()) < count * enough:
                break
            batch = _add(trials, state, left, best, count)
    return plan, [pod for pods in left.values() for pod in pods]


def _groups_without_minimum(state: ClusterState, engine: Engine) -> Iterator[PodGroup]:
    """PodGroups with no minMember, for gangs with enough pods. Whole plans meet the real ones."""
    keys = {gang_key(pod) for pod in state.waiting.values()} - {""}
    for key in sorted(keys) if PodGroup.__name__ in engine.add_ons else ():
        gang = gang_named(state, key)
        if gang.group and len(gang.pending) >= gang.lacking:
            yield replace(gang.group, spec=PodGroupSpec())


def _best(
    trials: Trials,
    state: ClusterState,
    left: PendingByClass,
    offers: Sequence[NodeOffer],
    prefer: GreedyOrder,
    sample: int,
) -> NodeOffer | None:
    batches = []
    for offer in offers:
        if suited := [pod_class for pod_class in left if offer in pod_class.offers]:
            some = {
                pod_class: left[pod_class] for pod_class in suited[:: max(1, len(suited) // sample)]
            }
            batch = _add(trials, state, some, offer, 1)
            if batch.gain:
                batches.append((prefer(batch), offer))
    return max(batches, key=lambda pair: pair[0])[1] if batches else None


def _add(
    trials: Trials, state: ClusterState, waiting: PendingByClass, offer: NodeOffer, count: int
) -> NodeBatch:
    sandbox = trials.sandbox(state)
    add_nodes(sandbox, replace(offer.node, count=count))
    left, placed = dict(waiting), list[float]()
    turn = list(waiting)
    while turn:
        before = len(placed)
        for pod_class in turn:
            pods = left[pod_class]
            fitted = next((i for i, p in enumerate(pods) if not _place(sandbox, p)), len(pods))
            placed += [pod_class.weight] * fitted
            left[pod_class] = pods[fitted:]
        turn = [
            s for s in turn if left[s] and len(placed) > before and _depends_on_others(s.example)
        ]
    left = {pod_class: pods for pod_class, pods in left.items() if pods}
    return NodeBatch(offer, round(sum(placed), 9), max(placed, default=0), sandbox.state, left)


def _place(sandbox: Sandbox, pod: Pod) -> bool:
    sandbox.put(pod)
    sandbox.run()
    if pod.key in sandbox.placements:
        return True
    sandbox.delete(pod)
    return False


def _depends_on_others(pod: Pod) -> bool:
    """Whether placing other pods can make room for this one."""
    affinity = pod.spec.affinity
    return bool(pod.spec.topology_spread_constraints or (affinity and affinity.pod_affinity))
