"""VolumeZone: a volume labelled with zones or regions can be mounted only there."""

from functools import partial
from typing import NamedTuple

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Filter, PreFilter
from scheduler_core.framework.results import Blocker, Cause, Rejected
from scheduler_core.model.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import Requirement
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from scheduler_core.model.text import listed
from scheduler_core.plugins.common.pvcs import direct_pvcs, reported_pvcs, uses_pvc
from scheduler_core.state.arrays import Mask

ELSEWHERE = Cause(
    "node(s) had no available volume zone",
    "no access to the volume of claim {} (in {})",
    unresolvable=True,
)

# A volume's label, and the node label that stands in for it on a node that lacks the same one.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


class PVTopology(NamedTuple):
    pvc: str
    volume: str
    key: str
    places: tuple[str, ...]


class VolumeZone(PreFilter, Filter):
    filter_needs_pre_filter = False
    ignores_pods = True
    only_for_claims = True
    wakes_on = (Node, PersistentVolume, PersistentVolumeClaim, StorageClass)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is PersistentVolumeClaim:
            return uses_pvc(pod, event.new)
        return event.kind is not Node or event.node_changed

    def pre_filter(self, cycle: Cycle) -> list[PVTopology] | None:
        found = []
        for pvc in direct_pvcs(cycle):
            if pvc.name in reported_pvcs(cycle) or not (volume := _volume_of(cycle, pvc)):
                continue
            for key in _LABELS:
                value = volume.metadata.labels.get(key, "")
                places = tuple(place.strip() for place in value.split("__"))
                if all(places):
                    found.append(PVTopology(pvc.name, volume.name, key, places))
        return found or None

    def filter(self, cycle: Cycle, data: list[PVTopology], nodes: Mask) -> list[Blocker]:
        topology, located = cycle.nodes.labels.topology, cycle.nodes.none
        for key in _LABELS:
            located = located | topology(key).labelled
        blockers = []
        for rule in data:
            inside = Requirement(rule.key, "In", rule.places)
            own, stand_in = topology(rule.key), topology(_LABELS[rule.key])
            reachable = own.satisfying(inside) | (~own.labelled & stand_in.satisfying(inside))
            facts = (rule.pvc, listed(rule.places, joint="or"))
            blockers.append(
                Blocker(ELSEWHERE, located & ~reachable, facts, partial(_why, cycle, rule))
            )
        return blockers


def _volume_of(cycle: Cycle, pvc: PersistentVolumeClaim) -> PersistentVolume | None:
    """The PVC's PV, or None if its binding is delayed. Raises Rejected if it can have none."""
    objects, unbound = cycle.state.objects, f"the claim {pvc.name} has no volume"
    if name := pvc.spec.volume_name:
        if volume := objects.get(PersistentVolume, name):
            return volume
        raise Rejected(
            f'persistentvolume "{name}" not found',
            f"the claim {pvc.name} names the PersistentVolume {name}, which does not exist",
        )
    if not pvc.class_name:
        reason = "PersistentVolumeClaim had no pv name and storageClass name"
        raise Rejected(reason, f"{unbound} and no StorageClass")
    storage_class = objects.get(StorageClass, pvc.class_name)
    if storage_class is None:
        reason = f'storageclass.storage.k8s.io "{pvc.class_name}" not found'
        raise Rejected(reason, f"{unbound}, and its StorageClass {pvc.class_name} does not exist")
    if storage_class.volume_binding_mode != "WaitForFirstConsumer":
        raise Rejected("PersistentVolume had no name", f"{unbound} yet")
    return None


def _why(cycle: Cycle, rule: PVTopology, row: int) -> str:
    labels = cycle.nodes.objects[row].metadata.labels
    own = labels.get(rule.key, labels.get(_LABELS[rule.key]))
    return (
        f"the volume {rule.volume} of claim {rule.pvc} is labelled {rule.key}="
        f"{listed(rule.places, joint='or')}, and the node "
        + ("has no such label" if own is None else f"is in {own}")
    )
