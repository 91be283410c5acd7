"""A recorded attempt, extension point by extension point."""

from dataclasses import dataclass

from scheduler_core.framework.decision import Decision
from scheduler_core.model.text import counted


@dataclass(frozen=True)
class Point:
    point: str
    seconds: float | None
    results: list[str]


def timeline(decision: Decision) -> list[Point]:
    """Empty for a decision that was not timed."""
    if not decision.durations:
        return []
    results: dict[str, list[str]] = {point: [] for point in decision.durations}
    for point, found in results.items():
        found += filter(None, [_summary(decision, point)])
    for step in decision.steps:
        said = ": ".join(filter(None, (step.plugin, step.result)))
        results.setdefault(step.point, []).append(said)
    return [
        Point(point, decision.durations.get(point), found or ["nothing to do"])
        for point, found in results.items()
    ]


def _summary(decision: Decision, point: str) -> str:
    first = decision.blockers[0] if decision.blockers else None
    if first and first.stage == point and point != "Filter":
        return f"{first.plugin}: {first.caption}"
    if point == "PreEnqueue":
        return "admitted"
    if point == "PreFilter":
        return f"{counted(len(decision.filters), 'filter')} to run"
    if point == "Filter" and not decision.failed:
        return f"{int(decision.feasible.sum()):,} of {counted(len(decision.nodes), 'node')} fit"
    if point == "PostFilter" and decision.preemption:
        chosen = decision.preemption.chosen
        return f"preempts {counted(len(chosen.victims), 'pod')} on {chosen.node}"
    if point == "PreScore":
        return f"{counted(len(decision.scores), 'score')} to compute"
    if point == "Score":
        return f"{decision.node} chosen"
    if point == "Reserve":
        return f"room held on {decision.node}"
    return ""
