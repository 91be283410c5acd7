"""VolumeBinding: a node must reach the pod's bound volumes, and get one for each waiting claim."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Args, Filter, PreBind, PreFilter, Reserve
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.meta import Count, ObjectMeta, ObjectReference
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import NodeSelector
from scheduler_core.model.storage import (
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler_core.plugins.common.csi_migration import migrated_nodes, reach_once_migrated
from scheduler_core.plugins.common.node_selectors import why_unmatched
from scheduler_core.plugins.common.pvcs import uses
from scheduler_core.plugins.volume_binding import provisioning
from scheduler_core.plugins.volume_binding.matching import Matches, match_claims
from scheduler_core.plugins.volume_binding.sorting import Waiting, sort_claims
from scheduler_core.state.arrays import Mask
from scheduler_core.state.marks import ATTACHABLE

UNREACHABLE = Cause(
    "node(s) didn't match PersistentVolume's node affinity",
    "no access to the volume of claim {} (needs {})",
    unresolvable=True,
    joint=True,
)
VANISHED = Cause(
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
    "claim {} bound to the missing volume {}",
    unresolvable=True,
    joint=True,
)
PROMISED = Cause(
    provisioning.NOT_FOUND, "claim {} already being provisioned for {}", unresolvable=True
)


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: Count = 600


@dataclass
class Plan:
    blockers: list[Blocker]
    waiting: list[tuple[PersistentVolumeClaim, Matches]]
    writes: list[PersistentVolume | PersistentVolumeClaim] = field(default_factory=list)
    """Filled in by Reserve."""


class VolumeBinding(PreFilter, Filter, Reserve, PreBind):
    args_type = VolumeBindingArgs
    reserves_in_state = True
    # It scores only behind a feature gate that is off.
    idle_points = ("preScore", "score")
    wakes_on = (
        Node,
        PersistentVolume,
        PersistentVolumeClaim,
        StorageClass,
        CSIDriver,
        CSINode,
        CSIStorageCapacity,
    )

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is PersistentVolumeClaim:
            return uses(pod, event.new)
        return event.kind is not Node or event.node_changed

    def pre_filter(self, cycle: Cycle) -> Plan | None:
        if ATTACHABLE not in cycle.info.marks:
            return None
        bound, waiting = sort_claims(cycle)
        if not bound and not waiting:
            return None
        # No pod on a node bears on any of this, so it is worked out once, even for preemption.
        plan = _plan_waiting(cycle, waiting)
        plan.blockers += _check_bound(cycle, bound)
        return plan

    def filter(self, cycle: Cycle, data: Plan, nodes: Mask) -> list[Blocker]:
        return data.blockers

    def reserve(self, cycle: Cycle, node: str) -> None:
        plan: Plan | None = cycle.data.get(self.name)
        if plan is None:
            return
        for claim, volumes in plan.waiting:
            volume = volumes.get(cycle.nodes.row[node])
            write = _reserved(volume, claim) if volume else _selected(claim, node)
            cycle.state.assume(write)
            plan.writes.append(write)

    def unreserve(self, cycle: Cycle, node: str) -> None:
        for write in self._writes(cycle):
            cycle.state.forget(write)

    def pre_bind(self, cycle: Cycle, node: str, writer: ClusterWriter) -> None:
        if writes := self._writes(cycle):
            writer.bind_volumes(writes, self.args.bind_timeout_seconds)

    def _writes(self, cycle: Cycle) -> list[PersistentVolume | PersistentVolumeClaim]:
        plan: Plan | None = cycle.data.get(self.name)
        return plan.writes if plan else []


def _plan_waiting(cycle: Cycle, waiting: list[Waiting]) -> Plan:
    """The first claim that gets no volume gives the reason, so the order here is upstream's."""
    promised = [w for w in waiting if SELECTED_NODE in w.claim.metadata.annotations]
    open_ = sorted((w for w in waiting if w not in promised), key=lambda w: w.claim.size_bytes)
    blockers = []
    for claim, _ in promised:
        node = claim.metadata.annotations[SELECTED_NODE]
        detail = partial(_why_promised, cycle, claim, node)
        blockers.append(Blocker(PROMISED, ~cycle.nodes.named([node]), (claim.name, node), detail))
    found = [Matches((), cycle.nodes.zeros)] * len(promised)
    found += match_claims(cycle, [w.claim for w in open_])
    pairs = list(zip(promised + open_, found, strict=True))
    for each, volumes in pairs:
        blockers += provisioning.obstacles(cycle, each, volumes.lacking)
    return Plan(blockers, [(each.claim, volumes) for each, volumes in pairs])


def _check_bound(cycle: Cycle, claims: list[PersistentVolumeClaim]) -> Iterator[Blocker]:
    fine = cycle.nodes.all
    reached: dict[str, Mask] = {}
    for claim in claims:
        volume = cycle.state.objects.get(PersistentVolume, claim.spec.volume_name)
        if volume is None:
            yield Blocker(VANISHED, fine, (claim.name, claim.spec.volume_name))
            return
        for reach, nodes in _reaches(cycle, volume):
            if reach:
                cut_off = nodes & ~cycle.nodes.labels.matching_any(reach, labels_only=True)
                detail = partial(_why_unreachable, cycle, claim, reach, reached)
                yield Blocker(UNREACHABLE, cut_off, (claim.name, reach), detail)
                reached[claim.name] = reached.get(claim.name, cycle.nodes.all) & ~cut_off
                fine = fine & ~cut_off


def _reaches(cycle: Cycle, volume: PersistentVolume) -> list[tuple[NodeSelector | None, Mask]]:
    """Each form of a volume's node affinity, and the nodes that are held to it."""
    own = volume.spec.node_affinity.required
    if (disk := volume.spec.cloud_disk) is None:
        return [(own, cycle.nodes.all)]
    migrated = migrated_nodes(cycle.state, disk[0])
    return [(own, ~migrated), (reach_once_migrated(volume, disk[0]), migrated)]


def _why_promised(cycle: Cycle, claim: PersistentVolumeClaim, node: str, row: int) -> str:
    gone = "" if node in cycle.nodes.row else ", which is not among the nodes"
    return f"the claim {claim.name} is tied by its {SELECTED_NODE} annotation to {node}{gone}"


def _why_unreachable(
    cycle: Cycle,
    claim: PersistentVolumeClaim,
    reach: NodeSelector,
    reached: dict[str, Mask],
    row: int,
) -> str:
    why = why_unmatched(reach, cycle.nodes.objects[row])
    own = reached[claim.name]
    apart = [name for name, other in reached.items() if other.any() and not (own & other).any()]
    if own.any() and apart:
        why += f"; no node can reach both it and the volume of claim {apart[0]}"
    return f"cannot reach the volume {claim.spec.volume_name} of claim {claim.name}: {why}"


def _reserved(volume: PersistentVolume, claim: PersistentVolumeClaim) -> PersistentVolume:
    reference = ObjectReference(claim.kind, claim.namespace, claim.name, claim.metadata.uid)
    metadata = volume.metadata
    if volume.spec.claim_ref is None:
        metadata = _annotated(metadata, BOUND_BY_CONTROLLER, "yes")
    return replace(volume, metadata=metadata, spec=replace(volume.spec, claim_ref=reference))


def _selected(claim: PersistentVolumeClaim, node: str) -> PersistentVolumeClaim:
    return replace(claim, metadata=_annotated(claim.metadata, SELECTED_NODE, node))


def _annotated(metadata: ObjectMeta, key: str, value: str) -> ObjectMeta:
    return replace(metadata, annotations=metadata.annotations | {key: value})
