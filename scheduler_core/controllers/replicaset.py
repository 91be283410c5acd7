"""The ReplicaSet controller: it creates and deletes pods until there are as many as it wants."""

import heapq
from collections import Counter
from datetime import datetime

from scheduler_core.controllers.workload import OWN_REVISION, WorkloadController, age
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import Owner

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASES = {"Pending": 0, "Unknown": 1}


class ReplicaSetController(WorkloadController):
    """Also a ReplicationController's. A new template changes only the pods that it makes later."""

    hash_label = OWN_REVISION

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

        def rank(pod: Pod) -> tuple[int, ...]:
            ready, status = pod.condition("Ready"), pod.status
            cost = pod.metadata.annotations.get(_DELETION_COST, "")
            return (
                bool(pod.spec.node_name),
                _PHASES.get(status.phase, len(_PHASES)),
                self.is_ready(pod),
                int(cost) if cost.removeprefix("-").isdecimal() and len(cost) < 12 else 0,
                -crowding[pod.spec.node_name],
                self._magnitude(ready.last_transition_time if ready else None),
                -max((each.restart_count for each in status.container_statuses), default=0),
                self._magnitude(pod.metadata.creation_timestamp),
            )

        # The controller settles a tie by UID, which is random.
        youngest_first = sorted(pods, key=age, reverse=True)
        return heapq.nsmallest(number, self.api.in_any_order(youngest_first), key=rank)

    def _magnitude(self, time: datetime | None) -> int:
        """Ages are compared by their power of two in nanoseconds, so that like ages tie."""
        seconds = (self.api.now - time).total_seconds() + self.api.lag_seconds if time else 0
        return int(max(seconds, 0) * 1e9).bit_length()
