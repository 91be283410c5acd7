"""A gang: the pods that carry one PodGroup's label."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from scheduler_core.model.groups import POD_GROUP_LABEL
from scheduler_core.plugin_api import ClusterState, Pod, PodGroup

TOPOLOGY_ANNOTATION = "kscheduler/topology-key"


@dataclass(frozen=True)
class Gang:
    key: str
    group: PodGroup | None
    placed: list[Pod]
    """Those that hold a node, at Permit or for good, and are not on their way out."""
    pending: list[Pod]
    gated: list[Pod]
    succeeded: list[Pod]
    """Of the controllers that still have pods in it: a PodGroup may outlive a Job."""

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

    @property
    def short_since(self) -> datetime | None:
        """When its newest pod was made or started. None if a waiting pod does not say."""
        made = [pod.metadata.creation_timestamp for pod in self.pending]
        started = (pod.status.start_time for pod in self.placed)
        return max(filter(None, (*made, *started))) if made and all(made) else None


def key_of(pod: Pod) -> str:
    name = pod.metadata.labels.get(POD_GROUP_LABEL)
    return f"{pod.namespace}/{name}" if name else ""


def gang_named(state: ClusterState, key: str) -> Gang:
    members = state.objects.index(Pod, _keys)[key]
    pods = [members[name] for name in sorted(members)]
    alive = [pod for pod in pods if not (pod.finished or state.is_leaving(pod))]
    owners = {pod.metadata.controller for pod in alive} - {None}
    waiting = [pod for pod in alive if not pod.spec.node_name]
    return Gang(
        key,
        state.objects.get(PodGroup, key),
        [pod for pod in alive if pod.spec.node_name],
        [pod for pod in waiting if not pod.spec.scheduling_gates],
        [pod for pod in waiting if pod.spec.scheduling_gates],
        [p for p in pods if p.status.phase == "Succeeded" and p.metadata.controller in owners],
    )


def gang_keys(state: ClusterState) -> list[str]:
    """Of every PodGroup, and of every label that names none."""
    return sorted({*state.objects.of(PodGroup), *state.objects.index(Pod, _keys)})


def _keys(pod: Pod) -> Iterator[str]:
    if key := key_of(pod):
        yield key
