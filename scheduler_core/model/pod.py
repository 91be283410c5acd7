"""The Pod, with the fields of its spec and status that scheduling reads."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from scheduler_core.model.affinity import Affinity, TopologySpreadConstraint
from scheduler_core.model.meta import (
    Condition,
    Count,
    Int32,
    KubeObject,
    Labels,
    Struct,
    Time,
    Unmodelled,
)
from scheduler_core.model.node import Toleration
from scheduler_core.model.quantity import ResourceList
from scheduler_core.model.volumes import Volume

DEFAULT_SCHEDULER = "default-scheduler"
OUR_SCHEDULER = "kscheduler"
"""The schedulerName that live mode takes, unless it is given another."""

_FOOTPRINT = re.compile(r"resources|overhead|ports|volumes|podAntiAffinity|ontainers$")

Port = Annotated[int, Meta(ge=0, le=65535)]
PreemptionPolicy = Literal["", "PreemptLowerPriority", "Never"]


class Resources(Struct, frozen=True):
    requests: ResourceList = {}
    limits: ResourceList = {}


class ContainerPort(Struct, frozen=True):
    container_port: Port = 0
    host_port: Port = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: Literal["", "TCP", "UDP", "SCTP"] = "TCP"


class OnExitCodes(Struct, frozen=True):
    operator: str = ""
    values: tuple[int, ...] = ()


class RestartRule(Struct, frozen=True):
    action: str = ""
    exit_codes: OnExitCodes | None = None
    """A patch replaces the whole list of rules, so a fix has to repeat them."""


class Container(Struct, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """For an init container: whether it runs for the pod's whole life."""
        return self.restart_policy == "Always"


class SchedulingGate(Struct, frozen=True):
    name: str


class RequestMapping(Struct, frozen=True):
    container_name: str = ""
    resource_name: str = ""
    request_name: str = ""


class ExtendedResourceClaimStatus(Struct, frozen=True):
    """The claim that the scheduler made for the extended resources that a DeviceClass backs."""

    resource_claim_name: str = ""
    request_mappings: tuple[RequestMapping, ...] = ()


class PodResourceClaim(Struct, frozen=True):
    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Struct, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    node_name: str = ""
    node_selector: Labels = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    scheduler_name: str = DEFAULT_SCHEDULER
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    priority: Int32 | None = None
    priority_class_name: str = ""
    preemption_policy: PreemptionPolicy = ""
    runtime_class_name: str = ""
    host_network: bool = False
    host_users: bool = True
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    active_deadline_seconds: int | None = None
    """A ResourceQuota's Terminating scope reads it."""
    unmodelled: Unmodelled = ()


class StateReason(Struct, frozen=True):
    # The message beside it is left out: it can quote the container's command.
    reason: str = ""
    exit_code: int = 0


class ContainerState(Struct, frozen=True):
    waiting: StateReason | None = None
    terminated: StateReason | None = None


class ContainerStatus(Struct, frozen=True):
    name: str = ""
    state: ContainerState = ContainerState()
    restart_count: Count = 0
    resources: Resources | None = None
    allocated_resources: ResourceList = {}


class PodStatus(Struct, frozen=True):
    phase: str = ""
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    start_time: Time | None = None
    nominated_node_name: str = ""
    qos_class: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    ephemeral_container_statuses: tuple[ContainerStatus, ...] = ()
    extended_resource_claim_status: ExtendedResourceClaimStatus | None = None
    unmodelled: Unmodelled = ()


class Pod(KubeObject, frozen=True):
    plural = "pods"
    namespaced = True

    spec: PodSpec
    status: PodStatus = PodStatus()

    @property
    def priority(self) -> int:
        return self.spec.priority or 0

    @property
    def scheduler_name(self) -> str:
        return self.spec.scheduler_name or DEFAULT_SCHEDULER

    @property
    def finished(self) -> bool:
        """Whether it has succeeded or failed. The scheduler ignores such pods."""
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def awaits_node(self) -> bool:
        return not (self.spec.node_name or self.metadata.deletion_timestamp or self.finished)

    @property
    def is_static(self) -> bool:
        """Whether a kubelet runs it from a file, with no scheduler involved."""
        owner = self.metadata.controller
        return "kubernetes.io/config.mirror" in self.metadata.annotations or (
            owner is not None and owner.kind == "Node"
        )

    @property
    def is_daemon(self) -> bool:
        owner = self.metadata.controller
        return owner is not None and owner.kind == "DaemonSet"

    @property
    def unknown_footprint(self) -> Unmodelled:
        """Its unmodelled fields that affect which other pods fit on its node."""
        return (*filter(_FOOTPRINT.search, self.spec.unmodelled), *self.status.unmodelled)

    @property
    def pvc_names(self) -> list[str]:
        """The PVCs behind its volumes, ephemeral ones included."""
        return [name for volume in self.spec.volumes if (name := self.claim_name(volume))]

    def condition(self, kind: str) -> Condition | None:
        return next((c for c in self.status.conditions if c.type == kind), None)

    def claim_name(self, volume: Volume) -> str:
        """The name of the PersistentVolumeClaim behind a volume; empty if it has none."""
        if volume.persistent_volume_claim:
            return volume.persistent_volume_claim.claim_name
        return f"{self.name}-{volume.name}" if volume.ephemeral else ""
