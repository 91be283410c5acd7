"""What an autoscaler decides for the pods that the scheduler could not place."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node

Autoscaler = Literal["Karpenter", "cluster-autoscaler"]

ObstacleKind = Literal[
    "pod",  # The autoscaler does not act for such a pod.
    "pool",  # It is not ready, static, backed off or being deleted.
    "taint",
    "requirement",
    "volume",
    "topology",
    "ports",
    "size",
    "capacity",  # None is to be had in the zone.
    "limit",
    "unknown",  # It turns on an instance type, a zone or a node that is not known.
]


@dataclass(frozen=True)
class Obstacle:
    """One reason why a pool launches no node for a pod."""

    autoscaler: Autoscaler
    pool: str
    """Empty if it holds for every pool."""
    kind: ObstacleKind
    why: str
    """A clause, in which "it" is the pool. For `unknown`, what the node would need."""
    key: str = ""
    """The label, the taint or the limited resource."""
    values: tuple[str, ...] = ()
    """The label's values that would do."""


@dataclass(frozen=True)
class NewNode:
    """A node as it is once it has started, and the nodes whose other objects it is given."""

    node: Node
    like: str = ""
    """For its CSINode, its static pods, and its pods of DaemonSets that the input lacks."""
    devices_of: str = ""


@dataclass(frozen=True)
class Launch:
    """A node that an autoscaler asks its cloud for."""

    autoscaler: Autoscaler
    pool: str
    instance_type: str
    capacity_type: str
    price: float | None
    new: NewNode
    pods: tuple[str, ...]
    """The keys of those that it is meant for. The scheduler is free to place them elsewhere."""
    estimated: str = ""
    """Why the real autoscaler may choose other nodes, as a clause."""
    doubt: str = ""
    """Why the node may never take a pod, as a clause."""

    @property
    def name(self) -> str:
        return self.new.node.name

    @property
    def zone(self) -> str:
        return self.new.node.zone


@dataclass(frozen=True)
class Incoming:
    """A node that the real autoscaler has asked for, and that takes no pods yet."""

    autoscaler: Autoscaler
    pool: str
    name: str
    instance_type: str
    since: datetime | None
    stage: str
    """How far it has come, as a clause."""
    stuck: str
    """Why it is not expected to come, as a clause."""
    new: NewNode
    pods: tuple[str, ...] = ()
    writes: tuple[KubeObject, ...] = ()
    """The autoscaler's own objects, as they are once it has come."""


@dataclass
class ScaleUp:
    """Pods go by their own keys."""

    launches: list[Launch] = field(default_factory=list)
    incoming: list[Incoming] = field(default_factory=list)
    refused: dict[str, list[Obstacle]] = field(default_factory=dict)
    expected: dict[str, str] = field(default_factory=dict)
    """Pods for which nothing is launched, as the autoscaler thinks that a Ready node has room."""
    order: list[str] = field(default_factory=list)
    """The order in which the pods were given their nodes."""

    def planned(self) -> dict[str, str]:
        """The node that each pod is meant for, unless that is stuck."""
        coming: list[Launch | Incoming] = [*self.launches]
        coming += (each for each in self.incoming if not each.stuck)
        nodes = self.expected | {key: each.new.node.name for each in coming for key in each.pods}
        return {key: nodes[key] for key in self.order if key in nodes} | nodes
