"""The demo's zonal disks: a CSI driver, a StorageClass, and a provisioner that binds PVCs."""

from collections.abc import Iterator

from scheduler_core.controllers.volumes import bound_pvc, new_pv
from scheduler_core.demo.shop.names import Names
from scheduler_core.model.decoding import convert
from scheduler_core.model.meta import KubeObject, ObjectMeta
from scheduler_core.model.node import ZONE, Node
from scheduler_core.model.selectors import NodeSelectorTerm, Requirement
from scheduler_core.model.storage import (
    CSIDriver,
    CSINode,
    CSISource,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)

_DRIVER = "disk.csi.example.com"
_CLASS = "ssd"


def driver_objects(nodes: list[Node]) -> Iterator[KubeObject]:
    yield CSIDriver(ObjectMeta(_DRIVER))
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    yield StorageClass(ObjectMeta(_CLASS, annotations=default), _DRIVER, "WaitForFirstConsumer")
    yield from map(csi_node, nodes)


def csi_node(node: Node) -> CSINode:
    drivers = [{"name": _DRIVER, "allocatable": {"count": 25}}]
    return convert({"metadata": {"name": node.name}, "spec": {"drivers": drivers}}, CSINode)


def pvc_spec(size: str) -> dict[str, object]:
    return {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": _CLASS,
        "resources": {"requests": {"storage": size}},
    }


def provisioned(
    claim: PersistentVolumeClaim, zone: str, names: Names
) -> tuple[PersistentVolume, PersistentVolumeClaim]:
    """A new PV in `zone`, named as a CSI provisioner names it, and the PVC bound to it."""
    in_zone = NodeSelectorTerm((Requirement(ZONE, "In", (zone,)),))
    source = CSISource(_DRIVER, f"vol-{names.suffix(12)}")
    volume = new_pv(claim, f"pvc-{claim.metadata.uid}", [in_zone], source)
    return volume, bound_pvc(claim, volume)
