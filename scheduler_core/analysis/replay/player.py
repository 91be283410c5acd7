"""Plays a script once, on the simulated cluster."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from functools import partial

from msgspec.structs import replace

from scheduler_core.analysis.replay.lifecycles import PodLifecycle, bound_at
from scheduler_core.analysis.replay.metrics import MetricsRecorder, RunMetrics
from scheduler_core.analysis.replay.non_pod_objects import NonPodObjects
from scheduler_core.analysis.replay.script import Script
from scheduler_core.controllers import new_pods, volumes
from scheduler_core.controllers.api_server import REPLACES, known_as
from scheduler_core.controllers.controller import Controller
from scheduler_core.controllers.node_lifecycle import toleration_seconds
from scheduler_core.controllers.topology_labels import with_topology_of
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result
from scheduler_core.model.errors import ForbiddenError
from scheduler_core.model.meta import annotated
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.model.workloads import workload_key
from scheduler_core.simulate.cluster import SimulatedCluster
from scheduler_core.simulate.sandbox import Progress
from scheduler_core.state import Change, ClusterState, Delete
from scheduler_core.state.cluster import on_node

_NEVER = datetime.max.replace(tzinfo=UTC)
_ATTEMPTS_PER_REPORT = 50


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
    """The scheduler's message for each pod that is Pending at the end, by `known_as`."""
    attempts: int


def play(
    script: Script, engine: Engine, *, seed: int = 0, progress: Progress | None = None
) -> PlayResult:
    return Player(script, engine, seed, progress).play()


class _OneForOne(Controller):
    """Replaces a pod, and no more. All else that its real controller did is in the recording."""

    def successor(self, pod: Pod) -> Pod:
        """Even a scheduler that has no profile keeps its pods, as its bindings are recorded."""
        fresh = new_pods.copy_of(self.api, pod)
        return replace(fresh, spec=replace(fresh.spec, scheduler_name=pod.spec.scheduler_name))

    def exchange(self, pod: Pod) -> Pod | None:
        """Removes the pod, and returns its replacement. None if the API server refuses that."""
        self.disrupted(pod)
        try:
            # The pod's claims show what its replacement needs, and they go with it.
            fresh = self.successor(pod)
        except ForbiddenError:
            fresh = None
        self.api.remove(pod)
        return self.create(lambda: fresh, pod) if fresh else None

    def _name(self, pod: Pod, hint: str) -> str:
        return pod.name if self.key.kind == "StatefulSet" else super()._name(pod, hint)


