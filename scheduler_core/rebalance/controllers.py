"""Where an evicted pod's controller may not simply make it again."""

from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import StatefulSet
from scheduler_core.state import ClusterState

_RELIABLE = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")


def risk_of(pod: Pod) -> str:
    """Follows "a pod of". Empty if its eviction is only a restart."""
    owner = pod.metadata.controller
    if owner is None or pod.finished or owner.kind in _RELIABLE:
        return ""
    if owner.kind == "Job":
        return "a Job, which loses the work done so far and may count the eviction as a failure"
    return f"a controller of the kind {owner.kind}, which may not make a replacement"


def holdup(pod: Pod, state: ClusterState) -> str:
    """Why its StatefulSet would not make it again yet, as a clause. Empty if it would.

    Unless it is Parallel, it makes a pod only while all with lower ordinals are Ready.
    """
    owner = pod.metadata.controller
    stem, _, ordinal = pod.name.rpartition("-")
    if owner is None or owner.kind != "StatefulSet" or not ordinal.isdecimal():
        return ""
    known = state.objects.get(StatefulSet, owner.name, pod.namespace)
    if known and known.spec.pod_management_policy == "Parallel":
        return ""
    # Ordinals need not start at 0, and a dump may lack some pods.
    number = int(ordinal) - 1
    while earlier := state.objects.get(Pod, f"{stem}-{number}", pod.namespace):
        ready = earlier.condition("Ready")
        if earlier.terminating or not earlier.spec.node_name or (ready and ready.status != "True"):
            return f"its StatefulSet would not make it again until {earlier.name} is Ready"
        number -= 1
    return ""
