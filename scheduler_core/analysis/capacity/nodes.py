"""Plans the cheapest set of new nodes that it can find for the Pending pods, or a scenario."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from scheduler_core.analysis.capacity.answer import (
    Answer,
    concluded,
    scenario_result,
)
from scheduler_core.analysis.capacity.goal import Goal
from scheduler_core.analysis.capacity.offers import (
    NodeOffer,
    NodesQuestion,
    offers_for,
)
from scheduler_core.analysis.capacity.packing import (
    NodeCounts,
    cost,
    in_order,
    templates_of,
)
from scheduler_core.analysis.capacity.refusals import refused_workloads
from scheduler_core.analysis.capacity.search import NodePlanSearch, Proof, Trial
from scheduler_core.analysis.capacity.trials import (
    StuckPods,
    Trials,
    causes,
    grouped,
    only_doubt,
    unjudged_among,
)
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.explain.rejections import NodeBlocker, blockers_of
from scheduler_core.model.instance_types import SIZE_FORMULA
from scheduler_core.model.node import ZONE, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.text import counted, listed, money
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.node_steps import as_nodes
from scheduler_core.simulate.outcome import Orders
from scheduler_core.simulate.packing import TemplateNodes
from scheduler_core.simulate.scenario import Scenario, to_document
from scheduler_core.simulate.simulation import Simulation, left_to_its_scheduler
from scheduler_core.simulate.steps import describe

_PACKED_COST_NOTE_RATIO = 0.9
_CHEAPEST = "That is the cheapest plan found, not a proven optimum."
_NO_HELP = "No new node would make the scenario pass."
_NOT_SOUGHT = "The scenario fails, but nodes are sought only for pods that it leaves without one."
_NOT_NEEDED = "No node is needed: the cluster has room for the scenario."
_CUT_SHORT = "The search for savings stopped at its limit: a cheaper plan may well exist."


class Purchase(ResultStruct, frozen=True):
    """Nodes of one shape to add in one zone."""

    shape: str
    zone: str
    count: int
    price: float
    """Of one node."""
    cost: float
    like: str
    """The node that it copies, unless it is a shape from a list."""


class Placed(ResultStruct, frozen=True):
    """A pod that needs a node, and the node that it gets under the plan."""

    pod: str
    to: str
    new: bool
    """Whether the node is one of the plan's."""


class NodePlan(Answer, frozen=True):
    """The nodes to add, and which pods they help."""

    nodes: list[Purchase]
    cost: float
    pricing: str
    """Where the prices come from."""
    offers: int
    """How many kinds of node there were to choose from."""
    simulations: int
    """How many plans were simulated."""
    placements: list[Placed]
    unhelped: list[StuckPods]
    scenario: dict[str, Any] | None
    orders: Orders = Orders()


def plan_nodes(trials: Trials, question: NodesQuestion) -> NodePlan:
    """Raises InputError."""
    notes, goal = trials.warnings(), Goal(trials)
    base = goal.simulate(trials.state, NodeCounts()) if goal.steps else trials.backlog
    offers = offers_for(trials.state, question, notes, base.sandbox.created.values())
    offers = _outside_lost_zones(offers, trials.scenario, base, notes)
    unaided = Trial(NodeCounts(), base, goal.shortfall(base))
    proof, simulations = Proof(unaided, 1, 0, unaided), 1
    if goal.steps or trials.state.waiting:
        templates = templates_of(trials, base.state if goal.steps else trials.state, offers)
        offers = [offer for offer in offers if _can_start(templates, offer, notes)]
        templates.nodes = {offer: templates.nodes[offer] for offer in offers}
        search = NodePlanSearch(trials, goal, templates)
        proof, simulations = search.run(base), search.simulations
        notes += [*proof.plain.simulation.sandbox.notes, *_search_notes(search, proof.plain.plan)]
    plan, simulation = proof.worst.plan, proof.worst.simulation
    placements = [
        Placed(key, node, node not in trials.state.nodes.row)
        for key, node in simulation.placements.items()
        if (key not in trials.state.waiting if goal.steps else key in trials.state.waiting)
    ]
    stuck = goal.unmet(simulation) if goal.steps else list(simulation.unschedulable)
    unhelped = _unhelped(trials, simulation, stuck, offers)
    by_size = not (question.shapes or question.prices)
    purchase = f"Add {counted(plan.total(), 'node')}, at a cost of {money(cost(plan))}"
    purchase = (purchase + " size units" * by_size) if plan else ""
    name = "Add the planned nodes" + ", then take the steps" * bool(goal.steps)
    whole = replace(trials.scenario, name=name, steps=goal.with_plan(plan))
    answer = NodePlan(
        "",
        not unhelped,
        [
            Purchase(o.name, o.zone, n, o.price, cost(NodeCounts({o: n})), o.node.like)
            for o, n in in_order(plan)
        ],
        cost(plan),
        f"by size: {SIZE_FORMULA}" if by_size else "as given",
        len(offers),
        simulations,
        placements,
        unhelped,
        to_document(whole) if plan else None,
        Orders(proof.tried, proof.failed),
        doubtful=bool(only_doubt(unhelped)),
        not_judged=unjudged_among(unhelped),
        notes=list(dict.fromkeys(notes)),
    )
    if goal.steps:
        return _for_scenario(trials, answer, whole, purchase)
    verdict = _verdict(trials, answer, purchase) + _of_chance(answer.orders)
    verdict += _of_refused(trials, simulation)
    return concluded(replace(answer, verdict=verdict), trials.doubts(simulation))


