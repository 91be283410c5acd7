"""The first try for Pending pods: a plan that counting proves, at once or in two steps."""

from typing import NamedTuple, Protocol

from scheduler_core.analysis.capacity.argued_plans import ArguedPlans
from scheduler_core.analysis.capacity.argument import Argument
from scheduler_core.analysis.capacity.demand import Demand
from scheduler_core.analysis.capacity.goal import Goal, only_binds
from scheduler_core.analysis.capacity.limits import Limits
from scheduler_core.analysis.capacity.lower_bounds import LowerBounds
from scheduler_core.analysis.capacity.packing import NodeCounts, TwoSteps, cost
from scheduler_core.analysis.capacity.proof import Proof, Trial
from scheduler_core.analysis.capacity.savings import rank
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.model.karpenter import NodePool
from scheduler_core.simulate.packing import needs_only_a_node
from scheduler_core.simulate.rehearsal import MAX_ORDERS

_MAX_ATTEMPTS_ON_TIES = 6_000
_MIN_ORDERS_OF_TIES = 12


class Found(Protocol):
    """Is told of plans that work. One that has not `held` works in the plain order."""

    def __call__(self, plan: NodeCounts, *, in_steps: bool = False, held: bool = True) -> None: ...


class Argued(NamedTuple):
    argument: Argument
    at_once: NodeCounts
    """The cheapest plan found that the argument proves."""
    proof: Proof
    """Of that plan, or of one in two steps."""
    is_final: bool
    """Whether the lower bounds leave nothing to search for."""

    def beats(self, plan: NodeCounts, limits: Limits) -> bool:
        """Whether it is a better answer than a plan that has held in the orders tried."""
        if steps := self.proof.steps:
            return limits.excess(plan) > 0 or steps_pay(steps, plan)
        return rank(self.at_once, limits) <= rank(plan, limits)


class _InSteps(NamedTuple):
    steps: TwoSteps
    orders: int
    is_final: bool


def argue(trials: Trials, goal: Goal, limits: Limits, demand: Demand, tell: Found) -> Argued | None:
    """None if more than counting bears on these pods, or if no plan can be proved."""
    state, engine = trials.state, trials.engine
    if not demand.is_whole_story:
        return None
    if not all(needs_only_a_node(each.example, state, engine) for each in demand.classes):
        return None
    plans, argument = ArguedPlans(demand, limits), Argument(demand, [demand.counts], existing=True)
    floor = LowerBounds(demand, demand.counts, existing=True).least_cost
    if (at_once := plans.cheapest(argument, floor)) is None:
        return None
    is_final = rank(at_once, limits) <= (0, floor)
    # Nobody can hold back nodes that are on their way, and NodeClaims are applied together.
    may_wait = not (goal.incoming or state.objects.of(NodePool))
    found = _in_steps(trials, goal, demand, plans, tell) if may_wait and not is_final else None
    if found and (limits.excess(found.steps.plan) or not steps_pay(found.steps, at_once)):
        found = None
    simulation = trials.run(state, found.steps.as_steps() if found else goal.with_plan(at_once))
    if simulation.placements.keys() != demand.class_of.keys() or not only_binds(simulation):
        return None
    goal.pending = set(demand.class_of)
    trial = Trial(found.steps.plan if found else at_once, simulation, goal.shortfall(simulation))
    orders = found.orders if found else 1
    proof = Proof(
        trial, orders, 0, trial, certain=orders == 1, steps=found.steps if found else None
    )
    tell(trial.plan, in_steps=bool(found))
    return Argued(argument, at_once, proof, found.is_final if found else is_final)


def steps_pay(steps: TwoSteps, at_once: NodeCounts, share: float = 1) -> bool:
    """Whether they save more than a node costs, against that share of the other plan's cost."""
    saving = round(share * cost(at_once) - cost(steps.plan), 6)
    return saving > max(offer.price for offer in steps.plan)


def _in_steps(
    trials: Trials, goal: Goal, demand: Demand, plans: ArguedPlans, tell: Found
) -> _InSteps | None:
    """The pods that have room get it before any node comes. Ties decide which pods those are."""
    backlog = demand.counts_of(trials.backlog.unschedulable)
    if not (steps := plans.in_two_steps([backlog])):
        return None
    if not steps_pay(steps, plans.on_new_nodes([backlog]) or NodeCounts()):
        return None
    if _would_preempt(trials):
        return None
    is_final = cost(steps.plan) <= LowerBounds(demand, backlog, existing=False).least_cost
    if not (placed := len(trials.backlog.placements)):
        return _InSteps(steps, 1, is_final)
    tell(steps.plan, in_steps=True, held=False)
    orders = min(max(_MAX_ATTEMPTS_ON_TIES // placed, _MIN_ORDERS_OF_TIES), MAX_ORDERS)
    backlogs = [backlog]
    for order in range(1, orders):
        trials.report(order, orders)
        left = goal.left_without_nodes(demand.class_of.keys(), (trials.seed + order) % 2**63)
        backlogs.append(demand.counts_of(left))
    steps = plans.in_two_steps(backlogs)
    return _InSteps(steps, orders, is_final) if steps else None


def _would_preempt(trials: Trials) -> bool:
    """A pod that waits for its step would then not wait, but take another pod's place."""
    state = trials.state
    if not state.pods.any_below(max(pod.priority for pod in state.waiting.values())):
        return False
    return bool(trials.run(state, (), preempting=True).evictions)
