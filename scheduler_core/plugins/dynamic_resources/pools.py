"""A pool of devices, and those of them that claims hold."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from scheduler_core.model.devices import AllocatedDevice, ResourceClaim, ResourceSlice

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
"""Those of one node, in the order in which they are tried."""


def held_by(claim: ResourceClaim) -> list[AllocatedDevice]:
    """Admin access leaves a device free for others."""
    allocation = claim.status.allocation
    return [d for d in allocation.devices.results if not d.admin_access] if allocation else []
