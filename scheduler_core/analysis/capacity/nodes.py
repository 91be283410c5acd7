"""Plans the cheapest set of new nodes that it can find for the Pending pods, or a scenario."""

import dataclasses
from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from scheduler_core.analysis.autoscaler_events import last_words
from scheduler_core.analysis.capacity import node_plan_wording as wording
from scheduler_core.analysis.capacity.answer import concluded, scenario_result
from scheduler_core.analysis.capacity.goal import Goal
from scheduler_core.analysis.capacity.market import Market
from scheduler_core.analysis.capacity.node_claims import node_claims
from scheduler_core.analysis.capacity.node_plan import NodePlan, Placed, Purchase
from scheduler_core.analysis.capacity.offers import NodeOffer, NodesQuestion
from scheduler_core.analysis.capacity.packing import NodeCounts, cost, in_order
from scheduler_core.analysis.capacity.proof import Proof, Trial
from scheduler_core.analysis.capacity.refusals import refused_workloads
from scheduler_core.analysis.capacity.savings import Rank, rank
from scheduler_core.analysis.capacity.search import NodePlanSearch
from scheduler_core.analysis.capacity.trials import Trials, unjudged_among
from scheduler_core.analysis.capacity.unhelped import LeftOver, left_over
from scheduler_core.controllers.autoscalers import has_autoscaler, scale_up
from scheduler_core.controllers.autoscalers.common.liveness import why_not_running
from scheduler_core.controllers.autoscalers.common.plan import Incoming, Launch
from scheduler_core.model.node import ARCHITECTURE
from scheduler_core.model.text import counted, listed, money
from scheduler_core.simulate.autoscaled import launches_in
from scheduler_core.simulate.autoscaling import MAY_NEVER_START, pool_kind, stuck_pools
from scheduler_core.simulate.launches import (
    IncomingNode,
    LaunchedNode,
    fates_of,
    of_usable_pools,
    refusal_clause,
)
from scheduler_core.simulate.outcome import Orders, Unjudged
from scheduler_core.simulate.rehearsal import Rehearsal
from scheduler_core.simulate.scenario import Scenario, to_document
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.steps import describe
from scheduler_core.state import Put

_PACKED_COST_NOTE_RATIO = 0.9
_CUT_SHORT = "The search for savings stopped at its limit: a cheaper plan may well exist."


def plan_nodes(trials: Trials, question: NodesQuestion) -> NodePlan:
    """Raises InputError."""
    return _Planner(trials, question).answer()


