"""Proves by counting that a plan holds in every order of pods and nodes, whatever the scores.

A pod stays Pending only if the other pods, its rivals, fill each of its nodes so far that it no
longer fits. Give each rival a weight. Filling one node takes at least some weight of them. If
filling all takes more than they have, the pod gets a node. The converse is not true: a plan
without such a proof may still hold, thanks to the scores.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from scheduler_core.analysis.capacity.demand import Demand
from scheduler_core.analysis.capacity.packing import NodeCounts
from scheduler_core.state.arrays import Floats, Ints, Mask

_ROUNDING = 1e-7
_WEIGHINGS = 2


class Argument:
    """It has a *claim* for each class that could be the one left over. Needs `is_whole_story`."""

    def __init__(self, demand: Demand, backlogs: Iterable[Ints], *, existing: bool) -> None:
        """Each backlog is a count for each class, and a plan has to hold for any one of them.

        `existing` says whether the pods may use the nodes that are there.
        """
        self._demand, offers = demand, len(demand.offers)
        places = slice(None if existing else offers)
        self._takes, self._room = demand.takes[:, places], demand.room[places]
        self._reach, self._group = _groups(demand.suits[:, places])
        fills, weights, self.classes = [], [], list[int]()
        """The class of each claim."""
        for counts in {each.tobytes(): each for each in backlogs}.values():
            for row in self._hardest(counts):
                self.classes.append(row)
                for fill, weight in self._weighings(row, counts):
                    fills.append(fill)
                    weights.append(weight)
        shape = len(self.classes), _WEIGHINGS
        fill = np.array(fills).reshape(*shape, len(self._room))
        self._weights = np.array(weights).reshape(*shape, len(self._reach))
        # For each place, whether it is there at all, and then whether each group can use it.
        counted = np.vstack([np.ones(len(self._room)), self._reach]).T
        self._fill, self._counted = fill[..., :offers], counted[:offers]
        self._given = fill[..., offers:] @ counted[offers:]

    def proves(self, plan: NodeCounts) -> bool:
        return not len(self.open_claims(plan))

    def open_claims(self, plan: NodeCounts) -> Ints:
        totals = self._given + (self._fill * self._demand.vector(plan)) @ self._counted
        return np.flatnonzero(~_is_proved(totals, self._weights))

    def nodes_to_prove(self, claim: int, plan: NodeCounts, place: int) -> int | None:
        """How many more nodes of one offer prove the claim. None if its pods cannot use them."""
        fill = self._fill[claim]
        if not fill[:, place].any():
            return None
        totals = self._given[claim] + (fill * self._demand.vector(plan)) @ self._counted
        each = fill[:, place, None] * self._counted[place]
        more = np.arange(1, self._demand.counts.sum() + 1)
        proved = _is_proved(totals + more[:, None, None] * each, self._weights[claim])
        return int(more[proved.argmax()]) if proved.any() else None

    def _hardest(self, counts: Ints) -> Iterator[int]:
        """If a pod can be left over, so can a larger one of its group: let the two swap."""
        requests = self._demand.requests
        for group in range(len(self._reach)):
            rows = np.flatnonzero((self._group == group) & (counts > 0))
            rows = rows[np.lexsort(requests[rows].T)]
            while len(rows):
                yield int(rows[-1])
                rows = rows[(requests[rows] > requests[rows[-1]]).any(axis=1)]

    def _weighings(self, row: int, counts: Ints) -> Iterator[tuple[Floats, Floats]]:
        """The weight that it takes to fill each place, and the weight that each group has.

        First each rival weighs 1, and then as much as the share of a node that it fills.
        """
        own, usable = self._demand.requests[row], self._takes[row]
        rivals = counts * (self._reach & usable).any(axis=1)[self._group]
        rivals[row] = max(rivals[row] - 1, 0)
        rows = np.flatnonzero(rivals)
        rivals, requests = rivals[rows], self._demand.requests[rows][:, own > 0]
        too_much = np.maximum((self._room - own + 1)[:, own > 0], 1)
        shares = (requests / too_much[usable].max(axis=0, initial=1)).max(axis=1, initial=0)
        for whole, weight in ((True, np.ones(len(rows))), (False, np.minimum(shares, 1))):
            fill = _least_weight(requests, rivals, weight, too_much)
            fill = np.ceil(fill - _ROUNDING) if whole else fill
            fill = np.maximum(fill, weight.min(initial=1)) * usable
            by_group = np.bincount(self._group[rows], rivals * weight, len(self._reach))
            yield fill, by_group.astype(np.float64)


def _groups(suits: Mask) -> tuple[Mask, Ints]:
    """The places of each group of classes that suit the same ones, and each class's group."""
    numbers: dict[bytes, int] = {}
    group = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in suits], np.int64)
    return suits[np.unique(group, return_index=True)[1]], group


def _least_weight(requests: Ints, counts: Ints, weight: Floats, too_much: Ints) -> Floats:
    """For each place, a floor under the weight of pods that ask too much of any one resource."""
    beyond_all = float(counts @ weight) + 1
    least = np.full(len(too_much), beyond_all)
    for amounts, wanted in zip(requests.T, too_much.T, strict=True):
        # As if pods could be cut: those that ask most for their weight go first.
        order = np.argsort(-amounts / weight, kind="stable")[: np.count_nonzero(amounts)]
        asked = np.append(0, np.cumsum((amounts * counts)[order]))
        weighs = np.append(0, np.cumsum((weight * counts)[order]))
        least = np.minimum(least, np.interp(wanted, asked, weighs, right=beyond_all))
    return least


def _is_proved(totals: Floats, weights: Floats) -> Mask:
    """By either weighing. A group can spend its weight only on the nodes that it can use."""
    spent = np.minimum(weights, totals[..., 1:]).sum(axis=-1)
    proved: Mask = (totals[..., 0] > spent + _ROUNDING).any(axis=-1)
    return proved
