"""Namespace, PriorityClass, RuntimeClass, LimitRange, ResourceQuota and PodDisruptionBudget."""

from scheduler_core.model.meta import Int32, KubeObject, Labels, Struct, Time
from scheduler_core.model.node import Toleration
from scheduler_core.model.pod import PreemptionPolicy
from scheduler_core.model.quantity import ResourceList
from scheduler_core.model.selectors import LabelSelector

NAMESPACE_NAME = "kubernetes.io/metadata.name"


class Namespace(KubeObject, frozen=True):
    plural = "namespaces"


class PriorityClass(KubeObject, frozen=True):
    api_version = "scheduling.k8s.io/v1"
    plural = "priorityclasses"

    value: Int32 = 0
    global_default: bool = False
    preemption_policy: PreemptionPolicy = ""


class Overhead(Struct, frozen=True):
    pod_fixed: ResourceList = {}


class RuntimeScheduling(Struct, frozen=True):
    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(KubeObject, frozen=True):
    api_version = "node.k8s.io/v1"
    plural = "runtimeclasses"

    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class LimitRangeItem(Struct, frozen=True):
    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class LimitRangeSpec(Struct, frozen=True):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(KubeObject, frozen=True):
    plural = "limitranges"
    namespaced = True

    spec: LimitRangeSpec = LimitRangeSpec()


class ScopeRequirement(Struct, frozen=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Struct, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(Struct, frozen=True):
    hard: ResourceList = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class ResourceQuotaStatus(Struct, frozen=True):
    used: ResourceList = {}


class ResourceQuota(KubeObject, frozen=True):
    plural = "resourcequotas"
    namespaced = True

    spec: ResourceQuotaSpec = ResourceQuotaSpec()
    status: ResourceQuotaStatus = ResourceQuotaStatus()


class PodDisruptionBudgetSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class PodDisruptionBudgetStatus(Struct, frozen=True):
    disruptions_allowed: Int32 = 0
    current_healthy: Int32 = 0
    desired_healthy: Int32 = 0
    expected_pods: Int32 = 0
    disrupted_pods: dict[str, Time | None] = {}


class PodDisruptionBudget(KubeObject, frozen=True):
    api_version = "policy/v1"
    plural = "poddisruptionbudgets"
    namespaced = True

    spec: PodDisruptionBudgetSpec = PodDisruptionBudgetSpec()
    status: PodDisruptionBudgetStatus = PodDisruptionBudgetStatus()
