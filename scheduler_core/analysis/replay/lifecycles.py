"""Extracts from a recording when each pod arrived and ended, apart from where it was placed."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler_core.analysis.replay.recording import Recording, unplaced
from scheduler_core.controllers.daemon_pods import targets_node
from scheduler_core.controllers.topology_labels import with_topology_of
from scheduler_core.framework.queue import scheduling_fields
from scheduler_core.model.node import Node, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.state import Change, Put
from scheduler_core.state.cluster import on_node

# A Job's back-off, the slowest of the controllers' delays, ends at six minutes.
_REPLACED_WITHIN = timedelta(minutes=10)
_PREEMPTION = "PreemptionByScheduler"
_EVICTION = "EvictionByEvictionAPI"
_NODE_TROUBLE = ("DeletionByTaintManager", "DeletionByPodGC", "TerminationByKubelet")


class TimeAndNode(NamedTuple):
    time: datetime
    node: str


@dataclass(eq=False)
class PodLifecycle:
    """One pod's timeline, continued by the pods that replaced it after a preemption or drain."""

    pod: Pod
    """As it arrives. It has a node only if no scheduler is to choose one."""
    arrival: datetime | None
    """None if it was there at the start."""
    pinned: bool
    """Whether it is tied to its node, and so is not recreated elsewhere."""
    versions: list[tuple[datetime, Pod]] = field(default_factory=list)
    bindings: list[TimeAndNode] = field(default_factory=list)
    evictions: list[TimeAndNode] = field(default_factory=list)
    """When it was evicted because of its node."""
    startup: timedelta | None = None
    """From its binding until it ran."""
    run_time: timedelta | None = None
    """From its binding until it ended by itself."""
    stopping: datetime | None = None
    """When it was told to stop."""
    gone: datetime | None = None


@dataclass(eq=False)
class _RecordedPod:
    """One pod in the recording. Several can share a lifecycle."""

    life: PodLifecycle
    pod: Pod
    first: bool
    bound: datetime | None = None
    least_run_time: timedelta = timedelta()
    ending: bool = False
    victim: bool = False
    """Whether it ends because of where it was placed. Its lifecycle then goes on."""
    ended: datetime | None = None


def bound_at(pod: Pod, latest: datetime) -> datetime:
    condition = pod.condition("PodScheduled")
    time = (condition and condition.last_transition_time) or pod.status.start_time
    return min(time or latest, latest)


