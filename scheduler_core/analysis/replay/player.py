"""Plays a script through the scheduler once, on a virtual clock."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from functools import partial
from itertools import count

from msgspec.structs import replace

from scheduler_core.analysis.replay.lifecycles import PodLifecycle, bound_at
from scheduler_core.analysis.replay.metrics import MetricsRecorder, RunMetrics
from scheduler_core.analysis.replay.non_pod_objects import NonPodObjects
from scheduler_core.analysis.replay.recording import unplaced
from scheduler_core.analysis.replay.script import Script
from scheduler_core.controllers.node_lifecycle import toleration_seconds
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.simulate.cluster import MAX_REFUSALS
from scheduler_core.simulate.sandbox import Progress
from scheduler_core.simulate.simulation import PreemptionLoopDetector
from scheduler_core.state import Change, ClusterState, Delete, Put
from scheduler_core.state.cluster import on_node

_NEVER = datetime.max.replace(tzinfo=UTC)


class _Order(IntEnum):
    """The order of events at the same instant. The scheduler runs after all of them."""

    DEPARTURE = 0
    OTHER_OBJECTS = 1
    ARRIVAL = 2
    LATER = 3


@dataclass(frozen=True)
class PlayResult:
    metrics: RunMetrics
    state: ClusterState
    """The cluster at the end."""
    first_nodes: dict[PodLifecycle, str]
    """Where the scheduler first put each pod."""
    messages: dict[str, str]
    """The scheduler's message for each pod that is Pending at the end."""
    attempts: int


def play(
    script: Script, engine: Engine, *, seed: int = 0, progress: Progress | None = None
) -> PlayResult:
    return _Player(script, engine, seed, progress).run()


