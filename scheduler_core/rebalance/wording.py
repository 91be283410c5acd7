"""A plan as text: its one-sentence verdict, and the rows of its CSV table."""

from collections import Counter
from collections.abc import Iterator

from scheduler_core.model.quantity import CPU, MEMORY, resource_title
from scheduler_core.model.text import counted, listed
from scheduler_core.rebalance.plan import Obstacle, Plan, UtilizationStats

OBSTACLES: dict[Obstacle, str] = {
    "returns": "would come back",
    "noPlace": "would have no place",
    "noHelp": "would not help",
    "budget": "would break a PDB",
    "unsafe": "must not be disrupted",
    "gone": "would be gone anyway",
    "leftOut": "would be left out, as asked",
}
_MIN_REPORTED_GAIN_POINTS = 0.5


def verdict_of(plan: Plan, *, measured: bool) -> str:
    entries = plan.candidates
    if not entries:
        return f"Nothing to move: the policy selects no pod. {_why_none(plan)}".strip()
    verdicts = Counter(entry.verdict for entry in entries)
    obstacles = Counter(entry.obstacle for entry in entries if entry.obstacle).most_common()
    reasons = listed((f"{pods:,} {OBSTACLES[obstacle]}" for obstacle, pods in obstacles), 5)
    if verdicts["skip"] == len(entries):
        return f"Nothing to move: of {counted(len(entries), 'pod')} selected, {reasons}."
    actions = listed(
        f"{verb} {counted(verdicts[verb], 'pod')}" for verb in ("move", "remove") if verdicts[verb]
    )
    rest = f" Of the other {verdicts['skip']:,} selected, {reasons}." if obstacles else ""
    return f"{actions.capitalize()}{_effect(plan.before, plan.after, measured)}.{rest}"


def _why_none(plan: Plan) -> str:
    if len(plan.findings) == 1:
        return plan.findings[0].text
    if plan.protected:
        return f"It spares {counted(len(plan.protected), 'pod')} that it would otherwise consider."
    return ""


def _effect(before: UtilizationStats, after: UtilizationStats, measured: bool) -> str:
    if (emptied := before.nodes_in_use - after.nodes_in_use) > 0:
        return f", which frees {counted(emptied, 'node')}"
    gains = {name: before.deviation[name] - after.deviation[name] for name in (CPU, MEMORY)}
    name = max(gains, key=lambda resource: gains[resource])
    if gains[name] < _MIN_REPORTED_GAIN_POINTS:
        return ""
    what = "measured " * measured + resource_title(name)
    return (
        f", which takes the nodes' {what} use from {span(before, name)} to {span(after, name)}"
    ) * (span(before, name) != span(after, name))


def span(balance: UtilizationStats, resource: str) -> str:
    """The range of node use, such as "20–85%". Rounded down, as node use is everywhere."""
    return f"{int(balance.lowest[resource])}–{int(balance.highest[resource])}%"


def table_of(plan: Plan) -> Iterator[list[str]]:
    yield ["pod", "workload", "strategy", "verdict", "from", "to", "why", "selectedBecause"]
    for entry in plan.candidates:
        facts = [entry.pod, entry.workload, entry.strategy, entry.verdict, entry.source]
        yield [*facts, entry.to or "", entry.why, entry.selected_because]
    for pod in plan.protected:
        yield [pod.pod, "", pod.strategy, "protected", pod.node, "", pod.why, ""]
