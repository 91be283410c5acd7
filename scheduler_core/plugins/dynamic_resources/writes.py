"""A claim as the scheduler writes it: allocated, reserved or freed."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduler_core.model.devices import (
    DELETE_PROTECTION,
    AllocatedDevice,
    AllocatedDevices,
    Allocation,
    Consumer,
    DeviceClass,
    DeviceConfig,
    ResourceClaim,
    ResourceClaimStatus,
)
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from scheduler_core.plugins.dynamic_resources.search import Pick
from scheduler_core.state import ClusterState
from scheduler_core.state.containers import distinct
from scheduler_core.state.labels import NAME_FIELD

# Only on the copy that is assumed, never written. An annotation survives in a stored Moment.
_IN_FLIGHT = "kscheduler/allocating"


def allocated(claim: ResourceClaim, picks: Sequence[Pick], state: ClusterState) -> ResourceClaim:
    results = [AllocatedDevice(w.name, *slot.pool.id, slot.name, w.admin) for w, slot in picks]
    devices = AllocatedDevices(tuple(results), tuple(_config(claim, picks, state)))
    finalizers = distinct([*claim.metadata.finalizers, DELETE_PROTECTION])
    return replace(
        claim,
        metadata=replace(claim.metadata, finalizers=tuple(finalizers)),
        status=replace(claim.status, allocation=Allocation(devices, _reach(picks))),
    )


def reserved(claim: ResourceClaim, pod: Pod) -> ResourceClaim:
    consumers = (*claim.status.reserved_for, Consumer("pods", pod.name, pod.metadata.uid))
    return replace(claim, status=replace(claim.status, reserved_for=consumers))


def freed(claim: ResourceClaim) -> ResourceClaim:
    return replace(claim, status=ResourceClaimStatus())


def in_flight(claim: ResourceClaim) -> ResourceClaim:
    annotations = claim.metadata.annotations | {_IN_FLIGHT: "true"}
    return replace(claim, metadata=replace(claim.metadata, annotations=annotations))


def is_in_flight(claim: ResourceClaim) -> bool:
    return _IN_FLIGHT in claim.metadata.annotations


def other_users(claim: ResourceClaim, pod: Pod) -> list[Consumer]:
    """A hand-written pod has no UID, and goes by its name."""
    uid = pod.metadata.uid
    consumers = claim.status.reserved_for
    return [each for each in consumers if (each.uid != uid if uid else each.name != pod.name)]


def _config(
    claim: ResourceClaim, picks: Sequence[Pick], state: ClusterState
) -> Iterator[DeviceConfig]:
    wishes = distinct(wish for wish, _ in picks)
    for class_name in distinct(wish.class_name for wish in wishes):
        requests = tuple([wish.name for wish in wishes if wish.class_name == class_name])
        for config in state.objects.of(DeviceClass)[class_name].spec.config:
            yield DeviceConfig("FromClass", requests, config.opaque)
    for config in claim.spec.devices.config:
        named = [wish for wish in wishes if {wish.name, wish.request} & {*config.requests}]
        # Upstream repeats the entry for each request that it names.
        yield from [replace(config, source="FromClaim")] * (len(named) if config.requests else 1)


def _reach(picks: Sequence[Pick]) -> NodeSelector | None:
    """The nodes that can use all these devices; None for every node."""
    terms: list[NodeSelectorTerm] = []
    for _, slot in picks:
        spec = slot.slice.spec
        if spec.node_name:
            here = Requirement(NAME_FIELD, "In", (spec.node_name,))
            return NodeSelector((NodeSelectorTerm(match_fields=(here,)),))
        # The API server allows a slice one term.
        terms += spec.node_selector.node_selector_terms[:1] if spec.node_selector else ()
    labels = distinct(rule for term in terms for rule in term.match_expressions)
    fields = distinct(rule for term in terms for rule in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(labels), tuple(fields)),)) if terms else None
