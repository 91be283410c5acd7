"""The base classes of descheduler strategies."""

from datetime import datetime
from typing import ClassVar, Literal, Protocol

from scheduler_core.framework.config import ConfigStruct
from scheduler_core.rebalance.descheduler.arguments import IncludeExclude, StrictSelector
from scheduler_core.rebalance.descheduler.strategy_run import PodFilter, StrategyRun
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo


class MoveCheck(Protocol):
    """A strategy's opinion of moving one pod, on one state. Answers are clauses, or ""."""

    def objection(self, row: int) -> str:
        """Why a move to this node would not strictly improve what the strategy measures."""

    def harm(self, row: int) -> str:
        """Why the strategy would want to undo a move to this node."""


class Strategy(ConfigStruct, frozen=True):
    """A descheduler plugin. Its fields are its arguments, and `point` is its extension point."""

    point: ClassVar[Literal["deschedule", "balance"]] = "deschedule"

    @property
    def name(self) -> str:
        return type(self).__name__

    def check(self) -> None:
        """Validates the arguments beyond their types. Raises InputError."""

    @property
    def uses_metrics(self) -> bool:
        """Whether it uses measured usage instead of requests."""
        return False

    def pod_filter(self) -> PodFilter:
        raise NotImplementedError

    def select(self, run: StrategyRun) -> str:
        """Selects pods through `run`, and returns a one-sentence summary."""
        raise NotImplementedError


class MovingStrategy(Strategy, frozen=True):
    """A strategy whose evictions help only if the replacement goes to a better node."""

    def checker(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> MoveCheck:
        """`nodes` are those that are Ready and match the policy's nodeSelector."""
        raise NotImplementedError


class FilteredStrategy(Strategy, frozen=True):
    """A strategy with `namespaces` and `labelSelector` arguments."""

    namespaces: IncludeExclude = IncludeExclude()
    label_selector: StrictSelector = StrictSelector()

    def check(self) -> None:
        self.namespaces.check("namespaces")
        self.label_selector.check("labelSelector")

    def pod_filter(self) -> PodFilter:
        return PodFilter(self.namespaces, self.label_selector.compiled())
