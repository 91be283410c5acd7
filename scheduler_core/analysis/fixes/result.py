"""The result of a search for fixes, as plain data that can be stored."""

from typing import Literal

from msgspec import field

from scheduler_core.simulate.launches import LaunchedNode
from scheduler_core.simulate.measures import ResultStruct

ChangeKind = Literal[
    "toleration",
    "request",
    "nodeSelector",
    "nodeAffinity",
    "podAffinity",
    "podAntiAffinity",
    "spread",
    "hostPort",
    "priority",
    "gate",
    "scheduler",
    "recreate",
    "storageClass",
    "devices",
    "taintRule",
    "feature",
    "kubelet",
    "uncordon",
    "addNode",
    "limit",
    "requirement",
    "maximum",
    "move",
    "deletePod",
    "resume",
    "maxUnavailable",
    "quota",
    "matchLabelKeys",
    "strategy",
]


class NewNode(ResultStruct, frozen=True):
    pool: str
    zone: str
    """Empty if any of the pool's zones will do."""
    like: str
    """The node that it is a copy of."""


class RoomMove(ResultStruct, frozen=True):
    pod: str
    source: str = field(name="from")
    to: str


class FixChange(ResultStruct, frozen=True):
    kind: ChangeKind
    title: str
    new_node: NewNode | None = None
    move: RoomMove | None = None


class Fix(ResultStruct, frozen=True):
    title: str
    changes: list[FixChange]
    """None of them can be left out."""
    node: str
    """Where the pod, or its replacement, would go."""
    victims: list[str]
    """The pods that it would preempt there."""
    adds_node: bool
    corrects_slip: bool
    side_effects: list[str]
    commands: list[str]
    """For a POSIX shell, in order. Adding a node has none."""
    ends_stall: bool = False
    """Whether it changes how the workload rolls out, instead of where its pods may go."""
    outage: bool = False
    """Whether there is a time at which none of the workload's pods is available."""
    launches: list[LaunchedNode] = []
    """The nodes that an autoscaler then launches for the workload's Pending pods."""

    @property
    def destination(self) -> str:
        pools = (each.pool for each in self.launches if each.node == self.node)
        return next((f"a new node of the pool {pool}" for pool in pools), self.node)


class FixReport(ResultStruct, frozen=True):
    """A Pending pod's fixes, and the likely typos in its spec (`slips`)."""

    pod: str
    """Or `namespace/Kind/name`, for a workload that has no Pending pod."""
    verdict: str
    needed: bool
    """Whether the pod waits, has no place as it is, and has no node coming."""
    fixes: list[Fix] = []
    """The least invasive first."""
    slips: list[str] = []
    notes: list[str] = []
    trials: int = 0
    """How many times the engine was run."""
    exhaustive: bool = True
    """False if the search stopped at its limit of work."""
