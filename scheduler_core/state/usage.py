"""The measured usage of nodes, and the pods that their samples do not cover yet."""

from __future__ import annotations

import math
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError
from scheduler_core.model.metrics import NodeMetrics, PodMetrics, pod_expiry_seconds
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MAX_AMOUNT, MEMORY, Quantity
from scheduler_core.state.arrays import Floats, Ints, Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.objects import Kind, ObjectStore
from scheduler_core.state.placed_pods import PlacedPods
from scheduler_core.state.pod_info import PodInfo

if TYPE_CHECKING:
    from scheduler_core.state.cluster import ClusterState

MEASURED = (CPU, MEMORY)

# Offsets of the table's lines. Each but the last has a line for every measured resource.
_USED, _REQUESTED, _EXPECTED, _PODS = 0, 2, 4, 6


class MeasuredUsage:
    """Node metrics as columns, recomputed lazily for the nodes that changed.

    A pod is *recent* until its node has a sample that was taken wholly after the pod began to run.
    The arrays returned are live: read them before the next change, and never write to them.
    """

    def __init__(self, objects: ObjectStore, nodes: NodeTable) -> None:
        self._objects = objects
        self._names, self._row = nodes.names, nodes.row
        self._table = np.zeros((_PODS + 1, len(nodes)), dtype=np.int64)
        self._times = np.full(len(nodes), -math.inf)
        self._changed = set(objects.of(NodeMetrics))
        self.is_measured = bool(self._changed)
        """Until some node has a sample, only such a sample needs a `note`."""
        # A pod that a simulation places has no status either, but was not there from the start.
        self._hand_written = {
            key: pod.spec
            for key, pod in objects.of(Pod).items()
            if pod.spec.node_name and not pod.status.phase
        }

    def used(self, resource: str) -> Ints:
        """Each node's usage in its last sample, however old that is."""
        return self._line(_USED + MEASURED.index(resource))

    def ages(self, now: datetime) -> Floats:
        """The age of each node's sample in seconds, or infinity if it has none."""
        seconds: Floats = now.timestamp() - self._times
        return seconds

    def fresh(self, now: datetime, expiry_seconds: float) -> Mask:
        return self._times >= now.timestamp() - expiry_seconds

    @property
    def recent_pods(self) -> Ints:
        return self._line(_PODS)

    def recent_requested(self, resource: str) -> Ints:
        """The recent pods' requests, with NodeResourcesFit's defaults for those that have none."""
        return self._line(_REQUESTED + MEASURED.index(resource))

    def expected(self, resource: str) -> Ints:
        """The node's sample, plus each recent pod's own sample or else its requests."""
        return self.used(resource) + self._line(_EXPECTED + MEASURED.index(resource))

    def covers(self, pod: Pod) -> bool:
        """Whether a placed pod's use is part of its node's sample."""
        sample = self._objects.get(NodeMetrics, pod.spec.node_name)
        return sample is not None and self._running_since(pod) <= _window_start(sample)

    def note(self, kind: Kind, key: str) -> None:
        """Marks the affected node as changed. Call it before and after an object changes."""
        if kind is NodeMetrics:
            self.is_measured = True
            self._changed.add(key)
        elif (kind is Pod or kind is PodMetrics) and (pod := self._objects.get(Pod, key)):
            node = pod.spec.node_name
            if node in self._objects.of(NodeMetrics) and (kind is Pod or not self.covers(pod)):
                self._changed.add(node)

    def catch_up(self, nodes: NodeTable, pods: PlacedPods) -> None:
        if nodes.names is not self._names:
            # A new node takes the column that is appended.
            source = np.array([self._row.get(name, -1) for name in nodes.names], dtype=np.intp)
            self._table = np.pad(self._table, ((0, 0), (0, 1))).take(source, axis=1)
            self._times = np.append(self._times, -math.inf)[source]
            self._changed.update(nodes.row.keys() - self._row.keys())
            self._names, self._row = nodes.names, nodes.row
        while self._changed:
            if (row := self._row.get(self._changed.pop())) is not None:
                self._recompute(row, pods)

    def fork(self, objects: ObjectStore) -> MeasuredUsage:
        twin = object.__new__(MeasuredUsage)
        vars(twin).update(vars(self))
        twin._objects, twin._changed = objects, self._changed.copy()
        twin._table, twin._times = self._table.copy(), self._times.copy()
        return twin

    def _line(self, line: int) -> Ints:
        column: Ints = self._table[line]
        return column

    def _recompute(self, row: int, pods: PlacedPods) -> None:
        sample = self._objects.get(NodeMetrics, self._names[row])
        if not (sample and sample.timestamp and CPU in sample.usage and MEMORY in sample.usage):
            self._table[:, row], self._times[row] = 0, -math.inf
            return
        start = _window_start(sample)
        recent = [info for info in pods.on(row) if self._running_since(info.pod) > start]
        figures = [sample.used(r) for r in MEASURED]
        figures += [sum(info.score_requests.get(r, 0) for info in recent) for r in MEASURED]
        figures += [sum(_usage_of(self._objects, info, r) for info in recent) for r in MEASURED]
        self._table[:, row] = [min(figure, MAX_AMOUNT) for figure in (*figures, len(recent))]
        self._times[row] = sample.timestamp.timestamp()

    def _running_since(self, pod: Pod) -> float:
        status = pod.status
        if status.phase == "Pending":
            return math.inf
        since = status.start_time
        if since is None:
            settled = status.phase or self._hand_written.get(pod.key) is pod.spec
            return -math.inf if settled else math.inf
        # startTime comes before the image is pulled, which can take minutes.
        for condition in status.conditions:
            if condition.type == "ContainersReady" and condition.status == "True":
                since = max(since, condition.last_transition_time or since)
        return since.timestamp()


def fresh_pod_sample(state: ClusterState, pod: Pod, now: datetime) -> PodMetrics | None:
    sample = own_sample(state.objects, pod)
    expiry = pod_expiry_seconds(len(state.objects.of(PodMetrics)))
    return sample if sample and sample.age_seconds(now) <= expiry else None


def own_sample(objects: ObjectStore, pod: Pod) -> PodMetrics | None:
    """The pod's sample, however old, unless it is from an earlier pod of the same name."""
    sample, created = objects.get(PodMetrics, pod.key), pod.metadata.creation_timestamp
    if sample and sample.containers and not (created and sample.age_seconds(created) > 0):
        return sample
    return None


def sample_without(state: ClusterState, pod: Pod) -> NodeMetrics | None:
    """What the pod's node will measure once the pod is gone. None if that is no different."""
    info, sample = state.pods.get(pod.key), state.objects.get(NodeMetrics, pod.spec.node_name)
    if info is None or sample is None or not state.usage.covers(info.pod):
        return None
    left = {
        resource: max(sample.used(resource) - _usage_of(state.objects, info, resource), 0)
        for resource in MEASURED
        if resource in sample.usage
    }
    usage = {r: Quantity.from_milli(n if r == CPU else n * 1000) for r, n in left.items()}
    return replace(sample, usage=usage)


def _usage_of(objects: ObjectStore, info: PodInfo, resource: str) -> int:
    sample = own_sample(objects, info.pod)
    return sample.used(resource) if sample else info.requests.get(resource, 0)


def _window_start(sample: NodeMetrics) -> float:
    return sample.timestamp.timestamp() - _seconds(sample.window) if sample.timestamp else -math.inf


@lru_cache(maxsize=1024)
def _seconds(window: str) -> float:
    try:
        return parse_duration(window)
    except InputError:
        return 0
