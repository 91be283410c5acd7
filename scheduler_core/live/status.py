"""The status of a live loop, as an immutable value that other threads and processes can read."""

import heapq
from collections import defaultdict
from datetime import datetime
from typing import Literal

import msgspec

from scheduler_core.cluster.interfaces import Health, LeaderStatus
from scheduler_core.framework.queue import QueuedPod
from scheduler_core.framework.scheduler import Scheduler

Phase = Literal["starting", "observing", "standby", "switched off", "catching up", "scheduling"]
"""The last four are those of a loop that has been asked to schedule."""

PLACES = ("active", "backoff", "unschedulable", "gated", "permit", "binding")

_LISTED_PER_PLACE = 50
# One pod's binding may fail for a reason of its own. This many suggest a common cause.
_MIN_PODS_FOR_GENERAL_FAILURE = 3


class QueueEntry(msgspec.Struct, frozen=True, rename="camel"):
    pod: str
    priority: int
    since: datetime
    attempts: int
    plugins: tuple[str, ...]
    """The plugins that rejected the pod, or that hold it at Permit."""
    node: str = ""


class QueuePart(msgspec.Struct, frozen=True, rename="camel"):
    size: int = 0
    first: tuple[QueueEntry, ...] = ()


class BindingFailures(msgspec.Struct, frozen=True, rename="camel"):
    """A summary of the pods that are still Pending because their last binding failed."""

    pods: int
    since: datetime
    reason: str
    """The message of the latest failure. It is text from the cluster."""
    in_a_row: int
    """How many of the pods have failed since any pod was last bound."""

    last_bound: datetime | None = None

    @property
    def total(self) -> bool:
        """Whether no pod at all has been bound since the failures began."""
        return self.last_bound is None or self.last_bound < self.since

    @property
    def general(self) -> bool:
        return self.in_a_row >= _MIN_PODS_FOR_GENERAL_FAILURE


class Status(msgspec.Struct, frozen=True, rename="camel"):
    phase: Phase = "starting"
    health: Health = Health()
    standing: LeaderStatus = LeaderStatus()
    queue: dict[str, QueuePart] = {}
    skipped: int = 0
    """How many decisions of other schedulers came too fast to be reconstructed."""
    binding_failures: BindingFailures | None = None


def queue_of(scheduler: Scheduler) -> dict[str, QueuePart]:
    held = {waiting.pod.key: waiting for waiting in scheduler.waiting}
    places: dict[str, list[QueuedPod]] = defaultdict(list)
    for queued in scheduler.queue:
        in_flight = "permit" if queued.pod.key in held else "binding"
        places[in_flight if queued.place == "in flight" else queued.place].append(queued)

    def entry(queued: QueuedPod) -> QueueEntry:
        pod, waiting = queued.pod, held.get(queued.pod.key)
        rejecting = (plugin.name if plugin else "an extender" for plugin in queued.rejected_by)
        plugins = tuple(waiting.deadlines if waiting else rejecting)
        node = waiting.node if waiting else scheduler.state.nominations.get(pod.key, "")
        return QueueEntry(pod.key, pod.priority, queued.since, queued.attempts, plugins, node)

    def part(pods: list[QueuedPod]) -> QueuePart:
        first = heapq.nsmallest(_LISTED_PER_PLACE, pods, lambda q: (-q.pod.priority, q.since))
        return QueuePart(len(pods), tuple(map(entry, first)))

    return {place: part(places[place]) for place in PLACES}
