"""Searches for a node plan: starts from greedy packings, then simulates and trims them."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import inf

from scheduler_core.analysis.capacity.goal import Goal
from scheduler_core.analysis.capacity.market import Market
from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import (
    GREEDY_ORDERS,
    GreedyOrder,
    NodeCounts,
    buy,
    cost,
    in_order,
    templates_of,
)
from scheduler_core.analysis.capacity.proof import Proof, Prover, Trial
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.framework.engine import Engine
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import PodGroup
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.plugins.common.gangs import gang_key, gang_named
from scheduler_core.simulate.packing import PendingByClass, PodClass, TemplateNodes
from scheduler_core.simulate.scenario import MAX_NEW_NODES
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState, Delete
from scheduler_core.state.extended_resources import backing_classes

MAX_ATTEMPTS = 40_000
"""Scheduling attempts to spend on trimming. A count, not a time, so that results repeat."""
_MAX_TOP_UPS = 8
"""In a row, that bring nothing."""
# Pairs of offers grow with the square of their number.
_MAX_PAIRED = 24
_MANY_PODS = 200
_NODES_PER_SPARE = 20


class NodePlanSearch:
    """Finds the cheapest plan on which the scheduler meets the goal, in any order.

    A greedy packing does not prove that: the scheduler has its own order, and spreads pods out.
    """

    def __init__(
        self, trials: Trials, goal: Goal, market: Market, templates: TemplateNodes[NodeOffer]
    ) -> None:
        self._trials, self._goal, self._market, self._templates = trials, goal, market, templates
        self.prover = Prover(trials, goal)
        self._offers = list(templates.nodes)
        # Devices may be shared or reached from many nodes, so their sum bounds nothing.
        backed = backing_classes(templates.sandbox.state)
        self._room = {
            offer: {
                name: free for name, free in templates.free(offer).items() if name not in backed
            }
            for offer in self._offers
        }
        self._classes: dict[bytes, PodClass[NodeOffer]] = {}
        self._failing: set[frozenset[tuple[NodeOffer, int]]] = set()
        self._needs: dict[frozenset[NodeOffer], Counter[str]] = {}
        self._crowded = bool(market.start) and len(self._offers) > _MAX_PAIRED
        """So many offers make thousands of changes to try, which seldom save."""
        self._for_savings = MAX_ATTEMPTS // 4 if self._crowded else MAX_ATTEMPTS
        self.cut_short = False
        self.packed_cost = 0.0
        """Of the best greedy plan, whose pods are placed in an order of our choosing."""

    def run(self, base: Simulation) -> Proof:
        """`base` has no new node. The proof is on the cluster as it was given."""
        trials, goal, prover = self._trials, self._goal, self.prover
        waiting = self._waiting(base, self._templates)
        starts = []
        large = self._crowded and sum(map(len, waiting.values())) > _MANY_PODS
        # The fewest nodes need the least added to them, to hold in any order.
        for done, prefer in enumerate(GREEDY_ORDERS[-1:] if large else GREEDY_ORDERS):
            trials.report(done * MAX_ATTEMPTS // len(GREEDY_ORDERS), 2 * MAX_ATTEMPTS)
            starts.append((*self._buy(base.state, waiting, prefer, NodeCounts()), prefer))
        packed, left, _ = min(starts, key=lambda start: (len(start[1]), self._rank(start[0])))
        state = trials.state
        if not goal.steps:
            self.packed_cost = cost(packed)
            needy = {pod.key for pods in waiting.values() for pod in pods} - {p.key for p in left}
            state = self._narrow_to(needy | base.placements.keys())
        starts += [(self._market.start, [], GREEDY_ORDERS[0])] * bool(self._market.start)
        plans = {frozenset(plan.items()): (plan, prefer) for plan, _, prefer in reversed(starts)}
        topped = [self._top_up(state, prover.trial(state, p), by) for p, by in plans.values()][::-1]
        closest = min(topped, key=lambda trial: (trial.shortfall, self._rank(trial.plan)))
        prover.target, prover.attempts = closest.shortfall, 0
        reaching = [t for t in topped if t.shortfall == prover.target and not prover.target.pending]
        trimmed = list[NodeCounts]()
        if large:
            # Making one such plan safe uses up the attempts, so that is done once, and thoroughly.
            self.cut_short, reaching = True, []
        for trial in sorted(reaching, key=lambda trial: self._rank(trial.plan)):
            # With no attempts left for savings, a start can only win as it is.
            if not self.cut_short or self._rank(trial.plan) < min(map(self._rank, trimmed)):
                trimmed.append(self._trim(state, self._made_safe(state, trial).plan))
        best = min(trimmed, key=lambda plan: (self._rank(plan), plan.total()), default=closest.plan)
        final = self._top_up(trials.state, prover.trial(trials.state, best))
        prover.target, prover.thorough, prover.attempts = final.shortfall, True, 0
        safe = self._made_safe(trials.state, final)
        if safe is not final and not self.cut_short:
            safe = prover.trial(trials.state, self._trim(trials.state, safe.plan))
        # The search may not have got round to the autoscalers' own choice.
        if self._market.start and self._rank(self._market.start) < self._rank(safe.plan):
            theirs = prover.trial(trials.state, self._market.start)
            safe = safe if prover.failure(trials.state, theirs) else theirs
        return prover.proof(safe)

    def _rank(self, plan: NodeCounts) -> tuple[float, float]:
        """Less is better. A plan within the pools' limits beats any that is cheaper."""
        return self._market.limits.excess(plan), cost(plan)

    def _buy(
        self,
        state: ClusterState,
        waiting: PendingByClass[NodeOffer],
        prefer: GreedyOrder,
        beside: NodeCounts,
    ) -> tuple[NodeCounts, list[Pod]]:
        def room(offer: NodeOffer, more: NodeCounts) -> int:
            return self._market.limits.room_for(offer, beside + more)

        return buy(self._trials, state, waiting, self._market.shortlist, prefer, room)

    def _narrow_to(self, pods: set[str]) -> ClusterState:
        """Pods that no node helps are left out of the goal, and of all simulations but the last."""
        given = self._trials.state
        wanted = self._goal.pending = _in_whole_gangs(pods, given, self._trials.engine)
        templates = self._templates
        demand = Counter(self._class_of(given.waiting[key], templates) for key in sorted(wanted))
        self._needs = _needs(demand)
        state = given.fork()
        for key in sorted(state.waiting.keys() - wanted):
            state.apply(Delete(Pod, key))
        return state

    def _class_of(self, pod: Pod, templates: TemplateNodes[NodeOffer]) -> PodClass[NodeOffer]:
        if (key := equivalence_key(pod)) not in self._classes:
            self._classes[key] = templates.class_of(pod)
        return self._classes[key]

    def _waiting(
        self, simulation: Simulation, templates: TemplateNodes[NodeOffer] | None = None
    ) -> PendingByClass[NodeOffer]:
        """The pods that a new node might help. One that a quota refuses does not exist."""
        given, waiting = self._trials.state.waiting, PendingByClass[NodeOffer]()
        for key in self._goal.unmet(simulation):
            if (pod := simulation.pod(key)) is not simulation.state.waiting.get(pod.key):
                continue
            pod = given[key] if key in self._goal.pending else pod
            if (pod_class := self._classes.get(equivalence_key(pod))) is None:
                # Its PVCs may exist only there.
                templates = templates or templates_of(self._trials, simulation.state, self._offers)
                pod_class = self._class_of(pod, templates)
            if pod_class.has_hope:
                waiting.setdefault(pod_class, []).append(pod)
        return waiting

    def _more_for(self, trial: Trial, prefer: GreedyOrder) -> NodeCounts:
        trials = self._trials

        def for_its_pods(simulation: Simulation) -> NodeCounts:
            waiting = self._waiting(simulation)
            return self._buy(simulation.state, waiting, prefer, trial.plan)[0]

        more = for_its_pods(trial.simulation)
        if more or not trial.simulation.evictions:
            return more
        # A victim that nothing replaces is saved by room for its preemptor.
        return for_its_pods(trials.run(trials.state, self._goal.with_plan(trial.plan)))

    def _top_up(
        self, state: ClusterState, trial: Trial, prefer: GreedyOrder = GREEDY_ORDERS[0]
    ) -> Trial:
        """Adds nodes until the plan works. Failing that, returns the plan that came closest."""
        best, turn, idle = trial, 0, 0
        while trial.shortfall > self.prover.target and idle < _MAX_TOP_UPS:
            if not (more := self._more_for(trial, prefer)):
                break
            # Small pods that come first may spoil each new node for a large one, and a rollout
            # shows only its next few pods.
            times = min(2 ** max(0, turn - 1), max(sum(map(abs, trial.shortfall)), 2**idle))
            if (plan := trial.plan + _times(more, times)).total() > MAX_NEW_NODES:
                break
            trial, turn, idle = self.prover.trial(state, plan, trial.order), turn + 1, idle + 1
            if trial.shortfall < best.shortfall:
                best, idle = trial, 0
        return best

    def _made_safe(self, state: ClusterState, plain: Trial) -> Trial:
        """Tops a plan up until it holds in every order in which more nodes can make it hold."""
        turn = 0
        while self.prover.attempts < MAX_ATTEMPTS and (
            failure := self.prover.failure(state, plain)
        ):
            topped = self._top_up(state, failure)
            if topped.shortfall > self.prover.target:
                self.prover.give_up(failure, topped)
            else:
                # Each check of a large plan is costly, and has too few orders to find every flaw.
                more, turn = topped.plan - plain.plan, turn + 1
                times = min(turn, 1 + plain.plan.total() // _NODES_PER_SPARE)
                ample = plain.plan + _times(more, times)
                within = self._rank(ample)[0] == self._rank(topped.plan)[0]
                fits = within and ample.total() <= MAX_NEW_NODES
                plain = self.prover.trial(state, ample if fits else topped.plan)
        return plain

    def _trim(self, state: ClusterState, plan: NodeCounts) -> NodeCounts:
        """Takes the first saving that works, and repeats it for as long as it does."""
        while True:
            for out, instead in self._savings(plan):
                # Other orders cost several times as much, so the boldest plan gets them first.
                before, bolder = plan, list(self._repeated(state, plan, out, instead))
                plan = next((t.plan for t in reversed(bolder) if self._holds(state, t)), plan)
                if self.cut_short:
                    return plan
                if plan is not before:
                    break
            else:
                return plan

    def _savings(self, plan: NodeCounts) -> Iterator[tuple[NodeCounts, NodeCounts]]:
        """Nodes to take out, and cheaper ones for them. The simplest changes come first."""
        own = [offer for offer, _ in in_order(plan)]
        offer_sets = {pod_class.offers for pod_class in self._classes.values()}
        excess = self._market.limits.excess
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
                # Dearer nodes are worth it if they spare a pool that is over its limits.
                most = inf if excess(plan) and excess(plan - out) < excess(plan) else cost(out)
                useful = [o for o in self._offers if o in related and o.price < most]
                useful = useful if given < 2 else useful[-_MAX_PAIRED:]
                for instead in map(NodeCounts, combinations_with_replacement(useful, given)):
                    if cost(instead) < most:
                        changes.append((out, instead))
            yield from sorted(changes, key=lambda pair: cost(pair[1]) - cost(pair[0]))

    def _repeated(
        self, state: ClusterState, plan: NodeCounts, out: NodeCounts, instead: NodeCounts
    ) -> Iterator[Trial]:
        """Ever cheaper plans that work in the plain order, in steps that double."""
        times = 1
        while times := min(times, *(plan[offer] // count for offer, count in out.items())):
            before, plan = plan, plan - _times(out, times) + _times(instead, times)
            times *= 2
            self._trials.report(
                MAX_ATTEMPTS + min(self.prover.attempts, MAX_ATTEMPTS), 2 * MAX_ATTEMPTS
            )
            if frozenset(plan.items()) in self._failing or not self._is_worth_trying(plan):
                return
            if self._rank(plan) >= self._rank(before):
                return
            if self.prover.attempts >= self._for_savings:
                self.cut_short = True
                return
            if self.prover.falls_short(trial := self.prover.trial(state, plan)):
                self._failing.add(frozenset(plan.items()))
                return
            yield trial

    def _holds(self, state: ClusterState, plain: Trial) -> bool:
        if failure := self.prover.failure(state, plain):
            self._failing.add(frozenset(plain.plan.items()))
        return failure is None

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


def _needs(demand: Counter[PodClass[NodeOffer]]) -> dict[frozenset[NodeOffer], Counter[str]]:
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
