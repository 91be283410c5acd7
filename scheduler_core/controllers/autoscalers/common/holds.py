"""What keeps an autoscaler from removing a node, in terms that both autoscalers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar, Literal, NamedTuple

from scheduler_core.controllers.autoscalers.common.plan import Autoscaler
from scheduler_core.disruption.check import Reason
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.framework.not_judged import unread_of
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.state import ClusterState

HoldReason = (
    Reason
    | Literal[
        "budget",  # A PDB, as everywhere in `spare`.
        "disruption budget",
        "minimum",
        "policy",
        "utilization",
        "starting",
        "nominated",
        "delay",
        "unhealthy",
        "no room",
        "price",
    ]
)

Force = Literal[
    "firm",  # A pod may not be evicted, or the node would stay even if it were empty.
    "soft",  # The autoscaler does not drain the node, but an operator could.
    "passing",  # It ends by itself.
    "doubt",  # It may or may not hold.
]


class Hold(NamedTuple):
    reason: HoldReason
    why: str
    """A clause, in which "it" is the node."""
    force: Force = "firm"
    pod: str = ""


class Statement(NamedTuple):
    """What the real autoscaler has said of a node."""

    source: str
    text: str
    time: datetime | None = None


class Floor(NamedTuple):
    """How many nodes a pool can give up, and why no more."""

    pool: str
    nodes: int
    why: str


class ScaleDownRules(ABC):
    """One autoscaler's rules, under its default flags. The state must not change meanwhile."""

    autoscaler: ClassVar[Autoscaler]
    overrides: ClassVar[frozenset[Reason]]
    """The objections of `DisruptionCheck` that say nothing more, once its own rules are met."""

    def __init__(self, state: ClusterState, now: datetime, pdbs: PDBTracker) -> None:
        self.state, self.now, self._pdbs = state, now, pdbs

    @abstractmethod
    def manages(self, node: Node) -> bool: ...

    @abstractmethod
    def leaving(self, node: Node) -> bool:
        """Whether it is removing the node already."""

    @abstractmethod
    def holds(self, node: Node) -> Iterator[Hold]:
        """All but those that turn on where the node's pods would go."""

    @abstractmethod
    def movable(self, node: Node) -> list[Pod]:
        """The pods for which it wants another place first."""

    @abstractmethod
    def floor(self, node: Node) -> Floor | None: ...

    @abstractmethod
    def statements(self, node: Node) -> Iterator[Statement]: ...

    @abstractmethod
    def notes(self, node: Node) -> Iterator[str]: ...

    def pods_on(self, node: Node) -> list[Pod]:
        return sorted((info.pod for info in self.state.pods.on_node(node.name)), key=_key)

    def pdb_holds(self, pod: Pod) -> Iterator[Hold]:
        """Both ask only that each PDB allows one eviction, however many pods the node has."""
        for unread in unread_of(self.state, PodDisruptionBudget):
            if unread.reaches(pod.namespace):
                yield Hold("unknown", unread.problem, "doubt")
        for pdb in self._pdbs.covering(pod):
            healthy, desired = self._pdbs.healthy_counts(pdb)
            if healthy <= desired:
                why = f"{pod.key} is under the PDB {pdb.key}, which allows no disruption"
                yield Hold("budget", why, pod=pod.key)


def _key(pod: Pod) -> str:
    return pod.key
