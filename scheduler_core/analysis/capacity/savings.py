"""The changes that could make a node plan cheaper."""

from collections.abc import Iterator, Sequence, Set
from itertools import combinations_with_replacement
from math import inf

from scheduler_core.analysis.capacity.limits import Limits
from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import NodeCounts, cost, in_order

# Pairs of offers grow with the square of their number.
MAX_PAIRED = 24

Rank = tuple[float, float]


def rank(plan: NodeCounts, limits: Limits) -> Rank:
    """Less is better. A plan within the pools' limits beats any that is cheaper."""
    return limits.excess(plan), cost(plan)


def times(plan: NodeCounts, factor: int) -> NodeCounts:
    return NodeCounts({offer: count * factor for offer, count in plan.items()})


def savings(
    plan: NodeCounts,
    offers: Sequence[NodeOffer],
    offer_sets: Set[frozenset[NodeOffer]],
    limits: Limits,
) -> Iterator[tuple[NodeCounts, NodeCounts]]:
    """Nodes to take out, and cheaper ones for them. The simplest changes come first.

    `offer_sets` has the offers of each class of pods.
    """
    own, excess = [offer for offer, _ in in_order(plan)], limits.excess(plan)
    for taken, given in ((1, 0), (1, 1), (2, 1), (1, 2), (3, 1), (2, 2), (3, 2)):
        if taken + given > 2 and len(own) > MAX_PAIRED // taken:
            continue
        changes = []
        for out in map(NodeCounts, combinations_with_replacement(own, taken)):
            if not out <= plan:
                continue
            related = {o for suits in offer_sets if not suits.isdisjoint(out) for o in suits}
            related -= out.keys()
            # Dearer nodes are worth it if they spare a pool that is over its limits.
            most = inf if excess and limits.excess(plan - out) < excess else cost(out)
            useful = [o for o in offers if o in related and o.price < most]
            useful = useful if given < 2 else useful[-MAX_PAIRED:]
            for instead in combinations_with_replacement(useful, given):
                if (price := round(sum(offer.price for offer in instead), 6)) < most:
                    changes.append((price - cost(out), out, instead))
        changes.sort(key=lambda change: change[0])
        yield from ((out, NodeCounts(instead)) for _, out, instead in changes)


def repeated(
    plan: NodeCounts, out: NodeCounts, instead: NodeCounts, limits: Limits
) -> Iterator[NodeCounts]:
    """Ever better plans that the change leads to, in steps that double."""
    factor = 1
    while factor := min(factor, *(plan[offer] // count for offer, count in out.items())):
        before, plan = plan, plan - times(out, factor) + times(instead, factor)
        if rank(plan, limits) >= rank(before, limits):
            return
        yield plan
        factor *= 2
