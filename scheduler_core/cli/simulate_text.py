"""A simulation's result, as text for a terminal."""

from functools import partial

from scheduler_core.cli.layout import TerminalPage
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.causes import cause_text
from scheduler_core.simulate.measures import GPU
from scheduler_core.simulate.outcome import Outcome, Stranded

ROWS_SHOWN = 50

print_table = partial(TerminalPage.titled_table, most=ROWS_SHOWN)

_SHARES = {CPU: "CPU requested", MEMORY: "Memory requested", GPU: "GPUs requested"}


def print_outcome(outcome: Outcome, verdict: str, *, changed: bool) -> None:
    """`changed` says that there were steps, so that the cluster is worth comparing."""
    page = TerminalPage()
    page.line(verdict, "bold")
    stranded = [pod for pod in outcome.unschedulable if pod.origin != "pending"]
    pending = [pod for pod in outcome.unschedulable if pod.origin == "pending"]
    _print_groups(page, "Cannot evict", outcome.blocked)
    _print_groups(page, "No place for", stranded)
    _print_groups(page, "Gone for good:", outcome.lost)
    if not changed:
        _print_groups(page, "No place for", pending)
    elif pending:
        page.heading(f"Pending before, and still: {listed(pod.pod for pod in pending)}")
        page.line(
            "Any Pending pod makes the exit code 1, unless --ignore-pending.", "dim", indent=2
        )
    print_table(
        page, "Not judged", ("What", "Why"), [(u.object, u.why) for u in outcome.not_judged]
    )
    victims = [(victim.pod, victim.source, victim.by) for victim in outcome.preempted]
    print_table(page, "Preempted", ("Pod", "From", "By"), victims)
    placed = [(pod.pod, pod.source or f"({pod.origin})", pod.to) for pod in outcome.placements]
    print_table(page, "Placed, in this order", ("Pod", "From", "To"), placed)
    if changed:
        page.heading("Nodes that take pods")
        page.table(("", "Before", "After"), _figures(outcome), numbers=(1, 2))
    if outcome.notes:
        page.heading("Notes")
    for note in outcome.notes:
        page.line(note, indent=2)


def _print_groups(page: TerminalPage, title: str, pods: list[Stranded]) -> None:
    alike: dict[tuple[str, str], list[str]] = {}
    for pod in pods:
        alike.setdefault((pod.cause, pod.message), []).append(pod.pod)
    for (cause, message), names in list(alike.items())[:ROWS_SHOWN]:
        page.heading(f"{title} {listed(names)}")
        page.line(cause_text(cause, len(names)), indent=2)
        if message not in ("", cause):
            page.line(message, "dim", indent=2)
    if more := sum(map(len, list(alike.values())[ROWS_SHOWN:])):
        page.heading(f"{title} {counted(more, 'more pod')}: see -o json")


def _figures(outcome: Outcome) -> list[list[str]]:
    sides = outcome.before, outcome.after
    present = [name for name in _SHARES if any(side.allocatable[name] for side in sides)]
    return [
        ["Nodes", *(f"{side.nodes:,}" for side in sides)],
        ["In use", *(f"{side.nodes_in_use:,}" for side in sides)],
        *([_SHARES[name], *(f"{side.percent(name):.0f}%" for side in sides)] for name in present),
        *[["Stranded GPUs", *(f"{side.stranded_gpus:,}" for side in sides)]] * (GPU in present),
    ]
