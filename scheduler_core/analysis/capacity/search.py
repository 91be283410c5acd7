"""Searches for a node plan: starts from greedy packings, then simulates and trims them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement
from typing import NamedTuple

from scheduler_core.analysis.capacity.goal import Goal, Shortfall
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
from scheduler_core.analysis.capacity.trials import PLAIN_ORDER, Order, Trials
from scheduler_core.framework.engine import Engine
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import PodGroup
from scheduler_core.model.pod_spec import equivalence_key, hard_constraints, pod_terms
from scheduler_core.plugins.common.gangs import gang_key, gang_named
from scheduler_core.simulate.packing import PendingByClass, PodClass, TemplateNodes
from scheduler_core.simulate.scenario import MAX_NEW_NODES
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState, Delete
from scheduler_core.state.extended_resources import backing_classes

MAX_ATTEMPTS = 40_000
"""Scheduling attempts to spend on trimming. A count, not a time, so that results repeat."""
# Adding nodes to a cluster costs about one attempt for every so many nodes that it has.
_NODES_PER_ATTEMPT = 20
_MIN_ATTEMPTS_PER_PLAN = 40
_MAX_TOP_UPS = 8
"""In a row, that bring nothing."""
# Pairs of offers grow with the square of their number.
_MAX_PAIRED = 24


class Trial(NamedTuple):
    """A plan, simulated in one order."""

    plan: NodeCounts
    simulation: Simulation
    shortfall: Shortfall

    @property
    def order(self) -> Order:
        sandbox = self.simulation.sandbox
        return sandbox.seed if sandbox.shuffled else PLAIN_ORDER


class Proof(NamedTuple):
    """A plan, simulated in enough orders."""

    plain: Trial
    tried: int
    failed: int
    """In how many it does worse than it should."""
    worst: Trial


class NodePlanSearch:
    """Finds the cheapest plan on which the scheduler, given all nodes at once, meets the goal.

    A greedy packing does not prove that: the scheduler has its own order, and spreads pods out.
    """

    def __init__(self, trials: Trials, goal: Goal, templates: TemplateNodes[NodeOffer]) -> None:
        self._trials, self._goal, self._templates = trials, goal, templates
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
        self._attempts = 0
        self._needs: dict[frozenset[NodeOffer], Counter[str]] = {}
        self._target = Shortfall(0, False, 0, 0)
        """What no plan was found to cure."""
        self._incurable: set[Order] = set()
        """The orders in which no plan was found to reach the target."""
        self._harsh = PLAIN_ORDER
        """The last order in which a plan failed by chance. The next plan may well too."""
        self.simulations = 0
        self.cut_short = False
        self.packed_cost = 0.0
        """Of the best greedy plan, whose pods are placed in an order of our choosing."""

    def run(self, base: Simulation) -> Proof:
        """`base` has no new node. The proof is on the cluster as it was given."""
        trials, goal = self._trials, self._goal
        waiting = self._waiting(base, self._templates)
        starts = []
        for done, prefer in enumerate(GREEDY_ORDERS):
            trials.report(done * MAX_ATTEMPTS // len(GREEDY_ORDERS), 2 * MAX_ATTEMPTS)
            starts.append((*buy(trials, base.state, waiting, self._offers, prefer), prefer))
        packed, left, _ = min(starts, key=lambda start: (len(start[1]), cost(start[0])))
        state = trials.state
        if not goal.steps:
            self.packed_cost = cost(packed)
            needy = {pod.key for pods in waiting.values() for pod in pods} - {p.key for p in left}
            state = self._narrow_to(needy | base.placements.keys())
        plans = {frozenset(plan.items()): (plan, prefer) for plan, _, prefer in reversed(starts)}
        topped = [self._top_up(state, self._try(state, p), by) for p, by in plans.values()][::-1]
        closest = min(topped, key=lambda trial: (trial.shortfall, cost(trial.plan)))
        self._target, self._attempts = closest.shortfall, 0
        reaching = [t for t in topped if t.shortfall == self._target and not self._target.pending]
        trimmed = [
            self._trim(state, self._made_safe(state, trial).plan)
            for trial in sorted(reaching, key=lambda trial: cost(trial.plan))
            if not self.cut_short
        ]
        best = min(trimmed, key=lambda plan: (cost(plan), plan.total()), default=closest.plan)
        final = self._top_up(trials.state, self._try(trials.state, best))
        self._target, self._attempts = final.shortfall, 0
        proof = self._proof(final)
        if proof.failed > len(self._incurable):
            proof = self._proof(self._made_safe(trials.state, final))
        return proof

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

    def _try(self, state: ClusterState, plan: NodeCounts, order: Order = PLAIN_ORDER) -> Trial:
        simulation = self._goal.simulate(state, plan, order)
        setting_up = len(plan) * len(state.nodes) // _NODES_PER_ATTEMPT + plan.total()
        self._attempts += max(len(simulation.sandbox.traces) + setting_up, _MIN_ATTEMPTS_PER_PLAN)
        self.simulations += 1
        return Trial(plan, simulation, self._goal.shortfall(simulation))

    def _more_for(self, trial: Trial, prefer: GreedyOrder) -> NodeCounts:
        trials = self._trials

        def for_its_pods(simulation: Simulation) -> NodeCounts:
            waiting = self._waiting(simulation)
            return buy(trials, simulation.state, waiting, self._offers, prefer)[0]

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
        while trial.shortfall > self._target and idle < _MAX_TOP_UPS:
            if not (more := self._more_for(trial, prefer)):
                break
            # Small pods that come first may spoil each new node for a large one, and a rollout
            # shows only its next few pods.
            times = min(2 ** max(0, turn - 1), max(sum(map(abs, trial.shortfall)), 2**idle))
            if (plan := trial.plan + _times(more, times)).total() > MAX_NEW_NODES:
                break
            trial, turn, idle = self._try(state, plan, trial.order), turn + 1, idle + 1
            if trial.shortfall < best.shortfall:
                best, idle = trial, 0
        return best

    def _made_safe(self, state: ClusterState, plain: Trial) -> Trial:
        """Tops a plan up until it holds in every order in which more nodes can make it hold."""
        while self._attempts < MAX_ATTEMPTS and (failure := self._failure(state, plain)):
            topped = self._top_up(state, failure)
            if topped.shortfall > self._target:
                self._incurable.add(failure.order)
            else:
                plain = self._try(state, topped.plan)
        return plain

    def _falls_short(self, trial: Trial) -> bool:
        return trial.shortfall > self._target and trial.order not in self._incurable

    def _failure(self, state: ClusterState, plain: Trial) -> Trial | None:
        """The plan in an order in which it falls short."""
        if self._falls_short(plain):
            return plain
        if self._harsh is not PLAIN_ORDER:
            harsh = self._try(state, plain.plan, self._harsh)
            if self._falls_short(harsh):
                return harsh
        failure = next(filter(self._falls_short, self._in_enough_orders(state, plain)), None)
        self._harsh = failure.order if failure else self._harsh
        return failure

    def _proof(self, plain: Trial) -> Proof:
        tried, failed, worst = 0, 0, plain
        for trial in self._in_enough_orders(self._trials.state, plain):
            tried, failed = tried + 1, failed + (trial.shortfall > self._target)
            worst = max(worst, trial, key=lambda each: each.shortfall)
        return Proof(plain, tried, failed, worst)

    def _in_enough_orders(self, state: ClusterState, plain: Trial) -> Iterator[Trial]:
        trials, goal, first = self._trials, self._goal, plain.simulation
        # A rehearsal looks for rivals only among the pods that it has created.
        first.sandbox.gambled |= _are_rivals(trials.state.waiting, first)
        steps = goal.with_plan(plain.plan)
        for each in trials.in_enough_orders(first, state, steps, preempting=bool(goal.steps)):
            self._attempts += len(each.sandbox.traces) + plain.plan.total()
            self.simulations += each is not first
            yield Trial(plain.plan, each, goal.shortfall(each))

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

    def _repeated(
        self, state: ClusterState, plan: NodeCounts, out: NodeCounts, instead: NodeCounts
    ) -> Iterator[Trial]:
        """Ever cheaper plans that work in the plain order, in steps that double."""
        times = 1
        while times := min(times, *(plan[offer] // count for offer, count in out.items())):
            plan, times = plan - _times(out, times) + _times(instead, times), 2 * times
            self._trials.report(MAX_ATTEMPTS + min(self._attempts, MAX_ATTEMPTS), 2 * MAX_ATTEMPTS)
            if frozenset(plan.items()) in self._failing or not self._is_worth_trying(plan):
                return
            if self._attempts >= MAX_ATTEMPTS:
                self.cut_short = True
                return
            if self._falls_short(trial := self._try(state, plan)):
                self._failing.add(frozenset(plan.items()))
                return
            yield trial

    def _holds(self, state: ClusterState, plain: Trial) -> bool:
        if failure := self._failure(state, plain):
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


def _are_rivals(pending: Mapping[str, Pod], simulation: Simulation) -> bool:
    """Whether a tie for one Pending pod could take another's place. Like pods can only swap."""
    pods = [pending[key] for key in simulation.placements if key in pending]
    if len(set(map(equivalence_key, pods))) != 1:
        return bool(pods)
    spec = pods[0].spec
    return len(pods) > 1 and bool(hard_constraints(spec) or pod_terms(spec, False))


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