class Player(SimulatedCluster):
    """The script says when pods come, start and stop, in place of controllers and kubelets."""

    spans_time = True

    def __init__(
        self, script: Script, engine: Engine, seed: int, progress: Progress | None
    ) -> None:
        super().__init__(script.state, engine, script.start, seed)
        self._script, self._progress = script, progress
        self._recorder = MetricsRecorder(script, self.state)
        self._objects = NonPodObjects(script, self.state, self.record)
        self.watchers += [self._recorder.observe, self._objects.observe]
        # Trying every parked pod every five minutes would be nearly all the work of a long replay.
        self.scheduler.queue.disable_flush()
        self._alive: dict[str, PodLifecycle] = {}
        self._keys: dict[PodLifecycle, str] = {}
        """The pod that stands for each lifecycle now."""
        self._stays: dict[str, object] = {}
        """A token for each pod's current stay on a node. Events of an earlier stay are ignored."""
        self._first_nodes: dict[PodLifecycle, str] = {}
        self._messages: dict[str, str] = {}
        self._suspended: dict[str, None] = {}
        self._counts: Counter[str] = Counter()
        self._plan()
        self._planned = len(self._events)

    def play(self) -> PlayResult:
        """Plays what is left of the script."""
        self.run(self._script.end)
        self.scheduler.explain_again()
        counts = self._counts
        return PlayResult(
            self._recorder.finish(counts["preempted"], counts["displaced"], counts["lost"]),
            self.state,
            self._first_nodes,
            {known_as(p): self._messages.get(key, "") for key, p in self.state.waiting.items()},
            counts["attempts"],
        )

    def advance_to(self, time: datetime) -> None:
        if self._recorder.advance_to(time):
            self._resume()
        # That includes preemptions: only a loop that takes no time can keep a replay from ending.
        self.forget_past()
        super().advance_to(time)

    def bind(self, pod: Pod, node: str) -> None:
        life = self._alive[pod.key]
        self._first_nodes.setdefault(life, node)
        self._place(life, node)

    def completed_binding(
        self, written: PersistentVolume | PersistentVolumeClaim
    ) -> tuple[PersistentVolume, PersistentVolumeClaim]:
        model = self._script.volume_models.get(written.class_name)
        bound = volumes.completed_binding(written, self.state, model)
        self._objects.note_binding(*bound)
        return bound

    def preempted(self, victim: Pod) -> None:
        self._evict(self._alive[victim.key], victim.spec.node_name, "preempted")

    def update_pdbs(self) -> None:
        """Their status is in the recording."""

    def attempted(self, result: Result) -> None:
        self._counts["attempts"] += 1
        if not result.bound:
            self._messages[result.pod.key] = result.message
        if self._counts["attempts"] % _ATTEMPTS_PER_REPORT == 0:
            self._report()

    def caught_up(self) -> None:
        self._report()

    def gave_up(self, pod: Pod, victims: list[str]) -> None:
        self._suspended[pod.key] = None

    def _resume(self) -> None:
        for key in self._suspended:
            if pod := self.state.waiting.get(key):
                self.scheduler.queue.add(pod)
        self._suspended.clear()

    def _report(self) -> None:
        if self._progress:
            self._progress(max(self._planned - len(self._events), 0), max(self._planned, 1))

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
            self._track(life, life.pod)
            if life.pod.spec.node_name:
                self._begin_stay(life, bound_at(life.pod, self._script.start))
        for time, version in life.versions:
            self._at(time, partial(self._update, life, version))
        if not self.engine.has_profile(life.pod):
            for time, node in life.bindings:
                self._at(time, partial(self._place, life, node))
        for time, node in life.evictions:
            self._at(time, partial(self._evict, life, node, "displaced"))
        if life.stopping and life.stopping != life.gone:
            self._at(life.stopping, partial(self._stop, life), _Order.DEPARTURE)
        if life.gone:
            self._at(life.gone, partial(self._leave, life), _Order.DEPARTURE)

    def _at(self, time: datetime, act: Callable[[], None], order: _Order = _Order.LATER) -> None:
        self.at(time, act, order)

    def _during_stay(self, key: str, time: datetime, act: Callable[[], None]) -> None:
        stay = self._stays.get(key)
        self._at(time, lambda: act() if self._stays.get(key) is stay else None, _Order.DEPARTURE)

    def _pod(self, life: PodLifecycle) -> Pod | None:
        return self.state.objects.get(Pod, self._keys[life]) if life in self._keys else None

    def _track(self, life: PodLifecycle, pod: Pod) -> None:
        self._alive[pod.key], self._keys[life] = life, pod.key

    def _untrack(self, pod: Pod) -> None:
        del self._keys[self._alive.pop(pod.key)]
        self._stays.pop(pod.key, None)
        self._messages.pop(pod.key, None)

    def _arrive(self, life: PodLifecycle) -> None:
        if namesake := self._alive.get(life.pod.key):
            self._leave(namesake)
        self._track(life, life.pod)
        self.put(life.pod)
        if life.pod.spec.node_name:
            self._begin_stay(life, self.now)

    def _update(self, life: PodLifecycle, version: Pod) -> None:
        """A replacement takes the change too, but keeps its name, UID, claims and zone."""
        if (pod := self._pod(life)) is None:
            return
        own, is_first = pod.metadata, pod.metadata.uid == version.metadata.uid
        meta = replace(
            version.metadata, name=own.name, uid=own.uid, deletion_timestamp=own.deletion_timestamp
        )
        status = replace((version if is_first else pod).status, start_time=pod.status.start_time)
        new = with_topology_of(Pod(meta, version.spec, status), own.labels)
        new = on_node(new, pod.spec.node_name)
        self.put(new if pod.name == version.name else annotated(new, REPLACES, version.name))

    def _place(self, life: PodLifecycle, node: str) -> None:
        if (pod := self._pod(life)) is None:
            return
        now = self.now
        status = replace(pod.status, start_time=now, nominated_node_name="")
        pod = self.bound_to(replace(pod, status=status), node)
        self.put(pod)
        self._messages.pop(pod.key, None)
        self._begin_stay(life, now)
        if self._script.images:
            pull = partial(self._objects.pull_images, pod)
            self._during_stay(pod.key, now + (life.startup or timedelta()), pull)

    def _begin_stay(self, life: PodLifecycle, since: datetime) -> None:
        key = self._keys[life]
        self._stays[key] = object()
        if life.run_time is not None:
            self._during_stay(key, since + life.run_time, partial(self._leave, life))

    def _stop(self, life: PodLifecycle) -> None:
        pod = self._pod(life)
        if pod and not pod.spec.node_name:
            self._leave(life)
        elif pod and not pod.terminating:
            meta = replace(pod.metadata, deletion_timestamp=self.now)
            self.put(replace(pod, metadata=meta))

    def _leave(self, life: PodLifecycle) -> None:
        if pod := self._pod(life):
            self._untrack(pod)
            self.remove(pod)

    def _evict(self, life: PodLifecycle, node: str, why: str) -> None:
        """Only if the pod is on that node. It goes at once, and its replacement comes at once."""
        pod = self._pod(life)
        if pod is None or pod.spec.node_name != node:
            return
        if pod.terminating or (life.pinned and why == "displaced"):
            self._leave(life)
            return
        self._untrack(pod)
        heir = None
        if pod.metadata.controller and not pod.is_static:
            heir = _OneForOne(self, workload_key(pod)).exchange(pod)
        else:
            self.remove(pod)
        self._counts.update([why] if heir else [why, "lost"])
        if heir:
            self._track(life, heir)

    def _lifecycles_on(self, node: str) -> list[PodLifecycle]:
        return [self._alive[pod.key] for pod in self.pods_on(node)]

    def _empty(self, node: str, *, gone: bool) -> None:
        """Drains or deletes a node. A drain skips pinned pods and those already terminating."""
        for life in self._lifecycles_on(node):
            if gone or not (life.pinned or (life.stopping or _NEVER) <= self.now):
                self._evict(life, node, "displaced")

    def _follow(self, change: Change) -> None:
        old = self.state.objects.get(Node, change.key) if change.kind is Node else None
        if old and isinstance(change, Delete):
            self._empty(old.name, gone=True)
        self._objects.follow(change)
        new = self.state.objects.get(Node, change.key) if old else None
        if old and new and new.spec.taints != old.spec.taints:
            for life in self._lifecycles_on(new.name):
                if (tolerated := toleration_seconds(life.pod, new.spec.taints)) is not None:
                    evict = partial(self._evict_if_tainted, life, new.name)
                    seconds = min(tolerated, (self._script.end - self.now).total_seconds() + 1)
                    self._at(self.now + timedelta(seconds=seconds), evict)

    def _evict_if_tainted(self, life: PodLifecycle, name: str) -> None:
        node = self.state.objects.get(Node, name)
        if node and not life.pinned and toleration_seconds(life.pod, node.spec.taints) is not None:
            self._evict(life, name, "displaced")
