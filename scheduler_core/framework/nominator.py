"""The room that is kept for pods while their victims leave."""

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

    def follow(self, attempt: Attempt) -> tuple[Pod, ...]:
        """Do as its PostFilters say. Returns the pods that lose their nodes."""
        wanted: dict[str, str | None] = {}
        if any(remedy.clear_nomination for remedy in attempt.remedies):
            wanted[attempt.decision.pod] = None
        for remedy in attempt.remedies:
            wanted |= remedy.nominations
        if preemption := attempt.decision.preemption:
            wanted[attempt.decision.pod] = preemption.chosen.node
        else:
            # To renew a claim would oust a pod that fits beside it, which would claim its own anew.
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
        """Returns the pods of lower priority that lose their claim on the node."""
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
        """Room that was kept for a pod is free again, as if the pod had left the node."""
        self._queue.notice(ClusterEvent(on_node(pod, node), None))
