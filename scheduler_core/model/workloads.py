"""The objects that own pods, and Services."""

from scheduler_core.model.meta import Count, KubeObject, Labels, ObjectMeta, Struct
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.selectors import LabelSelector
from scheduler_core.model.volumes import PVCTemplate


class PodTemplate(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


class WorkloadSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    template: PodTemplate = PodTemplate()
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None
    volume_claim_templates: tuple[PVCTemplate, ...] = ()
    pod_management_policy: str = ""


class Workload(KubeObject, frozen=True):
    api_version = "apps/v1"
    namespaced = True

    spec: WorkloadSpec = WorkloadSpec()


class Deployment(Workload, frozen=True):
    plural = "deployments"


class ReplicaSet(Workload, frozen=True):
    plural = "replicasets"


class StatefulSet(Workload, frozen=True):
    plural = "statefulsets"


class DaemonSet(Workload, frozen=True):
    plural = "daemonsets"


class OnExitCodes(Struct, frozen=True):
    operator: str = ""
    values: tuple[int, ...] = ()


class OnPodCondition(Struct, frozen=True):
    type: str = ""
    status: str = "True"


class PodFailureRule(Struct, frozen=True):
    action: str = ""
    on_exit_codes: OnExitCodes | None = None
    on_pod_conditions: tuple[OnPodCondition, ...] = ()


class PodFailurePolicy(Struct, frozen=True):
    rules: tuple[PodFailureRule, ...] = ()


class JobSpec(WorkloadSpec, frozen=True):
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: PodFailurePolicy = PodFailurePolicy()


class UncountedPods(Struct, frozen=True):
    failed: tuple[str, ...] = ()


class JobStatus(Struct, frozen=True):
    failed: int = 0
    succeeded: int = 0
    uncounted_terminated_pods: UncountedPods = UncountedPods()


class Job(Workload, frozen=True):
    api_version = "batch/v1"
    plural = "jobs"

    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()


class ReplicationControllerSpec(Struct, frozen=True):
    selector: Labels = {}
    template: PodTemplate = PodTemplate()
    replicas: Count = 1


class ReplicationController(KubeObject, frozen=True):
    plural = "replicationcontrollers"
    namespaced = True

    spec: ReplicationControllerSpec = ReplicationControllerSpec()


class ServiceSpec(Struct, frozen=True):
    selector: Labels = {}


class Service(KubeObject, frozen=True):
    plural = "services"
    namespaced = True

    spec: ServiceSpec = ServiceSpec()


def workload_of(pod: Pod) -> tuple[str, str]:
    """The kind and name that an operator knows a pod by: its Deployment, not its ReplicaSet."""
    owner = pod.metadata.controller
    if owner is None or owner.kind == "Node":
        return "Pod", pod.name
    suffix = "-" + pod.metadata.labels.get("pod-template-hash", "")
    if owner.kind == "ReplicaSet" and suffix != "-" and owner.name.endswith(suffix):
        return "Deployment", owner.name.removesuffix(suffix)
    return owner.kind, owner.name
