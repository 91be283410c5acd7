"""The cheapest set of new nodes that we can find for the Pending pods."""

from collections import Counter
from typing import Any

from scheduler_core.analysis.capacity.offers import (
    SIZE_FORMULA,
    NodesQuestion,
    Offer,
    offers_for,
)
from scheduler_core.analysis.capacity.packing import Plan, Showroom, Sort, likeness
from scheduler_core.analysis.capacity.search import Search, cost, in_order, steps_of
from scheduler_core.analysis.capacity.trials import Group, Trials, causes, grouped, only_doubt
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.explain.rejections import NodeBlocker, blockers_of
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.measures import Data
from scheduler_core.simulate.scenario import Scenario, to_document
from scheduler_core.simulate.simulation import Simulation

_WORTH_A_NOTE = 0.9
_CUT_SHORT = "The search for savings stopped at its limit: a cheaper plan may well exist."


class Purchase(Data, frozen=True):
    shape: str
    zone: str
    count: int
    price: float
    """Of one."""
    cost: float
    like: str
    """The node that it copies, unless it is a shape from a list."""


class Placed(Data, frozen=True):
    pod: str
    to: str
    new: bool
    """Whether the node is one of the plan's."""


class NodePlan(Data, frozen=True):
    verdict: str
    ok: bool
    nodes: list[Purchase]
    cost: float
    pricing: str
    """Where the prices come from."""
    offers: int
    simulations: int
    """How many kinds of node there were to choose from, and how many plans were simulated."""
    placements: list[Placed]
    unhelped: list[Group]
    scenario: dict[str, Any] | None
    notes: list[str]

    @property
    def doubtful(self) -> bool:
        return bool(only_doubt(self.unhelped))


def plan_nodes(trials: Trials, question: NodesQuestion) -> NodePlan:
    """Nothing is preempted. Raises InputError."""
    notes = list(trials.engine.warnings)
    offers = offers_for(trials.given, question, notes)
    plan, simulation, simulations = Plan(), trials.backlog, 1
    if simulation.unschedulable:
        showroom = Showroom(trials, trials.given, offers)
        offers = [offer for offer in offers if _can_start(showroom, offer, notes)]
        showroom.nodes = {offer: showroom.nodes[offer] for offer in offers}
        search = Search(trials, _sorts(trials, showroom), {o: showroom.free(o) for o in offers})
        plan, simulation = search.run()
        simulations = search.simulations
        notes += [*simulation.sandbox.notes, *[_CUT_SHORT] * search.cut_short]
        if search.packed_cost < _WORTH_A_NOTE * cost(plan):
            notes.append(
                f"Packed tightly, these pods would fit on nodes that cost "
                f"{money(search.packed_cost)}. The scheduler needs more, as it takes them in queue "
                "order and places each by its scores. A bin-packing config may come closer."
            )
    old = trials.given.nodes.row
    placements = [
        Placed(key, node, node not in old)
        for key, node in simulation.placements.items()
        if key in trials.given.waiting
    ]
    unhelped = _unhelped(trials, simulation, offers)
    anyway = sum(placed.pod in trials.backlog.placements for placed in placements)
    by_size = not (question.shapes or question.prices)
    return NodePlan(
        _verdict(plan, len(placements), anyway, unhelped, by_size),
        not unhelped,
        [
            Purchase(o.name, o.zone, n, o.price, cost(Plan({o: n})), o.node.like)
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
    """A price has no currency here. An hour of a small node costs less than a cent."""
    return f"{amount:,.6f}".rstrip("0").rstrip(".")


def _can_start(showroom: Showroom, offer: Offer, notes: list[str]) -> bool:
    if daemon := showroom.homeless_daemon(offer):
        blockers = blockers_of(showroom.decide(daemon), showroom.row(offer))
        notes.append(
            f"{offer.name} is not considered, as it cannot take the DaemonSet "
            f"{daemon.namespace}/{workload_of(daemon)[1]}: {_in_words(blockers)}."
        )
    return daemon is None


def _sorts(trials: Trials, showroom: Showroom) -> dict[str, Sort]:
    known: dict[bytes, Sort] = {}
    sorts = {}
    for key, pod in trials.given.waiting.items():
        if (alike := likeness(pod)) not in known:
            known[alike] = showroom.sort_of(pod)
        sorts[key] = known[alike]
    return sorts


def _unhelped(trials: Trials, simulation: Simulation, offers: list[Offer]) -> list[Group]:
    if not simulation.unschedulable:
        return []
    showroom, known = Showroom(trials, simulation.state, offers), dict[bytes, str]()
    troubles = []
    for pod, cause in causes(simulation, simulation.unschedulable):
        if (alike := likeness(pod)) not in known:
            known[alike] = _why_no_help(showroom, pod) or cause
        troubles.append((pod, known[alike]))
    return grouped(troubles)


def _why_no_help(showroom: Showroom, pod: Pod) -> str:
    """What the nearest new node has against the pod. Empty if nodes are not the point."""
    if pod.scheduler_name not in showroom.sandbox.engine.profiles or not showroom.nodes:
        return ""
    if pod.is_daemon:
        return "a DaemonSet's pod can only run on its own node"
    decision = showroom.decide(pod)
    if decision.blockers and decision.blockers[0].stage in ("PreEnqueue", "PreFilter", "Error"):
        return Explanation(decision, ExplanationContext("simulated")).cause
    against = {offer: blockers_of(decision, showroom.row(offer)) for offer in showroom.nodes}
    tally = Counter(blocker.caption for blockers in against.values() for blocker in blockers)
    everywhere = {caption for caption, offers in tally.items() if offers == len(against)}

    def distance(offer: Offer) -> tuple[bool, int, float]:
        """The pod's author meant it for the nodes that it selects, whatever is wrong with them."""
        unwanted = any(blocker.plugin == "NodeAffinity" for blocker in against[offer])
        return unwanted, len(against[offer]), -offer.price

    nearest = min(against, key=distance)
    if not against[nearest]:
        return f"a new {nearest} would take it, but no plan that was tried gets it a place"
    if shared := [blocker for blocker in against[nearest] if blocker.caption in everywhere]:
        return f"on every new node: {shared[0].caption}"
    return f"on a new {nearest}, which comes nearest: {_in_words(against[nearest])}"


def _in_words(blockers: list[NodeBlocker]) -> str:
    return listed((blocker.caption for blocker in blockers), 2)


def _verdict(plan: Plan, placed: int, anyway: int, unhelped: list[Group], by_size: bool) -> str:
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
        return f"{room} new node would help {'the rest' if placed else _named(unhelped, left)}."
    price = f"{money(cost(plan))}{' size units' if by_size else ''}"
    rest = f" The plan does not help {_named(unhelped, left)}." if left else ""
    if doubt := only_doubt(unhelped):
        rest = f" {doubt}"
    if 0 < anyway < placed:
        pods += f", of which {anyway:,} {'has' if anyway == 1 else 'have'} room already"
    return (
        f"Add {counted(plan.total(), 'node')}, at a cost of {price}, to place {pods}. "
        f"That is the cheapest plan found, not a proven optimum.{rest}"
    )


def _named(groups: list[Group], pods: int) -> str:
    if len(groups) == 1:
        return groups[0].members
    return f"{counted(pods, 'pod')}, of {listed(dict.fromkeys(g.name for g in groups), 2)}"
