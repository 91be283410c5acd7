"""Resource pools, and the devices that they offer a node."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import NamedTuple

from scheduler_core.model.devices import AllocatedDevice, ResourceClaim, ResourceSlice
from scheduler_core.plugins.dynamic_resources.selectors import DeviceView

PoolId = tuple[str, str]
"""The driver, and the pool's name."""


class Pool:
    """The slices of a pool's newest generation, among those that a node can reach."""

    def __init__(self, slices: list[ResourceSlice]) -> None:
        self.slices = slices
        self.id: PoolId = (slices[0].spec.driver, slices[0].spec.pool.name)
        self.expected_slices = slices[0].spec.pool.resource_slice_count
        self.complete = len(slices) == self.expected_slices
        self.devices = [device for each in slices for device in each.spec.devices]
        self.names = [device.name for device in self.devices]
        self.duplicate = ""
        if len(set(self.names)) < len(self.names):
            self.duplicate = Counter(self.names).most_common(1)[0][0]

    def __str__(self) -> str:
        return "/".join(self.id)

    @cached_property
    def fields(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of the attributes, and of the capacities, that any of its devices has."""
        attributes = set().union(*[device.attributes for device in self.devices])
        capacities = set().union(*[device.capacity for device in self.devices])
        return tuple(sorted(attributes)), tuple(sorted(capacities))

    def taken(self, claims: Mapping[str, ResourceClaim]) -> int:
        """A bit for each device, set if one of these claims holds it."""
        if not claims:
            return 0
        held = {
            d.device for c in claims.values() for d in held_by(c) if (d.driver, d.pool) == self.id
        }
        return sum([1 << at for at, name in enumerate(self.names) if name in held])


Pools = tuple[Pool, ...]
"""The pools of one node, in the order in which they are tried."""


class PoolDevice(NamedTuple):
    """A device, where it is published, and whether a claim holds it."""

    pool: Pool
    slice: ResourceSlice
    name: str
    view: DeviceView
    taken: bool

    def __str__(self) -> str:
        return f"{self.pool}/{self.name}"


class NodeDevices(NamedTuple):
    """A node's pools and their devices, in the order in which the allocator tries them."""

    pools: tuple[Pool, ...]
    devices: list[PoolDevice]


def match_pattern(attribute: str, pools: Pools) -> tuple[int, ...]:
    """Which devices agree on an attribute. A constraint does not care what the value is."""
    numbers: dict[Hashable, int] = {None: 0}
    found = []
    for pool in pools:
        bare = attribute.removeprefix(f"{pool.id[0]}/")
        for device in pool.devices:
            value = device.attributes.get(attribute) or device.attributes.get(bare)
            found.append(numbers.setdefault(value, len(numbers)))
    return tuple(found)


def held_by(claim: ResourceClaim) -> list[AllocatedDevice]:
    """The devices allocated to a claim, except by admin access, which leaves them free."""
    allocation = claim.status.allocation
    return [d for d in allocation.devices.results if not d.admin_access] if allocation else []
