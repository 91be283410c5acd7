"""What Karpenter's AWS provider says of an EC2 instance type, from its name and its size."""

import re

from scheduler_core.model.meta import Labels
from scheduler_core.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    MEMORY,
    PODS,
    Quantity,
    ResourceList,
    parse_quantity,
)

GROUP = "karpenter.k8s.aws"
AUTO_MODE_GROUP = "eks.amazonaws.com"
"""EKS Auto Mode has the same labels under this name."""
LABEL_PREFIX = f"{GROUP}/instance-"

MAX_PODS = parse_quantity("110")
"""The kubelet's default."""
ROOT_VOLUME = parse_quantity("20Gi")
"""That of a node class which names none."""

_NAME = re.compile(r"(([a-z]+)(?:-[0-9]+tb)?([0-9]+)[-a-z0-9]*)\.([-a-z0-9]+)")
_MIB = 2**20
# Millicores that are reserved of each of the first four cores. Each further one gives 2.5.
_RESERVED_OF_CORES = 60, 10, 5, 5


def labels_from_name(name: str) -> Labels:
    """None at all for a name that is not in EC2's style."""
    if not (found := _NAME.fullmatch(name)):
        return {}
    parts = dict(zip(("family", "category", "generation", "size"), found.groups(), strict=True))
    parts["capability-flex"] = str("-flex" in found[1]).lower()
    return {LABEL_PREFIX + key: value for key, value in parts.items()}


def allocatable_of(capacity: ResourceList) -> ResourceList:
    """Less what EKS reserves for the system, and the kubelet's eviction thresholds."""
    cores, memory = capacity[CPU].value, capacity[MEMORY].value
    reserved_cpu = sum(_RESERVED_OF_CORES[:cores]) + max(cores - 4, 0) * 5 // 2
    reserved = (255 + 11 * capacity.get(PODS, MAX_PODS).value + 100) * _MIB
    # A small machine has fewer pods than the default, and so reserves less.
    reserved = reserved if PODS in capacity else min(reserved, memory // 4)
    left = {
        CPU: Quantity.from_milli(max(capacity[CPU].milli - reserved_cpu, 0)),
        MEMORY: _in_mebibytes(memory - reserved),
    }
    if disk := capacity.get(EPHEMERAL_STORAGE):
        left[EPHEMERAL_STORAGE] = allocatable_disk(disk)
    return capacity | left


def allocatable_disk(capacity: Quantity) -> Quantity:
    return _in_mebibytes(capacity.value * 9 // 10 - 1024 * _MIB)


def _in_mebibytes(size_bytes: int) -> Quantity:
    return parse_quantity(f"{max(size_bytes, 0) // _MIB}Mi")
