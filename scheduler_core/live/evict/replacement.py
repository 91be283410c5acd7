"""Tracks an evicted pod until it is gone, and finds the pod that replaces it."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import PodSelector
from scheduler_core.model.workloads import (
    DaemonSet,
    Job,
    ReplicationController,
    StatefulSet,
    Workload,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import controller_of

# Past its grace period by this much, a pod is held by a finalizer or by a node that is down.
STUCK_TERMINATING_AFTER = timedelta(seconds=60)


class ReplacementTracker:
    """Create it before the eviction, on a state that is then kept up to date."""

    def __init__(self, state: ClusterState, old: Pod) -> None:
        self.old = old
        self._state = state
        self._earlier_uids = {pod.metadata.uid for pod in self._sibling_pods()}
        self._arrivals: dict[str, int] = {}
        self._owner_was_known = self._owner() is not None

    def deletion_observed(self) -> bool:
        """Whether the state shows the old pod as terminating or gone."""
        current = self._old_pod_now()
        return current is None or current.terminating

    def old_pod_gone(self, now: datetime) -> bool:
        """Whether the old pod is gone, or is stuck in Terminating."""
        current = self._old_pod_now()
        due = current and current.metadata.deletion_timestamp
        return current is None or bool(due and now > due + STUCK_TERMINATING_AFTER)

    def replacement(self) -> Pod | None:
        """The controller's first new pod. Nothing tells a replacement from a scale-up."""
        new = [pod for pod in self._sibling_pods() if self._may_replace(pod)]
        for pod in new:
            self._arrivals.setdefault(pod.metadata.uid, len(self._arrivals))
        return min(new, key=lambda pod: self._arrivals[pod.metadata.uid], default=None)

    def is_scaled_down(self) -> bool:
        """Whether the controller was deleted or scaled down, so that no replacement will come."""
        owner = self._owner()
        if owner is None or owner.metadata.deletion_timestamp:
            return self._owner_was_known
        if isinstance(owner, DaemonSet):
            return False
        wanted = owner.spec.parallelism if isinstance(owner, Job) else owner.spec.replicas
        ordinal = self.old.name.rpartition("-")[2]
        if isinstance(owner, StatefulSet) and ordinal.isdecimal() and int(ordinal) < wanted:
            return False
        return sum(not (pod.terminating or pod.finished) for pod in self._sibling_pods()) >= wanted

    def _may_replace(self, pod: Pod) -> bool:
        owner = self.old.metadata.controller
        if owner is None or pod.metadata.uid in self._earlier_uids or pod.terminating:
            return False
        if owner.kind == "DaemonSet":
            return pod.spec.node_name in ("", self.old.spec.node_name)
        return owner.kind != "StatefulSet" or pod.name == self.old.name

    def _old_pod_now(self) -> Pod | None:
        found = self._state.objects.get(Pod, self.old.key)
        return found if found and found.metadata.uid == self.old.metadata.uid else None

    def _sibling_pods(self) -> list[Pod]:
        by_controller = self._state.objects.index(Pod, _controller)
        return [pod for uid in _controller(self.old) for pod in by_controller[uid].values()]

    def _owner(self) -> Workload | ReplicationController | None:
        named, found = self.old.metadata.controller, controller_of(self.old, self._state.objects)
        return found if named and found and found.metadata.uid == named.uid else None


def is_ready(pod: Pod) -> bool:
    ready = pod.condition("Ready")
    return ready is not None and ready.status == "True"


def pdbs_are_synced(state: ClusterState, key: str, uid: str) -> bool:
    """Whether the disruption controller has updated the status of every PDB that covers a pod."""
    pod = state.objects.get(Pod, key)
    if pod is None or pod.metadata.uid != uid:
        return True
    for pdb in PDBTracker(state, state).covering(pod):
        assert pdb.spec.selector
        selector = PodSelector(frozenset([pdb.namespace]), pdb.spec.selector.compiled(), True)
        healthy = sum(is_ready(info.pod) for info in state.pods.holders(selector))
        if pdb.status.disrupted_pods or pdb.status.current_healthy != healthy:
            return False
    return True


def _controller(pod: Pod) -> Iterator[str]:
    if owner := pod.metadata.controller:
        yield owner.uid
