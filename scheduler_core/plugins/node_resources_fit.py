"""NodeResourcesFit: whether a node has room for the pod's requests, and how much is left."""

from collections.abc import Container, Mapping
from functools import lru_cache, partial
from typing import Literal

import msgspec
import numpy as np

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Args, Filter, PreFilter, PreScore, Score
from scheduler_core.framework.results import MAX_SCORE, Blocker, Cause, Leeway, Scores
from scheduler_core.model.devices import DeviceClass
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import (
    PODS,
    format_amount,
    format_apart,
    is_extended,
    resource_title,
    to_amount,
)
from scheduler_core.model.requests import Amounts, incoming_score_requests
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.common.device_counts import scored_room
from scheduler_core.plugins.common.resource_weights import CPU_AND_MEMORY, ResourceWeight, is_scored
from scheduler_core.plugins.common.shape import ShapePoint, tabulate
from scheduler_core.state.arrays import Ints, Mask, has_any
from scheduler_core.state.extended_resources import backed_nodes, backed_requests
from scheduler_core.state.nodes import Divisor
from scheduler_core.versions.kubernetes import Features
from scheduler_core.versions.quirks import Quirk

TOO_MANY_PODS = Cause("Too many pods", "no free pod slot", joint=True)
_PURPOSES = {
    "LeastAllocated": "nodes with the most room left",
    "MostAllocated": "the fullest nodes",
    "RequestedToCapacityRatio": "nodes whose fullness the configured curve rates highest",
}


class RatioArgs(Args, frozen=True):
    shape: tuple[ShapePoint, ...] = ()


class ScoringStrategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[ResourceWeight, ...] = ()
    requested_to_capacity_ratio: RatioArgs | None = None


class FitArgs(Args, frozen=True):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy("LeastAllocated")


class FitState(msgspec.Struct):
    pods: Ints
    requested: Mapping[str, Ints]
    """Each node's requests, of only the resources that are to be checked."""
    backed: Container[str]
    """Those that are left to DynamicResources on a node without them as allocatable."""


class ResourceScore(msgspec.Struct):
    resource: str
    weight: int
    used: Ints
    allocatable: Ints
    score: Ints
    counted: Mask


