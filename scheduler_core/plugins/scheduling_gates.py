"""SchedulingGates: a pod with gates is not ready to be scheduled."""

from scheduler_core.plugin_api import ClusterState, Pod, PreEnqueue, Rejected, listed


class SchedulingGates(PreEnqueue):
    # Only a change to the pod itself lifts a gate, and that always wakes it.
    wakes_on = ()

    def pre_enqueue(self, pod: Pod, state: ClusterState) -> None:
        if pod.spec.scheduling_gates:
            gates = [gate.name for gate in pod.spec.scheduling_gates]
            raise Rejected(
                f"waiting for scheduling gates: [{' '.join(gates)}]",
                f"the scheduling gate{'s' if len(gates) > 1 else ''} {listed(gates)} "
                "must be removed first",
            )