class _Planner:
    def __init__(self, trials: Trials, question: NodesQuestion) -> None:
        self._trials, self._question, self._notes = trials, question, trials.warnings()
        self._incoming: list[Incoming] = []
        if has_autoscaler(trials.state) and not trials.scenario.no_autoscaling:
            self._incoming = scale_up(trials.sandbox(trials.state), ()).incoming
        self._coming = {each.new.node.name for each in self._incoming if not each.stuck}
        self._goal = goal = Goal(trials, incoming=bool(self._coming))
        alone = goal.with_plan(NodeCounts())
        self._base = base = goal.simulate(trials.state, NodeCounts()) if alone else trials.backlog
        self._unplanned: Rehearsal | None = None
        """What happens if it is all left to the autoscalers."""
        if has_autoscaler(base.state) and (goal.steps or base.unschedulable):
            self._unplanned = trials.rehearse(replace(trials.scenario, no_autoscaling=False))
        decided = self._unplanned.simulation.sandbox.scale_ups if self._unplanned else []
        self._launches: list[Launch] = [new for each in decided for new in each.launches]
        self._market = Market(trials, question, base, self._launches)
        self._best_told: Rank = inf, inf

    def answer(self) -> NodePlan:
        trials, goal, market = self._trials, self._goal, self._market
        proof, simulations = self._search()
        plan, simulation = proof.worst.plan, proof.worst.simulation
        stuck = goal.unmet(simulation) if goal.steps else list(simulation.unschedulable)
        left = left_over(
            trials, simulation, stuck, market.offers, by_pools=not self._question.shapes
        )
        name = "Add the planned nodes" + ", then take the steps" * bool(goal.steps)
        stopped = trials.scenario.no_autoscaling or has_autoscaler(self._base.state)
        steps = proof.steps.as_steps() if proof.steps else goal.with_plan(plan)
        whole = replace(trials.scenario, name=name, steps=steps, no_autoscaling=stopped)
        purchases = self._purchases(plan)
        if proof.steps:
            purchases = [
                p for n, part in enumerate(proof.steps, 1) for p in self._purchases(part, n)
            ]
        claims = plan and node_claims(plan, trials.state, simulation.state, market.limits)
        unknown = (
            Unjudged(f"{n.group.namespace}/{n.group.workload}", n.group.cause) for n in left.needed
        )
        answer = NodePlan(
            "",
            not left.pods,
            purchases,
            round(sum(each.cost or 0 for each in purchases), 6),
            market.pricing,
            len(market.offers),
            simulations,
            list(self._placements(simulation)),
            left.unhelped,
            to_document(whole) if plan else None,
            Orders(proof.tried, proof.failed),
            left.needed,
            market.limits.to_raise(plan),
            [IncomingNode.of(each, simulation.sandbox) for each in self._incoming],
            node_claims=claims or None,
            certain=proof.certain,
            doubtful=bool(left.pods and not left.unhelped),
            not_judged=[*unknown, *unjudged_among(left.doubted)],
            notes=list(dict.fromkeys([*self._notes, *market.notes, *self._notes_on(plan)])),
        )
        if goal.steps:
            return self._for_scenario(answer, left, plan, whole)
        anyway = sum(each.pod in trials.backlog.placements for each in answer.placements)
        purchase = wording.purchase_phrase(answer, by_size=market.by_size)
        verdict = wording.for_pending_pods(answer, left, purchase, anyway)
        answer = self._with_autoscalers(
            answer, wording.sentences(verdict, self._refused(simulation))
        )
        return concluded(answer, [*trials.doubts(simulation), *self._doubts(plan)])

    def _search(self) -> tuple[Proof, int]:
        """Also how many simulations it took."""
        trials, goal, base = self._trials, self._goal, self._base
        if not (goal.steps or trials.state.waiting):
            unaided = Trial(NodeCounts(), base, goal.shortfall(base))
            return Proof(unaided, 1, 0, unaided), 1
        state = base.state if goal.steps else goal.with_incoming(trials.state)
        unmet = map(base.pod, goal.unmet(base))
        templates = self._market.try_out(state, (p for p in unmet if p.key in base.state.waiting))
        search = NodePlanSearch(trials, goal, self._market, templates, self._found)
        proof = search.run(base)
        self._notes += [*proof.plain.simulation.sandbox.notes, *[_CUT_SHORT] * search.cut_short]
        self._notes += self._alternatives(proof, search)
        return proof, search.prover.simulations

    def _found(self, plan: NodeCounts, *, in_steps: bool = False, held: bool = True) -> None:
        found = rank(plan, self._market.limits)
        if not plan or (found >= self._best_told if held else self._best_told < (inf, inf)):
            return
        adds = (
            self._phrase(plan) + " in two steps" * in_steps + " with higher limits" * bool(found[0])
        )
        if held:
            self._best_told = found
            self._trials.so_far(f"Adding {adds} works in the orders tried.")
        else:
            self._trials.so_far(f"A first plan adds {adds}. Other orders of events may need more.")

    def _phrase(self, plan: NodeCounts) -> str:
        nodes = counted(plan.total(), "node")
        if any(offer.quoted is None for offer in plan):
            return nodes
        return f"{nodes} at a cost of {money(cost(plan))}{' size units' * self._market.by_size}"

    def _alternatives(self, proof: Proof, search: NodePlanSearch) -> Iterator[str]:
        """What the operator could do instead, at another price or another risk."""
        plan, gamble = proof.plain.plan, search.prover.gamble
        if proof.steps and search.argued:
            at_once = self._phrase(search.argued.at_once)
            yield f"Without steps, {at_once} are sure to do, whichever of them join first."
        packed = search.packed_cost
        if gamble and rank(gamble.plan, self._market.limits) < rank(plan, self._market.limits):
            rows = self._purchases(gamble.plan)
            yield wording.of_gamble(self._phrase(gamble.plan), rows, gamble.stranded)
            packed = packed if packed < cost(gamble.plan) else 0
        yield from self._why_dearer(proof.plain, packed)

    def _for_scenario(
        self, answer: NodePlan, left: LeftOver, plan: NodeCounts, whole: Scenario
    ) -> NodePlan:
        """The verdict is that of the plan and the scenario together, as a what-if."""
        rehearsal = self._trials.rehearse(whole)
        after = replace(scenario_result(whole, rehearsal), steps=describe(self._trials.scenario))
        chance = rehearsal.outcome.orders
        # The scenario fails without the unknown node, and may well pass with it.
        open_ended = bool(left.needed and not left.unhelped and not self._fails_unplanned())
        answer = replace(
            answer,
            ok=not (after.fails or left.unhelped or left.needed),
            doubtful=open_ended,
            not_judged=answer.not_judged[: len(left.needed)],
        )
        purchase = wording.purchase_phrase(answer, by_size=self._market.by_size)
        verdict = wording.for_scenario(answer, left, purchase, rehearsal, after.verdict)
        answer = replace(answer, orders=chance) if chance.failed else answer
        answer = self._with_autoscalers(answer, verdict)
        return replace(concluded(answer, [*after.not_judged, *self._doubts(plan)]), after=after)

    def _fails_unplanned(self) -> bool:
        return self._unplanned is None or self._unplanned.outcome.fails

    def _with_autoscalers(self, answer: NodePlan, verdict: str) -> NodePlan:
        """Adds what they would do without the plan."""
        if not (answer.nodes and self._unplanned) or self._trials.scenario.no_autoscaling:
            return replace(answer, verdict=verdict)
        simulation = self._unplanned.simulation
        fates = fates_of(simulation.sandbox)
        missed = [each.pod for each in answer.placements if each.pod in simulation.unschedulable]
        enough = not (missed or (self._goal.steps and self._fails_unplanned()))
        launches = [LaunchedNode.of(each, simulation.sandbox) for each in self._launches]
        answer = replace(answer, by_itself=enough and bool(launches), launches=launches)
        obstacles = next((fates[key].obstacles for key in missed if key in fates), ())
        # Where it turns on an instance type that is not known, nothing can be said.
        if any(each.kind == "unknown" for each in obstacles):
            return replace(answer, verdict=verdict)
        told = wording.of_autoscalers(
            answer, refusal_clause(of_usable_pools(obstacles) or obstacles)
        )
        full = {each.pool for each in obstacles if each.kind == "limit"}
        cheaper = "" if answer.limits else self._without_limits(answer, full, missed)
        return replace(answer, verdict=wording.sentences(verdict, told, cheaper))

    def _without_limits(self, answer: NodePlan, full: set[str], missed: list[str]) -> str:
        """A plan goes round a NodePool's limit at any cost, so this says what the limit costs."""
        pools = [obj for name, obj in self._market.pools.items() if name in full]
        if not pools or self._market.by_size or self._question.prices or self._question.shapes:
            return ""
        state = self._trials.state.fork()
        for pool in pools:
            state.apply(Put(replace(pool, spec=replace(pool.spec, limits={}))))
        free = dataclasses.replace(self._trials, state=state).rehearse(self._trials.scenario)
        nodes = launches_in(free.simulation.sandbox)
        enough = free.outcome.ok or not self._goal.steps
        if not enough or any(key in free.simulation.unschedulable for key in missed):
            return ""
        return wording.of_higher_limits(answer, [pool.name for pool in pools], nodes)

    def _purchases(self, plan: NodeCounts, step: int = 0) -> list[Purchase]:
        return [replace(self._purchase(*each), step=step) for each in in_order(plan)]

    def _purchase(self, offer: NodeOffer, count: int) -> Purchase:
        price, market = offer.quoted, self._market
        return Purchase(
            offer.name,
            offer.zone,
            count,
            price,
            None if price is None else round(price * count, 6),
            offer.node.like if offer.node.inherit else "",
            market.capacity_type(offer),
            market.traits(offer),
            *offer.pool or (),
        )

    def _placements(self, simulation: Simulation) -> Iterator[Placed]:
        state = self._trials.state
        for key, node in simulation.placements.items():
            if (key in state.waiting) != bool(self._goal.steps):
                coming = node in self._coming
                yield Placed(key, node, not (coming or node in state.nodes.row), coming)

    def _notes_on(self, plan: NodeCounts) -> Iterator[str]:
        yield from (offer.caveat for offer, _ in in_order(plan) if offer.caveat)
        used = {node.metadata.labels.get(ARCHITECTURE) for node in self._trials.state.nodes.objects}
        bought = {
            offer.example.metadata.labels.get(ARCHITECTURE, "") for offer in plan if offer.pool
        }
        for new in sorted(bought - used - {""}) if any(used) else ():
            yield f"The plan has the cluster's first {new} node. Check that the images run there."
        state = self._trials.state
        if plan and not has_autoscaler(state):
            words = (said for pod in state.waiting.values() for said in last_words(state, pod))
            for said in (each for each in words if each.limit and each.is_recent(self._trials.now)):
                yield (
                    f"{said.autoscaler} says that {said.limit}. The input does not show the "
                    "limits, so the plan may need one to be raised."
                )
        for each in self._incoming:
            if each.stuck:
                yield f"The node {each.name} is not counted, since it is stuck: {each.stuck}."

    def _why_dearer(self, trial: Trial, packed: float) -> Iterator[str]:
        plan = trial.plan
        theirs, unit = self._market.start, " size units" * self._market.by_size
        if any(offer.quoted is None for offer in (*plan, *theirs)):
            return
        whole = theirs.total() == len(self._launches) and not self._fails_unplanned()
        missed = self._unplanned.simulation.unschedulable if self._unplanned else ()
        whole = whole and trial.simulation.placements.keys().isdisjoint(missed)
        if theirs and whole and cost(theirs) < cost(plan):
            yield (
                f"The autoscaler's {counted(theirs.total(), 'node')} would cost less, "
                f"{money(cost(theirs))}{unit}. It can launch more if the scheduler puts pods on "
                "other nodes than it meant. The plan has to hold without that."
            )
        elif 0 < packed < _PACKED_COST_NOTE_RATIO * cost(plan):
            yield (
                f"Packed tightly, these pods would fit on nodes that cost {money(packed)}. The "
                "scheduler needs more, as it takes them in queue order and places each by its "
                "scores. A bin-packing config may come closer."
            )

    def _doubts(self, plan: NodeCounts) -> Iterator[Unjudged]:
        stuck = stuck_pools(self._incoming, self._base.sandbox.closed_zones)
        for offer, _ in in_order(plan):
            if not offer.pool:
                continue
            kind, why = pool_kind(offer.pool.autoscaler), offer.doubt
            if stopped := why_not_running(self._base.sandbox, offer.pool.autoscaler):
                why = f"{MAY_NEVER_START}: {stopped}"
            if not why and offer.pool.name in stuck:
                why = f"{MAY_NEVER_START}: {stuck[offer.pool.name]}"
            if why and not self._trials.accepts(kind):
                yield Unjudged(f"{kind}/{offer.pool.name}", why)

    def _refused(self, simulation: Simulation) -> str:
        refused = list(refused_workloads(self._trials.sandbox(simulation.state)))
        if not refused:
            return ""
        names = listed(f"{key.namespace}/{key.name}" for key, _ in refused)
        return f"No node is planned for the missing replicas of {names}: {refused[0][1]}."
