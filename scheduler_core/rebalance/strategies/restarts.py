"""RemovePodsHavingTooManyRestarts: deletes pods whose containers keep restarting."""

from typing import Literal

from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Count
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.rebalance.descheduler.sweep import Sweep, some
from scheduler_core.rebalance.strategies.base import Filtered, containers


class RemovePodsHavingTooManyRestarts(Filtered, frozen=True):
    pod_restart_threshold: Count = 0
    including_init_containers: bool = False
    states: tuple[Literal["Running", "CrashLoopBackOff"], ...] = ()

    def check(self) -> None:
        super().check()
        if not self.pod_restart_threshold:
            raise InputError("is required, and must be at least 1", field="podRestartThreshold")

    def select(self, sweep: Sweep) -> str:
        threshold = self.pod_restart_threshold
        counts = [(count, pod) for pod in sweep.bound() if (count := self._restarts(pod))]
        counts.sort(key=lambda pair: (pair[1].spec.node_name, -pair[0], pair[1].key))
        over = [(count, pod) for count, pod in counts if count >= threshold]
        for count, pod in over:
            if self._is_in_state(pod):
                sweep.offer(
                    pod, f"it has restarted {counted(count, 'time')}, against {threshold:,}"
                )
            else:
                sweep.spare(pod, f"it is not in the state {listed(self.states, joint='or')}")
        often = f"restarted {counted(threshold, 'time')} or more"
        if over:
            return sweep.finding(f"{some(len(over), 'pod', 'has', 'have')} {often}")
        if not counts:
            return f"No pod has {often}."
        most, pod = max(counts, key=lambda pair: pair[0])
        return f"No pod has {often}: the most is {most:,}, by {pod.key}."

    def _restarts(self, pod: Pod) -> int:
        return sum(s.restart_count for s in containers(pod, init=self.including_init_containers))

    def _is_in_state(self, pod: Pod) -> bool:
        statuses = containers(pod, init=self.including_init_containers)
        states = {pod.status.phase, *(s.state.waiting.reason for s in statuses if s.state.waiting)}
        return not self.states or not states.isdisjoint(self.states)
