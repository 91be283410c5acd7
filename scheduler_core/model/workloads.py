"""The objects that own pods, and Services."""

from scheduler_core.model.meta import Count, KubeObject, Labels, ObjectMeta, Struct
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.selectors import LabelSelector
from scheduler_core.model.volumes import ClaimTemplate


class PodTemplate(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


class WorkloadSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    template: PodTemplate = PodTemplate()
    replicas: Count = 1
    parallelism: Count = 1
    completions: Count | None = None
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()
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


class Job(Workload, frozen=True):
    api_version = "batch/v1"
    plural = "jobs"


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
