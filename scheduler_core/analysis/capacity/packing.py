"""Greedy bin packing: adds nodes, one offer at a time, until the pods fit or no offer helps."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.new_nodes import add_nodes
from scheduler_core.simulate.packing import (
    Packing,
    PendingByClass,
    TemplateNodes,
    without_waiting_pods,
)
from scheduler_core.simulate.scenario import MAX_NEW_NODES, Step
from scheduler_core.state import ClusterState

NodeCounts = Counter[NodeOffer]

# About as many pods as a node holds: enough to judge a shape by.
_SAMPLE_CLASSES = 120
# Batches double in size while their nodes are used this well, relative to the first node.
_WORTH_REPEATING = 0.95


class NodeBatch(NamedTuple):
    """Some nodes of one offer, and the result of adding them."""

    offer: NodeOffer
    gain: float
    heaviest: float
    state: ClusterState
    left: PendingByClass[NodeOffer]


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


def templates_of(
    trials: Trials, state: ClusterState, offers: Iterable[NodeOffer]
) -> TemplateNodes[NodeOffer]:
    templates = TemplateNodes[NodeOffer](trials.sandbox(state), trials.check_cancelled)
    for offer in offers:
        trials.check_cancelled()
        templates.nodes[offer] = add_nodes(templates.sandbox, offer.node)[0].name
    return templates


def buy(
    trials: Trials,
    state: ClusterState,
    waiting: PendingByClass[NodeOffer],
    offers: Sequence[NodeOffer],
    prefer: GreedyOrder,
) -> tuple[NodeCounts, list[Pod]]:
    """The nodes to add to `state` for these pods, and the pods that still do not fit."""
    state, plan = without_waiting_pods(state, trials.engine), NodeCounts()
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


def _best(
    trials: Trials,
    state: ClusterState,
    left: PendingByClass[NodeOffer],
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
    trials: Trials,
    state: ClusterState,
    waiting: PendingByClass[NodeOffer],
    offer: NodeOffer,
    count: int,
) -> NodeBatch:
    sandbox = trials.sandbox(state)
    add_nodes(sandbox, replace(offer.node, count=count))
    placed, left = Packing(sandbox).fill(waiting)
    return NodeBatch(offer, round(sum(placed), 9), max(placed, default=0), sandbox.state, left)
