"""Every kind that kscheduler reads."""

from scheduler_core.model import devices, metrics, pod_groups, policy, storage, workloads
from scheduler_core.model.event import Event
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Unread

_ALL: tuple[type[KubeObject], ...] = (
    Node,
    Pod,
    policy.Namespace,
    policy.PriorityClass,
    policy.RuntimeClass,
    policy.LimitRange,
    policy.PodDisruptionBudget,
    workloads.Service,
    workloads.ReplicationController,
    workloads.ReplicaSet,
    workloads.StatefulSet,
    workloads.Deployment,
    workloads.DaemonSet,
    workloads.Job,
    storage.PersistentVolume,
    storage.PersistentVolumeClaim,
    storage.StorageClass,
    storage.CSIDriver,
    storage.CSINode,
    storage.CSIStorageCapacity,
    storage.VolumeAttachment,
    devices.DeviceClass,
    devices.ResourceSlice,
    devices.ResourceClaim,
    devices.ResourceClaimTemplate,
    devices.DeviceTaintRule,
    pod_groups.PodGroup,
    pod_groups.ElasticQuota,
    Event,
    metrics.NodeMetrics,
    metrics.PodMetrics,
    Unread,
)

KINDS: dict[str, type[KubeObject]] = {kind.__name__: kind for kind in _ALL}
WATCHED = tuple(kind for kind in _ALL if not issubclass(kind, metrics.Sample | Unread))
"""The kinds that an API server stores. The plurals of the samples repeat two of these."""
