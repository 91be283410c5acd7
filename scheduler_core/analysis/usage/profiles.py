"""Usage profiles: percentiles of what each container of each running workload has used."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from scheduler_core.analysis.usage.rollup import MEASURED, Rollup, WorkloadContainer
from scheduler_core.controllers.controller import pods_by_workload
from scheduler_core.model.pod import Container, Pod
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.text import counted
from scheduler_core.model.workloads import workload_of
from scheduler_core.state import ClusterState

DEFAULT_MIN_HOURS = 24
_STALE_SECONDS = 2 * 3600


class Percentiles(NamedTuple):
    """In millicores or bytes."""

    p50: int
    p95: int
    peak: int


class ContainerUsage(NamedTuple):
    """The profile of one container, over all the pods of its workload."""

    row: int
    samples: int
    hours: int
    """The number of hours that have a sample."""
    first_seconds: int
    last_seconds: int
    cpu: Percentiles
    memory: Percentiles

    @property
    def first(self) -> datetime:
        return datetime.fromtimestamp(self.first_seconds, UTC)

    @property
    def last(self) -> datetime:
        return datetime.fromtimestamp(self.last_seconds, UTC)

    @property
    def busy(self) -> dict[str, int]:
        """The p95 of CPU and the peak of memory: CPU can be throttled briefly, memory cannot."""
        return {CPU: self.cpu.p95, MEMORY: self.memory.peak}

    def doubt(self, now: datetime, min_hours: int = DEFAULT_MIN_HOURS) -> str:
        """Why the samples are too old or too few to size by, or ""."""
        if now.timestamp() - self.last_seconds > _STALE_SECONDS:
            return "its newest sample is over two hours old"
        if self.hours < min_hours:
            return f"it has samples from {counted(self.hours, 'hour')}, and needs {min_hours:,}"
        return ""


class Profiles:
    def __init__(self, rollup: Rollup) -> None:
        self.rollup = rollup
        cpu, memory = (
            map(Percentiles, *(rollup.percentile(r, percent).tolist() for percent in (50, 95, 100)))
            for r in MEASURED
        )
        facts = rollup.samples(), rollup.hours(), rollup.first, rollup.last
        profiles = map(
            ContainerUsage, range(len(rollup.containers)), *(f.tolist() for f in facts), cpu, memory
        )
        self._profiles = dict(zip(rollup.containers, profiles, strict=True))

    def __bool__(self) -> bool:
        return bool(self._profiles)

    def get(self, container: WorkloadContainer) -> ContainerUsage | None:
        return self._profiles.get(container)

    @cached_property
    def most_hours(self) -> int:
        return max((profile.hours for profile in self._profiles.values()), default=0)

    def too_few(self, min_hours: int = DEFAULT_MIN_HOURS) -> str:
        """A sentence, if no container has enough samples."""
        if not self:
            return "There are no fresh samples of any running pod."
        if self.most_hours >= min_hours:
            return ""
        needed = f"That takes samples from {min_hours:,} different hours."
        if self.rollup.last.max() - self.rollup.first.min() < 300:
            return f"The samples are of one instant, which is too little to size by. {needed}"
        hours = counted(self.most_hours, "hour")
        return f"The samples are from {hours}, which is too little to size by. {needed}"


@dataclass(frozen=True)
class RunningWorkload:
    """A workload that has a pod on a node."""

    namespace: str
    kind: str
    name: str
    pods: list[Pod]
    """Includes the Pending ones."""
    placed: int
    model: Pod
    """The newest that has a node."""

    @property
    def reference(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"

    @property
    def containers(self) -> list[Container]:
        """The containers and sidecars, without other init containers."""
        spec = self.model.spec
        return [*spec.containers, *(c for c in spec.init_containers if c.is_sidecar)]

    def key_of(self, container: Container) -> WorkloadContainer:
        return WorkloadContainer(self.namespace, self.kind, self.name, container.name)


def running_workloads(state: ClusterState) -> Iterator[RunningWorkload]:
    index = state.objects.index(Pod, pods_by_workload)
    for namespace, name in sorted(index):
        by_kind: dict[str, list[Pod]] = {}
        for pod in index[namespace, name].values():
            if not (pod.finished or pod.terminating):
                by_kind.setdefault(workload_of(pod)[0], []).append(pod)
        for kind, pods in sorted(by_kind.items()):
            if placed := [pod for pod in pods if pod.spec.node_name]:
                yield RunningWorkload(
                    namespace, kind, name, pods, len(placed), max(placed, key=_newness)
                )


def _newness(pod: Pod) -> tuple[float, str]:
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else 0, pod.metadata.name
