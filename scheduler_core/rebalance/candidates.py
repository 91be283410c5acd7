"""What a policy selects, before anybody has asked where the pods would go."""

from dataclasses import dataclass, field
from typing import Protocol

from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState


class Goal(Protocol):
    """A strategy's own measure. It remembers no state, so it can also judge a later one."""

    def objection(self, state: ClusterState, pod: Pod, node: str) -> str:
        """Why it would not help if the pod went from its node to this one. Empty if it would.

        `state` has the pod where it is. The answer is a clause, such as "n2 would be overused".
        """


@dataclass(frozen=True)
class Candidate:
    pod: Pod
    profile: str
    strategy: str
    reason: str
    """A clause with the facts, such as "n1 is overused: 85% of its CPU, against 60%"."""


@dataclass(frozen=True)
class Spared:
    """A pod that a strategy had its eye on, and left."""

    pod: Pod
    strategy: str
    reason: str
    """A clause that pods in the same plight share, such as "it belongs to a DaemonSet"."""


@dataclass
class Selection:
    candidates: list[Candidate] = field(default_factory=list)
    """In the descheduler's order. A pod is here once at most."""
    spared: list[Spared] = field(default_factory=list)
    """A pod is here once at most, and never if it is a candidate."""
    findings: list[tuple[str, str]] = field(default_factory=list)
    """For each strategy that ran: its name, and a sentence on what it saw or why it chose none."""
