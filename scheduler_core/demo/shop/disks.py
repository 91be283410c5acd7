"""The demo's zonal disks: a CSI driver, a StorageClass, and a provisioner that binds PVCs."""

from scheduler_core.controllers.volumes import bound_pvc, new_pv
from scheduler_core.demo.shop.store import Store
from scheduler_core.model.decoding import convert
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.node import ZONE, Node
from scheduler_core.model.selectors import NodeSelectorTerm, Requirement
from scheduler_core.model.storage import (
    CSIDriver,
    CSINode,
    CSISource,
    PersistentVolumeClaim,
    StorageClass,
)

_DRIVER = "disk.csi.example.com"
_CLASS = "ssd"


def install_driver(store: Store) -> None:
    store.create(CSIDriver(ObjectMeta(_DRIVER)))
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    store.create(
        StorageClass(ObjectMeta(_CLASS, annotations=default), _DRIVER, "WaitForFirstConsumer")
    )
    drivers = [{"name": _DRIVER, "allocatable": {"count": 25}}]
    for name in store.of(Node):
        store.create(convert({"metadata": {"name": name}, "spec": {"drivers": drivers}}, CSINode))


def pvc_spec(size: str) -> dict[str, object]:
    return {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": _CLASS,
        "resources": {"requests": {"storage": size}},
    }


def provision(store: Store, claim: PersistentVolumeClaim, zone: str) -> None:
    """Creates a PV in `zone` and binds the PVC to it."""
    in_zone = NodeSelectorTerm((Requirement(ZONE, "In", (zone,)),))
    source = CSISource(_DRIVER, f"vol-{store.suffix(12)}")
    volume = store.create(new_pv(claim, f"pvc-{claim.metadata.uid}", [in_zone], source))
    store.put(bound_pvc(claim, volume))
