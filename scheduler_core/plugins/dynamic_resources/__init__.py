"""DynamicResources: allocates devices for a pod's ResourceClaims and extended resources."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import methodcaller

from scheduler_core.framework.calling import plugin_error
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.fit_error import reported_blockers
from scheduler_core.framework.plugin import (
    Args,
    Filter,
    PostFilter,
    PreBind,
    PreEnqueue,
    PreFilter,
    PreScore,
    Reserve,
    Score,
    scale_to_highest,
)
from scheduler_core.framework.results import Blocker, Rejected, Remedy, SchedulingError, Scores
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.binding_conditions import pending_conditions, stamped
from scheduler_core.model.devices import (
    MAX_RESERVATIONS,
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceSlice,
    held_by,
)
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError, NotJudgedError, located
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.plugins.dynamic_resources.allocator import AllocationError
from scheduler_core.plugins.dynamic_resources.alternatives import (
    has_alternatives,
    score_alternatives,
)
from scheduler_core.plugins.dynamic_resources.claims import (
    allocated,
    claims_of,
    deallocated,
    in_flight,
    is_in_flight,
    may_use_devices,
    other_users,
    reserved,
    uses,
    with_extended_claim,
)
from scheduler_core.plugins.dynamic_resources.demands import Demand, demands_of
from scheduler_core.plugins.dynamic_resources.doubts import doubts
from scheduler_core.plugins.dynamic_resources.extended_claim import ExtendedClaim, extended_doubts
from scheduler_core.plugins.dynamic_resources.request import Request, Requests, requests_of
from scheduler_core.plugins.dynamic_resources.unavailable import (
    UNAVAILABLE,
    left_over,
    unavailable,
    unprovided,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.extended_resources import backed_requests, extended_claims_of
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.quirks import Quirk

_OFFERS = (ResourceSlice, DeviceClass, DeviceTaintRule)


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"
    binding_timeout: str = "10m"


@dataclass
class StateData:
    """What PreFilter passes on to the later extension points."""

    claims: list[ResourceClaim]
    extended: bool
    """Whether a DeviceClass backs any resource that the pod requests."""
    demands: list[Demand] = field(default_factory=list)
    unavailable: list[tuple[ResourceClaim, Blocker]] = field(default_factory=list)
    left_over: ResourceClaim | None = None
    """The claim that an earlier attempt made for the extended resources."""
    barred: list[Blocker] = field(default_factory=list)
    """The blockers that come before any search for devices."""
    # Reserve fills in the rest.
    reserved: dict[str, ResourceClaim] = field(default_factory=dict)
    """The pod's own claims, as they are to be."""
    to_create: ExtendedClaim | None = None
    assumed: list[ResourceClaim] = field(default_factory=list)


