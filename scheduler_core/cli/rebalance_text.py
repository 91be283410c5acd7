"""A rebalancing plan, as text for a terminal."""

from collections.abc import Iterable

from scheduler_core.cli.layout import TerminalPage
from scheduler_core.cli.simulate_text import ROWS_SHOWN, print_table
from scheduler_core.model.quantity import CPU, MEMORY, resource_title
from scheduler_core.model.text import counted, listed
from scheduler_core.rebalance.plan import Plan
from scheduler_core.rebalance.wording import span


def print_plan(plan: Plan) -> None:
    page = TerminalPage()
    page.line(plan.verdict, "bold")
    rows = [(e.pod, e.verdict, e.source, e.to or "", e.selected_because) for e in plan.evictions]
    print_table(page, "Evictions, in this order", ("Pod", "", "From", "To", "Because"), rows)
    skipped = ((entry.why, entry.pod) for entry in plan.candidates if entry.verdict == "skip")
    _print_groups(page, "Skipped", skipped)
    _print_groups(page, "Protected", ((pod.why, pod.pod) for pod in plan.protected))
    if plan.evictions:
        page.heading("Nodes that take pods")
        page.table(("", "Before", "After"), _figures(plan), numbers=(1, 2))
    if findings := [each for each in plan.findings if each.text not in plan.verdict]:
        page.heading("What the policy saw")
    for finding in findings:
        page.line(f"{finding.strategy}: {finding.text}", indent=2)
    if plan.notes:
        page.heading("Notes")
    for note in plan.notes:
        page.line(note, indent=2)


def _print_groups(page: TerminalPage, title: str, pods: Iterable[tuple[str, str]]) -> None:
    alike: dict[str, list[str]] = {}
    for why, pod in pods:
        alike.setdefault(why, []).append(pod)
    if alike:
        page.heading(title)
    for why, names in list(alike.items())[:ROWS_SHOWN]:
        page.line(listed(names), indent=2)
        page.line(why, "dim", indent=4)
    if more := sum(map(len, list(alike.values())[ROWS_SHOWN:])):
        page.line(f"and {counted(more, 'more pod')}: see -o json", "dim", indent=2)


def _figures(plan: Plan) -> Iterable[list[str]]:
    sides = plan.before, plan.after
    yield ["In use", *(f"{side.nodes_in_use:,}" for side in sides)]
    for name in (CPU, MEMORY):
        title = resource_title(name)
        yield [f"Range of {title} use", *(span(side, name) for side in sides)]
        yield ["Its standard deviation", *(f"{side.deviation[name]:.1f}" for side in sides)]
