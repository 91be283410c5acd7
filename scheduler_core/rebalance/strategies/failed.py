"""RemoveFailedPods: deletes pods in the phase Failed."""

from scheduler_core.model.meta import Int32
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import span_text
from scheduler_core.rebalance.descheduler.arguments import Seconds
from scheduler_core.rebalance.descheduler.sweep import Sweep, some
from scheduler_core.rebalance.strategies.base import (
    Filtered,
    age_seconds,
    containers,
    exit_codes,
    owner_kinds,
    reasons,
)


class RemoveFailedPods(Filtered, frozen=True):
    min_pod_lifetime_seconds: Seconds = 3600
    exclude_owner_kinds: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    exit_codes: tuple[Int32, ...] = ()
    including_init_containers: bool = False

    def select(self, sweep: Sweep) -> str:
        failed = [pod for pod in sweep.bound() if pod.status.phase == "Failed"]
        for pod in sorted(failed, key=lambda pod: (pod.spec.node_name, pod.key)):
            if why_not := self._exemption(pod, age_seconds(pod, sweep.now)):
                sweep.spare(pod, why_not)
            else:
                causes = reasons(pod, containers(pod, init=False))
                cause = next((cause for cause in causes if cause != "Completed"), "")
                sweep.offer(pod, f"it has failed ({cause})" if cause else "it has failed")
        if not failed:
            return "No pod on a node has failed."
        return sweep.finding(f"{some(len(failed), 'pod', 'has', 'have')} failed")

    def _exemption(self, pod: Pod, age: int) -> str:
        statuses = containers(pod, init=self.including_init_containers)
        if age < self.min_pod_lifetime_seconds:
            least = span_text(self.min_pod_lifetime_seconds)
            return f"it is less than {least} old (minPodLifetimeSeconds)"
        for kind in owner_kinds(pod):
            if kind in self.exclude_owner_kinds:
                return f"the strategy leaves out the pods of a {kind}"
        if self.reasons and set(self.reasons).isdisjoint(reasons(pod, statuses)):
            return "it failed for none of the strategy's reasons"
        if self.exit_codes and set(self.exit_codes).isdisjoint(exit_codes(statuses)):
            return "it has none of the strategy's exitCodes"
        return ""