class PodLifecycles:
    def __init__(self, recording: Recording) -> None:
        self.all: list[PodLifecycle] = []
        self.drains: list[TimeAndNode] = []
        """When evictions had emptied a node."""
        self.replacements: set[str] = set()
        """The UIDs of the pods that continue another pod's lifecycle."""
        self.preempted = self.displaced = self.lost = 0
        self._now = recording.start
        self._nodes = {obj.name: obj for obj in recording.objects if isinstance(obj, Node)}
        self._seen: dict[str, _RecordedPod] = {}
        self._movable: dict[str, set[str]] = defaultdict(set)
        self._unreplaced: dict[tuple[str, str, str], deque[_RecordedPod]] = defaultdict(deque)
        for obj in recording.objects:
            if isinstance(obj, Pod) and not obj.finished:
                self._begin_with(obj)
        for self._now, change in recording.changes():
            self._observe(change)

    def _begin_with(self, pod: Pod) -> None:
        life = PodLifecycle(pod, None, is_static_or_daemon(pod))
        self.all.append(life)
        seen = self._seen[pod.key] = _RecordedPod(life, pod, first=True)
        if pod.terminating:
            seen.ending, life.stopping = True, self._now
        elif pod.spec.node_name:
            self._mark_bound(seen, bound_at(pod, self._now))

    def _observe(self, change: Change) -> None:
        obj, key = change.obj if isinstance(change, Put) else None, change.key
        if change.kind is Pod:
            seen = self._seen.get(key)
            if seen and not (obj and obj.metadata.uid == seen.pod.metadata.uid):
                self._end(self._seen.pop(key))
            if isinstance(obj, Pod) and (key in self._seen or self._arrive(obj)):
                self._update(self._seen[key], obj)
        elif isinstance(obj, Node):
            self._nodes[key] = obj
        elif change.kind is Node:
            self._nodes.pop(key, None)
        elif obj is None:
            # A victim that was never replaced would have gone with its controller.
            namespace, _, name = key.partition("/")
            for victim in self._unreplaced.pop((namespace, change.kind.__name__, name), ()):
                victim.life.stopping = victim.life.gone = self._now

    def _arrive(self, pod: Pod) -> bool:
        if pod.finished or pod.terminating:
            return False
        if victim := self._replaced_by(pod):
            self.replacements.add(pod.metadata.uid)
            seen = _RecordedPod(victim.life, pod, first=False, least_run_time=victim.least_run_time)
        else:
            # After a break in the watch, a pod can first be seen when it has been bound.
            given = pod.is_static or bool(pod.spec.node_name and not pod.condition("PodScheduled"))
            life = PodLifecycle(pod if given else unplaced(pod), self._now, given or pod.is_daemon)
            self.all.append(life)
            seen = _RecordedPod(life, pod, first=True)
        self._seen[pod.key] = seen
        return True

    def _replaced_by(self, pod: Pod) -> _RecordedPod | None:
        owner = pod.metadata.controller
        if owner is None:
            return None
        victims = self._unreplaced.get((pod.namespace, owner.kind, owner.name), deque())
        for victim in victims:
            if (
                self._now - (victim.ended or self._now) <= _REPLACED_WITHIN
                and (owner.kind != "StatefulSet" or victim.pod.name == pod.name)
                and (owner.kind != "DaemonSet" or targets_node(pod, victim.pod.spec.node_name))
            ):
                victims.remove(victim)
                return victim
        return None

    def _update(self, seen: _RecordedPod, pod: Pod) -> None:
        life, old, seen.pod = seen.life, seen.pod, pod
        if not seen.ending:
            if seen.first and old is not pod and _scheduling_fields(old) != _scheduling_fields(pod):
                life.versions.append((self._now, unplaced(pod)))
            if pod.spec.node_name and seen.bound is None:
                life.bindings.append(TimeAndNode(self._now, pod.spec.node_name))
                self._mark_bound(seen, self._now)
            if life.startup is None and life.bindings and pod.status.phase == "Running":
                life.startup = self._now - life.bindings[-1].time
        if pod.finished:
            self._end(seen)
        elif pod.terminating:
            self._begin_to_end(seen)

    def _mark_bound(self, seen: _RecordedPod, time: datetime) -> None:
        seen.bound = time
        if not seen.life.pinned:
            self._movable[seen.pod.spec.node_name].add(seen.pod.key)

    def _end(self, seen: _RecordedPod) -> None:
        self._begin_to_end(seen)
        if seen.ended is None:
            seen.ended = self._now
            if seen.life.stopping and seen.life.gone is None and not seen.victim:
                seen.life.gone = self._now

    def _begin_to_end(self, seen: _RecordedPod) -> None:
        if seen.ending:
            return
        life, pod, seen.ending = seen.life, seen.pod, True
        node, reason = pod.spec.node_name, _disruption(pod)
        self._movable[node].discard(pod.key)
        if seen.bound:
            seen.least_run_time = max(seen.least_run_time, self._now - seen.bound)
        if reason == _PREEMPTION:
            self.preempted += 1
            self._await_replacement(seen)
        elif seen.bound and not life.pinned and self._node_is_the_cause(pod, reason):
            self.displaced += 1
            life.evictions.append(TimeAndNode(self._now, node))
            if reason == _EVICTION and not self._movable[node]:
                self.drains.append(TimeAndNode(self._now, node))
            self._await_replacement(seen)
        elif seen.bound and pod.finished and not pod.terminating:
            life.run_time = seen.least_run_time
        else:
            life.stopping = self._now

    def _node_is_the_cause(self, pod: Pod, reason: str) -> bool:
        """An eviction from an open node, as by a vertical autoscaler, would have come anywhere."""
        node = self._nodes.get(pod.spec.node_name)
        if node is None or reason in _NODE_TROUBLE:
            return True
        hard = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
        return reason == _EVICTION and (
            node.spec.unschedulable or not all(is_tolerated(t, pod.spec.tolerations) for t in hard)
        )

    def _await_replacement(self, seen: _RecordedPod) -> None:
        seen.victim = True
        if owner := seen.pod.metadata.controller:
            self._unreplaced[seen.pod.namespace, owner.kind, owner.name].append(seen)
        else:
            self.lost += 1


def _disruption(pod: Pod) -> str:
    condition = pod.condition("DisruptionTarget")
    return condition.reason if condition and condition.status == "True" else ""


def _scheduling_fields(pod: Pod) -> tuple[object, ...]:
    return scheduling_fields(with_topology_of(on_node(pod, ""), {}))
