"""The kinds and API versions that kscheduler reads, and conversion from older versions."""

import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from scheduler_core.model import (
    devices,
    karpenter,
    metrics,
    openshift,
    pod_groups,
    policy,
    storage,
    workloads,
)
from scheduler_core.model.cluster_autoscaler import STATUS_NAME, ConfigMap
from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import Event
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.model.meta import KubeObject, Manifest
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
    policy.ResourceQuota,
    policy.PodDisruptionBudget,
    workloads.Service,
    workloads.ReplicationController,
    workloads.ReplicaSet,
    workloads.StatefulSet,
    workloads.Deployment,
    workloads.DaemonSet,
    workloads.ControllerRevision,
    workloads.Job,
    workloads.HorizontalPodAutoscaler,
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
    karpenter.NodePool,
    karpenter.NodeClaim,
    ConfigMap,
    Event,
    metrics.NodeMetrics,
    metrics.PodMetrics,
    openshift.Scheduler,
    Unread,
    ControlPlane,
    InstanceTypes,
)

KINDS: dict[str, type[KubeObject]] = {kind.__name__: kind for kind in _ALL}
_UNWATCHED = metrics.Sample | openshift.Scheduler | Unread | ControlPlane | InstanceTypes
WATCHED = tuple(k for k in _ALL if not issubclass(k, _UNWATCHED))
"""The kinds that can be watched. Metrics are left out: their plurals repeat nodes and pods."""
CONTROLLERS_ONLY = (
    policy.ResourceQuota,
    workloads.ControllerRevision,
    workloads.HorizontalPodAutoscaler,
)
"""The kinds that bear on which pods are created. No scheduling decision needs them."""
AUTOSCALERS_ONLY = karpenter.NodePool, karpenter.NodeClaim, ConfigMap
"""The kinds that bear on which nodes come and go. No scheduling decision needs them either."""


_OLD_WORKLOADS = ("apps/v1beta2", "apps/v1beta1", "extensions/v1beta1")
_OLD_DEVICES = ("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
_OLD_KARPENTER = "karpenter.sh/v1beta1"
_OLD_STORAGE = ("storage.k8s.io/v1beta1",)

# In the order in which an API server is asked.
OLDER_VERSIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Deployment", "ReplicaSet", "DaemonSet", "StatefulSet"), _OLD_WORKLOADS),
    **dict.fromkeys(
        ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate"), _OLD_DEVICES
    ),
    **dict.fromkeys(
        ("StorageClass", "CSIDriver", "CSINode", "CSIStorageCapacity", "VolumeAttachment"),
        _OLD_STORAGE,
    ),
    "DeviceTaintRule": ("resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"),
    "Event": ("events.k8s.io/v1", "events.k8s.io/v1beta1"),
    # This one is newer. It is asked for second, since most clusters serve only v1beta1.
    **dict.fromkeys(("NodeMetrics", "PodMetrics"), ("metrics.k8s.io/v1",)),
    "HorizontalPodAutoscaler": ("autoscaling/v2beta2", "autoscaling/v2beta1", "autoscaling/v1"),
    **dict.fromkeys(("NodePool", "NodeClaim"), (_OLD_KARPENTER,)),
    "PodDisruptionBudget": ("policy/v1beta1",),
    "PriorityClass": ("scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha1"),
    "RuntimeClass": ("node.k8s.io/v1beta1",),
}

_BY_LOWER_CASE = {name.lower(): kind for name, kind in KINDS.items() if kind is not ConfigMap}


@lru_cache(maxsize=1024)
def model_of(api_version: str, kind: str) -> type[KubeObject] | None:
    """The class for every manifest of a kind, or None. See `model_of_object` for ConfigMaps.

    Raises InputError for a misspelt kind or a wrong apiVersion, which would else go unnoticed.
    """
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", kind))).lower()
    if letters == "list" and kind != "List":
        raise InputError("must be written List", field="kind")
    model = _BY_LOWER_CASE.get(letters)
    if model is None:
        return None
    if api_version in ("", model.api_version, *OLDER_VERSIONS.get(model.__name__, ())):
        if kind != model.__name__:
            raise InputError(f"must be written {model.__name__}", field="kind")
        return model
    # A custom resource's group always has a dot, and may reuse a name such as Node or Service.
    if "." in api_version.rpartition("/")[0]:
        return None
    raise InputError(f"must be {model.api_version} for a {model.__name__}", field="apiVersion")