def _for_scenario(trials: Trials, answer: NodePlan, whole: Scenario, purchase: str) -> NodePlan:
    """The verdict is that of the plan and the scenario together, rehearsed as any what-if is."""
    rehearsal = trials.rehearse(whole)
    after = replace(scenario_result(whole, rehearsal), steps=describe(trials.scenario))
    why, chance = after.verdict, rehearsal.outcome.orders
    if after.fails:
        unbought = _NO_HELP if rehearsal.outcome.steps_fail else _NOT_SOUGHT
        verdict = f"{purchase}, but the scenario still fails." if purchase else unbought
        verdict += f" {why}"
        if answer.unhelped and (group := answer.unhelped[0]).cause not in why:
            verdict += f" Nodes do not help {group.members}: {group.cause}."
    elif answer.unhelped and not answer.doubtful:
        group = answer.unhelped[0]
        verdict = f"{purchase}. The plan does not" if purchase else "No new node would"
        verdict += f" help {group.members}: {group.cause}.{_of_chance(answer.orders)}"
    else:
        verdict = f"{purchase}, before the scenario. {_CHEAPEST}" if purchase else _NOT_NEEDED
    orders = chance if chance.failed else answer.orders
    answer = replace(
        answer,
        verdict=verdict,
        ok=not after.fails and (answer.ok or answer.doubtful),
        doubtful=False,
        not_judged=[],
        orders=orders,
    )
    return replace(concluded(answer, after.not_judged), after=after)


def _outside_lost_zones(
    offers: list[NodeOffer], scenario: Scenario, after: Simulation, notes: list[str]
) -> list[NodeOffer]:
    """A zone is lost if all its nodes die, or if they are all taken away by the zone's name."""
    named = any(map(_names_a_zone, (step.action for step in scenario.steps)))
    sandbox, now = after.sandbox, after.state.objects.of(Node)
    lost, kept = set[str](), {""}
    for node in sandbox.before.nodes.objects:
        dead = node.name in now and not now[node.name].ready
        (lost if node.name in sandbox.closed_nodes and (dead or named) else kept).add(node.zone)
    if lost := (lost - kept) & {offer.zone for offer in offers}:
        notes.append(f"No node is bought in {listed(sorted(lost))}, which the scenario takes away.")
    return [offer for offer in offers if offer.zone not in lost]


def _names_a_zone(action: tuple[str, Any]) -> bool:
    name, selection = action
    if name not in ("drain", "cordon", "removeNodes"):
        return False
    return bool(as_nodes(selection).zone) or ZONE in as_nodes(selection).selector


def _search_notes(search: NodePlanSearch, plan: NodeCounts) -> Iterator[str]:
    if search.cut_short:
        yield _CUT_SHORT
    if 0 < search.packed_cost < _PACKED_COST_NOTE_RATIO * cost(plan):
        yield (
            f"Packed tightly, these pods would fit on nodes that cost "
            f"{money(search.packed_cost)}. The scheduler needs more, as it takes them in queue "
            "order and places each by its scores. A bin-packing config may come closer."
        )


def _of_chance(orders: Orders) -> str:
    if not orders.failed:
        return ""
    often = f"{orders.failed:,} of {orders.tried:,} orders of events"
    return f" That depends on chance: pods that could have a node had none in {often}."


