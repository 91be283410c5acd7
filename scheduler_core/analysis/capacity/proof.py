"""Simulates a node plan in many orders, to see whether it holds however ties fall."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

from scheduler_core.analysis.capacity.goal import Goal, Shortfall
from scheduler_core.analysis.capacity.packing import NodeCounts, TwoSteps, cost
from scheduler_core.analysis.capacity.trials import PLAIN_ORDER, Order, Trials
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import equivalence_key, hard_constraints, pod_terms
from scheduler_core.model.workloads import reference_of
from scheduler_core.simulate.rehearsal import MAX_ORDERS, in_enough_orders
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState

# Adding nodes to a cluster costs about one attempt for every so many nodes that it has.
_NODES_PER_ATTEMPT = 20
_MIN_ATTEMPTS_PER_PLAN = 40
_ORDERS_WHILE_SEARCHING = 18
# Once chance has failed some plan, a search tends to end on one that fails in a few orders of a
# hundred. So the proof then takes several times as many orders as a what-if does.
MAX_PROOF_ORDERS = 4 * MAX_ORDERS
_HARSH_ORDERS_KEPT = 4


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
    certain: bool = False
    """Whether an argument shows that it holds in every order."""
    steps: TwoSteps | None = None


class Gamble(NamedTuple):
    """A plan that works in the plain order, and the pods that it failed in another."""

    plan: NodeCounts
    stranded: list[str]


class Prover:
    """Keeps count of the work, and of the orders in which plans have failed."""

    def __init__(self, trials: Trials, goal: Goal) -> None:
        self._trials, self._goal = trials, goal
        self.target = Shortfall(0, False, 0, 0)
        """What no plan was found to cure."""
        self.thorough = False
        """Whether to try all the orders of a proof, which is on the cluster as it was given."""
        self.attempts = 0
        self.simulations = 0
        self.is_argued: Callable[[NodeCounts], bool] = lambda plan: False
        """Whether a plan is known to hold in every order, so that none need be tried."""
        self.gamble: Gamble | None = None
        """The cheapest."""
        self._incurable: set[tuple[Shortfall, frozenset[str]]] = set()
        """The ways of failing by chance that more nodes did not end."""
        self._held: dict[object, Proof | None] = {}
        self._harsh: list[Order] = []
        """The last orders in which a plan failed by chance. The next plan may well too."""

    def trial(self, state: ClusterState, plan: NodeCounts, order: Order = PLAIN_ORDER) -> Trial:
        return self._counted(state, plan, self._goal.simulate(state, plan, order))

    def probe(self, state: ClusterState, plan: NodeCounts) -> Trial:
        """In the order that is likeliest to show a flaw."""
        return self.trial(state, plan, next(iter(self._harsh), PLAIN_ORDER))

    def _counted(self, state: ClusterState, plan: NodeCounts, simulation: Simulation) -> Trial:
        setting_up = len(state.nodes) // _NODES_PER_ATTEMPT + plan.total()
        attempts = max(len(simulation.sandbox.traces), len(simulation.placements))
        self.attempts += max(attempts + setting_up, _MIN_ATTEMPTS_PER_PLAN)
        self.simulations += 1
        return Trial(plan, simulation, self._goal.shortfall(simulation))

    def falls_short(self, trial: Trial) -> bool:
        return trial.shortfall > self.target and self._way(trial) not in self._incurable

    def give_up(self, *trials: Trial) -> None:
        """A plan may fail as these do. The proof still counts it as a failure."""
        self._incurable.update(map(self._way, trials))

    def failure(self, state: ClusterState, known: Trial) -> Trial | None:
        """The plan in an order in which it falls short. `known` is the plan in any order."""
        if self.falls_short(known):
            return known
        if self._key(known) in self._held or self.is_argued(known.plan):
            return None
        harsh = (self.trial(state, known.plan, o) for o in self._harsh if o != known.order)
        if failure := next(filter(self.falls_short, harsh), None):
            self._remember(failure.order)
        else:
            known = known if known.order is PLAIN_ORDER else self.trial(state, known.plan)
            if self.falls_short(known):
                return known
            failure = self._try_orders(state, known, to_the_end=False)[1]
        cheapest = not self.gamble or cost(known.plan) < cost(self.gamble.plan)
        if failure and cheapest and known.order is PLAIN_ORDER:
            unmet = set(self._goal.unmet(failure.simulation))
            if stranded := sorted(unmet.difference(self._goal.unmet(known.simulation))):
                self.gamble = Gamble(known.plan, stranded)
        return failure

    def proof(self, plain: Trial) -> Proof:
        """On the cluster as it was given."""
        if self.is_argued(plain.plan):
            return Proof(plain, 1, 0, plain, certain=True)
        held = self._held.get(self._key(plain))
        return held or self._try_orders(self._trials.state, plain, to_the_end=True)[0]

    def _try_orders(
        self, state: ClusterState, plain: Trial, *, to_the_end: bool
    ) -> tuple[Proof, Trial | None]:
        tried, failed, worst = 0, 0, plain
        for trial in self._in_enough_orders(state, plain):
            tried, failed = tried + 1, failed + (trial.shortfall > self.target)
            worst = max(worst, trial, key=lambda each: each.shortfall)
            if not to_the_end and self.falls_short(trial):
                self._remember(trial.order)
                return Proof(plain, tried, failed, worst), trial
        proof = Proof(plain, tried, failed, worst)
        # Only a thorough proof is ever shown, and each keeps two whole simulations alive.
        self._held[self._key(plain)] = proof if self.thorough else None
        return proof, None

    def _key(self, plain: Trial) -> object:
        return self.thorough, self.target, frozenset(plain.plan.items())

    def _way(self, trial: Trial) -> tuple[Shortfall, frozenset[str]]:
        pods = map(trial.simulation.pod, self._goal.unmet(trial.simulation))
        return trial.shortfall, frozenset(map(reference_of, pods))

    def _remember(self, order: Order) -> None:
        self._harsh = list(dict.fromkeys([order, *self._harsh]))[:_HARSH_ORDERS_KEPT]

    def _in_enough_orders(self, state: ClusterState, plain: Trial) -> Iterator[Trial]:
        trials, goal, first = self._trials, self._goal, plain.simulation
        # A rehearsal looks for rivals only among the pods that it has created.
        first.sandbox.gambled |= _are_rivals(trials.state.waiting, first)

        def run(seed: int, shuffled: bool) -> Simulation:
            return goal.simulate(state, plain.plan, seed) if shuffled else first

        yield plain
        most = MAX_PROOF_ORDERS
        if not (self.thorough and self._harsh):
            most = min(most, MAX_ORDERS if self.thorough else _ORDERS_WHILE_SEARCHING)
        seeds = range(trials.seed, trials.seed + most, MAX_ORDERS)
        rehearsals = (islice(in_enough_orders(run, seed), 1, None) for seed in seeds)
        for each in islice(chain.from_iterable(rehearsals), most - 1):
            yield self._counted(state, plain.plan, each)


def _are_rivals(pending: Mapping[str, Pod], simulation: Simulation) -> bool:
    """Whether a tie for one Pending pod could take another's place. Like pods can only swap."""
    pods = [pending[key] for key in simulation.placements if key in pending]
    if len(set(map(equivalence_key, pods))) != 1:
        return bool(pods)
    spec = pods[0].spec
    return len(pods) > 1 and bool(hard_constraints(spec) or pod_terms(spec, False))
