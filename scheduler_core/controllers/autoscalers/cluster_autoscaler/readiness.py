"""When cluster-autoscaler counts a node as ready, and when too many are not."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from scheduler_core.model.node import Node
from scheduler_core.model.quantity import is_gpu
from scheduler_core.model.text import listed

MAX_STARTUP = timedelta(minutes=15)
"""The default of --max-node-provision-time, and the time that a Node has to become ready."""

_OK_UNREADY_COUNT = 3
_MAX_UNREADY_SHARE = 0.45
_NOT_READY_TAINTS = (
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
)
_GPU_LABELS = (
    "k8s.amazonaws.com/accelerator",
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
    "cluster-api/accelerator",
)
_GPUS_BY_DRA = "cloud.google.com/gke-gpu-dra-driver"


def lacks_gpus(node: Node) -> bool:
    """A GPU node is Ready some minutes before its driver is."""
    labels, room = node.metadata.labels, node.status.allocatable
    if _GPUS_BY_DRA in labels or not any(key in labels for key in _GPU_LABELS):
        return False
    return not any(is_gpu(name) and amount.milli for name, amount in room.items())


def holdup(node: Node) -> str:
    """Why it does not count as ready. Follows "the node"."""
    if not node.ready:
        return "is not Ready"
    if keys := [t.key for t in node.spec.taints if t.key.startswith(_NOT_READY_TAINTS)]:
        return f"still has the taint {listed(keys)}"
    return "offers no GPU yet" * lacks_gpus(node)


def is_young(node: Node, now: datetime) -> bool:
    created = node.metadata.creation_timestamp
    return created is not None and now - created < MAX_STARTUP


def too_many_unready(nodes: Sequence[Node], now: datetime) -> str:
    """`5 of 10`, if that is more than it works with by default."""
    unready = sum(bool(holdup(node)) and not is_young(node, now) for node in nodes)
    too_many = unready > max(_OK_UNREADY_COUNT, _MAX_UNREADY_SHARE * len(nodes))
    return f"{unready:,} of {len(nodes):,}" * too_many