def _of_refused(trials: Trials, simulation: Simulation) -> str:
    refused = list(refused_workloads(trials.sandbox(simulation.state)))
    if not refused:
        return ""
    names = listed(f"{key.namespace}/{key.name}" for key, _ in refused)
    return f" No node is planned for the missing replicas of {names}: {refused[0][1]}."


def _can_start(templates: TemplateNodes[NodeOffer], offer: NodeOffer, notes: list[str]) -> bool:
    if daemon := templates.unschedulable_daemon(offer):
        blockers = blockers_of(templates.decide(daemon), templates.row(offer))
        notes.append(
            f"{offer.name} is not considered, as it cannot take the DaemonSet "
            f"{daemon.namespace}/{workload_of(daemon)[1]}: {_blockers_text(blockers)}."
        )
    return daemon is None


def _unhelped(
    trials: Trials, simulation: Simulation, stuck: list[str], offers: list[NodeOffer]
) -> list[StuckPods]:
    if not stuck:
        return []
    templates, known = templates_of(trials, simulation.state, offers), dict[bytes, str]()
    troubles = []
    for pod, cause in causes(simulation, stuck):
        exists = simulation.state.waiting.get(pod.key) is pod
        if exists and (class_key := equivalence_key(pod)) not in known:
            known[class_key] = _why_no_help(templates, pod) or cause
        troubles.append((pod, known[class_key] if exists else cause))
    return grouped(troubles)


def _why_no_help(templates: TemplateNodes[NodeOffer], pod: Pod) -> str:
    """Why the closest matching new node rejects the pod. Empty if nodes are not the problem."""
    if not templates.sandbox.engine.has_profile(pod):
        return left_to_its_scheduler(pod, templates.sandbox)
    if not templates.nodes:
        return ""
    if pod.is_daemon:
        return "a DaemonSet's pod can only run on its own node"
    decision = templates.decide(pod)
    if decision.blockers and decision.blockers[0].stage in ("PreEnqueue", "PreFilter", "Error"):
        return Explanation(decision, ExplanationContext("simulated")).cause
    against = {offer: blockers_of(decision, templates.row(offer)) for offer in templates.nodes}
    tally = Counter(blocker.caption for blockers in against.values() for blocker in blockers)
    everywhere = {caption for caption, offers in tally.items() if offers == len(against)}

    def distance(offer: NodeOffer) -> tuple[bool, int, float]:
        """Nodes that the pod selects rank first, whatever else is wrong with them."""
        unwanted = any(blocker.plugin == "NodeAffinity" for blocker in against[offer])
        return unwanted, len(against[offer]), -offer.price

    nearest = min(against, key=distance)
    if not against[nearest]:
        return f"a new {nearest} would take it, but no plan that was tried gets it a place"
    if shared := [blocker for blocker in against[nearest] if blocker.caption in everywhere]:
        return f"on every new node: {shared[0].caption}"
    return f"on a new {nearest}, which comes nearest: {_blockers_text(against[nearest])}"


def _blockers_text(blockers: list[NodeBlocker]) -> str:
    return listed((blocker.caption for blocker in blockers), 2)


def _verdict(trials: Trials, answer: NodePlan, purchase: str) -> str:
    placed, unhelped = len(answer.placements), answer.unhelped
    anyway = sum(each.pod in trials.backlog.placements for each in answer.placements)
    left = sum(len(group.pods) for group in unhelped)
    if not placed + left:
        return "No pod is Pending, so no node is needed."
    pods = counted(placed + left, "Pending pod")
    if left:
        pods = f"{placed:,} of {pods}"
    elif placed > 1:
        pods = f"all {pods}"
    if not purchase:
        if not left:
            return f"No node is needed: there is room already for {pods}."
        if doubt := only_doubt(unhelped):
            return f"There is room already for {pods}. {doubt}" if placed else doubt
        room = f"There is room already for {pods}, and no" if placed else "No"
        return (
            f"{room} new node would help {'the rest' if placed else _groups_text(unhelped, left)}."
        )
    rest = f" The plan does not help {_groups_text(unhelped, left)}." if left else ""
    if doubt := only_doubt(unhelped):
        rest = f" {doubt}"
    if 0 < anyway < placed:
        pods += f", of which {anyway:,} {'has' if anyway == 1 else 'have'} room already"
    return f"{purchase}, to place {pods}. {_CHEAPEST}{rest}"


def _groups_text(groups: list[StuckPods], pods: int) -> str:
    if len(groups) == 1:
        return groups[0].members
    return f"{counted(pods, 'pod')}, of {listed(dict.fromkeys(g.name for g in groups), 2)}"
