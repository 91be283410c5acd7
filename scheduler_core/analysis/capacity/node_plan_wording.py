"""The verdict of a node plan."""

from scheduler_core.analysis.capacity.node_plan import NeededNode, NodePlan, Purchase
from scheduler_core.analysis.capacity.trials import StuckPods, only_doubt
from scheduler_core.analysis.capacity.unhelped import LeftOver
from scheduler_core.model.text import counted, listed, money
from scheduler_core.simulate.launches import LaunchedNode, nodes_phrase, total_price
from scheduler_core.simulate.outcome import Orders
from scheduler_core.simulate.rehearsal import Rehearsal

_CHEAPEST = "That is the cheapest plan found, not a proven optimum."
_NO_HELP = "No new node would make the scenario pass."
_NOT_SOUGHT = "The scenario fails, but nodes are sought only for pods that it leaves without one."
_NOT_NEEDED = "No node is needed: the cluster has room for the scenario."


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def purchase_phrase(plan: NodePlan, *, by_size: bool) -> str:
    """Empty if there is nothing to add."""
    total = sum(each.count for each in plan.nodes)
    unpriced = sum(each.count for each in plan.nodes if each.price is None)
    if not total:
        return ""
    nodes = f"Add {counted(total, 'node')}"
    if unpriced == total:
        return f"{nodes}, whose price is not known"
    rest = f" and that of {counted(unpriced, 'node')} without a price" * bool(unpriced)
    return f"{nodes}, at a cost of {money(plan.cost)}{' size units' * by_size}{rest}"


def for_pending_pods(plan: NodePlan, left: LeftOver, purchase: str, anyway: int) -> str:
    """`anyway` of the placed pods have room without any new node."""
    placed = len(plan.placements)
    if not placed + left.pods:
        return "No pod is Pending, so no node is needed."
    pods = counted(placed + left.pods, "Pending pod")
    if left.pods:
        pods = f"{placed:,} of {pods}"
    elif placed > 1:
        pods = f"all {pods}"
    unhelped = _groups_text(left.unhelped) if left.unhelped else ""
    open_ends = _of_needed(left.needed), only_doubt(left.doubted), _of_chance(plan.orders)
    if purchase:
        if 0 < anyway < placed:
            pods += f", of which {anyway:,} {'has' if anyway == 1 else 'have'} room already"
        rest = f"The plan does not help {unhelped}." if unhelped else ""
        lead = f"{purchase}, to place {pods}."
        terms = _of_steps(plan), _of_limits(plan), _of_incoming(plan)
        return sentences(lead, *terms, _CHEAPEST, rest, *open_ends)
    room = f"here is room already for {pods}"
    if coming := _awaited(plan):
        room = f"here is room for {pods} once {coming} come"
    if not left.pods:
        return sentences(f"No node is needed: t{room}.", *open_ends)
    if not unhelped:
        return sentences(f"T{room}." if placed else "", *open_ends)
    if placed:
        rest = unhelped if left.needed or left.doubted else "the rest"
        return sentences(f"T{room}, and no new node would help {rest}.", *open_ends)
    return sentences(f"No new node would help {unhelped}.", *open_ends)


def for_scenario(plan: NodePlan, left: LeftOver, purchase: str, proof: Rehearsal, why: str) -> str:
    """`proof` is of the plan and the scenario together, and `why` is its verdict."""
    terms = sentences(_of_limits(plan), _of_incoming(plan))
    if left.needed and not left.unhelped:
        lead = f"{purchase}, before the scenario." if purchase else ""
        return sentences(lead, terms, _of_needed(left.needed), "" if plan.doubtful else why)
    if proof.outcome.fails:
        unbought = _NO_HELP if proof.outcome.steps_fail else _NOT_SOUGHT
        lead = f"{purchase}, but the scenario still fails." if purchase else unbought
        if left.unhelped and (group := left.unhelped[0]).cause not in why:
            why += f" Nodes do not help {group.members}: {group.cause}."
        return sentences(lead, why, terms, _of_needed(left.needed))
    if left.unhelped:
        group = left.unhelped[0]
        lead = f"{purchase}. The plan does not" if purchase else "No new node would"
        return sentences(
            f"{lead} help {group.members}: {group.cause}.", _of_chance(plan.orders), terms
        )
    if purchase:
        return sentences(f"{purchase}, before the scenario.", terms, _CHEAPEST)
    return sentences(_NOT_NEEDED, terms)


