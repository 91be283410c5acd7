"""Finds cheap node plans that `Argument` proves, without scheduling a pod on them."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from scheduler_core.analysis.capacity.argument import Argument
from scheduler_core.analysis.capacity.demand import Demand
from scheduler_core.analysis.capacity.limits import Limits
from scheduler_core.analysis.capacity.lower_bounds import LowerBounds
from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import NodeCounts, TwoSteps, cost
from scheduler_core.analysis.capacity.savings import rank, repeated, savings
from scheduler_core.simulate.scenario import MAX_NEW_NODES
from scheduler_core.state.arrays import Ints, Mask

_MAX_CHANGES = 1_000
"""To try on one plan."""
_MAX_FIRST_STEPS = 8


class ArguedPlans:
    def __init__(self, demand: Demand, limits: Limits) -> None:
        self._demand, self._limits = demand, limits
        self._offers = demand.distinct(demand.offers)
        self._place = {offer: place for place, offer in enumerate(demand.offers)}
        self._offer_sets = {each.offers for each in demand.classes}

    def cheapest(
        self, argument: Argument, floor: float = 0, offers: Sequence[NodeOffer] | None = None
    ) -> NodeCounts | None:
        """None if no plan can be proved. None is sought that costs less than `floor`."""
        offers = self._offers if offers is None else offers
        plan, left = self._cover(argument, offers), _MAX_CHANGES
        while plan and rank(plan, self._limits) > (0, floor):
            for change in islice(savings(plan, offers, self._offer_sets, self._limits), left):
                left -= 1
                better = repeated(plan, *change, self._limits)
                if proved := list(takewhile(argument.proves, better)):
                    plan = proved[-1]
                    break
            else:
                break
        return plan

    def in_two_steps(self, backlogs: Sequence[Ints]) -> TwoSteps | None:
        """For pods that no existing node takes, whichever of the backlogs they are.

        The first step has room for every pod that can use its nodes. So none of those is left to
        take a node of the second step from a pod that has no other.
        """
        found = []
        for served, offers in self._first_steps():
            rest = [counts * ~served for counts in backlogs]
            first = self.on_new_nodes([counts * served for counts in backlogs], offers)
            if first and (second := self.on_new_nodes(rest)):
                found.append(TwoSteps(first, second))
        found = [each for each in found if each.plan.total() <= MAX_NEW_NODES]
        return min(found, key=lambda each: cost(each.plan), default=None)

    def on_new_nodes(
        self, backlogs: Sequence[Ints], offers: Sequence[NodeOffer] | None = None
    ) -> NodeCounts | None:
        longest = max(backlogs, key=lambda each: int(each.sum()))
        floor = LowerBounds(self._demand, longest, existing=False).least_cost
        return self.cheapest(Argument(self._demand, backlogs, existing=False), floor, offers)

    def _first_steps(self) -> Iterator[tuple[Mask, list[NodeOffer]]]:
        """Offers that take the same classes but not all, with those classes."""
        demand, alike = self._demand, dict[bytes, tuple[Mask, list[NodeOffer]]]()
        for offer in self._offers:
            served = demand.takes[:, self._place[offer]]
            if served.any() and not served.all():
                alike.setdefault(served.tobytes(), (served, []))[1].append(offer)
        return islice(alike.values(), _MAX_FIRST_STEPS)

    def _cover(self, argument: Argument, offers: Sequence[NodeOffer]) -> NodeCounts | None:
        """Proves one claim after another, starting with the pods that have least choice."""
        plan, classes = NodeCounts(), self._demand.classes
        while claims := argument.open_claims(plan).tolist():
            claim = min(claims, key=lambda each: len(classes[argument.classes[each]].offers))
            larger = [
                plan + NodeCounts({offer: count})
                for offer in offers
                if (count := argument.nodes_to_prove(claim, plan, self._place[offer]))
            ]
            if not larger:
                return None
            plan = min(larger, key=lambda each: rank(each, self._limits))
            if plan.total() > MAX_NEW_NODES:
                return None
        return plan
