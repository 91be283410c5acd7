"""The nominator, which keeps room for preemptors while their victims terminate."""

from collections.abc import Container

from scheduler_core.framework.engine import Attempt
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.queue import SchedulingQueue
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.cluster import on_node


class Nominator:
    def __init__(
        self, state: ClusterState, queue: SchedulingQueue, scheduler_names: Container[str]
    ) -> None:
        self._state = state
        self._queue = queue
        self._scheduler_names = scheduler_names

    def apply_remedies(self, attempt: Attempt) -> tuple[Pod, ...]:
        """Applies the PostFilters' nominations. Returns the pods that lose theirs."""
        wanted: dict[str, str | None] = {}
        if any(remedy.clear_nomination for remedy in attempt.remedies):
            wanted[attempt.decision.pod] = None
        for remedy in attempt.remedies:
            wanted |= remedy.nominations
        if preemption := attempt.decision.preemption:
            wanted[attempt.decision.pod] = preemption.chosen.node
        else:
            # Renewing a nomination would oust a pod that fits beside it, which would then renew.
            standing = self._state.nominations
            wanted = {key: node for key, node in wanted.items() if standing.get(key) != node}
        waiting = self._state.waiting
        return tuple(
            loser
            for key, node in wanted.items()
            if key in waiting
            for loser in self.nominate(waiting[key], node)
            if not wanted.get(loser.key)
        )

    def nominate(self, pod: Pod, node: str | None) -> tuple[Pod, ...]:
        """Sets or clears a nomination. Returns the lower-priority pods that lose theirs."""
        nominations = self._state.nominations
        before = nominations.pop(pod.key, None)
        if before and before != node:
            self.release(pod, before)
        if node is None:
            return ()
        rivals = [self._state.waiting[key] for key, at in nominations.items() if at == node]
        losers = tuple(
            rival
            for rival in rivals
            if rival.priority < pod.priority and rival.scheduler_name in self._scheduler_names
        )
        for loser in losers:
            del nominations[loser.key]
            self.release(loser, node)
        nominations[pod.key] = node
        return losers

    def release(self, pod: Pod, node: str) -> None:
        """Tells the queue that a nominated pod's room is free, as if the pod had left the node."""
        self._queue.on_event(ClusterEvent(on_node(pod, node), None))
