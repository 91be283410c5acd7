"""Greedy bin packing: adds nodes, one offer at a time, until the pods fit or no offer helps."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.new_nodes import join, nodes_for
from scheduler_core.simulate.packing import (
    Fittings,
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
_MAX_TRIED_EACH_TURN = 12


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


class TwoSteps(NamedTuple):
    """A plan whose second part joins once the nodes of the first have their pods."""

    first: NodeCounts
    second: NodeCounts

    @property
    def plan(self) -> NodeCounts:
        return self.first + self.second

    def as_steps(self) -> tuple[Step, ...]:
        return tuple(
            Step(add_nodes=replace(offer.node, count=count, wait=not index))
            for part in self
            for index, (offer, count) in enumerate(in_order(part))
        )


def cost(plan: NodeCounts) -> float:
    return round(sum(offer.price * count for offer, count in plan.items()), 6)


def in_order(plan: NodeCounts) -> list[tuple[NodeOffer, int]]:
    pairs = [(offer, count) for offer, count in plan.items() if count]
    return sorted(pairs, key=lambda p: (p[0].name, p[0].zone, p[0].capacity_type, p[0].node.like))


def steps_of(plan: NodeCounts) -> tuple[Step, ...]:
    return tuple(offer.step(count) for offer, count in in_order(plan))


def templates_of(
    trials: Trials, state: ClusterState, offers: Iterable[NodeOffer]
) -> TemplateNodes[NodeOffer]:
    templates = TemplateNodes[NodeOffer](trials.sandbox(state), trials.check_cancelled)
    new = {offer: nodes_for(templates.sandbox, offer.node)[0] for offer in offers}
    if new:
        join(templates.sandbox, list(new.values()))
    templates.nodes.update((offer, each.node.name) for offer, each in new.items())
    return templates


def buy(
    trials: Trials,
    state: ClusterState,
    waiting: PendingByClass[NodeOffer],
    offers: Sequence[NodeOffer],
    prefer: GreedyOrder,
    room: Callable[[NodeOffer, NodeCounts], int],
) -> tuple[NodeCounts, list[Pod]]:
    """The nodes to add to `state` for these pods, and the pods that still do not fit.

    `room` says how many more nodes a pool's limits allow. It is exceeded if nothing else helps.
    """
    state, plan = without_waiting_pods(state, trials.engine), NodeCounts()
    left = dict(sorted(waiting.items(), key=lambda pair: -pair[0].weight))
    scores: dict[NodeOffer, tuple[float, ...]] = {}
    add = partial(_add, trials, {})
    while left and plan.total() < MAX_NEW_NODES:
        allowed = [offer for offer in offers if room(offer, plan)]
        choices = allowed, [offer for offer in offers if offer not in allowed]
        samples = _SAMPLE_CLASSES, *[len(left)] * (len(left) > _SAMPLE_CLASSES)
        found = (
            _best(add, state, left, some, prefer, n, scores) for some in choices for n in samples
        )
        if (best := next(filter(None, found), None)) is None:
            break
        batch, count = add(state, left, best, 1), 1
        if not batch.gain:
            break
        enough = _WORTH_REPEATING * batch.gain
        while batch.gain >= count * enough:
            state, left = batch.state, batch.left
            plan[best] += count
            count = min(2 * count, MAX_NEW_NODES - plan.total())
            count = min(count, room(best, plan)) if best in allowed else count
            if not count or sum(s.weight * len(pods) for s, pods in left.items()) < count * enough:
                break
            batch = add(state, left, best, count)
    return plan, [pod for pods in left.values() for pod in pods]


def _best(
    add: Callable[[ClusterState, PendingByClass[NodeOffer], NodeOffer, int], NodeBatch],
    state: ClusterState,
    left: PendingByClass[NodeOffer],
    offers: Sequence[NodeOffer],
    prefer: GreedyOrder,
    sample: int,
    scores: dict[NodeOffer, tuple[float, ...]],
) -> NodeOffer | None:
    """`scores` are from earlier turns. They seldom rise as pods go, so they spare most trials."""
    best, lazy = None, len(offers) > _MAX_TRIED_EACH_TURN
    for offer in (
        sorted(offers, key=lambda o: scores.get(o, (inf,)), reverse=True) if lazy else offers
    ):
        if lazy and best and scores[best] >= scores.get(offer, (inf,)):
            break
        scores[offer] = ()
        if suited := [pod_class for pod_class in left if offer in pod_class.offers]:
            some = {each: left[each] for each in suited[:: max(1, len(suited) // sample)]}
            if (batch := add(state, some, offer, 1)).gain:
                scores[offer] = prefer(batch)
                best = offer if best is None or scores[offer] > scores[best] else best
    return best


def _add(
    trials: Trials,
    fittings: Fittings,
    state: ClusterState,
    waiting: PendingByClass[NodeOffer],
    offer: NodeOffer,
    count: int,
) -> NodeBatch:
    sandbox = trials.sandbox(state)
    packing = Packing(sandbox, trials.check_cancelled, fittings)
    packing.add(nodes_for(sandbox, replace(offer.node, count=count)), offer)
    placed, left = packing.fill(waiting)
    return NodeBatch(offer, round(sum(placed), 9), max(placed, default=0), sandbox.state, left)
