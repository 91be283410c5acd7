"""Measured use, from metrics.k8s.io. Each object is named after its node or pod."""

from scheduler_core.model.meta import KubeObject, Struct, Time
from scheduler_core.model.quantity import ResourceList


class NodeMetrics(KubeObject, frozen=True):
    api_version = "metrics.k8s.io/v1beta1"
    plural = "nodes"
    add_on = True

    timestamp: Time | None = None
    """The end of the window over which it was measured."""
    window: str = ""
    usage: ResourceList = {}


class ContainerMetrics(Struct, frozen=True):
    name: str = ""
    usage: ResourceList = {}


class PodMetrics(KubeObject, frozen=True):
    api_version = "metrics.k8s.io/v1beta1"
    plural = "pods"
    namespaced = True
    add_on = True

    timestamp: Time | None = None
    window: str = ""
    containers: tuple[ContainerMetrics, ...] = ()
