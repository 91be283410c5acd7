"""PodGroup and ElasticQuota, the custom resources of scheduling.x-k8s.io."""

from scheduler_core.model.meta import Count, KubeObject, Struct
from scheduler_core.model.quantity import ResourceList

POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group"


class PodGroupSpec(Struct, frozen=True):
    min_member: Count = 0
    min_resources: ResourceList = {}
    schedule_timeout_seconds: Count | None = None


class PodGroup(KubeObject, frozen=True):
    api_version = "scheduling.x-k8s.io/v1alpha1"
    plural = "podgroups"
    namespaced = True
    add_on = True

    spec: PodGroupSpec = PodGroupSpec()


class ElasticQuotaSpec(Struct, frozen=True):
    min: ResourceList = {}
    max: ResourceList = {}


class ElasticQuota(KubeObject, frozen=True):
    api_version = "scheduling.x-k8s.io/v1alpha1"
    plural = "elasticquotas"
    namespaced = True
    add_on = True

    spec: ElasticQuotaSpec = ElasticQuotaSpec()
