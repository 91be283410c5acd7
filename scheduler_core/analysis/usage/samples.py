"""Collects usable PodMetrics samples, and assigns each to its workload while its pod is known."""

from array import array
from collections.abc import Iterable, Iterator
from datetime import datetime

import numpy as np

from scheduler_core.analysis.usage.rollup import DAY_SECONDS, Rollup, WorkloadContainer, roll_up
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.metrics import PodMetrics, pod_expiry_seconds
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, to_amount
from scheduler_core.model.workloads import workload_of
from scheduler_core.state import Change, Put
from scheduler_core.state.arrays import Ints

FETCH_COMMAND = "kubectl get nodes.metrics.k8s.io,pods.metrics.k8s.io -A -o json > metrics.json"
WARM_UP_SECONDS = 300


def is_warmed_up(pod: Pod, time: datetime) -> bool:
    """Whether the pod had been Ready for a while. This also rules out an earlier namesake."""
    if not pod.spec.node_name or pod.status.phase not in ("Running", ""):
        return False
    ready = pod.condition("Ready")
    if ready and ready.status != "True":
        return False
    # A container that restarts makes its pod Ready anew.
    since = (ready and ready.last_transition_time) or pod.status.start_time
    since = since or pod.metadata.creation_timestamp
    return since is None or (time - since).total_seconds() >= WARM_UP_SECONDS


def is_usable(pod: Pod, sample: PodMetrics, now: datetime, among: int) -> bool:
    """Whether it is fresh and of a warmed-up pod. `among` is how many samples were polled.

    A large cluster is polled less often, so its samples stay fresh for longer.
    """
    fresh = abs(sample.age_seconds(now)) <= pod_expiry_seconds(among)
    return bool(fresh and sample.timestamp and is_warmed_up(pod, sample.timestamp))


class Samples:
    def __init__(self) -> None:
        self._rows: dict[WorkloadContainer, int] = {}
        self._numbers = array("q")

    def __len__(self) -> int:
        return len(self._numbers) // 4

    def add(self, pod: Pod, sample: PodMetrics, now: datetime, among: int = 1) -> None:
        if pod.terminating or not is_usable(pod, sample, now, among):
            return
        assert sample.timestamp
        seconds, workload = max(int(sample.timestamp.timestamp()), 0), workload_of(pod)
        for container in sample.containers:
            cpu, memory = container.usage.get(CPU), container.usage.get(MEMORY)
            # No running process has no memory: that is how a failed reading is reported.
            if cpu and memory and memory.milli:
                key = WorkloadContainer(pod.namespace, *workload, container.name)
                row = self._rows.setdefault(key, len(self._rows))
                amounts = to_amount(CPU, cpu.milli), to_amount(MEMORY, memory.milli)
                self._numbers.extend((row, seconds, *amounts))

    def rollup(self) -> Rollup:
        return roll_up(list(self._rows), *self._table().T)

    def by_day(self) -> Iterator[tuple[int, Rollup]]:
        """Days count from 1970, in UTC."""
        table = self._table()
        days = table[:, 1] // DAY_SECONDS
        for day in np.unique(days).tolist():
            yield day, roll_up(list(self._rows), *table[days == day].T)

    def _table(self) -> Ints:
        return np.array(self._numbers, dtype=np.int64).reshape(-1, 4)


def measured_pods(objects: Iterable[KubeObject]) -> list[tuple[Pod, PodMetrics]]:
    pods, samples = {}, []
    for obj in objects:
        if isinstance(obj, Pod):
            pods[obj.key] = obj
        elif isinstance(obj, PodMetrics):
            samples.append(obj)
    return [(pods[sample.key], sample) for sample in samples if sample.key in pods]


class FileSamples(Samples):
    """Collects samples from snapshots and range files. Where they overlap, each counts once."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[tuple[str, datetime | None]] = set()

    def read(
        self,
        objects: Iterable[KubeObject],
        now: datetime,
        journal: Iterable[tuple[datetime, Change]] = (),
    ) -> None:
        objects = list(objects)
        measured = measured_pods(objects)
        for pod, sample in measured:
            self._add_once(pod, sample, now, len(measured))
        pods = {obj.key: obj for obj in objects if isinstance(obj, Pod)}
        for time, change in journal:
            if not isinstance(change, Put):
                if change.kind is Pod:
                    pods.pop(change.key, None)
            elif isinstance(change.obj, Pod):
                pods[change.key] = change.obj
            elif isinstance(change.obj, PodMetrics) and change.key in pods:
                self._add_once(pods[change.key], change.obj, time, 1)

    def _add_once(self, pod: Pod, sample: PodMetrics, now: datetime, among: int) -> None:
        identity = sample.key, sample.timestamp
        if identity not in self._seen and is_usable(pod, sample, now, among):
            self._seen.add(identity)
            self.add(pod, sample, now, among)