class NodeResourcesFit(PreFilter, Filter, PreScore, Score):
    args_type = FitArgs
    score_needs_pre_score = False
    wakes_on = (Node, Pod, DeviceClass)

    def __init__(self, args: FitArgs) -> None:
        super().__init__(args)
        for index, group in enumerate(args.ignored_resource_groups):
            if "/" in group:
                raise InputError("must not contain '/'", field=f"ignoredResourceGroups[{index}]")
        strategy = args.scoring_strategy
        self.purpose = _PURPOSES[strategy.type]
        self._least = strategy.type == "LeastAllocated"
        self._weights = [(r.name, r.weight or 1) for r in strategy.resources or CPU_AND_MEMORY]
        self._curve = None
        if strategy.type == "RequestedToCapacityRatio":
            shape = (strategy.requested_to_capacity_ratio or RatioArgs()).shape
            self._curve = tabulate(shape, "scoringStrategy.requestedToCapacityRatio.shape")

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is DeviceClass:
            return event.new is not None
        return event.pod_left or event.pod_resized or (event.node_changed and event.new is not None)

    def pre_filter(self, cycle: Cycle) -> FitState:
        requested = {
            resource: cycle.pods.requested(resource)
            for resource, amount in cycle.info.requests.items()
            if amount and not self._ignores(resource)
        }
        return FitState(
            cycle.pods.per_node, requested, backed_requests(cycle.info.requests, cycle.state)
        )

    def recount(self, cycle: Cycle, data: FitState, batch: PodBatch, sign: int) -> FitState:
        requested = {r: used + sign * batch.requested(r) for r, used in data.requested.items()}
        return FitState(data.pods + sign * batch.size(), requested, data.backed)

    def filter(self, cycle: Cycle, data: FitState, nodes: Mask) -> list[Blocker]:
        blockers = []
        if has_any(full := data.pods >= cycle.nodes.allocatable(PODS)):
            why = partial(_why_too_many_pods, cycle, data.pods)
            blockers.append(Blocker(TOO_MANY_PODS, full, (), why))
        for resource, used in data.requested.items():
            need, allocatable = cycle.info.requests[resource], cycle.nodes.allocatable(resource)
            short = allocatable - used < need
            if resource in data.backed:
                short &= ~backed_nodes(resource, cycle.state)
            if not has_any(short):
                continue
            masks = [short]
            if need > cycle.nodes.divisor(resource).least:
                small = allocatable < need
                masks = [short & ~small, small & (allocatable > 0), short & (allocatable == 0)]
            facts, causes = _shortage(resource, need, cycle.version.features)
            detail = partial(_why_insufficient, cycle, resource, used)
            for cause, mask in zip(causes, masks, strict=False):
                blockers.append(Blocker(cause, mask, facts, detail))
        return blockers

    def leeway(self, cycle: Cycle, data: FitState) -> Leeway:
        allocatable, needs = cycle.nodes.allocatable, cycle.info.requests
        left = {r: allocatable(r) - used - needs[r] for r, used in data.requested.items()}
        return Leeway(left | {PODS: allocatable(PODS) - data.pods - 1})

    def pre_score(self, cycle: Cycle, nodes: Mask) -> Amounts:
        pod_level = cycle.pod.spec.resources
        if pod_level and pod_level.requests and cycle.mirrors(Quirk.POD_LEVEL_REQUESTS_UNSCORED):
            return incoming_score_requests(cycle.pod.spec)
        if cycle.pod.spec.init_containers and cycle.version.has(Quirk.SIDECARS_UNSCORED):
            return incoming_score_requests(cycle.pod.spec)  # They count until it is placed.
        return cycle.info.score_requests

    def score(self, cycle: Cycle, data: Amounts, nodes: Mask) -> Scores:
        requests, pods, parts = data, cycle.scored_pods, []
        weighted: Ints | None = None
        # Dividing by one number is far quicker than by a column, and usually the same thing.
        total_weight: Ints | int = 0
        for resource, weight in self._weights:
            if not is_scored(resource, requests):
                continue
            used, allocatable, whole = scored_room(cycle, resource, pods.score_requested(resource))
            used = used + requests.get(resource, 0)
            score = self._rate(used, allocatable, whole)
            # A resource that the node lacks, or that the curve rates 0, is left out of the mean.
            counted, everywhere = whole.present, whole.everywhere
            if self._curve is not None:
                counted, everywhere = counted & (score > 0), False
                score = score * counted
            part = score if weight == 1 else score * weight
            weighted = part if weighted is None else weighted + part
            total_weight = total_weight + (weight if everywhere else counted * weight)
            parts.append(ResourceScore(resource, weight, used, allocatable, score, counted))
        weighted = cycle.nodes.zeros if weighted is None else weighted
        divisor = total_weight + (total_weight == 0)
        if self._curve is not None:
            weighted, divisor = 2 * weighted + divisor, 2 * divisor  # Rounds instead of truncating.
        return Scores(weighted // divisor, lambda row: _score_detail(cycle, parts, row))

    def _rate(self, used: Ints, allocatable: Ints, divisor: Divisor) -> Ints:
        percent: Ints = np.minimum(used, allocatable)
        if self._least:
            np.subtract(allocatable, percent, out=percent)
        percent *= MAX_SCORE
        percent = divisor.quotient(percent)
        return percent if self._curve is None else self._curve[percent]

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources
            or resource.partition("/")[0] in self.args.ignored_resource_groups
        )


