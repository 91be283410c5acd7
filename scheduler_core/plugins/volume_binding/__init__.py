"""VolumeBinding: a node must reach the pod's bound PVs, and get a PV for each unbound PVC."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import (
    Args,
    Filter,
    PreBind,
    PreFilter,
    PreScore,
    Reserve,
    Score,
)
from scheduler_core.framework.results import Blocker, Cause, Leeway, Scores
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.meta import Count, ObjectReference, annotated
from scheduler_core.model.node import HOSTNAME, Node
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
from scheduler_core.model.text import listed
from scheduler_core.plugins.common.csi_migration import migrated_node_affinity, migrated_nodes
from scheduler_core.plugins.common.node_selectors import (
    outside_shortlist,
    shortlisted_names,
    why_unmatched,
)
from scheduler_core.plugins.common.pvcs import uses_pvc
from scheduler_core.plugins.common.shape import ShapePoint, tabulate
from scheduler_core.plugins.volume_binding import provisioning
from scheduler_core.plugins.volume_binding.matching import PVMatches, match_pvcs
from scheduler_core.plugins.volume_binding.pod_pvcs import DelayedPVC, classify_pvcs
from scheduler_core.plugins.volume_binding.scoring import Waiting, capacity_scores
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import ATTACHABLE
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.quirks import Quirk

UNREACHABLE = Cause(
    "node(s) didn't match PersistentVolume's node affinity",
    "no access to the volume of claim {} (needs {})",
    unresolvable=True,
    joint=True,
)
_OLD_UNREACHABLE = replace(UNREACHABLE, reason="node(s) had volume node affinity conflict")
PV_NOT_FOUND = Cause(
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
    "claim {} bound to the missing volume {}",
    unresolvable=True,
    joint=True,
)
NODE_SELECTED = Cause(
    provisioning.NOT_FOUND, "claim {} already being provisioned for {}", unresolvable=True
)
_MOST_ROOM_LEFT = (ShapePoint(0, 10), ShapePoint(100, 0))


class VolumeBindingArgs(Args, frozen=True):
    bind_timeout_seconds: Count = 600
    shape: tuple[ShapePoint, ...] = ()


@dataclass
class PodVolumes:
    """The PreFilter data: the blockers, and each unbound PVC's matching PV on each node."""

    blockers: list[Blocker]
    waiting: Waiting
    bound: list[PersistentVolumeClaim]
    writes: list[PersistentVolume | PersistentVolumeClaim] = field(default_factory=list)
    """Filled in by Reserve."""


