"""Gangs: the pods that carry one PodGroup's label."""

from collections.abc import Iterator
from dataclasses import dataclass

from scheduler_core.model.pod_groups import POD_GROUP_LABEL
from scheduler_core.plugin_api import ClusterState, Cycle, Pod, PodGroup

TOPOLOGY_ANNOTATION = "kscheduler/topology-key"


@dataclass(frozen=True)
class Gang:
    key: str
    group: PodGroup | None
    placed: list[Pod]
    """The members that are bound or wait at Permit, and are not terminating."""
    pending: list[Pod]
    gated: list[Pod]
    succeeded: list[Pod]
    """Finished members whose controller still has pods here: a PodGroup may outlive a Job."""

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def minimum(self) -> int:
        return self.group.spec.min_member if self.group else 0

    @property
    def present(self) -> int:
        return len(self.placed) + len(self.succeeded)

    @property
    def lacking(self) -> int:
        return max(0, self.minimum - self.present)


def gang_key(pod: Pod) -> str:
    name = pod.metadata.labels.get(POD_GROUP_LABEL)
    return f"{pod.namespace}/{name}" if name else ""


def gang_named(state: ClusterState, key: str) -> Gang:
    members = state.objects.index(Pod, _by_gang)[key]
    pods = [members[name] for name in sorted(members)]
    alive = [pod for pod in pods if not (pod.finished or state.is_leaving(pod))]
    done = [pod for pod in pods if pod.status.phase == "Succeeded"]
    owners = {pod.metadata.controller for pod in alive if done} - {None}
    waiting = [pod for pod in alive if not pod.spec.node_name]
    return Gang(
        key,
        state.objects.get(PodGroup, key),
        [pod for pod in alive if pod.spec.node_name],
        [pod for pod in waiting if not pod.spec.scheduling_gates],
        [pod for pod in waiting if pod.spec.scheduling_gates],
        [pod for pod in done if pod.metadata.controller in owners],
    )


def cached_gang(cycle: Cycle, key: str) -> Gang:
    """The gang as it was when the attempt began. Preemption asks for each of thousands of pods."""
    if (name := f"gang {key}") not in cycle.data:
        cycle.data[name] = gang_named(cycle.state, key)
    gang: Gang = cycle.data[name]
    return gang


def gang_keys(state: ClusterState) -> list[str]:
    """The keys of every PodGroup, and of every group label whose PodGroup is missing."""
    return sorted({*state.objects.of(PodGroup), *state.objects.index(Pod, _by_gang)})


def _by_gang(pod: Pod) -> Iterator[str]:
    if key := gang_key(pod):
        yield key
