"""The results of the capacity and usage commands, as text for a terminal."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from scheduler_core.analysis.capacity.answer import Answer
from scheduler_core.cli.layout import TerminalPage
from scheduler_core.cli.node_plan_text import print_plan
from scheduler_core.model.quantity import format_amount, resource_title
from scheduler_core.model.text import counted, listed, money
from scheduler_core.simulate.autoscaled_wording import LAUNCH_HEADER
from scheduler_core.simulate.launches import alike_pools

if TYPE_CHECKING:
    from scheduler_core.analysis.capacity.node_plan import NodePlan
    from scheduler_core.analysis.capacity.replicas import Replicas
    from scheduler_core.analysis.capacity.resilience import Resilience
    from scheduler_core.analysis.capacity.spare import KeptNode, Spare, SpareNode
    from scheduler_core.analysis.usage.colocation import BatchRoom, Colocation
    from scheduler_core.analysis.usage.right_size import RightSize

_ROWS_SHOWN = 30

print_table = partial(TerminalPage.titled_table, most=_ROWS_SHOWN)


def print_result(result: Replicas | NodePlan | Spare | Resilience | RightSize | Colocation) -> None:
    page = TerminalPage()
    page.line(result.verdict, "bold")
    if isinstance(result, Answer) and (after := result.after):
        page.line(
            f"The scenario: {listed(after.steps)}. {after.verdict * (not after.fails)}".strip()
        )
    _DETAILS[type(result).__name__](page, result)
    if isinstance(result, Answer) and len(result.not_judged) > 1:
        doubts = [(each.object, each.why) for each in result.not_judged]
        print_table(page, "Not judged", ("What", "Why"), doubts)
    if result.notes:
        page.line()
    for note in result.notes:
        page.line(note, "dim")


def _replicas(page: TerminalPage, result: Replicas) -> None:
    page.line(f"Each requests {_amounts(result.requests) or 'nothing'}.")
    obstacles = [
        (
            o.caption,
            f"{o.nodes:,}" if o.nodes else "",
            ": ".join(filter(None, (o.example, o.detail))),
        )
        for o in result.obstacles
    ]
    if more := result.with_new_nodes:
        print_table(page, "New nodes", LAUNCH_HEADER, more.rows, {4, 5})
        pools = [(each.names, each.why) for each in alike_pools(more.pools)]
        print_table(page, "Why no further node comes", ("Pool", "Why"), pools)
    title = "What stops the next" + ", on today's nodes" * bool(more)
    print_table(page, title, ("Blocker", "Nodes", "For example"), obstacles, {1})
    landings = [(n.node, n.zone, n.pool, f"{n.replicas:,}") for n in result.nodes]
    print_table(page, "Where they go", ("Node", "Zone", "Pool", "Replicas"), landings, {3})


def _spare(page: TerminalPage, result: Spare) -> None:
    if result.freed:
        page.line(f"That frees {_amounts(result.freed)}.")
    if result.spare and result.zones:
        page.line(f"The cluster stays as able to lose any of its {len(result.zones):,} zones.")
    priced = result.cost is not None

    def named(node: SpareNode | KeptNode) -> tuple[str, ...]:
        return (node.node, "" if node.price is None else money(node.price))[: 1 + priced]

    first = ("Node", "Price")[: 1 + priced]
    rows = [(*named(node), len(node.moves), node.targets) for node in result.spare]
    header = *first, "Pods", "They go to"
    print_table(page, "Could be emptied", header, rows, range(1, len(first) + 1))
    losses = [(node.node, loss) for node in result.spare for loss in node.losses]
    print_table(page, "What their drain destroys", ("Node", "Loss"), losses)
    here = [(node.node, node.scale_down.verdict) for node in result.spare if node.scale_down]
    print_table(page, "Why they are still here", ("Node", "Its autoscaler"), here)
    kept = [
        (*named(node), ". ".join(filter(None, (node.why, node.autoscaler_adds))))
        for node in result.kept
    ]
    title = "Must stay, if those go" if rows else "Must stay"
    print_table(page, title, (*first, "Why"), kept, range(1, len(first)))
    if result.spare and any(node.reason == "zone" for node in result.kept):
        page.line("--ignore-zones can free those that stay for a zone's loss.", "dim", indent=2)
    nodes: list[SpareNode | KeptNode] = [*result.spare, *result.kept]
    said = [
        (node.node, each.source, each.text)
        for node in nodes
        for each in (node.scale_down.said if node.scale_down else ())
    ]
    print_table(page, "In the autoscaler's own words", ("Node", "Source", "Message"), said)


def _resilience(page: TerminalPage, result: Resilience) -> None:
    failures = [
        (
            f"{failure.scope} {failure.name}",
            f"{failure.stranded:,}",
            f"{failure.preempted:,}",
            listed(f"{h.name} ({len(h.pods):,} of {h.replicas:,})" for h in failure.harms),
        )
        for failure in result.failures
        if failure.stranded or failure.preempted
    ]
    header = "Lost", "Stranded", "Preempted", "Workloads"
    print_table(page, "Failures, the worst first", header, failures, {1, 2})
    waits = [
        (
            f"{failure.scope} {failure.name}",
            f"{failure.waiting_pods:,}",
            failure.new_nodes,
            listed(harm.name for harm in failure.waiting if not harm.left),
        )
        for failure in result.failures
        if failure.waiting
    ]
    header = "Lost", "Pods down", "They wait for", "No pod meanwhile"
    print_table(page, "Failures that need new nodes", header, waits, {1})
    workloads = [
        (e.name, e.worst, f"{e.left:,} of {e.replicas:,}", e.why) for e in result.workloads
    ]
    print_table(
        page, "Workloads at risk", ("Workload", "Worst loss", "Left", "Why"), workloads, {2}
    )
    if brief := result.interrupted:
        page.heading(f"{counted(len(brief), 'workload')} can lose every pod at once, but recover")
        page.line(listed(brief, 10), indent=2)


def _amounts(amounts: dict[str, str]) -> str:
    return listed((f"{amount} {resource_title(name)}" for name, amount in amounts.items()), 6)


def _right_size(page: TerminalPage, result: RightSize) -> None:
    if freed := [node.node for node in result.spare if not node.already]:
        page.line(f"Spare only then: {listed(freed, 10)}.")
    rows = [
        (
            advice.workload,
            c.container,
            resource_title(c.resource),
            *(format_amount(c.resource, amount) for amount in (c.request, c.used, c.to)),
            f"{c.samples:,}",
            f"{c.hours:,}",
        )
        for advice in result.workloads
        for c in advice.changes
    ]
    header = "Workload", "Container", "Resource", "Requests", "Uses", "New", "Samples", "Hours"
    print_table(page, "New requests", header, rows, range(3, 8))
    if result.workloads:
        page.heading("Patches")
    for advice in result.workloads[:_ROWS_SHOWN]:
        for caution in advice.cautions:
            page.line(f"# {advice.workload}: {caution}", "dim", indent=2)
        page.unbroken(advice.command, indent=2)
    if result.workloads[_ROWS_SHOWN:]:
        page.line("and more: see -o json", "dim", indent=2)
    left = [(each.workload, each.why) for each in result.left_alone]
    print_table(page, "Left alone", ("Workload", "Why"), left)


def _colocation(page: TerminalPage, result: Colocation) -> None:
    def use(room: BatchRoom) -> str:
        return f"{room.percent_now}% to {room.percent_after}%"

    rows = [(n.node, n.pods, use(n.cpu), use(n.memory), n.limit) for n in result.nodes]
    header = "Node", "Pods", "CPU", "Memory", "What stops the next"
    print_table(page, "Batch pods", header, rows, {1, 2, 3})
    closed = [(node.node, node.why) for node in result.closed]
    print_table(page, "Closed to batch pods", ("Node", "Why"), closed)


# By name, so that printing one result does not import every question.
_DETAILS: dict[str, Callable[[TerminalPage, Any], None]] = {
    "Replicas": _replicas,
    "NodePlan": partial(print_plan, most=_ROWS_SHOWN),
    "Spare": _spare,
    "Resilience": _resilience,
    "RightSize": _right_size,
    "Colocation": _colocation,
}
