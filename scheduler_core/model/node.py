"""Nodes, taints and tolerations."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from scheduler_core.model.meta import Condition, KubeObject, Name, Struct, Unmodelled
from scheduler_core.model.quantity import MAX_AMOUNT, ResourceList

ARCHITECTURE = "kubernetes.io/arch"
OS = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
INSTANCE_TYPE_LABELS = (INSTANCE_TYPE, "beta.kubernetes.io/instance-type")

# Kubernetes has no label for a pool, so each provider has made its own.
POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
    "nodepool",
    "node-pool",
    "pool",
    "node.kubernetes.io/instance-type",
)


class Taint(Struct, frozen=True):
    key: Name
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    @property
    def compares(self) -> bool:
        return self.operator in ("Gt", "Lt")

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("", "Equal"):
            return self.value == taint.value
        if self.operator == "Exists":
            return True
        bound, level = as_int64(self.value), as_int64(taint.value)
        if bound is None or level is None:
            return False
        return level > bound if self.operator == "Gt" else level < bound

    def __str__(self) -> str:
        sign = {"Gt": ">", "Lt": "<"}.get(self.operator, "=")
        value = f"{sign}{self.value}" if self.value else ""
        return f"{self.key or '*'}{value}{':' if self.effect else ''}{self.effect}"


def as_int64(value: str) -> int | None:
    """A value that Gt and Lt can compare: a decimal without a plus sign or leading zeros."""
    number = int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", value) else None
    return number if number is not None and -(2**63) <= number < 2**63 else None


def is_tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)


class NodeSpec(Struct, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()
    unmodelled: Unmodelled = ()


class Image(Struct, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: Annotated[int, Meta(ge=-1, le=MAX_AMOUNT)] = 0


class NodeSystemInfo(Struct, frozen=True):
    kubelet_version: str = ""


class NodeStatus(Struct, frozen=True):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    node_info: NodeSystemInfo = NodeSystemInfo()
    declared_features: tuple[str, ...] = ()
    unmodelled: Unmodelled = ()


class Node(KubeObject, frozen=True):
    plural = "nodes"

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def zone(self) -> str:
        labels = self.metadata.labels
        return labels.get(ZONE) or labels.get(BETA_ZONE, "")

    @property
    def pool(self) -> str:
        return next(filter(None, map(self.metadata.labels.get, POOL_LABELS)), "")

    @property
    def ready(self) -> bool:
        """False only if the node reports trouble; a hand-written one reports nothing."""
        return all(c.status == "True" for c in self.status.conditions if c.type == "Ready")
