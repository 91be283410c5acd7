"""Dynamic resource allocation: resource.k8s.io/v1."""

from typing import Literal

from msgspec import field

from scheduler_core.model.meta import Count, KubeObject, Name, ObjectMeta, Struct
from scheduler_core.model.quantity import Quantity
from scheduler_core.model.selectors import NodeSelector


class DeviceObject(KubeObject, frozen=True):
    api_version = "resource.k8s.io/v1"


class CELSelector(Struct, frozen=True):
    expression: Name


class DeviceSelector(Struct, frozen=True):
    cel: CELSelector


class DeviceClassSpec(Struct, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceClass(DeviceObject, frozen=True):
    plural = "deviceclasses"

    spec: DeviceClassSpec = DeviceClassSpec()


class DeviceAttribute(Struct, frozen=True):
    """Exactly one of the four is set."""

    integer: int | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class DeviceCapacity(Struct, frozen=True):
    value: Quantity


class Device(Struct, frozen=True):
    name: Name
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}


class ResourcePool(Struct, frozen=True):
    name: Name
    generation: int = 0
    resource_slice_count: Count = 1


class ResourceSliceSpec(Struct, frozen=True):
    driver: Name
    pool: ResourcePool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    devices: tuple[Device, ...] = ()


class ResourceSlice(DeviceObject, frozen=True):
    plural = "resourceslices"

    spec: ResourceSliceSpec


class DeviceWish(Struct, frozen=True):
    """A request's `exactly`, or one of its named `firstAvailable` alternatives."""

    device_class_name: Name
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: Count = 1
    admin_access: bool = False


class DeviceRequest(Struct, frozen=True):
    name: Name
    exactly: DeviceWish | None = None
    first_available: tuple[DeviceWish, ...] = ()


class DeviceConstraint(Struct, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""


class DeviceClaim(Struct, frozen=True):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()


class ResourceClaimSpec(Struct, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(Struct, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class AllocatedDevices(Struct, frozen=True):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Struct, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Struct, frozen=True):
    resource: str = ""
    name: str = ""
    uid: str = ""


class ResourceClaimStatus(Struct, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(DeviceObject, frozen=True):
    plural = "resourceclaims"
    namespaced = True

    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ResourceClaimTemplateSpec(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(DeviceObject, frozen=True):
    plural = "resourceclaimtemplates"
    namespaced = True

    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()
