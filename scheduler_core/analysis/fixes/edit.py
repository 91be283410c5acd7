"""One small change, to a pod or to the cluster around it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler_core.analysis.fixes.result import Kind, NewNode
from scheduler_core.model.pod import PodSpec
from scheduler_core.simulate.sandbox import Sandbox

Command = tuple[tuple[str, ...], ...]
"""The arguments of each kubectl. Each pipes into the next, unless THEN stands between them."""
THEN = ("&&",)


class Ladder(NamedTuple):
    """The strengths of an edit, from 0, the mildest, to `top`. If one works, all above it do."""

    top: int
    rung: Callable[[int], "Edit"]


@dataclass(frozen=True)
class Edit:
    kind: Kind
    knob: str
    """Which one of its kind. A fix turns each knob at most once."""
    title: str
    cost: float = field(compare=False)
    """How invasive it is: 0 for a slip's correction, 6 for a new node, more for a last resort."""
    effects: tuple[str, ...] = field(default=(), compare=False)
    spec: Callable[[PodSpec], PodSpec] | None = field(default=None, compare=False)
    cluster: Callable[[Sandbox], object] | None = field(default=None, compare=False)
    command: Command = field(default=(), compare=False)
    """What does to the real cluster what `cluster` does to the copy."""
    ladder: Ladder | None = field(default=None, compare=False)
    new_node: NewNode | None = None
    corrects_slip: bool = False

    @property
    def key(self) -> tuple[Kind, str]:
        return self.kind, self.knob


Edits = frozenset[Edit]


def in_order(edits: Edits) -> list[Edit]:
    return sorted(edits, key=lambda edit: (edit.cost, edit.key, edit.title))


def cost_of(edits: Edits) -> float:
    """Each further change is a burden of its own."""
    return sum(edit.cost + 1 for edit in in_order(edits))
