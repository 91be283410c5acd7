"""The scheduling queue: activeQ, backoffQ and the unschedulable pods, with queueing hints."""

import heapq
import math
from collections import deque
from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count
from typing import Any, Literal

import numpy as np

from scheduler_core.framework.calling import call_plugin
from scheduler_core.framework.clock import Clock
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Plugin, QueueSort
from scheduler_core.framework.results import SchedulingError
from scheduler_core.model.kinds import AUTOSCALERS_ONLY
from scheduler_core.model.metrics import Sample
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState

_RESTLESS_KINDS = Sample, *AUTOSCALERS_ONLY
# A QueueingHint may miss an event that helps, so no pod stays unschedulable for longer than this.
MAX_UNSCHEDULABLE = timedelta(minutes=5)
FLUSH_INTERVAL = timedelta(seconds=30)
MAX_POSTPONED = timedelta(seconds=3)
_POSTPONEMENT_MICROSECONDS = 200_000
# A config may ask for any number, but a datetime ends with the year 9999.
_MAX_BACKOFF_SECONDS = 365 * 24 * 3600

Place = Literal["active", "backoff", "unschedulable", "gated", "in flight"]


@dataclass(eq=False, slots=True)
class QueuedPod:
    """A pod in the scheduling queue, like kube-scheduler's QueuedPodInfo."""

    pod: Pod
    since: datetime
    """When it entered the queue, or last came back to it."""
    place: Place = "active"
    attempts: int = 0
    errors_in_a_row: int = 0
    rejections: int = 0
    rejected_by: tuple[Plugin | None, ...] = ()
    """The plugins that rejected it. None stands for anything else, such as an extender."""
    sort_error: SchedulingError | None = None
    woken_in_flight: bool = False
    ticket: int = -1
    """Identifies its one valid heap entry, since a heap cannot delete the stale ones."""
    lane: Hashable = None
    postponed_since: datetime | None = None
    postponed_for: str = ""
    key: str = field(init=False)

    def __post_init__(self) -> None:
        self.key = self.pod.key


class _LaneHeaps(dict[Hashable, list[tuple[Any, int, QueuedPod]]]):
    """A heap of pods for each lane. Stale entries are dropped when they reach the top."""

    def push(self, lane: Hashable, key: Any, item: QueuedPod) -> None:
        heapq.heappush(self.setdefault(lane, []), (key, item.ticket, item))

    def heads(self, but: Container[Hashable] = ()) -> Iterator[tuple[Hashable, Any, QueuedPod]]:
        """Each lane with its least key and that key's item."""
        for lane, heap in list(self.items()):
            while heap and heap[0][1] != heap[0][2].ticket:
                heapq.heappop(heap)
            if not heap:
                del self[lane]
            elif lane not in but:
                yield lane, heap[0][0], heap[0][2]


