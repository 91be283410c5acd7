"""Karpenter's NodePool and NodeClaim."""

from typing import Literal

from scheduler_core.model.meta import (
    Condition,
    Count,
    KubeObject,
    Name,
    ObjectMeta,
    Struct,
    Time,
)
from scheduler_core.model.node import Taint
from scheduler_core.model.quantity import ResourceList

NODE_POOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
INITIALIZED = "karpenter.sh/initialized"
REGISTERED = "karpenter.sh/registered"


class NodeRequirement(Struct, frozen=True):
    key: Name
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: tuple[str, ...] = ()
    min_values: Count = 0


class NodeClassRef(Struct, frozen=True):
    group: str = ""
    kind: str = ""
    name: str = ""


class ClaimResources(Struct, frozen=True):
    requests: ResourceList = {}


class NodeClaimSpec(Struct, frozen=True):
    requirements: tuple[NodeRequirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    node_class_ref: NodeClassRef = NodeClassRef()
    resources: ClaimResources = ClaimResources()
    expire_after: str = ""
    termination_grace_period: str = ""


class NodeClaimTemplate(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: NodeClaimSpec = NodeClaimSpec()


class Budget(Struct, frozen=True):
    nodes: str = "10%"
    reasons: tuple[str, ...] = ()
    schedule: str = ""
    duration: str = ""


class Disruption(Struct, frozen=True):
    consolidation_policy: str = "WhenEmptyOrUnderutilized"
    consolidate_after: str = "0s"
    budgets: tuple[Budget, ...] = (Budget(),)


class NodePoolSpec(Struct, frozen=True):
    template: NodeClaimTemplate = NodeClaimTemplate()
    disruption: Disruption = Disruption()
    limits: ResourceList = {}
    weight: Count = 0
    replicas: Count | None = None
    """A pool that has it is static: it keeps so many nodes, whatever is Pending."""


class KarpenterStatus(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)

    def holds(self, kind: str) -> bool:
        return any((each.type, each.status) == (kind, "True") for each in self.conditions)


class KarpenterObject(KubeObject, frozen=True):
    api_version = "karpenter.sh/v1"
    add_on = True


class NodePool(KarpenterObject, frozen=True):
    plural = "nodepools"

    spec: NodePoolSpec = NodePoolSpec()
    status: KarpenterStatus = KarpenterStatus()


class NodeClaimStatus(KarpenterStatus, frozen=True):
    node_name: str = ""
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    last_pod_event_time: Time | None = None


class NodeClaim(KarpenterObject, frozen=True):
    plural = "nodeclaims"

    spec: NodeClaimSpec = NodeClaimSpec()
    status: NodeClaimStatus = NodeClaimStatus()

    @property
    def pool(self) -> str:
        return self.metadata.labels.get(NODE_POOL, "")
