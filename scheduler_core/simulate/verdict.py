"""A simulation's result in one sentence."""

from collections import defaultdict

from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.outcome import Outcome, Stranded
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.steps import nodes_phrase

_GROUPS_NAMED = 2


def verdict_of(scenario: Scenario, outcome: Outcome) -> str:
    actions = [step.action for step in scenario.steps]
    if not actions:
        return _of_backlog(outcome)
    name, value = actions[0] if len(actions) == 1 else ("", "")
    if name == "reschedule":
        return _of_rescheduling(outcome, value.pod)
    if name == "drain" and outcome.blocked:
        return f"The drain would not finish. It is held up by {_exceptions(outcome.blocked)}."
    opening = "This works"
    if name in ("loseZone", "loseNodes", "removeNodes"):
        opening = f"{value if name == 'loseZone' else nodes_phrase(value)} can go"
    elif name == "drain":
        opening = f"{nodes_phrase(value)} can be drained"
    if casualties := outcome.casualties:
        return f"{_begun(opening)}, except for {_exceptions(casualties)}."
    return f"{_begun(opening)}: {_movement(outcome)}."


def by_workload(pods: list[Stranded]) -> list[list[Stranded]]:
    """Those of one workload with one cause together, the largest group first."""
    groups: dict[tuple[str, str, str], list[Stranded]] = defaultdict(list)
    for pod in pods:
        groups[pod.pod.partition("/")[0], pod.workload, pod.cause].append(pod)
    return sorted(groups.values(), key=len, reverse=True)


def _exceptions(pods: list[Stranded]) -> str:
    groups = by_workload(pods)
    if len(groups) == 1:
        return f"{_members(groups[0])}: {groups[0][0].cause}"
    if len(groups) <= _GROUPS_NAMED:
        return " and ".join(f"{_members(group)} ({group[0].cause})" for group in groups)
    names = dict.fromkeys(group[0].workload.partition("/")[2] for group in groups)
    return f"{counted(len(pods), 'pod')}, of {listed(names)}"


def _members(group: list[Stranded]) -> str:
    kind, _, name = group[0].workload.partition("/")
    return f"the pod {name}" if kind == "Pod" else f"{counted(len(group), 'pod')} of {name}"


def _movement(outcome: Outcome) -> str:
    placed = dict.fromkeys(("displaced", "new", "pending"), 0)
    for placement in outcome.placements:
        placed["displaced" if placement.origin == "preempted" else placement.origin] += 1
    parts = [
        f"{counted(number, noun)} would {fate}"
        for number, noun, fate in (
            (placed["displaced"], "pod", "find a new place"),
            (placed["new"], "new pod", "fit"),
            (placed["pending"], "Pending pod", "be placed"),
            (len(outcome.preempted), "pod", "be preempted on the way"),
        )
        if number
    ]
    text = listed(parts, 4) or "no pod would have to move"
    if waiting := len(outcome.unschedulable):
        text += f"; {counted(waiting, 'pod')} that {'is' if waiting == 1 else 'are'} Pending "
        text += "would stay so"
    return text


def _of_backlog(outcome: Outcome) -> str:
    placed = sum(placement.origin == "pending" for placement in outcome.placements)
    stuck = sum(pod.origin == "pending" for pod in outcome.unschedulable)
    if not placed + stuck:
        return "No pod is waiting for a node."
    text = f"{placed:,} of {counted(placed + stuck, 'pending pod')} would be placed"
    if outcome.preempted:
        text += f", and {counted(len(outcome.preempted), 'pod')} preempted"
    left = len(outcome.unschedulable)
    return f"{text}; {left:,} would stay Pending." if left else f"{text}."


def _of_rescheduling(outcome: Outcome, only: str) -> str:
    key = only if "/" in only else f"default/{only}"
    if stuck := next((pod for pod in outcome.unschedulable if pod.pod == key), None):
        return f"{key} would find no node now: {stuck.cause}."
    if placed := next((pod for pod in outcome.placements if pod.pod == key), None):
        if placed.source == placed.to:
            return f"{key} would go back to {placed.to}."
        instead = f", not {placed.source}" if placed.source else ""
        return f"{key} would now go to {placed.to}{instead}."
    again = [pod for pod in outcome.placements if pod.origin == "displaced"]
    moved = sum(pod.source != pod.to for pod in again)
    parts = [f"{counted(moved, 'pod')} would go elsewhere"] * bool(moved)
    if stayed := len(again) - moved:
        parts.append(f"{counted(stayed, 'pod')} would go back to the same node")
    if casualties := outcome.casualties:
        parts.append(f"no node would take {_exceptions(casualties)}")
    return f"{_begun(listed(parts))}." if parts else f"{_begun(_movement(outcome))}."


def _begun(text: str) -> str:
    """A name keeps its case, even at the start of a sentence."""
    return text[0].upper() + text[1:] if text.startswith(("the ", "no ")) else text
