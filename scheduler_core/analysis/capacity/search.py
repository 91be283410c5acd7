"""Searches for a node plan: starts from greedy packings, then simulates and trims them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement

from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import (
    GREEDY_ORDERS,
    NodeCounts,
    PendingByClass,
    PodClass,
    buy,
)
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.framework.engine import Engine
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import PodGroup
from scheduler_core.model.requests import Amounts
from scheduler_core.plugins.common.gangs import gang_key, gang_named
from scheduler_core.simulate.scenario import MAX_NEW_NODES, Step
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState, Delete

MAX_ATTEMPTS = 40_000
"""Scheduling attempts to spend on trimming. A count, not a time, so that results repeat."""
# Adding nodes to a cluster costs about one attempt for every so many nodes that it has.
_NODES_PER_ATTEMPT = 20
_MIN_ATTEMPTS_PER_PLAN = 40
_MAX_TOP_UPS = 8
# Pairs of offers grow with the square of their number.
_MAX_PAIRED = 24


def cost(plan: NodeCounts) -> float:
    return round(sum(offer.price * count for offer, count in plan.items()), 6)


def in_order(plan: NodeCounts) -> list[tuple[NodeOffer, int]]:
    pairs = [(offer, count) for offer, count in plan.items() if count]
    return sorted(pairs, key=lambda p: (p[0].name, p[0].zone, p[0].node.like))


def steps_of(plan: NodeCounts) -> tuple[Step, ...]:
    return tuple(offer.step(count) for offer, count in in_order(plan))


class NodePlanSearch:
    """Finds the cheapest plan on which the scheduler, given all nodes at once, places the pods.

    A greedy packing does not prove that: the scheduler has its own order, and spreads pods out.
    """

    def __init__(
        self, trials: Trials, classes: dict[str, PodClass], room: dict[NodeOffer, Amounts]
    ) -> None:
        """`classes` is by pod key. `room` is what an empty node of each offer has free."""
        self._trials = trials
        self._classes = classes
        self._room = room
        self._offers = list(room)
        self._known: dict[frozenset[tuple[NodeOffer, int]], bool] = {}
        self._attempts = 0
        self._demand: Counter[PodClass] = Counter()
        self._needs: dict[frozenset[NodeOffer], Counter[str]] = {}
        self._wanted: set[str] = set()
        self.simulations = 0
        self.cut_short = False
        self.packed_cost = 0.0
        """Of the best greedy plan, whose pods are placed in an order of our choosing."""

    def run(self) -> tuple[NodeCounts, Simulation]:
        """The plan, and its simulation on the cluster as it was given."""
        trials, backlog = self._trials, self._trials.backlog
        waiting = self._waiting(k for k in backlog.unschedulable if self._classes[k].has_hope)
        starts = []
        for done, prefer in enumerate(GREEDY_ORDERS):
            trials.report(done * MAX_ATTEMPTS // len(GREEDY_ORDERS), 2 * MAX_ATTEMPTS)
            starts.append(buy(trials, backlog.state, waiting, self._offers, prefer))
        packed, left = min(starts, key=lambda start: (len(start[1]), cost(start[0])))
        self.packed_cost = cost(packed)
        needy = {pod.key for pods in waiting.values() for pod in pods} - {p.key for p in left}
        self._wanted = _in_whole_gangs(
            needy | backlog.placements.keys(), trials.state, trials.engine
        )
        self._demand = Counter(self._classes[key] for key in sorted(self._wanted))
        self._needs = _needs(self._demand)
        # Pods that no node helps are left out of every simulation but the last.
        state = trials.state.fork()
        for key in sorted(state.waiting.keys() - self._wanted):
            state.apply(Delete(Pod, key))
        plans = {frozenset(plan.items()): plan for plan, _ in starts}
        topped = [self._top_up(state, plan) for plan in plans.values()]
        ranked = sorted(
            ((len(self._missed(simulation)), cost(plan), plan) for plan, simulation in topped),
            key=lambda entry: entry[:2],
        )
        self._attempts = 0
        trimmed = [self._trim(state, plan) for missed, _, plan in ranked if not missed]
        best = min(trimmed, key=lambda plan: (cost(plan), plan.total()), default=ranked[0][2])
        return self._top_up(trials.state, best)

    def _waiting(self, keys: Iterable[str]) -> PendingByClass:
        waiting: PendingByClass = {}
        for key in keys:
            waiting.setdefault(self._classes[key], []).append(self._trials.state.waiting[key])
        return waiting

    def _simulate(self, state: ClusterState, plan: NodeCounts) -> Simulation:
        simulation = self._trials.run(state, steps_of(plan))
        setting_up = len(plan) * len(state.nodes) // _NODES_PER_ATTEMPT + plan.total()
        self._attempts += max(len(simulation.sandbox.traces) + setting_up, _MIN_ATTEMPTS_PER_PLAN)
        self.simulations += 1
        return simulation

    def _missed(self, simulation: Simulation) -> list[str]:
        return [key for key in simulation.unschedulable if key in self._wanted]

    def _top_up(self, state: ClusterState, plan: NodeCounts) -> tuple[NodeCounts, Simulation]:
        """Adds nodes until the plan works. Failing that, returns the plan that came closest."""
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

    def _trim(self, state: ClusterState, plan: NodeCounts) -> NodeCounts:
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

    def _savings(self, plan: NodeCounts) -> Iterator[tuple[NodeCounts, NodeCounts]]:
        """Nodes to take out, and cheaper ones for them. The simplest changes come first."""
        own = [offer for offer, _ in in_order(plan)]
        offer_sets = {pod_class.offers for pod_class in self._demand}
        for taken, given in ((1, 0), (1, 1), (2, 1), (1, 2), (3, 1), (2, 2), (3, 2)):
            if taken + given > 2 and len(own) > _MAX_PAIRED // taken:
                continue
            changes = []
            for out in map(NodeCounts, combinations_with_replacement(own, taken)):
                if not out <= plan:
                    continue
                related = {
                    offer for suits in offer_sets if not suits.isdisjoint(out) for offer in suits
                }
                related -= out.keys()
                useful = [o for o in self._offers if o in related and o.price < cost(out)]
                useful = useful if given < 2 else useful[-_MAX_PAIRED:]
                for instead in map(NodeCounts, combinations_with_replacement(useful, given)):
                    if cost(instead) < cost(out):
                        changes.append((out, instead))
            yield from sorted(changes, key=lambda pair: cost(pair[1]) - cost(pair[0]))

    def _works(self, state: ClusterState, plan: NodeCounts) -> bool:
        key = frozenset(plan.items())
        if key not in self._known:
            self._trials.report(MAX_ATTEMPTS + min(self._attempts, MAX_ATTEMPTS), 2 * MAX_ATTEMPTS)
            if not self._is_worth_trying(plan):
                return False
            if self._attempts >= MAX_ATTEMPTS:
                self.cut_short = True
                return False
            self._known[key] = not self._missed(self._simulate(state, plan))
        return self._known[key]

    def _is_worth_trying(self, plan: NodeCounts) -> bool:
        """A quick check that rejects plans whose total resources are too small."""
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


def _times(plan: NodeCounts, times: int) -> NodeCounts:
    return NodeCounts({offer: count * times for offer, count in plan.items()})


def _needs(demand: Counter[PodClass]) -> dict[frozenset[NodeOffer], Counter[str]]:
    """For some sets of offers, the requests of the pods that only those can take."""
    own: dict[frozenset[NodeOffer], Counter[str]] = {}
    for pod_class, pods in demand.items():
        if pod_class.needs_new and pod_class.offers:
            amounts = {resource: amount * pods for resource, amount in pod_class.requests.items()}
            own.setdefault(pod_class.offers, Counter()).update(amounts)
    offer_sets = [*own, frozenset[NodeOffer]().union(*own)] if own else []
    return {c: sum((own[suits] for suits in own if suits <= c), Counter[str]()) for c in offer_sets}


def _in_whole_gangs(pods: set[str], state: ClusterState, engine: Engine) -> set[str]:
    """These Pending pods, without those that are too few to start their gang."""
    if PodGroup.__name__ not in engine.add_ons:
        return pods
    gangs = {key: gang_key(state.waiting[key]) for key in pods}
    sizes = Counter(gangs.values())
    short = {key for key, size in sizes.items() if key and size < gang_named(state, key).lacking}
    return {key for key in pods if gangs[key] not in short}
