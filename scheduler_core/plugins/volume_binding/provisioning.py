"""Where a waiting claim that matches no existing volume could have one made."""

from functools import cached_property, partial

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.model.node import Node
from scheduler_core.model.quantity import format_amount, format_apart, to_amount
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from scheduler_core.model.storage import (
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    StorageClass,
)
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.node_rules import why_unmatched
from scheduler_core.plugins.volume_binding.matching import (
    free_volumes,
    reachable_rows,
    suitable_volumes,
)
from scheduler_core.plugins.volume_binding.sorting import Waiting
from scheduler_core.state.arrays import Ints, Mask

NOT_FOUND = "node(s) didn't find available persistent volumes to bind"
NO_VOLUME = Cause(NOT_FOUND, "no free volume for claim {}", unresolvable=True)
OUTSIDE = Cause(NOT_FOUND, "no provisioning for claim {} (allowedTopologies)", unresolvable=True)
NO_SPACE = Cause(
    "node(s) did not have enough free storage",
    "not enough storage for claim {} (needs {})",
    unresolvable=True,
)

_STORAGE = "storage"
_NO_REPORT = -1


def obstacles(cycle: Cycle, waiting: Waiting, nodes: Mask) -> list[Blocker]:
    """What keeps a new volume from being made for those of `nodes` that need one."""
    claim, storage_class = waiting
    if storage_class.provisioner in ("", "kubernetes.io/no-provisioner"):
        return [Blocker(NO_VOLUME, nodes, (claim.name,), _Shortage(cycle, waiting).describe)]
    blockers = []
    if storage_class.allowed_topologies:
        allowed = _allowed(storage_class)

        def why_outside(row: int) -> str:
            why = why_unmatched(allowed, cycle.nodes.objects[row])
            return (
                f"the claim {claim.name} needs a new volume, and its StorageClass "
                f"{storage_class.name} makes none for this node: {why}"
            )

        outside = nodes & ~cycle.nodes.labels.matching_any(allowed)
        blockers.append(Blocker(OUTSIDE, outside, (claim.name,), why_outside))
    driver = cycle.state.objects.get(CSIDriver, storage_class.provisioner)
    if driver and driver.spec.storage_capacity and _STORAGE in claim.spec.resources.requests:
        room = _largest_new_volume(cycle, storage_class.name)
        facts = (claim.name, format_amount(_STORAGE, claim.size_bytes))
        short = nodes & (room < to_amount(_STORAGE, claim.size_bytes * 1000))
        blockers.append(Blocker(NO_SPACE, short, facts, partial(_why_no_space, waiting, room)))
    return blockers


def _allowed(storage_class: StorageClass) -> NodeSelector:
    return NodeSelector(
        tuple(
            NodeSelectorTerm(
                tuple(
                    Requirement(rule.key, "In", rule.values) for rule in t.match_label_expressions
                )
            )
            for t in storage_class.allowed_topologies
        )
    )


def _largest_new_volume(cycle: Cycle, class_name: str) -> Ints:
    def compute() -> Ints:
        room = [_NO_REPORT] * len(cycle.nodes)
        for report in cycle.state.objects.of(CSIStorageCapacity).values():
            limit = report.maximum_volume_size or report.capacity
            if report.storage_class_name == class_name and report.node_topology and limit:
                size = to_amount(_STORAGE, limit.milli)
                for row in cycle.nodes.labels.rows_matching(report.node_topology.compiled()):
                    room[row] = max(room[row], size)
        return np.array(room, dtype=np.int64)

    return cycle.state.derive(("storage room", class_name), [CSIStorageCapacity, Node], compute)


def _why_no_space(waiting: Waiting, room: Ints, row: int) -> str:
    claim, storage_class = waiting
    need, most = format_apart(_STORAGE, claim.size_bytes, int(room[row]))
    reported = "no capacity" if room[row] == _NO_REPORT else f"at most {most}"
    return (
        f"the claim {claim.name} needs {need} of StorageClass {storage_class.name}, "
        f"whose driver reports {reported} here"
    )


class _Shortage:
    """Says why no existing volume serves a claim on a node. Looks only when first asked."""

    def __init__(self, cycle: Cycle, waiting: Waiting) -> None:
        self._cycle = cycle
        self._claim, self._class = waiting

    def describe(self, row: int) -> str:
        claim = self._claim
        need = (
            f"the claim {claim.name} needs a {format_amount(_STORAGE, claim.size_bytes)} "
            f"{listed(claim.spec.access_modes)} volume of StorageClass {self._class.name}, "
            "which makes no new ones"
        )
        if self._suitable and self._suitable[0].spec.claim_ref:
            return f"{need}; the volume {self._suitable[0].name} is reserved for it, elsewhere"
        here = self._free_by_row.get(row, [])
        if not here:
            return f"{need}; none is free on this node"
        largest = max(volume.size_bytes for volume in here)
        if largest < claim.size_bytes:
            why = f"the largest has {format_amount(_STORAGE, largest)}"
        elif any(volume.name in self._suitable_names for volume in here):
            why = "the pod's other claims take those that suit"
        else:
            why = "none that is large enough has the claim's modes and labels"
        return f"{need}; of {counted(len(here), 'free volume')} on this node, {why}"

    @cached_property
    def _suitable(self) -> list[PersistentVolume]:
        return suitable_volumes(self._cycle, self._claim)

    @cached_property
    def _suitable_names(self) -> set[str]:
        return {volume.name for volume in self._suitable}

    @cached_property
    def _free_by_row(self) -> dict[int, list[PersistentVolume]]:
        by_row: dict[int, list[PersistentVolume]] = {}
        for volume in free_volumes(self._cycle, self._class.name):
            for row in reachable_rows(self._cycle, volume):
                by_row.setdefault(row, []).append(volume)
        return by_row