class DynamicResources(
    PreEnqueue, PreFilter, Filter, PostFilter, PreScore, Score, Reserve, PreBind
):
    args_type = DynamicResourcesArgs
    gate = Gate.DYNAMIC_RESOURCE_ALLOCATION
    purpose = "nodes that have the devices listed first in firstAvailable"
    score_needs_pre_score = False
    reserves_in_state = True
    costly = True
    only_for_claims = True
    wakes_on = (Node, Pod, ResourceClaim, *_OFFERS)

    def __init__(self, args: DynamicResourcesArgs) -> None:
        super().__init__(args)
        with located(field="filterTimeout"):
            self._filter_seconds = parse_duration(args.filter_timeout) or math.inf
        with located(field="bindingTimeout"):
            self._binding_seconds = parse_duration(args.binding_timeout)
            if self._binding_seconds < 1:
                raise InputError("must be at least 1s")

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        old, new = event.old, event.new
        if isinstance(old, Pod):
            # A binding that fails gives up its devices without any claim being written.
            return event.pod_left and may_use_devices(old)
        if event.kind is ResourceClaim:
            if isinstance(claim := new or old, ResourceClaim) and uses(pod, claim):
                return True
            kept = held_by(new) if isinstance(new, ResourceClaim) else []
            return isinstance(old, ResourceClaim) and any(d not in kept for d in held_by(old))
        return event.node_changed or event.kind in _OFFERS

    def pre_enqueue(self, pod: Pod, state: ClusterState) -> None:
        claims_of(pod, state)

    def pre_filter(self, cycle: Cycle) -> StateData | None:
        claims = claims_of(cycle.pod, cycle.state)
        backed = backed_requests(cycle.info.requests, cycle.state)
        if not (claims or backed):
            return None
        data = StateData(claims, bool(backed))
        pending: list[Request] = []
        for position, claim in enumerate(claims):
            if is_in_flight(claim):
                raise Rejected(
                    f"resource claim {claim.key} is in the process of being allocated",
                    f"its claim {claim.name} is just being allocated for another pod",
                )
            if claim.status.allocation is None:
                pending += requests_of(claim, position, cycle.state)
            elif blocker := unavailable(cycle, claim, self._binding_seconds):
                data.unavailable.append((claim, blocker))
        if backed and (earlier := extended_claims_of(cycle.pod, cycle.state.objects)):
            data.left_over, data.barred = earlier[0], [left_over(cycle, earlier[0])]
            return data
        data.barred += unprovided(cycle) if backed else ()
        data.demands += demands_of(cycle, claims, pending, backed, self._filter_seconds)
        requests = Requests(request for demand in data.demands for request in demand.requests)
        found = chain(extended_doubts(cycle, backed), doubts(claims, requests, cycle.state))
        cycle.doubt = cycle.doubt or next(found, "")
        return data

    def filter(self, cycle: Cycle, data: StateData, nodes: Mask) -> list[Blocker]:
        for blocker in data.barred:
            nodes = nodes & ~blocker.nodes
        try:
            unmet = [blocker for demand in data.demands for blocker in demand.blockers(nodes)]
        except AllocationError as error:
            raise plugin_error("Filter", self.name, str(error)) from None
        except NotJudgedError as error:
            cycle.doubt = cycle.doubt or str(error)
            raise plugin_error("Filter", self.name, str(error)) from None
        # Copies, because the framework narrows a costly filter's blockers in place.
        return [*map(replace, data.barred), *unmet, *(replace(b) for _, b in data.unavailable)]

    def post_filter(self, cycle: Cycle, filtering: Filtering) -> Remedy:
        ran = self.name in cycle.data or filtering.rejected_by == self.name
        if not ran or self.name in filtering.unreached:
            # Upstream looks for the data of a PreFilter that never ran, and reports the failure.
            raise SchedulingError("not found")
        data: StateData | None = cycle.data.get(self.name)
        if data and (remedy := _freeing(cycle, filtering, data)):
            return remedy
        if cycle.version.has(Quirk.IDLE_DEVICES_UNREPORTED):
            return Remedy()
        return Remedy("still not schedulable" if data else "no new claims to deallocate")

    def pre_score(self, cycle: Cycle, nodes: Mask) -> StateData | None:
        data: StateData | None = cycle.data.get(self.name)
        if not (data and cycle.version.has(Quirk.ALTERNATIVES_SCORED)):
            return None
        wanting = sum(claim.status.allocation is None for claim in data.claims)
        if not ((wanting or data.extended) and cycle.version.has(Gate.DRA_PRIORITIZED_LIST)):
            return None
        if wanting < len(data.claims) and cycle.mirrors(Quirk.MIXED_CLAIMS_UNSCORABLE):
            problem = (
                f"number of allocations {wanting + data.extended} is smaller than number of claims"
            )
            raise plugin_error("Score", self.name, problem)
        return data if any(map(has_alternatives, data.claims)) else None

    def score(self, cycle: Cycle, data: StateData, nodes: Mask) -> Scores:
        return score_alternatives(cycle, data.claims, data.demands, nodes)

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        return scale_to_highest(raw)

    def reserve(self, cycle: Cycle, node: str) -> None:
        data: StateData | None = cycle.data.get(self.name)
        if data is None:
            return
        row = cycle.nodes.row[node]
        demand = next((each for each in data.demands if each.nodes[row]), None)
        results = demand.device_filter.allocate(row) if demand else []
        if results is None:
            raise SchedulingError("claim allocation not found for node")

        def claimed(position: int, claim: ResourceClaim) -> ResourceClaim:
            if claim.status.allocation is None:
                own = [result for result in results if result[0].claim == position]
                claim = allocated(claim, own, cycle.state)
                if cycle.version.has(Gate.DRA_DEVICE_BINDING_CONDITIONS):
                    claim = stamped(claim, cycle.now)
                cycle.state.assume(in_flight(claim))
                data.assumed.append(claim)
            is_new = len(other_users(claim, cycle.pod)) == len(claim.status.reserved_for)
            return reserved(claim, cycle.pod) if is_new else claim

        for position, claim in enumerate(data.claims):
            if claim.key not in data.reserved:
                data.reserved[claim.key] = claimed(position, claim)
        if demand and (extended := demand.extended):
            data.to_create = extended._replace(claim=claimed(len(data.claims), extended.claim))

    def unreserve(self, cycle: Cycle, node: str) -> None:
        data: StateData | None = cycle.data.get(self.name)
        for claim in data.assumed if data else ():
            cycle.state.forget(claim)

    def pre_bind_pre_flight(self, cycle: Cycle, node: str) -> bool:
        return cycle.data.get(self.name) is not None

    def pre_bind(self, cycle: Cycle, node: str, writer: ClusterWriter) -> None:
        data: StateData | None = cycle.data.get(self.name)
        if data is None:
            return
        claims = [*data.reserved.values()]
        for claim in (claim for claim in claims if claim not in data.claims):
            if len(claim.status.reserved_for) > MAX_RESERVATIONS:
                raise Rejected(f"claim {claim.name} already has its {MAX_RESERVATIONS} consumers")
            writer.update_claim(claim)
        if data.to_create is None:
            self._await_devices(cycle, claims, node, writer)
            return
        claim, status = data.to_create
        try:
            writer.create_claim(claim, with_extended_claim(cycle.pod, status))
            self._await_devices(cycle, [*claims, claim], node, writer)
        except Exception:
            # If this fails too, the next attempt finds the claim and deletes it.
            with suppress(Exception):
                writer.delete_claim(claim, cycle.pod)
            raise

    def _await_devices(
        self, cycle: Cycle, claims: list[ResourceClaim], node: str, writer: ClusterWriter
    ) -> None:
        unready = [claim for claim in claims if pending_conditions(claim)]
        if unready and cycle.version.has(Gate.DRA_DEVICE_BINDING_CONDITIONS):
            writer.await_devices(unready, cycle.pod, node, self._binding_seconds)


def _freeing(cycle: Cycle, filtering: Filtering, data: StateData) -> Remedy | None:
    """Gives up one claim that stands in the pod's way, if nothing else uses it."""
    nearly = cycle.nodes.none
    for blocker, nodes in reported_blockers(filtering.blockers, cycle.nodes.all):
        if blocker.cause.reason == UNAVAILABLE:
            nearly = nearly | nodes
    for claim, blocker in data.unavailable:
        if (blocker.nodes & nearly).any() and not other_users(claim, cycle.pod):
            action = methodcaller("update_claim", deallocated(claim))
            return Remedy("deallocation of ResourceClaim completed", action=action)
    if data.left_over:
        action = methodcaller("delete_claim", data.left_over, cycle.pod)
        return Remedy("deletion of ResourceClaim completed", action=action)
    return None
