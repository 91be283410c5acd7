"""The instance types that a cloud offers, with their prices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import KubeObject, Labels, Name, ObjectMeta, Struct
from scheduler_core.model.node import ARCHITECTURE
from scheduler_core.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, ResourceList, is_gpu

ON_DEMAND, SPOT = "on-demand", "spot"
SIZE_FORMULA = "1 for each allocatable core, 1 for each 8 GiB of memory and 30 for each GPU"
CAPACITY_TYPES = ON_DEMAND, SPOT, "reserved"

# docs/instance-types.md states the same figures. The catalog's size is offerings times labels.
MAX_TYPES = 3_000
MAX_OFFERINGS = 40_000
MAX_LABELS = 20_000
MAX_RESOURCES = 100

_MIB = 2**20
_NATIVE = CPU, MEMORY, EPHEMERAL_STORAGE, PODS
_PREFIXES = "hugepages-", "attachable-volumes-"
_OTHER_SPELLINGS = {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64"}


class Offering(Struct, frozen=True, forbid_unknown_fields=True):
    zone: str = ""
    """Empty for each zone that the cluster uses."""
    capacity_type: Name = ON_DEMAND
    price: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class InstanceType(Struct, frozen=True, forbid_unknown_fields=True):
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

    def __post_init__(self) -> None:
        """Raises InputError. The checks are here because a dump may hold this object too."""
        if self.name != "cluster":
            raise InputError("must be cluster", field="metadata.name")
        _check_size(self.types)
        for name, times in Counter(each.name for each in self.types).most_common(1):
            if times > 1:
                raise InputError(
                    "is listed twice: give it once, with all its offerings", obj=f"type {name[:63]}"
                )
        for each in self.types:
            for field, problem in (*_amount_errors(each), *_other_errors(each)):
                raise InputError(problem, obj=f"type {each.name[:63]}", field=field)


def _check_size(types: Sequence[InstanceType]) -> None:
    resources = {name for each in types for name in (*each.capacity, *each.allocatable)}
    labels = {pair for each in types for pair in each.labels.items()}
    for count, most, what in (
        (len(types), MAX_TYPES, "instance types"),
        (sum(len(each.offerings) for each in types), MAX_OFFERINGS, "offerings"),
        (len(labels), MAX_LABELS, "different labels"),
        (len(resources), MAX_RESOURCES, "different resources"),
    ):
        if count > most:
            raise InputError(f"has {count:,} {what}, and the limit is {most:,}")


def _amount_errors(each: InstanceType) -> Iterator[tuple[str, str]]:
    whole = each.allocatable | each.capacity
    field = "allocatable" if each.allocatable and not each.capacity else "capacity"
    for resource in (CPU, MEMORY):
        if resource not in whole or not whole[resource].milli:
            yield f"{field}.{resource}", "is required, and must be more than 0"
            return
    if whole[CPU].value >= 1000 and whole[MEMORY].value < 256 * _MIB * whole[CPU].value:
        yield f"{field}.cpu", f"is {whole[CPU]} cores; for millicores, write {whole[CPU].value}m"
    for field, amounts in (("capacity", each.capacity), ("allocatable", each.allocatable)):
        for resource, amount in amounts.items():
            path = f"{field}.{resource}"
            if not ("/" in resource or resource in _NATIVE or resource.startswith(_PREFIXES)):
                yield (
                    path,
                    f"is no resource: use {', '.join(_NATIVE)}, or a name like nvidia.com/gpu",
                )
            elif resource in (MEMORY, EPHEMERAL_STORAGE) and 0 < amount.value < _MIB:
                yield path, f"is {amount} bytes; give a unit, as in 8Gi or 512Mi"
            elif amount.milli > whole[resource].milli:
                yield path, f"is {amount}, which is more than the capacity of {whole[resource]}"


def _other_errors(each: InstanceType) -> Iterator[tuple[str, str]]:
    if len(each.name) > 63 or each.name.split() != [each.name]:
        yield "name", "must be a label's value: at most 63 characters, and no spaces"
    if usual := _OTHER_SPELLINGS.get(each.labels.get(ARCHITECTURE, "")):
        yield f"labels.{ARCHITECTURE}", f"must be written {usual}, as on a node"
    places = set()
    for index, offering in enumerate(each.offerings):
        zone, kind = place = offering.zone, offering.capacity_type
        if kind not in CAPACITY_TYPES:
            problem = f"must be one of {', '.join(CAPACITY_TYPES)}, not {kind[:40]!r}"
            yield f"offerings[{index}].capacityType", problem
        if place in places:
            yield f"offerings[{index}]", f"repeats {kind} in {zone or 'every zone'}"
        places.add(place)


def size_price(amounts: Mapping[str, int]) -> float:
    """SIZE_FORMULA, for amounts in the scheduler's units."""
    gpus = sum(amount for resource, amount in amounts.items() if is_gpu(resource))
    return amounts.get(CPU, 0) / 1000 + amounts.get(MEMORY, 0) / 2**33 + 30 * gpus
