"""What becomes of an evicted pod, and which pod takes its place."""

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
OVERDUE = timedelta(seconds=60)


class Succession:
    """Make it before the eviction, on a state that is then kept up to date."""

    def __init__(self, state: ClusterState, old: Pod) -> None:
        self.old = old
        self._state = state
        self._elders = {pod.metadata.uid for pod in self._family()}
        self._arrivals: dict[str, int] = {}
        self._owner_was_known = self._owner() is not None

    def has_begun(self) -> bool:
        """Whether the state has heard of the eviction."""
        remains = self._remains()
        return remains is None or remains.terminating

    def is_vacated(self, now: datetime) -> bool:
        """Whether the old pod is gone, or there is no use in waiting for that."""
        remains = self._remains()
        due = remains and remains.metadata.deletion_timestamp
        return remains is None or bool(due and now > due + OVERDUE)

    def replacement(self) -> Pod | None:
        """Nothing marks it, so if the workload grows meanwhile, the first new pod counts."""
        new = [pod for pod in self._family() if self._may_succeed(pod)]
        for pod in new:
            self._arrivals.setdefault(pod.metadata.uid, len(self._arrivals))
        return min(new, key=lambda pod: self._arrivals[pod.metadata.uid], default=None)

    def is_unwanted(self) -> bool:
        """Whether its controller has been deleted or scaled down, and so will make no other."""
        owner = self._owner()
        if owner is None or owner.metadata.deletion_timestamp:
            return self._owner_was_known
        if isinstance(owner, DaemonSet):
            return False
        wanted = owner.spec.parallelism if isinstance(owner, Job) else owner.spec.replicas
        ordinal = self.old.name.rpartition("-")[2]
        if isinstance(owner, StatefulSet) and ordinal.isdecimal() and int(ordinal) < wanted:
            return False
        return sum(not (pod.terminating or pod.finished) for pod in self._family()) >= wanted

    def _may_succeed(self, pod: Pod) -> bool:
        owner = self.old.metadata.controller
        if owner is None or pod.metadata.uid in self._elders or pod.terminating:
            return False
        if owner.kind == "DaemonSet":
            return pod.spec.node_name in ("", self.old.spec.node_name)
        return owner.kind != "StatefulSet" or pod.name == self.old.name

    def _remains(self) -> Pod | None:
        found = self._state.objects.get(Pod, self.old.key)
        return found if found and found.metadata.uid == self.old.metadata.uid else None

    def _family(self) -> list[Pod]:
        by_controller = self._state.objects.index(Pod, _controller)
        return [pod for uid in _controller(self.old) for pod in by_controller[uid].values()]

    def _owner(self) -> Workload | ReplicationController | None:
        named, found = self.old.metadata.controller, controller_of(self.old, self._state.objects)
        return found if named and found and found.metadata.uid == named.uid else None


def is_ready(pod: Pod) -> bool:
    ready = pod.condition("Ready")
    return ready is not None and ready.status == "True"


def budgets_are_counted(state: ClusterState, key: str, uid: str) -> bool:
    """Whether the disruption controller has caught up with the pods in a pod's budgets."""
    pod = state.objects.get(Pod, key)
    if pod is None or pod.metadata.uid != uid:
        return True
    for budget in PDBTracker(state, state, ()).covering(pod):
        assert budget.spec.selector
        selector = PodSelector(frozenset([budget.namespace]), budget.spec.selector.compiled(), True)
        healthy = sum(is_ready(info.pod) for info in state.pods.holders(selector))
        if budget.status.disrupted_pods or budget.status.current_healthy != healthy:
            return False
    return True


def _controller(pod: Pod) -> Iterator[str]:
    if owner := pod.metadata.controller:
        yield owner.uid
