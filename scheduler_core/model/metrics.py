"""Usage samples from metrics.k8s.io. Each object is named after its node or pod."""

from datetime import datetime

from msgspec.structs import force_setattr

from scheduler_core.model.meta import KubeObject, ObjectMeta, Struct, Time
from scheduler_core.model.quantity import CPU, Quantity, ResourceList, to_amount

NODE_POLL_SECONDS = 30
POD_POLL_SECONDS = 300
NODE_EXPIRY_SECONDS = 180

# Every sample is an entry in history, so a large cluster is asked less often.
_MAX_SAMPLES_PER_SECOND = 84
_POLLS_TO_EXPIRY = 3


class Sample(KubeObject, frozen=True):
    """The base class of NodeMetrics and PodMetrics. They can be listed but not watched."""

    api_version = "metrics.k8s.io/v1beta1"
    add_on = True

    timestamp: Time | None = None
    """The end of the window over which it was measured."""
    window: str = ""

    def __post_init__(self) -> None:
        meta = self.metadata
        # Labels repeat those of the node or pod. The creation time is when it was asked for.
        if meta.labels or meta.annotations:
            bare = ObjectMeta(
                meta.name, namespace=meta.namespace, creation_timestamp=meta.creation_timestamp
            )
            force_setattr(self, "metadata", bare)

    def age_seconds(self, now: datetime) -> float:
        """The sample's age, or infinity if it has no timestamp."""
        return (now - self.timestamp).total_seconds() if self.timestamp else float("inf")


class NodeMetrics(Sample, frozen=True):
    plural = "nodes"

    usage: ResourceList = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        force_setattr(self, "usage", _in_millicores(self.usage))

    def used(self, resource: str) -> int:
        """Millicores for CPU, bytes for memory."""
        return _amount(self.usage, resource)


class ContainerMetrics(Struct, frozen=True):
    name: str = ""
    usage: ResourceList = {}

    def __post_init__(self) -> None:
        force_setattr(self, "usage", _in_millicores(self.usage))


class PodMetrics(Sample, frozen=True):
    plural = "pods"
    namespaced = True

    containers: tuple[ContainerMetrics, ...] = ()

    def used(self, resource: str) -> int:
        """Over all containers: millicores for CPU, bytes for memory."""
        return sum(_amount(container.usage, resource) for container in self.containers)


def poll_seconds(kind: type[Sample], count: int) -> float:
    """The polling interval for `count` samples of a kind."""
    usual = NODE_POLL_SECONDS if kind is NodeMetrics else POD_POLL_SECONDS
    return max(usual, count / _MAX_SAMPLES_PER_SECOND)


def pod_expiry_seconds(count: int) -> float:
    return _POLLS_TO_EXPIRY * poll_seconds(PodMetrics, count)


def _amount(usage: ResourceList, resource: str) -> int:
    return to_amount(resource, usage[resource].milli) if resource in usage else 0


def _in_millicores(usage: ResourceList) -> ResourceList:
    """Rounds CPU up to millicores. The digits of nanocores are noise and do not compress."""
    cpu = usage.get(CPU)
    if cpu is None or not cpu.text.endswith(("n", "u")):
        return usage
    return usage | {CPU: Quantity.from_milli(cpu.milli)}
