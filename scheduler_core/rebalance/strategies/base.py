"""What every strategy has."""

from collections.abc import Iterable
from datetime import datetime
from typing import ClassVar, Literal, Protocol

from scheduler_core.framework.config import Section
from scheduler_core.model.pod import ContainerStatus, Pod
from scheduler_core.rebalance.descheduler.arguments import Choice, StrictSelector
from scheduler_core.rebalance.descheduler.sweep import Scope, Sweep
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


def age_seconds(pod: Pod, now: datetime) -> int:
    """A pod that has not been through an API server is new."""
    created = pod.metadata.creation_timestamp or now
    return max(int((now - created).total_seconds()), 0)


def containers(pod: Pod, *, init: bool, ephemeral: bool = False) -> tuple[ContainerStatus, ...]:
    status = pod.status
    return (
        status.container_statuses
        + (status.init_container_statuses if init else ())
        + (status.ephemeral_container_statuses if ephemeral else ())
    )


def reasons(pod: Pod, statuses: Iterable[ContainerStatus]) -> list[str]:
    """The pod's own reason, and why each container waits or has ended."""
    states = (state for s in statuses for state in (s.state.waiting, s.state.terminated) if state)
    return [reason for reason in (pod.status.reason, *(s.reason for s in states)) if reason]


def exit_codes(statuses: Iterable[ContainerStatus]) -> list[int]:
    return [status.state.terminated.exit_code for status in statuses if status.state.terminated]


def owner_kinds(pod: Pod) -> list[str]:
    return [owner.kind for owner in pod.metadata.owner_references]
