"""What the live loop and rebalancing need of a cluster. A real one and the demo provide it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

import msgspec

from scheduler_core.cluster.rate_limit import Guard
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim


class Update(NamedTuple):
    obj: KubeObject
    deleted: bool = False
    late: bool = False
    """Found by listing again, so it is not known when it happened or what came between."""


class Health(msgspec.Struct, frozen=True, rename="camel"):
    connected: bool = False
    """Whether every kind that may be read is being followed."""
    problem: str = ""
    """Why not, in a sentence."""
    warnings: tuple[str, ...] = ()
    """Kinds that are forbidden or not served, and objects that could not be read."""
    heard_at: datetime | None = None
    """The last time that the view was known to be current."""
    expected: bool = False
    """Whether the problem is only that it is starting, listing or stopping."""
    partial: bool = False
    """Whether some nodes or pods are forbidden, so that no count of them is whole."""

    @property
    def failing(self) -> bool:
        return bool(self.problem) and not self.expected


class Feed(Protocol):
    def start(self, listener: Callable[[Update], None]) -> Snapshot | None:
        """List everything, trying until that works, or until `stop`, which gives None.

        All that happens after the snapshot goes to `listener`, on any thread, possibly before
        this returns. Updates of one kind keep their order.
        """

    def refresh(self, then: Callable[[], None]) -> None:
        """Returns at once. Calls `then` once the listener has heard of every binding so far."""

    def health(self) -> Health: ...

    def stop(self) -> None: ...


class Writer(Protocol):
    """A ClusterWriter that also says what a scheduler says. Any thread may call it."""

    def bind(self, pod: Pod, node: str) -> None: ...

    def preempt(self, victim: Pod, preemptor: Pod, node: str) -> None: ...

    def evict(self, victim: Pod, beneficiary: Pod, node: str) -> None: ...

    def bind_volumes(
        self, objects: Sequence[PersistentVolume | PersistentVolumeClaim], timeout_seconds: float
    ) -> None: ...

    def update_claim(self, claim: ResourceClaim) -> None: ...

    # The three below never block or raise, and keep their order for any one pod.

    def report_binding(self, pod: Pod, node: str) -> None: ...

    def report_failure(
        self,
        pod: Pod,
        reason: Literal["Unschedulable", "SchedulerError"],
        message: str,
        nominated_node: str,
    ) -> None: ...

    def clear_nomination(self, pod: Pod) -> None: ...

    @property
    def congested(self) -> bool:
        """Whether so many writes are waiting that more decisions would only go stale."""

    def close(self) -> None:
        """Send the reports that are left, for a few seconds at most."""


class Standing(msgspec.Struct, frozen=True, rename="camel"):
    leading: bool = False
    """Whether this process may bind at this instant."""
    holder: str = ""
    switched_off: bool = False
    """By `kscheduler live off`."""
    problem: str = ""


class Election(Protocol):
    def start(self) -> None:
        """Begin to stand for leader, in the background."""

    def standing(self) -> Standing:
        """Cheap, and exact: it is asked before every write."""

    def vouch(self, names: Sequence[str]) -> None:
        """Tell others, for a few seconds, whose pods are being bound. Cheap."""

    def stop(self) -> None:
        """Stop standing, and hand over at once if leading. It may be started again."""


class Link(NamedTuple):
    """Everything that one run of the loop uses."""

    feed: Feed
    election: Election
    make_writer: Callable[[Callable[[], bool]], Writer]
    """Takes the question "may I write now?", to be asked just before each request."""


class EvictionResponse(NamedTuple):
    """To an eviction.

    `gone`: the pod was not there to evict. `refused`: by a budget or by admission. `later`: it may
    be asked again. `failed`: no other eviction would fare better. `unknown`: it may have happened.
    """

    outcome: Literal["evicted", "gone", "refused", "later", "failed", "unknown"]
    words: str = ""
    """Why, in whole sentences."""
    retry_after_seconds: float = 0


class Evictor(Protocol):
    def obstacle(self, namespaces: Collection[str]) -> str:
        """Why pods of these namespaces cannot be evicted, and the remedy. Empty if they can."""

    def evict(
        self, pod: Pod, grace_seconds: int | None, note: str, guard: Guard
    ) -> EvictionResponse:
        """Only the pod with this UID. `guard` is called just before each request.

        What it raises is passed on only if nothing has been evicted. `note` is for the Event.
        """

    def close(self) -> None:
        """Send the Events that are left, for a few seconds at most."""


class Lock(Protocol):
    """One for a whole cluster. The answers are sentences, and empty if it is ours."""

    def take(self, guard: Guard) -> str: ...

    def lost(self) -> str:
        """Cheap, and exact: it is asked before every eviction."""

    def release(self) -> None:
        """Harmless if it is not ours."""


class EvictionLink(NamedTuple):
    """Everything that one run of a plan uses. The run closes it."""

    feed: Feed
    lock: Lock
    evictor: Evictor
    sample_pods: Callable[[], None] = lambda: None
    """Before the feed starts: have it read pods' measured use too, which few plans need."""
    running: Callable[[Iterable[str]], Mapping[str, bool]] = lambda names: {}
    """Whether these schedulers are binding pods right now, as far as that is known."""
