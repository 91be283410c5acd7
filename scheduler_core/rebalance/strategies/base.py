"""What every strategy has."""

from datetime import datetime
from typing import ClassVar, Literal, Protocol

from scheduler_core.framework.config import Section
from scheduler_core.rebalance.arguments import Choice, StrictSelector
from scheduler_core.rebalance.sweep import Scope, Sweep
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo


class Measure(Protocol):
    """A strategy's view of one placed pod on one state. Answers are clauses, or empty."""

    def objection(self, row: int) -> str:
        """Why a move to this node would not strictly improve what the strategy measures."""

    def harm(self, row: int) -> str:
        """How the move would give the strategy a reason to undo it."""


class Strategy(Section, frozen=True):
    point: ClassVar[Literal["deschedule", "balance"]] = "deschedule"

    @property
    def name(self) -> str:
        return type(self).__name__

    def check(self) -> None:
        """Raises InputError for arguments that their types alone let through."""

    @property
    def is_measuring(self) -> bool:
        """Whether it goes by measured use."""
        return False

    def scope(self) -> Scope:
        raise NotImplementedError

    def select(self, sweep: Sweep) -> str:
        """Offers pods to the sweep, and says in a sentence what it saw."""
        raise NotImplementedError


class MovingStrategy(Strategy, frozen=True):
    """It wants a pod elsewhere, so the eviction alone is of no use."""

    def measure(self, state: ClusterState, info: PodInfo, nodes: Mask) -> Measure:
        """`nodes` are those that take part."""
        raise NotImplementedError

    def measure_at(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> Measure:
        """For a strategy whose facts go stale."""
        return self.measure(state, info, nodes)


class Filtered(Strategy, frozen=True):
    """It takes the two usual filters."""

    namespaces: Choice = Choice()
    label_selector: StrictSelector = StrictSelector()

    def check(self) -> None:
        self.namespaces.check("namespaces")
        self.label_selector.check("labelSelector")

    def scope(self) -> Scope:
        return Scope(self.namespaces, self.label_selector.compiled())
