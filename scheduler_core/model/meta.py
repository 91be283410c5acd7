"""ObjectMeta and the base classes of all Kubernetes objects."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec.structs import force_setattr, replace

Name = Annotated[str, msgspec.Meta(min_length=1)]
Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Labels = dict[str, str]
Manifest = dict[str, Any]
Unmodelled = tuple[str, ...]
"""Paths of fields that were dropped, though they may affect placement. See `unmodelled.py`."""

# Annotations can hold anything, whole manifests with their env values included, so only those
# that scheduling, simulation or descheduling read are kept.
KEPT_ANNOTATIONS = (
    "argocd.argoproj.io/hook",
    "autoscaling.cast.ai/removal-disabled",
    "batch.kubernetes.io/job-index-failure-count",
    "cluster-autoscaler.kubernetes.io/pod-scale-up-delay",
    "cluster-autoscaler.kubernetes.io/daemonset-pod",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "cluster.x-k8s.io/machine",
    "cluster.x-k8s.io/owner-name",
    "controller.kubernetes.io/pod-deletion-cost",
    "descheduler.alpha.kubernetes.io/",
    "gang.scheduling.koordinator.sh/name",
    "helm.sh/hook",
    "karpenter.sh/do-not-",
    "karpenter.sh/nodepool-hash",
    "kscheduler/",
    "kubernetes.io/config.mirror",
    "kubernetes.io/config.source",
    "linkerd.io/inject",
    "machine.openshift.io/machine",
    "pod-group-name",
    "pv.kubernetes.io/",
    "resource.kubernetes.io/extended-resource-claim",
    "resource.kubernetes.io/pod-claim-name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "sidecar.istio.io/inject",
    "sidecar.istio.io/proxyCPU",
    "sidecar.istio.io/proxyMemory",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
    "yunikorn.apache.org/task-group-name",
)


_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)


def plausible_time(time: datetime | None) -> datetime | None:
    """The time, or None if it is a placeholder: year 1 for "never", 9999 for "for ever"."""
    return time if time and _EARLIEST <= time <= _LATEST else None


class Struct(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """The base class of objects and their parts. Undeclared fields are dropped in decoding."""


class OwnerReference(Struct, frozen=True):
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Struct, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    labels: Labels = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()

    def __post_init__(self) -> None:
        if self.annotations:
            kept = {k: v for k, v in self.annotations.items() if k.startswith(KEPT_ANNOTATIONS)}
            force_setattr(self, "annotations", kept)

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None

    @property
    def served(self) -> bool:
        """Whether an API server has stored this object, and so has applied its defaults."""
        return bool(self.resource_version or (self.uid and self.creation_timestamp))


class KubeObject(Struct, frozen=True):
    """A top-level Kubernetes object. A subclass's name is its `kind`."""

    api_version: ClassVar[str] = "v1"
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = False
    add_on: ClassVar[bool] = False
    """Whether only an add-on serves this kind, so that its absence needs no warning."""

    metadata: ObjectMeta

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return (self.metadata.namespace or "default") if self.namespaced else ""

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for a cluster-wide object."""
        meta = self.metadata
        return f"{meta.namespace or 'default'}/{meta.name}" if self.namespaced else meta.name


K = TypeVar("K", bound=KubeObject)


def annotated(obj: K, key: str, value: str) -> K:
    annotations = obj.metadata.annotations | {key: value}
    return replace(obj, metadata=replace(obj.metadata, annotations=annotations))


class Condition(Struct, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None

    def __post_init__(self) -> None:
        # Any program may write a condition, and some quote logs. Only the scheduler's is shown.
        if self.message and self.type != "PodScheduled":
            force_setattr(self, "message", "")


class ObjectReference(Struct, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
