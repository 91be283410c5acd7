"""The facts behind NodeResourcesFit's verdicts and scores, in words."""

from typing import NamedTuple

from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import (
    PODS,
    format_amount,
    format_apart,
    resource_title,
    to_amount,
)
from scheduler_core.model.text import counted, listed
from scheduler_core.state.arrays import Ints, Mask


class ResourceScore(NamedTuple):
    resource: str
    weight: int
    used: Ints
    allocatable: Ints
    score: Ints
    counted: Mask


def no_slot(cycle: Cycle, pods: Ints, row: int) -> str:
    limit = int(cycle.nodes.allocatable(PODS)[row])
    if not limit:
        return "the node reports room for no pods at all (status.allocatable.pods)"
    text = f"holds {counted(int(pods[row]), 'pod')} of at most {limit} (finished ones not counted)"
    if leaving := [info.key for info in cycle.pods.on(row) if info.pod.terminating]:
        text += f", including {listed(leaving)}: a terminating pod keeps its slot until it is gone"
    return text


def no_room(cycle: Cycle, resource: str, used: Ints, row: int) -> str:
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


def score_inputs(cycle: Cycle, parts: list[ResourceScore], row: int) -> str:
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
        p.used[row] > pods.requested(p.resource)[row] + requests.get(p.resource, 0) for p in parts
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
        return " (its pod-level request)"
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