@lru_cache(maxsize=4096)
def _shortage(resource: str, need: int, features: Features) -> tuple[tuple[str, str], list[Cause]]:
    """The facts, and the causes for a node that is too full, is too small, or has none."""
    final = Quirk.SMALL_NODES_RESOLVABLE not in features
    return (resource_title(resource), format_amount(resource, need)), [
        Cause(f"Insufficient {resource}", caption, unresolvable, joint=True)
        for caption, unresolvable in (
            ("not enough free {} (needs {})", False),
            ("too little {} even if empty (needs {})", final),
            ("no {} at all (needs {})", final),
        )
    ]


def _why_too_many_pods(cycle: Cycle, pods: Ints, row: int) -> str:
    limit = int(cycle.nodes.allocatable(PODS)[row])
    if not limit:
        return "the node reports room for no pods at all (status.allocatable.pods)"
    text = f"holds {counted(int(pods[row]), 'pod')} of at most {limit} (finished ones not counted)"
    if leaving := [info.key for info in cycle.pods.on(row) if info.pod.terminating]:
        text += f", including {listed(leaving)}: a terminating pod keeps its slot until it is gone"
    return text


def _why_insufficient(cycle: Cycle, resource: str, used: Ints, row: int) -> str:
    allocatable = int(cycle.nodes.allocatable(resource)[row])
    need, free = cycle.info.requests[resource], max(allocatable - int(used[row]), 0)
    need_text, free_text = format_apart(resource, need, free)
    text = f"needs {need_text} {resource_title(resource)}{_origin(cycle.pod, resource, need)}"
    if not allocatable:
        return f"{text}, and the node has none"
    text += f", {free_text} of {format_amount(resource, allocatable)} free"
    largest = max(cycle.pods.on(row), key=lambda p: p.requests.get(resource, 0), default=None)
    if need <= allocatable and largest and (held := largest.requests.get(resource)):
        text += f"; {largest.key} holds the most, {format_amount(resource, held)}"
        text += _origin(largest.pod, resource, held, placed=True)
    return text


def _score_detail(cycle: Cycle, parts: list[ResourceScore], row: int) -> str:
    facts = [
        f"{resource_title(p.resource)} {format_amount(p.resource, int(p.used[row]))} of "
        f"{format_amount(p.resource, int(p.allocatable[row]))} gives {p.score[row]}"
        + (f" (weight {p.weight})" if p.weight != 1 else "")
        + ("" if p.counted[row] else ", so is left out")
        for p in parts
        if p.allocatable[row]
    ]
    if not facts:
        return "the node has none of the scored resources"
    text = f"requested with this pod: {', '.join(facts)}"
    pods, requests = cycle.scored_pods, cycle.info.requests
    if any(
        p.used[row] > pods.requested(p.resource)[row] + requests.get(p.resource, 0)
        for p in parts
        if "/" not in p.resource
    ):
        text += "; a container with no request counts as 0.1 CPU and 200Mi"
    return text


def _origin(pod: Pod, resource: str, total: int, *, placed: bool = False) -> str:
    """Where a request comes from, if it is more than the containers' own add up to."""
    spec = pod.spec
    running = [*spec.containers, *(c for c in spec.init_containers if c.is_sidecar)]
    milli = sum(q.milli for c in running if (q := c.resources.requests.get(resource)))
    overhead = spec.overhead.get(resource)
    if spec.resources and resource in spec.resources.requests:
        asked = spec.resources.requests[resource].milli + (overhead.milli if overhead else 0)
        return (
            " (it is being resized)"
            if to_amount(resource, asked) != total
            else " (its pod-level request)"
        )
    if to_amount(resource, milli + (overhead.milli if overhead else 0)) == total:
        return f" (with {overhead} of runtime overhead)" if overhead else ""
    sizes = {
        container.name: quantity.milli
        for container in spec.init_containers
        if not container.is_sidecar and (quantity := container.resources.requests.get(resource))
    }
    resized = any(
        status.resources and status.resources.requests != container.resources.requests
        for status in pod.status.container_statuses
        for container in spec.containers
        if container.name == status.name
    )
    if resized or not sizes:
        return " (it is being resized)"
    name = max(sizes, key=sizes.__getitem__)
    return f" (for its init container {name}{', even once that has finished' if placed else ''})"
