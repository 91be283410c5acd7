"""Edits that lower a request, in a way that the API server accepts."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from scheduler_core.analysis.fixes.edit import Edit, Levels
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.model.pod import Container, Pod, PodSpec, Resources
from scheduler_core.model.pod_defaults import with_containers
from scheduler_core.model.pod_spec import all_containers, request_of
from scheduler_core.model.policy import LimitRange
from scheduler_core.model.quantity import (
    CPU,
    HUGEPAGES_PREFIX,
    MEMORY,
    Quantity,
    format_amount,
    is_bytes,
    parse_quantity,
    resource_title,
    to_amount,
)
from scheduler_core.model.requests import pod_requests
from scheduler_core.state import ClusterState

_MEBIBYTE = 2**20
_RISKS = {
    CPU: "The pod gets less CPU when the node is busy.",
    MEMORY: "If the pod uses more than it requests, it is evicted early when memory runs short.",
}


def with_resources(spec: PodSpec, change: Callable[[Resources], Resources]) -> PodSpec:
    """Applies `change` to every container's resources, and to the pod-level ones."""
    spec = with_containers(spec, lambda c: replace(c, resources=change(c.resources)))
    return replace(spec, resources=spec.resources and change(spec.resources))


def written(resource: str, amount: int) -> Quantity:
    """An amount in the scheduler's unit, exactly, in the form that the API server prints."""
    if resource == CPU:
        return Quantity.from_milli(amount)
    for power, unit in ((4, "Ti"), (3, "Gi"), (2, "Mi"), (1, "Ki")):
        if is_bytes(resource) and amount and amount % 1024**power == 0:
            return parse_quantity(f"{amount // 1024**power}{unit}")
    return parse_quantity(str(amount))


class RequestLowering:
    """Lowers one resource. Totals are the pod's, in the scheduler's unit, without overhead."""

    def __init__(self, source: PodSource, state: ClusterState, resource: str) -> None:
        self._source, self._resource = source, resource
        pod = source.pod
        overhead = pod.spec.overhead.get(resource)
        self._overhead = to_amount(resource, overhead.milli) if overhead else 0
        self._total = self._total_of(pod.spec)
        self._step = _step(resource)
        items = [
            item
            for limits in state.objects.of(LimitRange).values()
            if limits.namespace == pod.namespace
            for item in limits.spec.limits
        ]
        floors = [i.min[resource] for i in items if i.type == "Container" and resource in i.min]
        self._floor = max((to_amount(resource, floor.milli) for floor in floors), default=0)
        ratios = (item.max_limit_request_ratio.get(resource) for item in items)
        self._ratio_milli = min((ratio.milli for ratio in ratios if ratio), default=0)
        editable = {c.name for c in all_containers(source.spec)}
        self._injected = sum(
            request_of(c, resource) for c in _running(pod.spec) if c.name not in editable
        )

    def to_fit(self, free: int) -> Iterator[Edit]:
        """The edit that fits the pod into `free`. Its milder levels are the higher requests."""
        highest = (self._total - 1) // self._step
        steps = min(max(free - self._overhead, 0) // self._step, highest)
        if steps >= 0:
            levels = Levels(highest - steps, lambda level: self._edit(highest - level))
            yield self._edit(steps, levels)

    def _edit(self, steps: int, levels: Levels | None = None) -> Edit:
        resource, name, target = self._resource, resource_title(self._resource), steps * self._step
        lowered = self._lowered(self._source.spec, target)
        total = self._total_of(self._source.completed(lowered))
        before = written(resource, self._total).text
        before = before if len(before) < 8 else format_amount(resource, self._total)
        title = f"Lower the {name} request from {before} to {written(resource, total)}"
        cut = 1 - total / self._total
        effects = [_RISKS.get(resource, f"The pod has to do with less {name}.")]
        if not total:
            title = f"Request no {name}, instead of {before}"
            effects = [f"The pod is promised no {name} at all, and may be useless without it."]
        elif cut > 0.5:
            effects.insert(0, f"That is only {math.ceil(100 * (1 - cut))}% of its {name} request.")
        limits = [c.resources.limits for c in all_containers(lowered)]
        if total and limits != [c.resources.limits for c in all_containers(self._source.spec)]:
            effects.append(f"The {name} limit comes down with it, or the pod would be refused.")
        # A cut of more than half costs more than a new node.
        cost = 2 + 8 * cut + 2 * (not total)
        return Edit(
            "request",
            resource,
            title,
            cost,
            tuple(effects),
            lambda spec: self._lowered(spec, target),
            levels=levels,
            stronger=Levels(steps - 2, lambda n: self._edit(steps - 1 - n)) if steps > 1 else None,
        )

    def _lowered(self, spec: PodSpec, target: int) -> PodSpec:
        """Containers that run together share the cut. An init container only has to fit itself."""
        resource, running = self._resource, _running(spec)
        room = max(target - self._injected, 0)
        shares = iter(self._shares([request_of(c, resource) for c in running], room))
        init_containers, started = [], 0
        for container in spec.init_containers:
            if container.is_sidecar:
                started += (amount := next(shares))
            else:
                amount = min(request_of(container, resource), max(target - started, self._floor))
            init_containers.append(self._resized(container, amount))
        containers = tuple(self._resized(container, next(shares)) for container in spec.containers)
        whole = spec.resources
        if whole and resource in whole.requests:
            whole = self._requesting(whole, target)
        return replace(
            spec, containers=containers, init_containers=tuple(init_containers), resources=whole
        )

    def _shares(self, amounts: list[int], room: int) -> list[int]:
        """In proportion to what each has above the least that a LimitRange allows."""
        if sum(amounts) <= room:
            return amounts
        floors = [min(amount, self._floor) for amount in amounts]
        spare, above = max(room - sum(floors), 0), sum(amounts) - sum(floors)
        shares = [
            floor + (amount - floor) * spare // max(above, 1) // self._step * self._step
            for amount, floor in zip(amounts, floors, strict=True)
        ]
        for index in sorted(range(len(amounts)), key=lambda index: -amounts[index]):
            left = max(room - sum(shares), 0) // self._step * self._step
            shares[index] = min(shares[index] + left, amounts[index])
        return shares

    def _resized(self, container: Container, amount: int) -> Container:
        if amount == request_of(container, self._resource):
            return container
        return replace(container, resources=self._requesting(container.resources, amount))

    def _requesting(self, own: Resources, amount: int) -> Resources:
        resource, quantity = self._resource, written(self._resource, amount)
        requests, limits = own.requests | {resource: quantity}, dict(own.limits)
        if resource.startswith(HUGEPAGES_PREFIX) or "/" in resource:
            # These cannot be overcommitted.
            limits[resource] = quantity
            if not amount:
                del requests[resource], limits[resource]
        elif self._ratio_milli and resource in limits:
            most = amount * self._ratio_milli // 1000 // self._step * self._step
            limits[resource] = min(limits[resource], written(resource, most), key=lambda q: q.milli)
        return Resources(requests, limits)

    def _total_of(self, spec: PodSpec) -> int:
        pod = Pod(self._source.pod.metadata, replace(spec, overhead={}))
        return pod_requests(pod)[0].get(self._resource, 0)


def _running(spec: PodSpec) -> list[Container]:
    return [*(c for c in spec.init_containers if c.is_sidecar), *spec.containers]


def _step(resource: str) -> int:
    if resource.startswith(HUGEPAGES_PREFIX):
        with suppress(ValueError):
            return max(parse_quantity(resource.removeprefix(HUGEPAGES_PREFIX)).value, 1)
    return _MEBIBYTE if is_bytes(resource) else 1
