"""Binds and provisions volumes after scheduling, as the PV controller and a provisioner do."""

from msgspec.structs import replace

from scheduler_core.model.meta import ObjectMeta, ObjectReference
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

REPLAYED_PV_PREFIX = "replayed:"
"""No real name has a colon."""

_BINDING_MARKS = (BIND_COMPLETED, BOUND_BY_CONTROLLER, SELECTED_NODE)


def pvc_key(volume: PersistentVolume) -> str:
    reference = volume.spec.claim_ref
    return f"{reference.namespace}/{reference.name}" if reference else ""


def unbound_pvc(claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
    annotations = {k: v for k, v in claim.metadata.annotations.items() if k not in _BINDING_MARKS}
    meta = replace(claim.metadata, annotations=annotations)
    return PersistentVolumeClaim(meta, replace(claim.spec, volume_name=""), Phase("Pending"))


def bound_pvc(claim: PersistentVolumeClaim, volume: PersistentVolume) -> PersistentVolumeClaim:
    meta = replace(claim.metadata, annotations=claim.metadata.annotations | {BIND_COMPLETED: "yes"})
    return PersistentVolumeClaim(meta, replace(claim.spec, volume_name=volume.name), Phase("Bound"))


def provision_for_node(
    claim: PersistentVolumeClaim,
    node: Node,
    storage_class: StorageClass,
    model: PersistentVolume | None,
) -> PersistentVolume:
    """A PV in `node`'s topology domain. The keys are those of `model`, or else the zone."""
    name, labels = f"{REPLAYED_PV_PREFIX}{claim.namespace}.{claim.name}", node.metadata.labels
    keys = _topology_keys(model) if model else [ZONE]
    rules = tuple(Requirement(key, "In", (labels[key],)) for key in keys if key in labels)
    reach = NodeSelector((NodeSelectorTerm(rules),)) if rules else None
    driver = model.spec.csi.driver if model and model.spec.csi else storage_class.provisioner
    spec = PersistentVolumeSpec(
        access_modes=claim.spec.access_modes,
        capacity=claim.spec.resources.requests,
        claim_ref=ObjectReference(claim.kind, claim.namespace, claim.name, claim.metadata.uid),
        csi=CSISource(driver, name),
        node_affinity=VolumeNodeAffinity(reach),
        storage_class_name=storage_class.name,
    )
    return PersistentVolume(ObjectMeta(name), spec, Phase("Bound"))


def _topology_keys(volume: PersistentVolume) -> list[str]:
    reach = volume.spec.node_affinity.required
    terms = reach.node_selector_terms[:1] if reach else ()
    return [rule.key for term in terms for rule in term.match_expressions]
