"""The answers to capacity questions, for a terminal."""

from functools import partial

from scheduler_core.analysis.capacity.nodes import NodePlan, money
from scheduler_core.analysis.capacity.replicas import Replicas
from scheduler_core.analysis.capacity.resilience import Resilience
from scheduler_core.analysis.capacity.spare import Spare
from scheduler_core.cli.layout import TerminalPage
from scheduler_core.model.quantity import resource_title
from scheduler_core.model.text import counted, listed

_ROWS_SHOWN = 30

print_table = partial(TerminalPage.titled_table, most=_ROWS_SHOWN)


def print_result(result: Replicas | NodePlan | Spare | Resilience) -> None:
    page = TerminalPage()
    page.line(result.verdict, "bold")
    match result:
        case Replicas():
            _replicas(page, result)
        case NodePlan():
            _nodes(page, result)
        case Spare():
            _spare(page, result)
        case Resilience():
            _resilience(page, result)
    if result.notes:
        page.line()
    for note in result.notes:
        page.line(note, "dim")


def _replicas(page: TerminalPage, result: Replicas) -> None:
    page.line(f"Each requests {_amounts(result.requests) or 'nothing'}.")
    obstacles = [
        (o.caption, f"{o.nodes:,}", f"{o.example}: {o.detail}" if o.detail else o.example)
        for o in result.obstacles
    ]
    print_table(page, "What stops the next", ("Blocker", "Nodes", "For example"), obstacles, {1})
    landings = [(n.node, n.zone, n.pool, f"{n.replicas:,}") for n in result.nodes]
    print_table(page, "Where they go", ("Node", "Zone", "Pool", "Replicas"), landings, {3})


def _nodes(page: TerminalPage, result: NodePlan) -> None:
    rows = [(p.shape, p.zone, p.count, money(p.price), money(p.cost)) for p in result.nodes]
    print_table(page, "Nodes to add", ("Shape", "Zone", "Nodes", "Each", "Cost"), rows, {2, 3, 4})
    if rows:
        page.line(f"Prices are {result.pricing}.", "dim", indent=2)
    unhelped = [(group.name, f"{len(group.pods):,}", group.cause) for group in result.unhelped]
    print_table(page, "No new node helps", ("Workload", "Pods", "Why"), unhelped, {1})


def _spare(page: TerminalPage, result: Spare) -> None:
    if result.freed:
        page.line(f"That frees {_amounts(result.freed)}.")
    rows = [(node.node, len(node.moves), node.targets) for node in result.spare]
    print_table(page, "Could be emptied", ("Node", "Pods", "They go to"), rows, {1})
    title = "Must stay, if those go" if rows else "Must stay"
    print_table(page, title, ("Node", "Why"), [(node.node, node.why) for node in result.kept])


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
    workloads = [
        (e.name, e.worst, f"{e.left:,} of {e.replicas:,}", e.cause) for e in result.workloads
    ]
    print_table(
        page, "Workloads at risk", ("Workload", "Worst loss", "Left", "Why"), workloads, {2}
    )
    if brief := result.interrupted:
        page.heading(f"{counted(len(brief), 'workload')} can lose every pod at once, but recover")
        page.line(listed(brief, 10), indent=2)


def _amounts(amounts: dict[str, str]) -> str:
    return listed((f"{amount} {resource_title(name)}" for name, amount in amounts.items()), 6)