class SchedulingQueue:
    def __init__(
        self, order: QueueSort, state: ClusterState, config: SchedulerConfig, clock: Clock
    ) -> None:
        self._order = order
        self._state = state
        self._clock = clock
        self._initial_backoff = config.pod_initial_backoff_seconds
        self._max_backoff = min(config.pod_max_backoff_seconds, _MAX_BACKOFF_SECONDS)
        self._pods: dict[str, QueuedPod] = {}
        self._postponed: dict[str, dict[str, QueuedPod]] = {}
        """The postponed pods, by the node that each was about to take."""
        self._active_q = _LaneHeaps()
        self._backoff_q = _LaneHeaps()
        self._error_backoff_q = _LaneHeaps()
        self._retry_timers = _LaneHeaps()
        self._hurried: list[deque[QueuedPod]] = []
        """A stack of batches of pods that go before all others."""
        self._batch: deque[QueuedPod] = deque()
        self._last_hurried = ""
        self._failing: set[Hashable] = set()
        """Lanes that have had a pod rejected since the last turn of an active pod."""
        self._by_rejector: dict[Plugin | None, dict[str, QueuedPod]] = {}
        self._tickets = count()
        self._next_flush: datetime | None = clock() + FLUSH_INTERVAL

    def __iter__(self) -> Iterator[QueuedPod]:
        return iter(self._pods.values())

    def get(self, key: str) -> QueuedPod | None:
        return self._pods.get(key)

    def add(self, pod: Pod) -> None:
        """Take in a new pod, or a known one's new version."""
        queued = self._pods.get(key := pod.key)
        if queued is None or queued.pod.metadata.uid != pod.metadata.uid:
            if queued:
                self.remove(key)
            queued = self._pods[key] = QueuedPod(pod, self._clock())
            self._activate(queued)
            return
        old, queued.pod = queued.pod, pod
        if scheduling_fields(old) == scheduling_fields(pod):
            return
        if queued.place == "active":
            self._activate(queued)  # Its sort key may have changed.
        else:
            self._wake(queued)

    def remove(self, key: str) -> None:
        if queued := self._pods.pop(key, None):
            if queued.postponed_for:
                self.end_postponement(queued)
            self._move(queued, "in flight")

    def pop(self) -> QueuedPod | None:
        """The next pod to try. It is in flight until it is queued again or removed."""
        now = self._clock()
        if self._next_flush and now >= self._next_flush:
            self._flush_unschedulable(now)
        for lanes in (self._backoff_q, self._error_backoff_q, self._retry_timers):
            while lanes and (due := [first for _, key, first in lanes.heads() if key[0] <= now]):
                for first in due:
                    self._activate(first)
        self._last_hurried = ""
        if queued := (self._hurried and self._next_hurried()) or self._next_in_order():
            self._move(queued, "in flight")
            queued.attempts += 1
            queued.woken_in_flight = False
        return queued

    def hurry(self, keys: Iterable[str]) -> None:
        """Has these pods tried next, in this order, before any that were hurried earlier."""
        if batch := deque(filter(None, map(self._pods.get, keys))):
            self._hurried.append(batch)

    def cancel_hurry(self, key: str) -> None:
        """Drops a failed pod's batch, whose other pods could otherwise hurry it for ever."""
        if key == self._last_hurried:
            self._batch.clear()

    def _next_hurried(self) -> QueuedPod | None:
        while self._hurried:
            self._batch = self._hurried[-1]
            if not self._batch:
                self._hurried.pop()
            elif (queued := self._batch.popleft()).place == "in flight":
                queued.woken_in_flight = True
            else:
                self._last_hurried = queued.key
                return queued
        return None

    def _next_in_order(self) -> QueuedPod | None:
        """The best head of any lane. A pod leaves backoff early if no pod is active.

        It also does so ahead of a lower-ranked lane, unless its own lane keeps failing. A backoff
        after an error is never cut short.
        """
        heads = [(lane, (0, key), first) for lane, key, first in self._active_q.heads()]
        if len(heads) == 1 and not self._backoff_q:
            self._failing.clear()
            return heads[0][2]
        heads += [
            (lane, (1, key), first) for lane, key, first in self._backoff_q.heads(self._failing)
        ]
        heads = heads or [(lane, (1, key), first) for lane, key, first in self._backoff_q.heads()]
        if len(lanes := {lane: None for lane, _, _ in heads}) > 1:
            leading = self._first_lanes(list(lanes))
            heads = [min((h for h in heads if h[0] in leading), key=lambda h: (h[1], h[2].ticket))]
        if heads and heads[0][2].place == "active":
            self._failing.clear()
        return heads[0][2] if heads else None

    def record_rejection(self, queued: QueuedPod, rejected_by: Iterable[Plugin | None]) -> None:
        """Notes who rejected an in-flight pod, so that helpful events are not missed."""
        queued.rejected_by = tuple(rejected_by) or (None,)
        for plugin in queued.rejected_by:
            self._by_rejector.setdefault(plugin, {})[queued.key] = queued

    def add_unschedulable(
        self, queued: QueuedPod, *, gated: bool = False, until: datetime | None = None
    ) -> None:
        """Sets a rejected pod aside until an event may have helped it, or until `until`."""
        if self._pods.get(queued.key) is not queued:
            return
        queued.place, queued.since = "gated" if gated else "unschedulable", self._clock()
        queued.errors_in_a_row = 0
        queued.rejections += not gated
        self._failing.add(queued.lane)
        if queued.woken_in_flight:
            self._wake(queued)
        elif until:
            self._retry_timers.push(None, (until,), queued)

    def retry_later(self, queued: QueuedPod) -> None:
        """Backs a pod off after an error. No event is to be expected, so it retries by itself."""
        if self._pods.get(queued.key) is queued:
            queued.since = self._clock()
            queued.errors_in_a_row += 1
            self._back_off(queued, self._error_backoff_q, queued.errors_in_a_row)

    def is_awaited(self, node: str, queued: QueuedPod) -> bool:
        """Whether a postponed pod of higher priority wants the node, and so must not lose it."""
        others = self._postponed.get(node, {}).values()
        return any(other.pod.priority > queued.pod.priority for other in others)

    def end_postponement(self, queued: QueuedPod) -> None:
        if others := self._postponed.get(queued.postponed_for):
            others.pop(queued.key, None)
            if not others:
                del self._postponed[queued.postponed_for]
        queued.postponed_since, queued.postponed_for = None, ""

    def postpone(self, queued: QueuedPod, node: str) -> bool:
        """Take back an attempt, to make it again in a moment. False once it has waited enough."""
        now = self._clock()
        since = queued.postponed_since or now
        self.end_postponement(queued)
        if now - since >= MAX_POSTPONED:
            return False
        queued.postponed_since, queued.postponed_for = since, node
        self._postponed.setdefault(node, {})[queued.key] = queued
        # Pods that come back at the same instant are tried in the queue's order.
        wait = _POSTPONEMENT_MICROSECONDS - now.microsecond % _POSTPONEMENT_MICROSECONDS
        queued.attempts -= 1
        self._move(queued, "backoff")
        key = now + timedelta(microseconds=wait), self._sort_key(queued)
        self._error_backoff_q.push(queued.lane, key, queued)
        return True

    @property
    def awaits_events(self) -> bool:
        """Whether `on_event` could requeue any pod."""
        return any(self._by_rejector.values())

    def on_event(self, event: ClusterEvent) -> None:
        """Requeues the pods for which a rejecting plugin's QueueingHint says the event may help."""
        kind = event.kind
        if event.node_added:
            # No plugin has rejected this node yet, so no QueueingHint is needed.
            for rejected in self._by_rejector.values():
                for queued in [each for each in rejected.values() if each.place != "gated"]:
                    self._wake(queued)
        for plugin, rejected in list(self._by_rejector.items()):
            # These change constantly, so only a plugin that lists their kind is asked.
            if issubclass(kind, _RESTLESS_KINDS) and not (plugin and kind in plugin.wakes_on):
                continue
            if plugin is None or issubclass(kind, plugin.wakes_on):
                for queued in list(rejected.values()):
                    if _may_help(plugin, queued.pod, event):
                        self._wake(queued)

    def wake_rejected_by(self, names: Container[str]) -> None:
        """Requeues the pods that these plugins rejected. Unreserve causes no cluster event."""
        for plugin, rejected in self._by_rejector.items():
            if plugin and plugin.name in names:
                for queued in list(rejected.values()):
                    self._wake(queued)

    def wake_unschedulable(self) -> None:
        for queued in self._pods.values():
            if queued.place == "unschedulable":
                self._wake(queued)

    def wake_all(self) -> None:
        """Also the gated pods, and those whose attempt is not over yet."""
        for queued in self._pods.values():
            self._wake(queued)

    def disable_flush(self) -> None:
        """Stops retrying pods merely because they have been unschedulable for five minutes."""
        self._next_flush = None

    def next_due(self) -> datetime | None:
        """When the earliest backoff or retry timer ends."""
        timed = (self._backoff_q, self._error_backoff_q, self._retry_timers)
        if not any(timed):
            return None
        return min((key[0] for lanes in timed for _, key, _ in lanes.heads()), default=None)

    def _wake(self, queued: QueuedPod) -> None:
        if queued.place == "in flight":
            queued.woken_in_flight = True
        elif queued.place == "gated":
            queued.since = self._clock()
            self._activate(queued)
        elif queued.place == "unschedulable":
            self._back_off(queued, self._backoff_q, queued.rejections)

    def _flush_unschedulable(self, now: datetime) -> None:
        self._next_flush = now + FLUSH_INTERVAL
        for each in self._pods.values():
            if each.place in ("unschedulable", "gated") and now - each.since > MAX_UNSCHEDULABLE:
                self._wake(each)

    def _activate(self, queued: QueuedPod) -> None:
        self._move(queued, "active")
        key = self._sort_key(queued)
        self._active_q.push(queued.lane, key, queued)

    def _back_off(self, queued: QueuedPod, lanes: _LaneHeaps, failures: int) -> None:
        seconds = min(self._initial_backoff * 2 ** min(failures - 1, 32), self._max_backoff)
        # Whole seconds let priority decide among pods whose backoff ends at about the same time.
        due = (queued.since + timedelta(seconds=seconds)).replace(microsecond=0)
        self._move(queued, "backoff")
        key = self._sort_key(queued)
        lanes.push(queued.lane, (due, key), queued)

    def _move(self, queued: QueuedPod, to: Place) -> None:
        queued.place, queued.ticket = to, next(self._tickets)
        for plugin in queued.rejected_by:
            self._by_rejector[plugin].pop(queued.key, None)

    def _sort_key(self, queued: QueuedPod) -> tuple[float, ...]:
        """Also sets the pod's lane. On an error the pod goes first, and fails with `sort_error`."""
        queued.sort_error = None
        try:
            return call_plugin("QueueSort", self._order.name, self._checked_key, queued)
        except SchedulingError as error:
            queued.sort_error = error
            return ()

    def _checked_key(self, queued: QueuedPod) -> tuple[float, ...]:
        key = tuple(self._order.sort_key(queued))
        if any(map(math.isnan, key)):
            raise ValueError("the key holds NaN")
        hash(lane := self._order.lane(queued.pod))
        queued.lane = lane
        return key

    def _first_lanes(self, lanes: list[Hashable]) -> set[Hashable]:
        """The lanes with the least key, or all of them if they cannot be ranked."""

        def ranked() -> set[Hashable]:
            keys = self._order.lane_keys(lanes, self._state)
            least = min(keys)
            return {lane for lane, key in zip(lanes, keys, strict=True) if key == least}

        try:
            return call_plugin("QueueSort", self._order.name, ranked) or set(lanes)
        except SchedulingError:
            return set(lanes)


def _may_help(plugin: Plugin | None, pod: Pod, event: ClusterEvent) -> bool:
    if plugin is None:
        return event.kind is not Pod or event.pod_left or bool(event.moved_pods)
    try:
        answer: object = call_plugin("QueueingHint", plugin.name, plugin.may_help, pod, event)
    except SchedulingError:
        return True
    # Anything but a clear no is a yes: a needless try costs less than a stranded pod.
    return answer is not False and answer is not np.False_


def scheduling_fields(pod: Pod) -> tuple[object, ...]:
    """The fields whose change requeues a pod. What the scheduler writes itself is left out."""
    meta, claims = pod.metadata, pod.status.resource_claim_statuses
    return pod.spec, meta.labels, meta.annotations, meta.owner_references, claims
