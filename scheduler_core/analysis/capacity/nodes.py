"""Plans the cheapest set of new nodes that it can find for the Pending pods."""

from collections import Counter
from typing import Any

from scheduler_core.analysis.capacity.offers import (
    SIZE_FORMULA,
    NodeOffer,
    NodesQuestion,
    offers_for,
)
from scheduler_core.analysis.capacity.packing import (
    NodeCounts,
    PodClass,
    TemplateNodes,
    equivalence_key,
)
from scheduler_core.analysis.capacity.search import NodePlanSearch, cost, in_order, steps_of
from scheduler_core.analysis.capacity.trials import StuckPods, Trials, causes, grouped, only_doubt
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.explain.rejections import NodeBlocker, blockers_of
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.scenario import Scenario, to_document
from scheduler_core.simulate.simulation import Simulation

_PACKED_COST_NOTE_RATIO = 0.9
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
    """A Pending pod, and the node that it gets under the plan."""

    pod: str
    to: str
    new: bool
    """Whether the node is one of the plan's."""


class NodePlan(ResultStruct, frozen=True):
    """The nodes to add, and which Pending pods they help."""

    verdict: str
    ok: bool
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
    notes: list[str]

    @property
    def doubtful(self) -> bool:
        return bool(only_doubt(self.unhelped))


def plan_nodes(trials: Trials, question: NodesQuestion) -> NodePlan:
    """Nothing is preempted. Raises InputError."""
    notes = list(trials.engine.warnings)
    offers = offers_for(trials.state, question, notes)
    plan, simulation, simulations = NodeCounts(), trials.backlog, 1
    if simulation.unschedulable:
        templates = TemplateNodes(trials, trials.state, offers)
        offers = [offer for offer in offers if _can_start(templates, offer, notes)]
        templates.nodes = {offer: templates.nodes[offer] for offer in offers}
        search = NodePlanSearch(
            trials, _classes(trials, templates), {o: templates.free(o) for o in offers}
        )
        plan, simulation = search.run()
        simulations = search.simulations
        notes += [*simulation.sandbox.notes, *[_CUT_SHORT] * search.cut_short]
        if search.packed_cost < _PACKED_COST_NOTE_RATIO * cost(plan):
            notes.append(
                f"Packed tightly, these pods would fit on nodes that cost "
                f"{money(search.packed_cost)}. The scheduler needs more, as it takes them in queue "
                "order and places each by its scores. A bin-packing config may come closer."
            )
    old = trials.state.nodes.row
    placements = [
        Placed(key, node, node not in old)
        for key, node in simulation.placements.items()
        if key in trials.state.waiting
    ]
    unhelped = _unhelped(trials, simulation, offers)
    anyway = sum(placed.pod in trials.backlog.placements for placed in placements)
    by_size = not (question.shapes or question.prices)
    return NodePlan(
        _verdict(plan, len(placements), anyway, unhelped, by_size),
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
        to_document(Scenario("Add the planned nodes", steps_of(plan))) if plan else None,
        list(dict.fromkeys(notes)),
    )


def money(amount: float) -> str:
    """Formats a price, with no currency. An hour of a small node can cost less than a cent."""
    return f"{amount:,.6f}".rstrip("0").rstrip(".")


def _can_start(templates: TemplateNodes, offer: NodeOffer, notes: list[str]) -> bool:
    if daemon := templates.unschedulable_daemon(offer):
        blockers = blockers_of(templates.decide(daemon), templates.row(offer))
        notes.append(
            f"{offer.name} is not considered, as it cannot take the DaemonSet "
            f"{daemon.namespace}/{workload_of(daemon)[1]}: {_blockers_text(blockers)}."
        )
    return daemon is None


def _classes(trials: Trials, templates: TemplateNodes) -> dict[str, PodClass]:
    known: dict[bytes, PodClass] = {}
    classes = {}
    for key, pod in trials.state.waiting.items():
        if (class_key := equivalence_key(pod)) not in known:
            known[class_key] = templates.class_of(pod)
        classes[key] = known[class_key]
    return classes


def _unhelped(trials: Trials, simulation: Simulation, offers: list[NodeOffer]) -> list[StuckPods]:
    if not simulation.unschedulable:
        return []
    templates, known = TemplateNodes(trials, simulation.state, offers), dict[bytes, str]()
    troubles = []
    for pod, cause in causes(simulation, simulation.unschedulable):
        if (class_key := equivalence_key(pod)) not in known:
            known[class_key] = _why_no_help(templates, pod) or cause
        troubles.append((pod, known[class_key]))
    return grouped(troubles)


def _why_no_help(templates: TemplateNodes, pod: Pod) -> str:
    """Why the closest matching new node rejects the pod. Empty if nodes are not the problem."""
    if pod.scheduler_name not in templates.sandbox.engine.profiles or not templates.nodes:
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


def _verdict(
    plan: NodeCounts, placed: int, anyway: int, unhelped: list[StuckPods], by_size: bool
) -> str:
    left = sum(len(group.pods) for group in unhelped)
    if not placed + left:
        return "No pod is Pending, so no node is needed."
    pods = counted(placed + left, "Pending pod")
    if left:
        pods = f"{placed:,} of {pods}"
    elif placed > 1:
        pods = f"all {pods}"
    if not plan:
        if not left:
            return f"No node is needed: there is room already for {pods}."
        if doubt := only_doubt(unhelped):
            return f"There is room already for {pods}. {doubt}" if placed else doubt
        room = f"There is room already for {pods}, and no" if placed else "No"
        return (
            f"{room} new node would help {'the rest' if placed else _groups_text(unhelped, left)}."
        )
    price = f"{money(cost(plan))}{' size units' if by_size else ''}"
    rest = f" The plan does not help {_groups_text(unhelped, left)}." if left else ""
    if doubt := only_doubt(unhelped):
        rest = f" {doubt}"
    if 0 < anyway < placed:
        pods += f", of which {anyway:,} {'has' if anyway == 1 else 'have'} room already"
    return (
        f"Add {counted(plan.total(), 'node')}, at a cost of {price}, to place {pods}. "
        f"That is the cheapest plan found, not a proven optimum.{rest}"
    )


def _groups_text(groups: list[StuckPods], pods: int) -> str:
    if len(groups) == 1:
        return groups[0].members
    return f"{counted(pods, 'pod')}, of {listed(dict.fromkeys(g.name for g in groups), 2)}"