class VolumeBinding(PreFilter, Filter, PreScore, Score, Reserve, PreBind):
    args_type = VolumeBindingArgs
    reserves_in_state = True
    purpose = "nodes on which the pod's unbound claims leave the most storage free"
    score_needs_pre_score = False
    only_for_claims = True
    wakes_on = (
        Node,
        PersistentVolume,
        PersistentVolumeClaim,
        StorageClass,
        CSIDriver,
        CSINode,
        CSIStorageCapacity,
    )

    def __init__(self, args: VolumeBindingArgs) -> None:
        super().__init__(args)
        self._curve = tabulate(args.shape or _MOST_ROOM_LEFT, "shape")
        if args.shape:
            self.purpose = "nodes on which the share of storage that the pod takes suits the shape"

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is PersistentVolumeClaim:
            return uses_pvc(pod, event.new)
        return event.kind is not Node or event.node_changed

    def pre_filter(self, cycle: Cycle) -> PodVolumes | None:
        if ATTACHABLE not in cycle.info.marks:
            return None
        bound, waiting = classify_pvcs(cycle)
        if not bound and not waiting:
            return None
        # No pod on a node bears on any of this, so it is worked out once, even for preemption.
        blockers, matched = _match_waiting(cycle, waiting)
        return PodVolumes([*blockers, *_check_bound(cycle, bound)], matched, bound)

    def rule_out(self, cycle: Cycle, data: PodVolumes) -> Blocker | None:
        if not cycle.version.has(Quirk.HOSTNAME_TAKEN_FOR_NAME):
            return None
        return _shortlist(cycle, self.name, data.bound)

    def filter(self, cycle: Cycle, data: PodVolumes, nodes: Mask) -> list[Blocker]:
        return data.blockers

    def leeway(self, cycle: Cycle, data: PodVolumes) -> Leeway | None:
        return None if data.waiting else Leeway()

    def pre_score(self, cycle: Cycle, nodes: Mask) -> Waiting | None:
        pod_volumes: PodVolumes | None = cycle.data.get(self.name)
        if pod_volumes is None or not pod_volumes.waiting:
            return None
        # kube-scheduler refuses a shape unless its gate is on.
        is_on = self.args.shape or cycle.version.has(Gate.STORAGE_CAPACITY_SCORING)
        return pod_volumes.waiting if is_on else None

    def score(self, cycle: Cycle, data: Waiting, nodes: Mask) -> Scores:
        return capacity_scores(cycle, data, self._curve)

    def reserve(self, cycle: Cycle, node: str) -> None:
        pod_volumes: PodVolumes | None = cycle.data.get(self.name)
        if pod_volumes is None:
            return
        for (pvc, _), volumes in pod_volumes.waiting:
            volume = volumes.get(cycle.nodes.row[node])
            write = _with_claim_ref(volume, pvc) if volume else annotated(pvc, SELECTED_NODE, node)
            cycle.state.assume(write)
            pod_volumes.writes.append(write)

    def unreserve(self, cycle: Cycle, node: str) -> None:
        for write in self._writes(cycle):
            cycle.state.forget(write)

    def pre_bind_pre_flight(self, cycle: Cycle, node: str) -> bool:
        return bool(self._writes(cycle))

    def pre_bind(self, cycle: Cycle, node: str, writer: ClusterWriter) -> None:
        if writes := self._writes(cycle):
            writer.bind_volumes(writes, self.args.bind_timeout_seconds)

    def _writes(self, cycle: Cycle) -> list[PersistentVolume | PersistentVolumeClaim]:
        pod_volumes: PodVolumes | None = cycle.data.get(self.name)
        return pod_volumes.writes if pod_volumes else []


def _match_waiting(cycle: Cycle, waiting: list[DelayedPVC]) -> tuple[list[Blocker], Waiting]:
    """Matches unbound PVCs in upstream's order, since the first to get no PV gives the reason."""
    selected = [w for w in waiting if SELECTED_NODE in w.pvc.metadata.annotations]
    unselected = sorted((w for w in waiting if w not in selected), key=lambda w: w.pvc.size_bytes)
    blockers = []
    for pvc, _ in selected:
        node = pvc.metadata.annotations[SELECTED_NODE]
        detail = partial(_why_already_selected, cycle, pvc, node)
        blockers.append(
            Blocker(NODE_SELECTED, ~cycle.nodes.named([node]), (pvc.name, node), detail)
        )
    found = [PVMatches((), cycle.nodes.zeros)] * len(selected)
    found += match_pvcs(cycle, [w.pvc for w in unselected])
    pairs = list(zip(selected + unselected, found, strict=True))
    for each, volumes in pairs:
        blockers += provisioning.blockers_for(cycle, each, volumes.lacking)
    return blockers, pairs


