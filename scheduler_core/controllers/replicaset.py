"""The ReplicaSet controller: it creates and deletes pods until there are as many as it wants."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from scheduler_core.controllers.workload import OWN_REVISION, WorkloadController, age
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import Owner

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASES = {"Pending": 0, "Unknown": 1}


class ReplicaSetController(WorkloadController):
    """Also a ReplicationController's. A new template changes only the pods that it makes later."""

    hash_label = OWN_REVISION
    numbers_equal_pods = True

    @property
    def wanted(self) -> int:
        return self.owner.spec.replicas if self.owner else self.size + len(self.vacancies)

    @property
    def held(self) -> int:
        return self.size

    def sync(self) -> bool:
        self.refusal = ""
        self._grow(self.target, self.wanted - self.size)
        pods = [pod for pods in self.active.values() for pod in pods.values()]
        for pod in self._first_to_go(pods, self.size - self.wanted):
            self.api.terminate(pod)
        return False

    def _store(self, owner: Owner) -> None:
        self.api.put(owner)

    def _grow(self, revision: str, more: int) -> None:
        for _ in range(more):
            if not self.add_pod(revision, self.vacancy_for(revision)):
                break

    def _first_to_go(self, pods: list[Pod], number: int) -> list[Pod]:
        """Pods that run least and cost least, then those on crowded nodes, then the youngest."""
        if number <= 0:
            return []
        crowding = Counter(self.pods[key].spec.node_name for key in self.states)

        def rank(pod: Pod) -> _Rank:
            ready, status, meta = pod.condition("Ready"), pod.status, pod.metadata
            cost = meta.annotations.get(_DELETION_COST, "")
            worth = (
                bool(pod.spec.node_name),
                _PHASES.get(status.phase, len(_PHASES)),
                self.is_ready(pod),
                int(cost) if cost.removeprefix("-").isdecimal() and len(cost) < 12 else 0,
                -crowding[pod.spec.node_name],
            )
            return _Rank(
                worth,
                self._seconds_since(ready.last_transition_time if ready else None),
                max((each.restart_count for each in status.container_statuses), default=0),
                self._seconds_since(meta.creation_timestamp),
                meta.uid if meta.served else "",
            )

        # In a full tie the real controller most often takes the pod that it listed first.
        served = sorted((pod for pod in pods if pod.metadata.served), key=lambda pod: pod.name)
        made = sorted((pod for pod in pods if not pod.metadata.served), key=age, reverse=True)
        candidates = self.api.in_any_order(made + served)
        return [min(candidates, key=rank)] if number == 1 else sorted(candidates, key=rank)[:number]

    def _seconds_since(self, time: datetime | None) -> float:
        return max((self.api.now - time).total_seconds() + self.api.lag_seconds, 0) if time else 0


@dataclass(slots=True)
class _Rank:
    """The lower is deleted first. Ages of the same power of two go by UID, which is random."""

    worth: tuple[int, ...]
    ready_seconds: float
    restarts: int
    age_seconds: float
    uid: str

    def __lt__(self, other: "_Rank") -> bool:
        if self.worth != other.worth:
            return self.worth < other.worth
        if self.ready_seconds != other.ready_seconds:
            return self._is_younger(self.ready_seconds, other.ready_seconds, other)
        if self.restarts != other.restarts:
            return self.restarts > other.restarts
        differs = self.age_seconds != other.age_seconds
        return differs and self._is_younger(self.age_seconds, other.age_seconds, other)

    def _is_younger(self, own: float, theirs: float, other: "_Rank") -> bool:
        first, second = (int(seconds * 1e9).bit_length() for seconds in (own, theirs))
        return (first, self.uid) < (second, other.uid)
