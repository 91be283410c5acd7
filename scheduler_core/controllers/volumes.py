"""Binds and provisions volumes, as the PV controller and a provisioner do."""

from collections.abc import Iterator, Sequence
from random import Random

from msgspec.structs import replace

from scheduler_core.model.meta import KubeObject, ObjectMeta, ObjectReference, annotated
from scheduler_core.model.node import ZONE, Node
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from scheduler_core.model.storage import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    CSISource,
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeSpec,
    Phase,
    StorageClass,
    VolumeNodeAffinity,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import rows_of

SIMULATED_PV_PREFIX = "simulated:"
"""No real name has a colon."""

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_BINDING_MARKS = (BIND_COMPLETED, BOUND_BY_CONTROLLER, SELECTED_NODE)


def pvc_key(volume: PersistentVolume) -> str:
    reference = volume.spec.claim_ref
    return f"{reference.namespace}/{reference.name}" if reference else ""


def unbound_pvc(claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
    annotations = {k: v for k, v in claim.metadata.annotations.items() if k not in _BINDING_MARKS}
    meta = replace(claim.metadata, annotations=annotations)
    return PersistentVolumeClaim(meta, replace(claim.spec, volume_name=""), Phase("Pending"))


def with_volume(claim: PersistentVolumeClaim, volume: str) -> PersistentVolumeClaim:
    spec = replace(claim.spec, volume_name=volume)
    return annotated(replace(claim, spec=spec), BIND_COMPLETED, "yes")


def bound_pvc(claim: PersistentVolumeClaim, volume: PersistentVolume) -> PersistentVolumeClaim:
    return replace(with_volume(claim, volume.name), status=Phase("Bound"))


def waits_for_consumer(storage_class: StorageClass) -> bool:
    return storage_class.volume_binding_mode == "WaitForFirstConsumer"


def new_pv(
    claim: PersistentVolumeClaim,
    name: str,
    terms: Sequence[NodeSelectorTerm],
    csi: CSISource | None = None,
) -> PersistentVolume:
    """A PV that is bound to the PVC. With no `terms`, every node can reach it."""
    spec = PersistentVolumeSpec(
        access_modes=claim.spec.access_modes,
        capacity=claim.spec.resources.requests,
        claim_ref=ObjectReference(claim.kind, claim.namespace, claim.name, claim.metadata.uid),
        csi=csi,
        node_affinity=VolumeNodeAffinity(NodeSelector(tuple(terms)) if terms else None),
        storage_class_name=claim.class_name,
    )
    return PersistentVolume(ObjectMeta(name), spec, Phase("Bound"))


def provision_immediate(
    claim: PersistentVolumeClaim, state: ClusterState, random: Random
) -> tuple[list[KubeObject], bool]:
    """A new PV and the PVC bound to it, if the PVC's class binds immediately. Else nothing.

    The flag says that nothing showed where the class puts its volumes. An input with no
    StorageClasses at all is assumed to have left them out.
    """
    classes = state.objects.of(StorageClass)
    storage_class = classes.get(claim.class_name, None if classes else StorageClass(ObjectMeta()))
    if (
        storage_class is None
        or waits_for_consumer(storage_class)
        or storage_class.provisioner == _NO_PROVISIONER
        or claim.spec.volume_name
    ):
        return [], False
    model, allowed = example_volume(claim.class_name, state), storage_class.allowed_terms
    table = state.nodes
    rows = rows_of(
        table.labels.matching_any(NodeSelector(tuple(allowed))) if allowed else table.all
    )
    if model and _topology_keys(model) and rows:
        # The provisioner picks a zone with no regard for the pod.
        node = table.objects[random.choice(rows)]
        volume = provision_for_node(claim, node, storage_class, model)
    else:
        volume = new_pv(claim, _pv_name(claim), allowed)
    return [volume, with_volume(claim, volume.name)], model is None


def example_volume(class_name: str, state: ClusterState) -> PersistentVolume | None:
    return next(
        iter(state.objects.index(PersistentVolume, _real_by_class)[class_name].values()), None
    )


def completed_binding(
    written: PersistentVolume | PersistentVolumeClaim,
    state: ClusterState,
    model: PersistentVolume | None = None,
) -> tuple[PersistentVolume, PersistentVolumeClaim]:
    """The PV and the PVC, bound, after the scheduler has chosen a volume or a node for it.

    A new PV is like `model`, or else like another of its class.
    """
    objects = state.objects
    if isinstance(written, PersistentVolume):
        claim = objects.of(PersistentVolumeClaim)[pvc_key(written)]
        volume = replace(written, status=Phase("Bound"))
    else:
        claim, model = written, model or example_volume(written.class_name, state)
        node = objects.of(Node)[claim.metadata.annotations[SELECTED_NODE]]
        volume = provision_for_node(claim, node, objects.of(StorageClass)[claim.class_name], model)
    return volume, bound_pvc(claim, volume)


def provision_for_node(
    claim: PersistentVolumeClaim,
    node: Node,
    storage_class: StorageClass,
    model: PersistentVolume | None,
) -> PersistentVolume:
    """A PV in `node`'s topology domain. The keys are those of `model`, or else the zone."""
    name, labels = _pv_name(claim), node.metadata.labels
    keys = _topology_keys(model) if model else [ZONE]
    rules = tuple(Requirement(key, "In", (labels[key],)) for key in keys if key in labels)
    driver = model.spec.csi.driver if model and model.spec.csi else storage_class.provisioner
    return new_pv(claim, name, [NodeSelectorTerm(rules)] if rules else [], CSISource(driver, name))


def _pv_name(claim: PersistentVolumeClaim) -> str:
    return f"{SIMULATED_PV_PREFIX}{claim.namespace}.{claim.name}"


def _real_by_class(volume: PersistentVolume) -> Iterator[str]:
    if not volume.name.startswith(SIMULATED_PV_PREFIX):
        yield volume.class_name


def _topology_keys(volume: PersistentVolume) -> list[str]:
    reach = volume.spec.node_affinity.required
    terms = reach.node_selector_terms[:1] if reach else ()
    return [rule.key for term in terms for rule in term.match_expressions]