class _Player:
    """The scheduler's ClusterWriter. It also acts as the kubelets and the controllers."""

    def __init__(
        self, script: Script, engine: Engine, seed: int, progress: Progress | None
    ) -> None:
        self._script, self._progress = script, progress
        self._state = script.state.fork()
        self._clock = VirtualClock(script.start)
        self._recorder = MetricsRecorder(script, self._state)
        self._objects = NonPodObjects(script, self._state, self._apply)
        # An extender's bind verb would bind for real.
        self._scheduler = Scheduler(
            engine,
            self._state,
            self,
            self._record,
            clock=self._clock,
            seed=seed,
            extenders_bind=False,
        )
        # Trying every parked pod every five minutes would be nearly all the work of a long replay.
        self._scheduler.queue.disable_flush()
        self._events: list[tuple[datetime, _Order, int, Callable[[], None]]] = []
        self._serial = count()
        self._alive: dict[str, PodLifecycle] = {}
        self._stays: dict[str, object] = {}
        """A token for each pod's current stay on a node. Events of an earlier stay are ignored."""
        self._first_nodes: dict[PodLifecycle, str] = {}
        self._messages: dict[str, str] = {}
        self._suspended: dict[str, None] = {}
        self._counts: Counter[str] = Counter()
        self._loops = PreemptionLoopDetector()

    def run(self) -> PlayResult:
        script, scheduler, events = self._script, self._scheduler, self._events
        self._plan()
        total, time = len(events), script.start
        while time <= script.end:
            if self._recorder.advance_to(time):
                self._resume()
            self._clock.advance_to(time)
            # Only a loop that takes no time can keep a replay from ending.
            self._loops = PreemptionLoopDetector()
            while events and events[0][0] <= time:
                heapq.heappop(events)[-1]()
            busy = True
            while busy:
                busy = scheduler.step()
                if self._progress:
                    self._progress(max(total - len(events), 0), max(total, 1))
            time = min(events[0][0] if events else _NEVER, scheduler.next_due() or _NEVER)
        counts = self._counts
        return PlayResult(
            self._recorder.finish(counts["preempted"], counts["displaced"], counts["lost"]),
            self._state,
            self._first_nodes,
            {key: self._messages.get(key, "") for key in self._state.waiting},
            counts["attempts"],
        )

    def bind(self, pod: Pod, node: str) -> None:
        life = self._alive[pod.key]
        self._first_nodes.setdefault(life, node)
        self._scheduler.call_soon(partial(self._place, life, node))

    def evict(self, victim: Pod, beneficiary: Pod, node: str) -> None:
        self.preempt(victim, beneficiary, node)

    def preempt(self, victim: Pod, preemptor: Pod, node: str) -> None:
        self._scheduler.call_soon(partial(self._evict, self._alive[victim.key], node, "preempted"))

    def bind_volumes(
        self, objects: Sequence[PersistentVolume | PersistentVolumeClaim], timeout_seconds: float
    ) -> None:
        self._scheduler.call_soon(partial(self._objects.bind_volumes, objects))

    def update_claim(self, claim: ResourceClaim) -> None:
        self._scheduler.call_soon(partial(self._apply, Put(claim)))

    def _plan(self) -> None:
        for time, change in self._script.changes:
            self._at(time, partial(self._follow, change), _Order.OTHER_OBJECTS)
        for life in self._script.lifecycles.all:
            if life.arrival is None or life.stopping is None or life.arrival < life.stopping:
                self._plan_lifecycle(life)
        for time, node in self._script.lifecycles.drains:
            self._at(time, partial(self._empty, node, gone=False))

    def _plan_lifecycle(self, life: PodLifecycle) -> None:
        if life.arrival:
            self._at(life.arrival, partial(self._arrive, life), _Order.ARRIVAL)
        else:
            self._alive[life.pod.key] = life
            if life.pod.spec.node_name:
                self._begin_stay(life, bound_at(life.pod, self._script.start))
        for time, version in life.versions:
            self._at(time, partial(self._update, life, version))
        if life.pod.scheduler_name not in self._scheduler.engine.profiles:
            for time, node in life.bindings:
                self._at(time, partial(self._place, life, node))
        for time, node in life.evictions:
            self._at(time, partial(self._evict, life, node, "displaced"))
        if life.stopping and life.stopping != life.gone:
            self._at(life.stopping, partial(self._stop, life), _Order.DEPARTURE)
        if life.gone:
            self._at(life.gone, partial(self._leave, life), _Order.DEPARTURE)

    def _at(self, time: datetime, act: Callable[[], None], order: _Order = _Order.LATER) -> None:
        heapq.heappush(self._events, (max(time, self._clock()), order, next(self._serial), act))

    def _during_stay(self, key: str, time: datetime, act: Callable[[], None]) -> None:
        stay = self._stays.get(key)
        self._at(time, lambda: act() if self._stays.get(key) is stay else None, _Order.DEPARTURE)

    def _apply(self, change: Change) -> None:
        self._recorder.observe(change)
        self._scheduler.apply(change)

    def _pod(self, life: PodLifecycle) -> Pod | None:
        key = life.pod.key
        return self._state.objects.get(Pod, key) if self._alive.get(key) is life else None

    def _arrive(self, life: PodLifecycle) -> None:
        if namesake := self._alive.get(life.pod.key):
            self._leave(namesake)
        self._alive[life.pod.key] = life
        self._apply(Put(life.pod))
        if life.pod.spec.node_name:
            self._begin_stay(life, self._clock())

    def _update(self, life: PodLifecycle, version: Pod) -> None:
        if pod := self._pod(life):
            meta = replace(version.metadata, deletion_timestamp=pod.metadata.deletion_timestamp)
            status = replace(version.status, start_time=pod.status.start_time)
            self._apply(Put(on_node(Pod(meta, version.spec, status), pod.spec.node_name)))

    def _place(self, life: PodLifecycle, node: str) -> None:
        if (pod := self._pod(life)) is None:
            return
        now = self._clock()
        status = replace(pod.status, start_time=now, nominated_node_name="")
        pod = on_node(replace(pod, status=status), node)
        self._apply(Put(pod))
        self._messages.pop(pod.key, None)
        self._begin_stay(life, now)
        if self._script.images:
            pull = partial(self._objects.pull_images, pod)
            self._during_stay(pod.key, now + (life.startup or timedelta()), pull)

    def _begin_stay(self, life: PodLifecycle, since: datetime) -> None:
        self._stays[life.pod.key] = object()
        if life.run_time is not None:
            self._during_stay(life.pod.key, since + life.run_time, partial(self._leave, life))

    def _stop(self, life: PodLifecycle) -> None:
        pod = self._pod(life)
        if pod and not pod.spec.node_name:
            self._leave(life)
        elif pod and not pod.terminating:
            meta = replace(pod.metadata, deletion_timestamp=self._clock())
            self._apply(Put(replace(pod, metadata=meta)))

    def _leave(self, life: PodLifecycle, *, comes_back: bool = False) -> None:
        if (pod := self._pod(life)) is None:
            return
        self._stays.pop(pod.key, None)
        self._apply(Delete(Pod, pod.key))
        self._objects.release(pod, comes_back=comes_back)
        if comes_back:
            self._apply(Put(unplaced(pod)))
        else:
            del self._alive[pod.key]

    def _evict(self, life: PodLifecycle, node: str, why: str) -> None:
        """Only if the pod is on that node. Its replacement comes at once, under the same name."""
        pod = self._pod(life)
        if pod is None or pod.spec.node_name != node:
            return
        if pod.terminating or (life.pinned and why == "displaced"):
            self._leave(life)
            return
        comes_back = pod.metadata.controller is not None and not pod.is_static
        self._counts.update([why] if comes_back else [why, "lost"])
        self._leave(life, comes_back=comes_back)

    def _lifecycles_on(self, node: str) -> list[PodLifecycle]:
        return [self._alive[key] for key in sorted(i.key for i in self._state.pods.on_node(node))]

    def _empty(self, node: str, *, gone: bool) -> None:
        """Drains or deletes a node. A drain skips pinned pods and those already terminating."""
        for life in self._lifecycles_on(node):
            if gone or not (life.pinned or (life.stopping or _NEVER) <= self._clock()):
                self._evict(life, node, "displaced")

    def _follow(self, change: Change) -> None:
        old = self._state.objects.get(Node, change.key) if change.kind is Node else None
        if old and isinstance(change, Delete):
            self._empty(old.name, gone=True)
        self._objects.follow(change)
        new = self._state.objects.get(Node, change.key) if old else None
        if old and new and new.spec.taints != old.spec.taints:
            for life in self._lifecycles_on(new.name):
                if (tolerated := toleration_seconds(life.pod, new.spec.taints)) is not None:
                    evict = partial(self._evict_if_tainted, life, new.name)
                    seconds = min(tolerated, (self._script.end - self._clock()).total_seconds() + 1)
                    self._at(self._clock() + timedelta(seconds=seconds), evict)

    def _evict_if_tainted(self, life: PodLifecycle, name: str) -> None:
        node = self._state.objects.get(Node, name)
        if node and not life.pinned and toleration_seconds(life.pod, node.spec.taints) is not None:
            self._evict(life, name, "displaced")

    def _record(self, result: Result) -> None:
        key, queue = result.pod.key, self._scheduler.queue
        self._counts["attempts"] += 1
        if not result.bound:
            self._messages[key] = result.message
        # A pod whose attempts end in errors would be tried every few seconds, for days.
        if (queued := queue.get(key)) and queued.errors_in_a_row >= MAX_REFUSALS:
            queue.remove(key)
            self._suspended[key] = None
        elif self._loops.looping_victims(result.decision):
            self._scheduler.give_up(result.pod)
            self._suspended[key] = None

    def _resume(self) -> None:
        for key in self._suspended:
            if pod := self._state.waiting.get(key):
                self._scheduler.queue.add(pod)
        self._suspended.clear()
