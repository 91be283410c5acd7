"""From greedy plans to one that the scheduler itself fills, with nothing left to trim."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement

from scheduler_core.analysis.capacity.offers import Offer
from scheduler_core.analysis.capacity.packing import (
    GREEDY_ORDERS,
    Plan,
    Sort,
    Waiting,
    buy,
    in_whole_gangs,
)
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.model.pod import Pod
from scheduler_core.model.requests import Amounts
from scheduler_core.simulate.scenario import MAX_NEW_NODES, Step
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState, Delete

EFFORT = 40_000
"""For trimming, in scheduling attempts. A count and not a time, so that answers repeat."""
# Adding nodes to a cluster costs about one attempt for every so many nodes that it has.
_NODES_PER_ATTEMPT = 20
_MIN_EFFORT_PER_PLAN = 40
_MAX_TOP_UPS = 8
# Pairs of offers grow with the square of their number.
_MAX_PAIRED = 24


def cost(plan: Plan) -> float:
    return round(sum(offer.price * count for offer, count in plan.items()), 6)


def in_order(plan: Plan) -> list[tuple[Offer, int]]:
    pairs = [(offer, count) for offer, count in plan.items() if count]
    return sorted(pairs, key=lambda p: (p[0].name, p[0].zone, p[0].node.like))


def steps_of(plan: Plan) -> tuple[Step, ...]:
    return tuple(offer.step(count) for offer, count in in_order(plan))


class Search:
    """A plan works if the scheduler, given all its nodes at once, places every wanted pod.

    A greedy packing does not show that: the scheduler has its own order, and spreads pods out.
    """

    def __init__(self, trials: Trials, sorts: dict[str, Sort], room: dict[Offer, Amounts]) -> None:
        """`sorts` is by pod key. `room` is what an empty node of each offer has free."""
        self._trials = trials
        self._sorts = sorts
        self._room = room
        self._offers = list(room)
        self._known: dict[frozenset[tuple[Offer, int]], bool] = {}
        self._effort = 0
        self._demand: Counter[Sort] = Counter()
        self._needs: dict[frozenset[Offer], Counter[str]] = {}
        self._wanted: set[str] = set()
        self.simulations = 0
        self.cut_short = False
        self.packed_cost = 0.0
        """Of the best greedy plan, whose pods are placed in an order of our choosing."""

    def run(self) -> tuple[Plan, Simulation]:
        """The plan, and its simulation on the cluster as it was given."""
        trials, backlog = self._trials, self._trials.backlog
        waiting = self._waiting(k for k in backlog.unschedulable if self._sorts[k].has_hope)
        starts = []
        for done, prefer in enumerate(GREEDY_ORDERS):
            trials.report(done * EFFORT // len(GREEDY_ORDERS), 2 * EFFORT)
            starts.append(buy(trials, backlog.state, waiting, self._offers, prefer))
        packed, left = min(starts, key=lambda start: (len(start[1]), cost(start[0])))
        self.packed_cost = cost(packed)
        needy = {pod.key for pods in waiting.values() for pod in pods} - {p.key for p in left}
        self._wanted = in_whole_gangs(
            needy | backlog.placements.keys(), trials.given, trials.engine
        )
        self._demand = Counter(self._sorts[key] for key in sorted(self._wanted))
        self._needs = _needs(self._demand)
        # The pods that no node helps are spared every simulation but the last.
        state = trials.given.fork()
        for key in sorted(state.waiting.keys() - self._wanted):
            state.apply(Delete(Pod, key))
        plans = {frozenset(plan.items()): plan for plan, _ in starts}
        topped = [self._top_up(state, plan) for plan in plans.values()]
        ranked = sorted(
            ((len(self._missed(simulation)), cost(plan), plan) for plan, simulation in topped),
            key=lambda entry: entry[:2],
        )
        self._effort = 0
        trimmed = [self._trim(state, plan) for missed, _, plan in ranked if not missed]
        best = min(trimmed, key=lambda plan: (cost(plan), plan.total()), default=ranked[0][2])
        return self._top_up(trials.given, best)

    def _waiting(self, keys: Iterable[str]) -> Waiting:
        waiting: Waiting = {}
        for key in keys:
            waiting.setdefault(self._sorts[key], []).append(self._trials.given.waiting[key])
        return waiting

    def _simulate(self, state: ClusterState, plan: Plan) -> Simulation:
        simulation = self._trials.run(state, steps_of(plan))
        setting_up = len(plan) * len(state.nodes) // _NODES_PER_ATTEMPT + plan.total()
        self._effort += max(len(simulation.traces) + setting_up, _MIN_EFFORT_PER_PLAN)
        self.simulations += 1
        return simulation

    def _missed(self, simulation: Simulation) -> list[str]:
        return [key for key in simulation.unschedulable if key in self._wanted]

    def _top_up(self, state: ClusterState, plan: Plan) -> tuple[Plan, Simulation]:
        """Buys more until it works. Failing that, gives the plan that came closest."""
        simulation = self._simulate(state, plan)
        best = plan, simulation
        for turn in range(_MAX_TOP_UPS):
            if not (missed := self._missed(simulation)):
                break
            waiting = self._waiting(missed)
            more, _ = buy(self._trials, simulation.state, waiting, self._offers, GREEDY_ORDERS[0])
            # Small pods that come first may spoil each new node for a large one.
            plan = plan + _times(more, 2 ** max(0, turn - 1))
            if not more or plan.total() > MAX_NEW_NODES:
                break
            simulation = self._simulate(state, plan)
            if len(self._missed(simulation)) < len(self._missed(best[1])):
                best = plan, simulation
        return best

    def _trim(self, state: ClusterState, plan: Plan) -> Plan:
        """Takes the first saving that works, and repeats it for as long as it does."""
        while True:
            for out, instead in self._savings(plan):
                times, before = 1, plan
                while _times(out, times) <= plan:
                    cheaper = plan - _times(out, times) + _times(instead, times)
                    if not self._works(state, cheaper):
                        break
                    plan, times = cheaper, 2 * times
                if self.cut_short:
                    return plan
                if plan is not before:
                    break
            else:
                return plan

    def _savings(self, plan: Plan) -> Iterator[tuple[Plan, Plan]]:
        """Nodes to take out, and cheaper ones for them. The simplest changes come first."""
        own = [offer for offer, _ in in_order(plan)]
        circles = {sort.suits for sort in self._demand}
        for taken, given in ((1, 0), (1, 1), (2, 1), (1, 2), (3, 1), (2, 2), (3, 2)):
            if taken + given > 2 and len(own) > _MAX_PAIRED // taken:
                continue
            changes = []
            for out in map(Plan, combinations_with_replacement(own, taken)):
                if not out <= plan:
                    continue
                akin = {offer for suits in circles if not suits.isdisjoint(out) for offer in suits}
                akin -= out.keys()
                useful = [o for o in self._offers if o in akin and o.price < cost(out)]
                useful = useful if given < 2 else useful[-_MAX_PAIRED:]
                for instead in map(Plan, combinations_with_replacement(useful, given)):
                    if cost(instead) < cost(out):
                        changes.append((out, instead))
            yield from sorted(changes, key=lambda pair: cost(pair[1]) - cost(pair[0]))

    def _works(self, state: ClusterState, plan: Plan) -> bool:
        key = frozenset(plan.items())
        if key not in self._known:
            self._trials.report(EFFORT + min(self._effort, EFFORT), 2 * EFFORT)
            if not self._is_worth_trying(plan):
                return False
            if self._effort >= EFFORT:
                self.cut_short = True
                return False
            self._known[key] = not self._missed(self._simulate(state, plan))
        return self._known[key]

    def _is_worth_trying(self, plan: Plan) -> bool:
        """Spares the engine the plans that are too small in sum. It accepts none."""
        if plan.total() > MAX_NEW_NODES:
            return False
        for suits, needs in self._needs.items():
            bought = suits & plan.keys()
            if not bought:
                return False
            for resource, amount in needs.items():
                # With none at all, it is a resource that the scheduler is told to ignore.
                if 0 < sum(self._room[o].get(resource, 0) * plan[o] for o in bought) < amount:
                    return False
        return True


def _times(plan: Plan, times: int) -> Plan:
    return Plan({offer: count * times for offer, count in plan.items()})


def _needs(demand: Counter[Sort]) -> dict[frozenset[Offer], Counter[str]]:
    """For some sets of offers, the requests of the pods that only those can take."""
    own: dict[frozenset[Offer], Counter[str]] = {}
    for sort, pods in demand.items():
        if sort.needs_new and sort.suits:
            amounts = {resource: amount * pods for resource, amount in sort.requests.items()}
            own.setdefault(sort.suits, Counter()).update(amounts)
    circles = [*own, frozenset[Offer]().union(*own)] if own else []
    return {c: sum((own[suits] for suits in own if suits <= c), Counter[str]()) for c in circles}
