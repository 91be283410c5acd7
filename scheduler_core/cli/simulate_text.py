"""A simulation's result, as text for a terminal."""

from collections.abc import Iterator
from functools import partial

from scheduler_core.cli.layout import TerminalPage
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.autoscaled import Autoscaled
from scheduler_core.simulate.autoscaled_wording import (
    LAUNCH_HEADER,
    REFUSAL_HEADER,
    WAIT_HEADER,
    launch_remarks,
    launch_rows,
    refusal_rows,
    wait_rows,
)
from scheduler_core.simulate.causes import cause_text
from scheduler_core.simulate.measures import GPU
from scheduler_core.simulate.outcome import Outcome, Stranded, Unjudged
from scheduler_core.simulate.rollouts import RolloutResult
from scheduler_core.simulate.upgrade_wording import TITLES
from scheduler_core.simulate.version_differences import UpgradeResult

ROWS_SHOWN = 50
_WORKLOADS_SHOWN = 20

print_table = partial(TerminalPage.titled_table, most=ROWS_SHOWN)

_SHARES = {CPU: "CPU requested", MEMORY: "Memory requested", GPU: "GPUs requested"}
_NODE_STATES = {
    "updated": "Updated on",
    "pending": "Pending on",
    "old": "Still old on",
    "missing": "No pod on",
    "unwanted": "Not meant for",
}


def print_outcome(outcome: Outcome, verdict: str, *, changed: bool) -> None:
    """`changed` says that there were steps, so that the cluster is worth comparing."""
    page = TerminalPage()
    page.line(verdict, "bold")
    stranded = [p for p in outcome.unschedulable if p.origin != "pending" and not p.placeholder]
    pending = [pod for pod in outcome.unschedulable if pod.origin == "pending"]
    if outcome.upgrade:
        _print_upgrade(page, outcome.upgrade)
    _print_rollouts(page, outcome.rollouts)
    _print_groups(page, "Cannot evict", outcome.blocked)
    _print_groups(page, "No place for", stranded)
    _print_groups(page, "Gone for good:", [pod for pod in outcome.lost if not pod.placeholder])
    if not changed:
        _print_groups(page, "No place for", pending)
    elif pending:
        page.heading(f"Pending before, and still: {listed(pod.pod for pod in pending)}")
    if outcome.placeholders:
        page.heading(f"Placeholders that give way: {listed(p.pod for p in outcome.placeholders)}")
    if outcome.autoscaling:
        _print_autoscaling(page, outcome.autoscaling)
    print_table(page, "Not judged", ("What", "Why"), _doubt_rows(outcome.not_judged))
    if any(
        each.object.count("/") == 2 and "/Pod/" not in each.object for each in outcome.not_judged
    ):
        page.line("To accept that, name its kind with --ignore-kind.", "dim", indent=2)
    losses = [(loss.pod, loss.node, loss.what) for loss in outcome.losses]
    print_table(page, "Lost when the pod leaves its node", ("Pod", "On", "What"), losses)
    victims = [(victim.pod, victim.source, victim.by) for victim in outcome.preempted]
    print_table(page, "Preempted", ("Pod", "From", "By"), victims)
    placed = [(pod.pod, pod.source or f"({pod.origin})", pod.to) for pod in outcome.placements]
    print_table(page, "Placed, in this order", ("Pod", "From", "To"), placed)
    if outcome.orders.tried > 1:
        page.line()
        page.line(f"Tried in {outcome.orders.tried:,} orders of events. This is the worst.", "dim")
    if changed:
        page.heading("Nodes that take pods")
        page.table(("", "Before", "After"), _figures(outcome), numbers=(1, 2))
    if outcome.notes:
        page.heading("Notes")
    for note in outcome.notes:
        page.line(note, indent=2)


def _doubt_rows(doubts: list[Unjudged]) -> list[tuple[str, str]]:
    """Pods with the same doubt share a row."""
    alike: dict[tuple[str, str], list[str]] = {}
    for each in doubts:
        alike.setdefault((each.why, each.object * (each.kind != "Pod")), []).append(each.object)
    return [(listed(objects, 2), why) for (why, _), objects in alike.items()]


def _print_autoscaling(page: TerminalPage, found: Autoscaled) -> None:
    print_table(page, "Why no node comes", REFUSAL_HEADER, refusal_rows(found.refused))
    print_table(page, "New nodes", LAUNCH_HEADER, launch_rows(found.launches), (4, 5))
    for line in launch_remarks(found):
        page.line(line, "dim", indent=2)
    print_table(page, "Waiting for new nodes", WAIT_HEADER, wait_rows(found.waits), (1, 2, 3))


def _print_upgrade(page: TerminalPage, upgrade: UpgradeResult) -> None:
    for effect, title in TITLES.items():
        reasons, left_out = upgrade.by_reason(effect, _WORKLOADS_SHOWN)
        for why, groups in reasons.items():
            page.heading(f"{title}: {why}")
            rows = [(g[0].reference, len(g), g[0].before, g[0].after) for g in groups]
            page.table(("Workload", "Pods", "Best node now", "Afterwards"), rows, numbers=(1,))
        if left_out:
            page.line(f"and {counted(left_out, 'more pod')}: see -o json", "dim", indent=2)


def _print_rollouts(page: TerminalPage, rollouts: list[RolloutResult]) -> None:
    rollouts = sorted(rollouts, key=lambda each: (not each.fails, not each.revised))
    rows = [(r.workload, r.outcome, r.wanted, r.updated, r.old, r.pending) for r in rollouts]
    header = "Workload", "Outcome", "Wanted", "Updated", "Old", "Pending"
    print_table(page, "Rollouts", header, rows, range(2, len(header)))
    for rollout in rollouts[:ROWS_SHOWN]:
        if lines := list(_rollout_details(rollout)):
            page.heading(rollout.workload)
        for line in lines:
            page.line(line, indent=2)
        for fix in rollout.fixes:
            page.line(f"Fix: {fix.title}", "bold", indent=2)
            for effect in fix.side_effects:
                page.line(effect, "dim", indent=4)
            for line in fix.patch.splitlines() or fix.commands:
                page.unbroken(line, indent=4)


def _rollout_details(rollout: RolloutResult) -> Iterator[str]:
    if rollout.why:
        yield f"{'Held' if rollout.outcome == 'stalls' else 'Note'}: {rollout.why}."
    if rollout.skew:
        yield f"It can end with {rollout.skew}."
    for group in rollout.nodes:
        why = f": {group.why}" if group.why else ""
        nodes = f"{counted(len(group.nodes), 'node')} ({listed(group.nodes)})"
        yield f"{_NODE_STATES[group.state]} {nodes}{why}."
    if room := rollout.autoscaling:
        nodes = f", with {counted(room.new_nodes, 'new node')}" * bool(room.new_nodes)
        fits = {
            True: f"would fit{nodes}",
            False: f"would not fit: it stops at {room.fit:,} ({room.why})",
        }
        rest = (
            f"was tried up to {room.fit:,}, which fit{nodes}"
            if room.max_fits is None
            else fits[room.max_fits]
        )
        yield f"The maximum of the HPA {room.hpa}, {room.max_replicas:,}, {rest}."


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
