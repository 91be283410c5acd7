"""Right-sizing and colocation, for a terminal."""

from scheduler_core.analysis.usage.colocation import BatchRoom, Colocation
from scheduler_core.analysis.usage.right_size import RightSize
from scheduler_core.cli.capacity_text import print_table
from scheduler_core.cli.layout import TerminalPage
from scheduler_core.model.quantity import format_amount, resource_title
from scheduler_core.model.text import listed

_PATCHES_SHOWN = 30


def print_result(result: RightSize | Colocation) -> None:
    page = TerminalPage()
    page.line(result.verdict, "bold")
    if isinstance(result, RightSize):
        _right_size(page, result)
    else:
        _colocation(page, result)
    if result.notes:
        page.line()
    for note in result.notes:
        page.line(note, "dim")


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
    for advice in result.workloads[:_PATCHES_SHOWN]:
        for caution in advice.cautions:
            page.line(f"# {advice.workload}: {caution}", "dim", indent=2)
        page.unbroken(advice.command, indent=2)
    if result.workloads[_PATCHES_SHOWN:]:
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