def model_of_object(
    api_version: str, kind: str, name: Callable[[], object]
) -> type[KubeObject] | None:
    """Like `model_of`, for one object. Of all ConfigMaps, only cluster-autoscaler's is read."""
    if kind == ConfigMap.__name__ and api_version in ("", "v1") and name() == STATUS_NAME:
        return ConfigMap
    return model_of(api_version, kind)


def name_in(manifest: object) -> object:
    return _get_path(manifest, "metadata", "name")


def _get_path(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _with_path(data: Manifest, path: tuple[str, ...], value: Any) -> Manifest:
    """A copy with `value` at `path`. YAML aliases share parts, so nothing is changed in place."""
    return data | {path[0]: _with_path(data[path[0]], path[1:], value) if path[1:] else value}


def _for_each(path: str, change: Callable[[Manifest], Manifest]) -> Callable[[Manifest], Manifest]:
    keys = tuple(path.split("."))

    def rewrite(manifest: Manifest) -> Manifest:
        items = _get_path(manifest, *keys)
        if not isinstance(items, list):
            return manifest
        return _with_path(manifest, keys, [change(i) if isinstance(i, dict) else i for i in items])

    return rewrite


def _default_selector(workload: Manifest) -> Manifest:
    labels = _get_path(workload, "spec", "template", "metadata", "labels")
    if labels and not _get_path(workload, "spec", "selector"):
        return _with_path(workload, ("spec", "selector"), {"matchLabels": labels})
    return workload


def _empty_selects_nothing(pdb: Manifest) -> Manifest:
    selector = _get_path(pdb, "spec", "selector")
    if isinstance(selector, dict) and not any(selector.values()):
        return _with_path(pdb, ("spec", "selector"), None)
    return pdb


def _core_event(event: Manifest) -> Manifest:
    return event | {
        "involvedObject": event.get("regarding"),
        "message": event.get("note"),
        "reportingComponent": event.get("reportingController"),
        "source": event.get("deprecatedSource"),
        "count": event.get("deprecatedCount"),
        "lastTimestamp": _get_path(event, "series", "lastObservedTime")
        or event.get("deprecatedLastTimestamp"),
    }


def _flat_device(device: Manifest) -> Manifest:
    basic = device.get("basic")
    return device | basic | {"basic": None} if isinstance(basic, dict) else device


def _exact_request(request: Manifest) -> Manifest:
    if request.get("firstAvailable"):
        return request
    return {"name": request.get("name"), "exactly": request | {"name": None}}


def _v1_node_pool(pool: Manifest) -> Manifest:
    """expireAfter has moved, a policy has a new name, and a node class's group is required."""
    spec, disruption = ("spec", "template", "spec"), _get_path(pool, "spec", "disruption")
    if isinstance(reference := _get_path(pool, *spec, "nodeClassRef"), dict):
        group = str(reference.get("apiVersion") or "").partition("/")[0]
        pool = _with_path(pool, (*spec, "nodeClassRef", "group"), group)
    if not isinstance(disruption, dict):
        return pool
    if isinstance(_get_path(pool, *spec), dict):
        pool = _with_path(pool, (*spec, "expireAfter"), disruption.get("expireAfter"))
    if disruption.get("consolidationPolicy") == "WhenUnderutilized":
        policy = "WhenEmptyOrUnderutilized"
        pool = _with_path(pool, ("spec", "disruption", "consolidationPolicy"), policy)
    return pool


# By apiVersion and kind: what rewrites a manifest to the fields of the current version.
CONVERSIONS: dict[tuple[str, str], Callable[[Manifest], Manifest]] = {
    **{
        (version, kind): _default_selector
        for kind, versions in OLDER_VERSIONS.items()
        if versions is _OLD_WORKLOADS
        for version in versions
    },
    **{(version, "Event"): _core_event for version in OLDER_VERSIONS["Event"]},
    (_OLD_KARPENTER, "NodePool"): _v1_node_pool,
    ("policy/v1beta1", "PodDisruptionBudget"): _empty_selects_nothing,
    ("resource.k8s.io/v1beta1", "ResourceSlice"): _for_each("spec.devices", _flat_device),
    ("resource.k8s.io/v1beta1", "ResourceClaim"): _for_each(
        "spec.devices.requests", _exact_request
    ),
    ("resource.k8s.io/v1beta1", "ResourceClaimTemplate"): _for_each(
        "spec.spec.devices.requests", _exact_request
    ),
}
