"""Sums that every working node plan must reach, and the least that a plan can therefore cost."""

from collections.abc import Iterator
from functools import cached_property
from math import ceil, gcd

import numpy as np

from scheduler_core.analysis.capacity.demand import Demand
from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import NodeCounts
from scheduler_core.state.arrays import Ints, Mask

_SIZES_TRIED = 4
"""For each resource, so many sizes tell large pods from small ones."""
_MAX_OFFER_SETS = 40
_UNLIMITED = 2**40
_MILLION = 10**6


class LowerBounds:
    """For some sets of pods: their requests, and their number, against what their nodes hold."""

    def __init__(self, demand: Demand, counts: Ints, *, existing: bool) -> None:
        """For so many pods of each class. `existing` says whether they may use today's nodes."""
        self._demand, offers = demand, len(demand.offers)
        gives, needs = [], []
        for given, asked in _sums(demand, counts):
            if (need := asked - existing * given[offers:].sum()) > 0:
                gives.append(given[:offers])
                needs.append(need)
        self._gives = np.array(gives, dtype=np.float64).reshape(len(needs), offers)
        self._needs = np.array(needs, dtype=np.float64)

    def allow(self, plan: NodeCounts) -> bool:
        """False only if the plan's nodes cannot hold the pods, however those are placed."""
        return bool((self._gives @ self._demand.vector(plan) >= self._needs).all())

    @cached_property
    def least_cost(self) -> float:
        """Each sum in turn is charged as much of the offers' prices as is left."""
        gives, needs = self._gives, self._needs
        gives, needs = gives[gives.any(axis=1)], needs[gives.any(axis=1)]
        if not len(needs):
            return 0
        prices = np.array([offer.price for offer in self._demand.offers])
        cheapest = np.where(gives > 0, prices, np.inf).min(axis=1)
        in_whole_nodes, total = (np.ceil(needs / gives.max(axis=1)) * cheapest).max(), 0.0
        for _ in prices:
            rates = np.where(gives > 0, prices / np.maximum(gives, 1), np.inf).min(axis=1)
            best = (rates * needs).argmax()
            total += rates[best] * needs[best]
            prices = np.maximum(prices - rates[best] * gives[best], 0)
        return _rounded_up(float(max(total, in_whole_nodes)), self._demand.offers)


def _rounded_up(amount: float, offers: list[NodeOffer]) -> float:
    """To a multiple of the prices' common divisor, as every plan's cost is."""
    unit = gcd(*(round(offer.price * _MILLION) for offer in offers)) or 1
    return ceil(round(amount * _MILLION) / unit) * unit / _MILLION


def _sums(demand: Demand, counts: Ints) -> Iterator[tuple[Ints, int]]:
    """What each place gives, and how much is needed."""
    requests, room = demand.requests, demand.room
    for members in _confined(demand.takes[:, : len(demand.offers)], counts > 0):
        for column, amounts in enumerate(requests.T):
            sizes = np.unique(amounts[members & (amounts > 0)])
            if len(sizes):
                usable = demand.takes[members & (amounts > 0)].any(axis=0)
                yield room[:, column] * usable, int(amounts[members] @ counts[members])
            for size in sizes[:: max(1, len(sizes) // _SIZES_TRIED)]:
                large = members & (amounts >= size)
                least = requests[large].min(axis=0)
                slots = np.where(least > 0, room // np.maximum(least, 1), _UNLIMITED).min(axis=1)
                yield slots * demand.takes[large].any(axis=0), int(counts[large].sum())


def _confined(takes: Mask, present: Mask) -> Iterator[Mask]:
    """All the classes, and for each set of offers those that can use no other."""
    yield present
    for offers in list({row.tobytes(): row for row in takes[present]}.values())[:_MAX_OFFER_SETS]:
        if (members := present & ~(takes & ~offers).any(axis=1)).sum() < present.sum():
            yield members
