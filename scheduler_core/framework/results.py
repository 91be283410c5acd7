"""What plugins return or raise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import msgspec

from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.selectors import PodSelector
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.pod_info import Mark

MAX_SCORE = 100

Detail = Callable[[int], str]
"""Describes one node, given by its row. It is called only when the text is shown."""

Stage = Literal["PreEnqueue", "PreFilter", "Shortlist", "Filter", "Error"]
"""Where a blocker arose. "Shortlist" is a PreFilter that rules out only some nodes."""


@dataclass(frozen=True, slots=True)
class Cause:
    """One way in which a plugin can reject a node."""

    reason: str
    """The terse text that is counted in the FailedScheduling message."""
    caption: str = ""
    """A phrase that fits before "on 3 nodes". Each `{}` takes one of the blocker's facts."""
    unresolvable: bool = False
    """Whether evicting pods cannot help: UnschedulableAndUnresolvable, not Unschedulable."""
    joint: bool = False
    """Whether the message counts it beside the same plugin's earlier blockers of a node."""


@dataclass(slots=True)
class Blocker:
    """A cause, and the nodes it holds for."""

    cause: Cause
    nodes: Mask
    facts: tuple[object, ...] = ()
    detail: Detail | None = None
    plugin: str = ""
    stage: Stage = "Filter"

    @property
    def caption(self) -> str:
        template = self.cause.caption
        try:
            return template.format(*self.facts) if template else self.cause.reason
        except (LookupError, ValueError, AttributeError, TypeError):
            return self.cause.reason

    def describe(self, row: int) -> str:
        return safe_detail(self.detail, row) if self.detail else self.caption


@dataclass(slots=True)
class Leeway:
    """All the ways in which other pods, by coming or going, can turn a filter against a node."""

    amounts: Mapping[str, Ints] = field(default_factory=dict)
    """How much more of each resource, or how many more `pods`, each node can take before that."""
    conflicts: Sequence[PodSelector | Mark] = ()
    """A single pod like this can do it, but only to its own node."""
    domains: Ints | None = None
    """A code for each node, or -1 for none. Any verdict can change, but all the nodes of at least
    one code pass."""


def safe_detail(detail: Detail, row: int) -> str:
    """Calls a detail. It runs long after the attempt, so an error only replaces its text."""
    try:
        return str(detail(row))
    except Exception as error:
        return f"the plugin failed to give its facts ({type(error).__name__}: {error})"


class Rejected(Exception):  # noqa: N818 (an answer, not a fault)
    """Raised to reject the pod on every node, or on the one that was chosen."""

    def __init__(self, reason: str, detail: str = "", *, unresolvable: bool = True) -> None:
        super().__init__(reason)
        self.reason = str(reason)
        self.detail = str(detail or reason)
        self.unresolvable = unresolvable


class SchedulingError(Exception):
    """An error that ends the attempt. Unlike other exceptions, its text is reported as it is."""

    def __init__(self, message: str, plugin: str = "") -> None:
        super().__init__(message)
        self.plugin = plugin


class Scores(msgspec.Struct):
    """A raw score for every node. Only the feasible nodes' are read."""

    values: Ints
    detail: Detail | None = None


class SameScore(msgspec.Struct):
    """One final score for every node. It spares the work of normalising a column."""

    value: int
    detail: Detail | None = None


class PluginReport(msgspec.Struct, frozen=True):
    """A plugin's message about the pod as a whole, shown with the decision."""

    plugin: str
    title: str
    text: str


class Victim(msgspec.Struct, frozen=True, gc=False):
    pod: str
    priority: int
    budgets: tuple[str, ...] = ()
    """The PodDisruptionBudgets that evicting it would violate."""
    node: str = ""
    """Where it runs. If that is the candidate's own node, it may be left empty."""
    along: bool = False
    """Whether it is evicted only because another victim is. A PDB can still refuse that."""


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """A node on which the pod would fit once its victims are gone, most important first."""

    node: str
    victims: tuple[Victim, ...]
    violations: int
    lost_on: str = ""
    """The rule by which another candidate beat it."""


class Preemption(msgspec.Struct, frozen=True):
    candidates: tuple[Candidate, ...]
    """The candidate nodes, the chosen one first."""
    rule: str
    """The rule by which the chosen candidate beat the runner-up."""
    upstream_limit: int = 0
    """If kube-scheduler would stop at fewer candidates than there are, that number."""

    @property
    def chosen(self) -> Candidate:
        return self.candidates[0]


@dataclass(frozen=True, slots=True)
class Remedy:
    """A PostFilter's answer for a pod that fits nowhere."""

    message: str = ""
    preemption: Preemption | None = None
    clear_nomination: bool = False
    action: Callable[[ClusterWriter], None] | None = None
    """A write to make if the decision is carried out."""
    nominations: Mapping[str, str] = field(default_factory=dict)
    """Nodes to keep for waiting pods, by key. It overrules any plugin's `clear_nomination`."""
    retry_at: datetime | None = None
    """When to try the pod again, if nothing has woken it by then."""
    evictions: tuple[str, ...] = ()
    """Keys of placed pods to evict, though that gives this pod no node. A PDB can refuse."""
    woken_by: tuple[str, ...] = ()
    """Further plugins, by name, whose `may_help` is to wake the pod."""


@dataclass(frozen=True, slots=True)
class Wait:
    """A Permit's answer: hold the pod until the plugin allows it, for at most this long."""

    timeout_seconds: float

    def __post_init__(self) -> None:
        if not self.timeout_seconds >= 0:
            raise ValueError(f"cannot wait for {self.timeout_seconds} seconds")
