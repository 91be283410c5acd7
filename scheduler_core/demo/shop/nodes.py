"""The demo's nodes."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.controllers.autoscalers.karpenter.claims import STARTED
from scheduler_core.demo.shop.names import Names
from scheduler_core.model.decoding import convert
from scheduler_core.model.instance_types import ON_DEMAND
from scheduler_core.model.karpenter import CAPACITY_TYPE, NODE_POOL
from scheduler_core.model.meta import Condition, ObjectMeta
from scheduler_core.model.node import (
    ARCHITECTURE,
    HOSTNAME,
    INSTANCE_TYPE,
    OS,
    REGION,
    ZONE,
    Node,
    NodeSpec,
    NodeStatus,
    Taint,
)

SERVER_VERSION = "v1.34.3"
REGION_NAME = "eu-west-1"
POOL = "nodepool"
GPU = "nvidia.com/gpu"
KUBELET_READY = Condition("Ready", "True", "KubeletReady")

_LAST_PATCH = "v1.34.1"


class NodeType(NamedTuple):
    name: str
    instance_type: str
    cpus: int
    memory_gib: int
    zones: str
    """A zone's letter for each node."""
    taint: tuple[str, str] | None = None
    gpus: int = 0
    gpu_model: str = ""
    kubelet: str = SERVER_VERSION


BURST = NodeType("burst", "c6i.2xlarge", 8, 16, "a", ("dedicated", "burst"))
"""The node that Karpenter launched before the past begins. Nothing scales the other pools."""

NODE_TYPES = (
    NodeType("general", "m6i.2xlarge", 8, 32, "aaabbbccc"),
    NodeType("general", "m6i.4xlarge", 16, 64, "ab"),
    NodeType("general", "m6i.xlarge", 4, 16, "c", kubelet=_LAST_PATCH),
    NodeType("spot", "c6i.4xlarge", 16, 32, "abc", ("spot", "true")),
    NodeType("spot", "m5.2xlarge", 8, 32, "ab", ("spot", "true")),
    NodeType("data", "r6i.2xlarge", 8, 64, "aabc", ("dedicated", "data"), kubelet=_LAST_PATCH),
    NodeType("edge", "c6i.xlarge", 4, 8, "abc", ("dedicated", "edge")),
    NodeType("gpu-serve", "g6.12xlarge", 48, 192, "abc", (GPU, "present"), 4, "NVIDIA-L4"),
    NodeType("gpu-train", "p4d.24xlarge", 96, 1152, "aa", (GPU, "present"), 8, "NVIDIA-A100-40GB"),
    NodeType("gpu-shared", "g6e.48xlarge", 192, 1536, "bbc", (GPU, "shared"), 8, "NVIDIA-L40S"),
    BURST,
)


def new_nodes(names: Names) -> Iterator[Node]:
    for pool in NODE_TYPES:
        for zone in pool.zones:
            name = f"{pool.name}-{zone}-{names.suffix()}"
            meta = ObjectMeta(name, labels=_labels(pool, name, zone))
            taints = (Taint(pool.taint[0], "NoSchedule", pool.taint[1]),) if pool.taint else ()
            yield Node(meta, NodeSpec(taints=taints), status_of(pool))


def status_of(pool: NodeType) -> NodeStatus:
    status = {
        "capacity": _resources(pool, 0, 0),
        "allocatable": _resources(pool, 70 + pool.cpus * 5 // 2, 1 << 20),
        "nodeInfo": {"kubeletVersion": pool.kubelet},
    }
    return replace(convert(status, NodeStatus), conditions=(KUBELET_READY,))


def type_labels(pool: NodeType) -> dict[str, str]:
    gpus = {f"{GPU}.present": "true", f"{GPU}.product": pool.gpu_model} if pool.gpus else {}
    return {ARCHITECTURE: "amd64", OS: "linux"} | gpus


def _labels(pool: NodeType, name: str, zone: str) -> dict[str, str]:
    labels = type_labels(pool) | {
        HOSTNAME: name,
        INSTANCE_TYPE: pool.instance_type,
        REGION: REGION_NAME,
        ZONE: REGION_NAME + zone,
        POOL: pool.name,
    }
    if pool is BURST:
        return labels | STARTED | {NODE_POOL: pool.name, CAPACITY_TYPE: ON_DEMAND}
    return labels | {
        "eks.amazonaws.com/capacityType": "SPOT" if pool.name == "spot" else "ON_DEMAND"
    }


def _resources(pool: NodeType, reserved_millicpu: int, reserved_kib: int) -> dict[str, str]:
    # The kernel keeps a few percent of the memory that a machine is sold with.
    memory_kib = (pool.memory_gib << 20) * 97 // 100
    resources = {
        "cpu": f"{pool.cpus * 1000 - reserved_millicpu}m" if reserved_millicpu else str(pool.cpus),
        "memory": f"{memory_kib - reserved_kib}Ki",
        "ephemeral-storage": "90Gi" if reserved_kib else "100Gi",
        "pods": "58" if pool.cpus <= 8 else "110",
    }
    return resources | ({GPU: str(pool.gpus)} if pool.gpus else {})
