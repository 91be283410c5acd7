"""The instance types that a cloud offers, with their prices."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from scheduler_core.model.meta import KubeObject, Labels, Name, ObjectMeta, Struct
from scheduler_core.model.quantity import CPU, MEMORY, ResourceList, is_gpu

ON_DEMAND, SPOT = "on-demand", "spot"
SIZE_FORMULA = "1 for each allocatable core, 1 for each 8 GiB of memory and 30 for each GPU"


class Offering(Struct, frozen=True):
    zone: str = ""
    capacity_type: Name = ON_DEMAND
    price: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class InstanceType(Struct, frozen=True):
    name: Name
    labels: Labels = {}
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    offerings: tuple[Offering, ...] = ()
    """Without any, it is taken to be offered in each zone that the cluster uses."""
    estimated: bool = False
    """Whether its amounts were worked out from its size. A node of the type then knows better."""


class InstanceTypes(KubeObject, frozen=True):
    """A user's list. It is an object so that every fork of a state has it."""

    api_version = "kscheduler/v1"
    plural = "instancetypes"
    add_on = True

    metadata: ObjectMeta = ObjectMeta("cluster")
    types: tuple[InstanceType, ...] = ()


def size_price(amounts: Mapping[str, int]) -> float:
    """SIZE_FORMULA, for amounts in the scheduler's units."""
    gpus = sum(amount for resource, amount in amounts.items() if is_gpu(resource))
    return amounts.get(CPU, 0) / 1000 + amounts.get(MEMORY, 0) / 2**33 + 30 * gpus
