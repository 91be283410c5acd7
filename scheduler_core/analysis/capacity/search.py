"""Searches for a node plan: starts from greedy packings, then simulates and trims them."""

from collections.abc import Iterator
from math import inf

from scheduler_core.analysis.capacity.argued_search import Argued, Found, argue, steps_pay
from scheduler_core.analysis.capacity.demand import Demand
from scheduler_core.analysis.capacity.goal import Goal, only_binds
from scheduler_core.analysis.capacity.lower_bounds import LowerBounds
from scheduler_core.analysis.capacity.market import Market
from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import (
    GREEDY_ORDERS,
    GreedyOrder,
    NodeCounts,
    buy,
    cost,
    templates_of,
)
from scheduler_core.analysis.capacity.proof import Proof, Prover, Trial
from scheduler_core.analysis.capacity.savings import (
    MAX_PAIRED,
    Rank,
    rank,
    repeated,
    savings,
    times,
)
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.simulate.packing import (
    PendingByClass,
    PodClass,
    TemplateNodes,
    needs_only_a_node,
)
from scheduler_core.simulate.scenario import MAX_NEW_NODES
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState

MAX_ATTEMPTS = 40_000
"""Scheduling attempts to make a plan safe with. A count, not a time, so that results repeat."""
_MAX_TOP_UPS = 8
"""In a row, that bring nothing."""
_MANY_PODS = 200
_NODES_PER_SPARE = 20