def of_autoscalers(plan: NodePlan, refusal: str) -> str:
    """What they would do without the plan. `refusal` is why they would not, as a clause."""
    why = f": {refusal}" if refusal and not (plan.limits or plan.unhelped) else ""
    if not plan.launches:
        return f"The autoscaler will not launch a node by itself{why}."
    nodes = nodes_phrase(plan.launches)
    if plan.by_itself and (plan.needed or plan.unhelped):
        return f"The autoscaler would help the same pods as the plan by itself, with {nodes}."
    if plan.by_itself:
        return f"The autoscaler would do it by itself, with {nodes}."
    return f"By itself the autoscaler would launch {nodes}, which is not enough{why}."


def of_higher_limits(plan: NodePlan, pools: list[str], nodes: list[LaunchedNode]) -> str:
    """`nodes` are what is launched if those pools have no limits. Empty unless that is cheaper."""
    if (price := total_price(nodes)) is None or price >= plan.cost:
        return ""
    return f"Higher limits for {listed(pools)} would be cheaper: {nodes_phrase(nodes)}."


def of_gamble(price: str, rows: list[Purchase], stranded: list[str]) -> str:
    """A cheaper plan that works only in some orders."""
    nodes = (f"{p.count:,} {p.shape}{f' in {p.zone}' * bool(p.zone)}" for p in rows)
    return (
        f"With luck, {price} would do: {listed(nodes, 6)}. In another order of events, that left "
        f"{listed(stranded, 2)} without a node."
    )


def _of_steps(plan: NodePlan) -> str:
    if not plan.has_steps:
        return ""
    first, second = (sum(p.count for p in plan.nodes if p.step == step) for step in (1, 2))
    caveat = "Which pods take the free room can change the steps, so ask again once it is taken."
    return sentences(
        f"Add them in two steps: {first:,} first, and {second:,} more once those have their pods. "
        "If they come together, pods that could run elsewhere may take the nodes that others need.",
        "" if plan.certain else caveat,
    )


def _of_limits(plan: NodePlan) -> str:
    return f"First raise {listed(map(str, plan.limits), 6)}." if plan.limits else ""


def _awaited(plan: NodePlan) -> str:
    """`the 2 nodes that are on their way have`, if any pod needs them."""
    if not any(each.incoming for each in plan.placements):
        return ""
    if (count := sum(not each.stuck for each in plan.incoming)) == 1:
        return "the node that is on its way has"
    return f"the {count:,} nodes that are on their way have"


def _of_incoming(plan: NodePlan) -> str:
    return f"That is once {coming} come." if (coming := _awaited(plan)) else ""


def _of_needed(needed: list[NeededNode]) -> str:
    if not needed:
        return ""
    first, others = needed[0], [each.group for each in needed[1:]]
    return sentences(
        f"A new node in the pool {listed(first.pools, 3, 'or')} would help {first.group.members}, "
        f"if it has {first.needs}.",
        "kscheduler knows of no such node, so it cannot plan one.",
        f"The same goes for {_groups_text(others)}." if others else "",
    )


def _of_chance(orders: Orders) -> str:
    if not orders.failed:
        return ""
    often = f"{orders.failed:,} of {orders.tried:,} orders of events"
    return f"That depends on chance: pods that could have a node had none in {often}."


def _groups_text(groups: list[StuckPods]) -> str:
    if len(groups) == 1:
        return groups[0].members
    pods = sum(len(group.pods) for group in groups)
    return f"{counted(pods, 'pod')}, of {listed(dict.fromkeys(g.name for g in groups), 2)}"
