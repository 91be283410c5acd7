"""Utilization figures for a cluster and its nodes, as plain data that can be stored."""

from collections.abc import Iterable
from statistics import median_low

import msgspec
import numpy as np

from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, PODS, is_gpu
from scheduler_core.model.requests import Amounts, pod_requests
from scheduler_core.plugins.common.device_counts import resources_of, room_of
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask, frozen

GPU = "gpu"
"""Stands for every vendor's GPUs together."""
RESOURCES = (CPU, MEMORY, GPU, PODS)


class ResultStruct(msgspec.Struct, frozen=True, rename="camel"):
    """The base of results. They are stored and served: add fields with defaults, change none."""


class NodeResult(ResultStruct, frozen=True):
    """The base of a result's entries about one node."""

    node: str
    zone: str
    pool: str


class NodeUse(ResultStruct, frozen=True):
    """A node's requested and allocatable resources."""

    name: str
    zone: str
    pool: str
    status: str
    """`ready`, `cordoned` or `down`."""
    requested: dict[str, int]
    allocatable: dict[str, int]


class Measures(ResultStruct, frozen=True):
    """A cluster's totals."""

    nodes: int
    """The nodes that are Ready and not cordoned. The amounts count only these."""
    nodes_in_use: int
    """Those with a pod other than DaemonSet and static pods."""
    pending: int
    requested: dict[str, int]
    allocatable: dict[str, int]
    stranded_gpus: int

    def percent(self, resource: str) -> float:
        whole = self.allocatable[resource]
        return 100 * self.requested[resource] / whole if whole else 0


def columns(state: ClusterState, resource: str) -> tuple[Ints, Ints]:
    """Requested and allocatable, for each node."""
    if resource != GPU:
        return room_of(state, resource)
    gpus, zeros = [room_of(state, r) for r in resources_of(state) if is_gpu(r)], state.nodes.zeros
    return sum((each.used for each in gpus), zeros), sum((each.allocatable for each in gpus), zeros)


def ready_mask(state: ClusterState) -> Mask:
    def compute() -> Mask:
        return frozen(np.array([node.ready for node in state.nodes.objects], dtype=bool))

    return state.derive("ready nodes", [Node], compute)


def node_uses(state: ClusterState) -> list[NodeUse]:
    pairs = {r: [column.tolist() for column in columns(state, r)] for r in RESOURCES}
    return [
        NodeUse(
            node.name,
            node.zone,
            node.pool,
            "down" if not node.ready else "cordoned" if node.spec.unschedulable else "ready",
            {resource: pair[0][row] for resource, pair in pairs.items()},
            {resource: pair[1][row] for resource, pair in pairs.items()},
        )
        for row, node in enumerate(state.nodes.objects)
    ]


def requests_per_gpu(pods: Iterable[Amounts]) -> Amounts:
    """The CPU and memory that the median GPU pod asks for with each of its GPUs."""
    shares = [
        {resource: requests.get(resource, 0) // gpus for resource in (CPU, MEMORY)}
        for requests in pods
        if (gpus := sum(amount for name, amount in requests.items() if is_gpu(name)))
    ]
    return {r: median_low(share[r] for share in shares) for r in (CPU, MEMORY)} if shares else {}


def requests_per_gpu_in(state: ClusterState) -> Amounts:
    _, gpus = columns(state, GPU)
    placed = (info.requests for row in np.flatnonzero(gpus).tolist() for info in state.pods.on(row))
    waiting: Iterable[Pod] = state.waiting.values() if gpus.any() else ()
    return requests_per_gpu([*placed, *(pod_requests(pod)[0] for pod in waiting)])


def measure(state: ClusterState, per_gpu: Amounts) -> Measures:
    """A free GPU is stranded if its node lacks a pod slot, or the `per_gpu` CPU and memory."""
    open_ = ready_mask(state) & ~state.nodes.cordoned
    pairs = {resource: columns(state, resource) for resource in RESOURCES}
    free = {r: np.maximum(whole - used, 0)[open_] for r, (used, whole) in pairs.items()}
    usable = np.where(free[PODS] > 0, free[GPU], 0)
    for resource, amount in per_gpu.items():
        if amount:
            usable = np.minimum(usable, free[resource] // amount)
    occupied = np.flatnonzero(open_ & (pairs[PODS][0] > 0)).tolist()
    return Measures(
        int(open_.sum()),
        sum(not state.pods.all_on(row, is_static_or_daemon) for row in occupied),
        len(state.waiting),
        # Summed as Python's integers, which many nodes' bytes cannot overflow.
        {resource: sum(used[open_].tolist()) for resource, (used, _) in pairs.items()},
        {resource: sum(whole[open_].tolist()) for resource, (_, whole) in pairs.items()},
        int((free[GPU] - usable).sum()),
    )