class NodePlanSearch:
    """Finds the cheapest plan on which the scheduler meets the goal, in any order.

    A greedy packing does not prove that: the scheduler has its own order, and spreads pods out.
    """

    def __init__(
        self,
        trials: Trials,
        goal: Goal,
        market: Market,
        templates: TemplateNodes[NodeOffer],
        found: Found,
    ) -> None:
        self._trials, self._goal, self._market, self._templates = trials, goal, market, templates
        self._found = found
        self.prover = Prover(trials, goal)
        self._offers, self._shortlist = list(templates.nodes), market.shortlist
        self._classes: dict[bytes, PodClass[NodeOffer]] = {}
        self._failing: set[frozenset[tuple[NodeOffer, int]]] = set()
        self._demand: Demand | None = None
        self._bounds: LowerBounds | None = None
        self._crowded = bool(market.start) and len(self._offers) > MAX_PAIRED
        """So many offers make thousands of changes to try, which seldom save."""
        self._for_savings = MAX_ATTEMPTS // (8 if self._crowded else 2)
        self.argued: Argued | None = None
        self.cut_short = False
        self.packed_cost = 0.0
        """Of the best greedy plan, whose pods are placed in an order of our choosing."""

    def run(self, base: Simulation) -> Proof:
        """`base` has no new node. The proof is on the cluster as it was given."""
        trials, goal, prover = self._trials, self._goal, self.prover
        waiting = self._waiting(base, self._templates)
        if not goal.steps:
            self._count(base, waiting)
        if (argued := self.argued) and argued.is_final:
            return argued.proof
        starts = []
        large = self._crowded and sum(map(len, waiting.values())) > _MANY_PODS
        # The fewest nodes need the least added to them, to hold in any order.
        for done, prefer in enumerate(GREEDY_ORDERS[-1:] if large else GREEDY_ORDERS):
            trials.report(done * MAX_ATTEMPTS // len(GREEDY_ORDERS), 2 * MAX_ATTEMPTS)
            starts.append((*self._buy(base.state, waiting, prefer, NodeCounts()), prefer))
        packed, left, _ = min(starts, key=lambda start: (len(start[1]), self._rank(start[0])))
        state = trials.state
        if self._demand:
            self.packed_cost = cost(packed)
            state = goal.narrow_to(self._demand.class_of.keys() - {pod.key for pod in left})
            counts = self._demand.counts_of(goal.pending)
            self._bounds = LowerBounds(self._demand, counts, existing=True)
        starts += [(self._market.start, [], GREEDY_ORDERS[0])] * bool(self._market.start)
        plans = {frozenset(plan.items()): (plan, prefer) for plan, _, prefer in reversed(starts)}
        topped = [self._top_up(state, prover.trial(state, p), by) for p, by in plans.values()][::-1]
        closest = min(topped, key=lambda trial: (trial.shortfall, self._rank(trial.plan)))
        prover.target, prover.attempts = closest.shortfall, 0
        self._tell(closest.plan, held=False)
        self._place_directly(closest)
        reaching = [t for t in topped if t.shortfall == prover.target and not prover.target.pending]
        if large:
            # Making one such plan safe uses up the attempts, so that is done once, and thoroughly.
            self.cut_short, reaching = True, []
        best = self._best_of(state, reaching) if reaching else closest.plan
        # An argued plan places every pod that has hope, which the search may have failed to do.
        if argued and (left or any(prover.target) or argued.beats(best, self._market.limits)):
            return argued.proof
        proof = self._proved(best)
        if argued and (
            any(proof.worst.shortfall) or argued.beats(proof.plain.plan, self._market.limits)
        ):
            return argued.proof
        return proof

    def _count(self, base: Simulation, waiting: PendingByClass[NodeOffer]) -> None:
        """What sums say about the Pending pods that may get a node."""
        trials, templates, given = self._trials, self._templates, self._trials.state.waiting
        hopeful = {pod.key for pods in waiting.values() for pod in pods} | base.placements.keys()
        pods = {key: pod for key, pod in given.items() if key in hopeful}
        demand = self._demand = Demand(templates, pods, base.state.nodes.names)
        self._classes |= {equivalence_key(each.example): each for each in demand.classes}
        self._offers = demand.distinct(self._offers)
        self._shortlist = demand.distinct(self._shortlist)
        self.argued = argue(trials, self._goal, self._market.limits, demand, self._found)
        if self.argued:
            self.prover.simulations += 1
            self.prover.is_argued = self.argued.argument.proves

    def _place_directly(self, plain: Trial) -> None:
        state, engine = self._trials.state, self._trials.engine
        if self._demand and not any(plain.shortfall) and only_binds(plain.simulation):
            keys = set(self._demand.class_of)
            if all(needs_only_a_node(state.waiting[key], state, engine) for key in keys):
                self._goal.directly = keys

    def _best_of(self, state: ClusterState, starts: list[Trial]) -> NodeCounts:
        trimmed: dict[frozenset[tuple[NodeOffer, int]], NodeCounts] = {}
        for trial in sorted(starts, key=lambda trial: self._rank(trial.plan)):
            least = min(map(self._rank, trimmed.values()), default=(inf, inf))
            # With no attempts left for savings, a start can only win as it is.
            if least <= self._floor or (self.cut_short and self._rank(trial.plan) >= least):
                continue
            plan = self._made_safe(state, trial).plan
            if (key := frozenset(plan.items())) not in trimmed:
                trimmed[key] = (
                    plan if self._is_far_dearer_than_steps(plan) else self._trim(state, plan)
                )
        return min(trimmed.values(), key=lambda plan: (self._rank(plan), plan.total()))

    def _proved(self, plan: NodeCounts) -> Proof:
        """The plan, changed until it holds in all the orders of a proof."""
        state, prover = self._trials.state, self.prover
        final = self._top_up(state, prover.trial(state, plan))
        prover.target, prover.thorough, prover.attempts = final.shortfall, True, 0
        safe = self._made_safe(state, final)
        if safe is not final and not self.cut_short:
            prover.attempts = 0
            safe = prover.trial(state, self._trim(state, safe.plan))
        # The search may not have got round to the autoscalers' own choice.
        if self._market.start and self._rank(self._market.start) < self._rank(safe.plan):
            theirs = prover.trial(state, self._market.start)
            safe = safe if prover.failure(state, theirs) else theirs
        return prover.proof(safe)

    def _is_far_dearer_than_steps(self, plan: NodeCounts) -> bool:
        """Trimming seldom takes more than a tenth off a plan that was only just made safe."""
        steps = self.argued and self.argued.proof.steps
        return bool(steps and steps_pay(steps, plan, share=0.9))

    def _rank(self, plan: NodeCounts) -> Rank:
        return rank(plan, self._market.limits)

    @property
    def _floor(self) -> Rank:
        return 0, self._bounds.least_cost if self._bounds else 0

    def _buy(
        self,
        state: ClusterState,
        waiting: PendingByClass[NodeOffer],
        prefer: GreedyOrder,
        beside: NodeCounts,
    ) -> tuple[NodeCounts, list[Pod]]:
        def room(offer: NodeOffer, more: NodeCounts) -> int:
            return self._market.limits.room_for(offer, beside + more)

        return buy(self._trials, state, waiting, self._shortlist, prefer, room)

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
            factor = min(2 ** max(0, turn - 1), max(sum(map(abs, trial.shortfall)), 2**idle))
            if (plan := trial.plan + times(more, factor)).total() > MAX_NEW_NODES:
                break
            trial, turn, idle = self.prover.trial(state, plan, trial.order), turn + 1, idle + 1
            if trial.shortfall < best.shortfall:
                best, idle = trial, 0
        return best

    def _made_safe(self, state: ClusterState, plain: Trial) -> Trial:
        """Tops a plan up until it holds in every order in which more nodes can make it hold."""
        turn = 0
        while self.prover.attempts < MAX_ATTEMPTS:
            if self.argued and self._rank(self.argued.at_once) <= self._rank(plain.plan):
                return self.prover.trial(state, self.argued.at_once)
            if self._is_far_dearer_than_steps(plain.plan):
                break
            if not (failure := self.prover.failure(state, plain)):
                self._tell(plain.plan)
                break
            topped = self._top_up(state, failure)
            if topped.shortfall > self.prover.target:
                self.prover.give_up(failure, topped)
            else:
                # Each check of a large plan is costly, and has too few orders to find every flaw.
                more, turn = topped.plan - plain.plan, turn + 1
                factor = min(turn, 1 + plain.plan.total() // _NODES_PER_SPARE)
                ample = plain.plan + times(more, factor)
                within = self._rank(ample)[0] == self._rank(topped.plan)[0]
                fits = within and ample.total() <= MAX_NEW_NODES
                plain = self.prover.trial(state, ample if fits else topped.plan)
        return plain

    def _trim(self, state: ClusterState, plan: NodeCounts) -> NodeCounts:
        """Takes the first saving that works, and repeats it for as long as it does."""
        while self._rank(plan) > self._floor and not self.cut_short:
            offer_sets = {pod_class.offers for pod_class in self._classes.values()}
            for change in savings(plan, self._offers, offer_sets, self._market.limits):
                # Other orders cost several times as much, so the boldest plan gets them first.
                bolder = list(self._probed(state, repeated(plan, *change, self._market.limits)))
                held = (each for each, probe in reversed(bolder) if self._holds(state, probe))
                if (better := next(held, None)) is not None:
                    self._tell(plan := better)
                if better is not None or self.cut_short:
                    break
            else:
                break
        return plan

    def _probed(
        self, state: ClusterState, plans: Iterator[NodeCounts]
    ) -> Iterator[tuple[NodeCounts, Trial | None]]:
        """These plans until one fails, each with the trial that it passed, if it needs one."""
        prover = self.prover
        for plan in plans:
            if frozenset(plan.items()) in self._failing or plan.total() > MAX_NEW_NODES:
                return
            if self._bounds and not self._bounds.allow(plan):
                return
            if prover.is_argued(plan):
                yield plan, None
                continue
            self._trials.report(MAX_ATTEMPTS + min(prover.attempts, MAX_ATTEMPTS), 2 * MAX_ATTEMPTS)
            if prover.attempts >= self._for_savings:
                self.cut_short = True
                return
            if prover.falls_short(trial := prover.probe(state, plan)):
                self._failing.add(frozenset(plan.items()))
                return
            yield plan, trial

    def _holds(self, state: ClusterState, probe: Trial | None) -> bool:
        if probe and self.prover.failure(state, probe):
            self._failing.add(frozenset(probe.plan.items()))
            return False
        return True

    def _tell(self, plan: NodeCounts, *, held: bool = True) -> None:
        if not any(self.prover.target):
            self._found(plan, held=held)
