"""A result's rollouts as its page shows them: trouble first, each with a chart of its steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kscheduler_ui.runs.plots import MAX_INTERVALS, Tick, round_step, value_axis
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.rollouts import MAX_TIMELINE, RolloutResult, RolloutStep

_MAX_CHARTS = 50
_MAX_UNFOLDED = 3
_MAX_NODES_NAMED = 12
# Narrower columns than these would be mostly gap.
_MAX_SEPARATE_COLUMNS = 40
_STALL_PERCENT = 22
_NODE_STATES = {
    "pending": ("bad", "New pod is Pending"),
    "missing": ("bad", "No pod"),
    "old": ("warn", "Keeps its old pod"),
    "updated": ("good", "Up to date"),
    "unwanted": ("", "Left out"),
}


class Status(NamedTuple):
    rank: int
    tone: str
    icon: str
    word: str


_STALLS = Status(0, "bad", "alert", "Stalls")
_NOT_JUDGED = Status(1, "unjudged", "question", "Not judged")
_SKEWED = Status(2, "warn", "alert", "Completes, but breaks its spread")
_CAPPED = Status(3, "warn", "alert", "Completes, but its HPA's maximum would not fit")
_STALLED_BEFORE = Status(4, "warn", "alert", "Lacks pods, as before")
_HELD = Status(5, "", "pause", "Held back")
_COMPLETES = Status(6, "good", "check", "Completes")
_UNCHANGED = Status(7, "", "check", "Unchanged")


class StepChart(NamedTuple):
    """Paths are in a box of 100 by 100, and other places in percent."""

    ticks: list[Tick]
    step_ticks: list[Tick]
    columns: dict[str, str]
    """A path for each kind of pod."""
    available: str
    wanted_at: str
    stall_at: str
    """Where the last step ends, or empty if the rollout completes."""
    stall_width: int = _STALL_PERCENT


@dataclass(frozen=True)
class ShownRollout:
    result: RolloutResult
    status: Status
    unfolded: bool

    @property
    def kind(self) -> str:
        return self.result.workload.split("/")[1]

    @property
    def replaces_pods(self) -> bool:
        """If not, all its pods have one template, and none is "new"."""
        return self.result.revised or any(step.old for step in self.result.timeline)

    @property
    def chart(self) -> StepChart:
        return step_chart(self.result)

    @property
    def fewest_available(self) -> int:
        return min(step.available for step in self.result.timeline)

    @property
    def most_pods(self) -> int:
        return max(map(_pods, self.result.timeline))

    @property
    def may_skip_steps(self) -> bool:
        return len(self.result.timeline) >= MAX_TIMELINE - 1

    @property
    def node_groups(self) -> list[tuple[str, str, str, str, str]]:
        """Tone, state, how many nodes, which, and why."""
        return [
            (
                *_NODE_STATES[group.state],
                counted(len(group.nodes), "node"),
                listed(group.nodes, _MAX_NODES_NAMED),
                group.why,
            )
            for group in self.result.nodes
        ]


def rollouts_context(rollouts: Sequence[RolloutResult]) -> dict[str, Any]:
    ranked = sorted(((_status(each), each) for each in rollouts), key=lambda pair: pair[0].rank)
    changed = [(status, each) for status, each in ranked if status != _UNCHANGED]
    troubled = sum(status.rank < _HELD.rank for status, _ in changed)
    # Good news is unfolded only if there is little of it, and nothing else.
    unfolded = min(troubled, _MAX_UNFOLDED) or len(changed) * (len(changed) <= _MAX_UNFOLDED)
    return {
        "rollouts": [
            ShownRollout(each, status, index < unfolded)
            for index, (status, each) in enumerate(changed[:_MAX_CHARTS])
        ],
        "more_rollouts": len(changed[_MAX_CHARTS:]),
        "unchanged": [each for status, each in ranked if status == _UNCHANGED],
    }


def _status(rollout: RolloutResult) -> Status:
    if rollout.fails:
        return _STALLS
    if rollout.outcome == "stalls":
        return _NOT_JUDGED if CANNOT_JUDGE in rollout.why else _STALLED_BEFORE
    if rollout.skew:
        return _SKEWED
    if rollout.autoscaling and rollout.autoscaling.max_fits is False:
        return _CAPPED
    if rollout.why:
        return _HELD
    return _COMPLETES if rollout.revised or len(rollout.timeline) > 1 else _UNCHANGED


def step_chart(rollout: RolloutResult) -> StepChart:
    """A stacked column for each step. A stall leaves room on the right, where nothing follows."""
    steps, stalls = rollout.timeline, rollout.outcome == "stalls"
    top, ticks = value_axis(max([rollout.wanted, *map(_pods, steps)]))
    end = 100 - _STALL_PERCENT * stalls
    width = end / len(steps)
    gap = width * (0.3 if len(steps) < 3 else 0.1) * (len(steps) <= _MAX_SEPARATE_COLUMNS)

    def y(pods: int) -> str:
        return f"{100 - 100 * pods / top:.2f}"

    def columns(low: Callable[[RolloutStep], int], high: Callable[[RolloutStep], int]) -> str:
        return "".join(
            f"M{index * width + gap:.2f},{y(low(step))}V{y(high(step))}"
            f"H{(index + 1) * width - gap:.2f}V{y(low(step))}Z"
            for index, step in enumerate(steps)
            if high(step) > low(step)
        )

    line = "".join(f"V{y(s.available)}H{(n + 1) * width:.2f}" for n, s in enumerate(steps))
    numbered = range(0, len(steps), round_step(len(steps) / (2 * MAX_INTERVALS)))
    return StepChart(
        ticks,
        [Tick(f"{(index + 0.5) * width:.2f}", str(index)) for index in numbered],
        {
            "old": columns(lambda _: 0, lambda step: step.old),
            "new": columns(lambda step: step.old, lambda step: step.old + step.updated),
            "pending": columns(lambda step: step.old + step.updated, _pods),
        },
        f"M0,{y(steps[0].available)}{line}H100",
        y(rollout.wanted),
        str(end) * stalls,
    )


def _pods(step: RolloutStep) -> int:
    return step.old + step.updated + step.pending