def _shortlist(cycle: Cycle, plugin: str, pvcs: list[PersistentVolumeClaim]) -> Blocker | None:
    """Rules out the nodes whose name is not among the hostnames that the bound PVs ask for."""
    naming: dict[str, NodeSelector] = {}
    allowed: list[set[str]] = []
    reachable = cycle.nodes.all
    for pvc in pvcs:
        volume = cycle.state.objects.get(PersistentVolume, pvc.spec.volume_name)
        if volume is None:
            return None
        if affinity := volume.spec.node_affinity.required:
            terms = affinity.node_selector_terms
            found = (shortlisted_names(term.match_expressions, HOSTNAME) for term in terms)
            if hosts := {host for each in found for host in each or ()}:
                naming[pvc.name] = affinity
                allowed.append(hosts)
                reachable = reachable & cycle.nodes.labels.matching_any(affinity, labels_only=True)
    if not allowed:
        return None
    names = set.intersection(*allowed)
    wronged = reachable & ~cycle.nodes.named(names)
    if wronged.any() and not cycle.mirrors(Quirk.HOSTNAME_TAKEN_FOR_NAME):
        return None
    claims = listed(naming)
    why = f"by the {HOSTNAME} affinity of the volume of claim {claims}, the node's name must be "
    why += listed(sorted(names), joint="or") or "in lists that have none in common"
    outside = outside_shortlist(cycle, plugin, names, why)
    return Blocker(UNREACHABLE, outside, (claims, listed(naming.values())), lambda _: why)


def _check_bound(cycle: Cycle, pvcs: list[PersistentVolumeClaim]) -> Iterator[Blocker]:
    cause = _OLD_UNREACHABLE if cycle.version.has(Quirk.OLD_VOLUME_AFFINITY_REASON) else UNREACHABLE
    fine = cycle.nodes.all
    reached: dict[str, Mask] = {}
    for pvc in pvcs:
        volume = cycle.state.objects.get(PersistentVolume, pvc.spec.volume_name)
        if volume is None:
            yield Blocker(PV_NOT_FOUND, fine, (pvc.name, pvc.spec.volume_name))
            return
        for affinity, nodes in _affinities(cycle, volume):
            if affinity:
                cut_off = nodes & ~cycle.nodes.labels.matching_any(affinity, labels_only=True)
                detail = partial(_why_unreachable, cycle, pvc, affinity, reached)
                yield Blocker(cause, cut_off, (pvc.name, affinity), detail)
                reached[pvc.name] = reached.get(pvc.name, cycle.nodes.all) & ~cut_off
                fine = fine & ~cut_off


def _affinities(cycle: Cycle, volume: PersistentVolume) -> list[tuple[NodeSelector | None, Mask]]:
    """Each form of a PV's node affinity, in-tree or migrated, and the nodes it applies to."""
    own = volume.spec.node_affinity.required
    if (disk := volume.spec.cloud_disk) is None:
        return [(own, cycle.nodes.all)]
    migrated = migrated_nodes(cycle.state, disk[0])
    return [(own, ~migrated), (migrated_node_affinity(volume, disk[0]), migrated)]


def _why_already_selected(cycle: Cycle, pvc: PersistentVolumeClaim, node: str, row: int) -> str:
    gone = "" if node in cycle.nodes.row else ", which is not among the nodes"
    return f"the claim {pvc.name} is tied by its {SELECTED_NODE} annotation to {node}{gone}"


def _why_unreachable(
    cycle: Cycle,
    pvc: PersistentVolumeClaim,
    affinity: NodeSelector,
    reached: dict[str, Mask],
    row: int,
) -> str:
    why = why_unmatched(affinity, cycle.nodes.objects[row])
    own = reached[pvc.name]
    apart = [name for name, other in reached.items() if other.any() and not (own & other).any()]
    if own.any() and apart:
        why += f"; no node can reach both it and the volume of claim {apart[0]}"
    return f"cannot reach the volume {pvc.spec.volume_name} of claim {pvc.name}: {why}"


def _with_claim_ref(volume: PersistentVolume, pvc: PersistentVolumeClaim) -> PersistentVolume:
    reference = ObjectReference(pvc.kind, pvc.namespace, pvc.name, pvc.metadata.uid)
    if volume.spec.claim_ref is None:
        volume = annotated(volume, BOUND_BY_CONTROLLER, "yes")
    return structs.replace(volume, spec=structs.replace(volume.spec, claim_ref=reference))
