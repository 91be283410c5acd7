"""An edit: one small change to a pod's spec or to the cluster. A fix is a set of edits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler_core.analysis.fixes.result import ChangeKind, NewNode
from scheduler_core.model.pod import PodSpec
from scheduler_core.simulate.sandbox import Sandbox

KubectlCommand = tuple[tuple[str, ...], ...]
"""The arguments of each kubectl. Each pipes into the next, unless THEN stands between them."""
THEN = ("&&",)


class Levels(NamedTuple):
    """An edit's strengths, from 0 (the mildest) to `top`. If one works, all higher ones do."""

    top: int
    at: Callable[[int], "Edit"]


@dataclass(frozen=True)
class Edit:
    kind: ChangeKind
    target: str
    """What it changes, among edits of its kind. A fix changes each target at most once."""
    title: str
    cost: float = field(compare=False)
    """How invasive it is: 0 for a typo's correction, 6 for a new node, more for a last resort."""
    effects: tuple[str, ...] = field(default=(), compare=False)
    spec: Callable[[PodSpec], PodSpec] | None = field(default=None, compare=False)
    cluster: Callable[[Sandbox], object] | None = field(default=None, compare=False)
    command: KubectlCommand = field(default=(), compare=False)
    """Makes in the real cluster the change that `cluster` makes in the sandbox."""
    other_command: str = field(default="", compare=False)
    """For a shell, if the change is not made in this cluster but at its provider."""
    levels: Levels | None = field(default=None, compare=False)
    stronger: Levels | None = field(default=None, compare=False)
    """Levels above this one, for when it is enough for one pod but not for all replicas."""
    new_node: NewNode | None = None
    corrects_typo: bool = False

    @property
    def key(self) -> tuple[ChangeKind, str]:
        return self.kind, self.target


Edits = frozenset[Edit]


def in_order(edits: Edits) -> list[Edit]:
    return sorted(edits, key=lambda edit: (edit.cost, edit.key, edit.title))


def cost_of(edits: Edits) -> float:
    """Each edit adds 1, so that fewer changes cost less."""
    return sum(edit.cost + 1 for edit in in_order(edits))
