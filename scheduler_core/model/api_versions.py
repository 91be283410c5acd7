"""Which API versions are read, and how the older ones map to today's fields."""

import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject

Manifest = dict[str, Any]

_OLD_WORKLOADS = ("apps/v1beta2", "apps/v1beta1", "extensions/v1beta1")
_OLD_DEVICES = ("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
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
    # This one is newer, and clusters that serve it still serve v1beta1 too.
    **dict.fromkeys(("NodeMetrics", "PodMetrics"), ("metrics.k8s.io/v1",)),
    "PodDisruptionBudget": ("policy/v1beta1",),
    "PriorityClass": ("scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha1"),
    "RuntimeClass": ("node.k8s.io/v1beta1",),
}

_BY_LOWER_CASE = {name.lower(): kind for name, kind in KINDS.items()}


@lru_cache(maxsize=1024)
def model_of(api_version: str, kind: str) -> type[KubeObject] | None:
    """The class for a manifest, or None if it is of a kind that scheduling does not use.

    Raises InputError for a near miss, which would otherwise be passed over unnoticed.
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


def upgrade(manifest: Manifest, api_version: str, kind: str) -> Manifest:
    """A manifest of any version that is read, with its fields where the current one has them."""
    rewrite = _REWRITES.get((api_version, kind))
    return rewrite(manifest) if rewrite else manifest


def needs_upgrade(api_version: str, kind: str) -> bool:
    return (api_version, kind) in _REWRITES


def _at(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _with(data: Manifest, path: tuple[str, ...], value: Any) -> Manifest:
    """A copy, since YAML aliases let objects share their parts."""
    return data | {path[0]: _with(data[path[0]], path[1:], value) if path[1:] else value}


def _each(path: str, change: Callable[[Manifest], Manifest]) -> Callable[[Manifest], Manifest]:
    keys = tuple(path.split("."))

    def rewrite(manifest: Manifest) -> Manifest:
        items = _at(manifest, *keys)
        if not isinstance(items, list):
            return manifest
        return _with(manifest, keys, [change(i) if isinstance(i, dict) else i for i in items])

    return rewrite


def _select_template(workload: Manifest) -> Manifest:
    labels = _at(workload, "spec", "template", "metadata", "labels")
    if labels and not _at(workload, "spec", "selector"):
        return _with(workload, ("spec", "selector"), {"matchLabels": labels})
    return workload


def _empty_selects_nothing(budget: Manifest) -> Manifest:
    selector = _at(budget, "spec", "selector")
    if isinstance(selector, dict) and not any(selector.values()):
        return _with(budget, ("spec", "selector"), None)
    return budget


def _core_event(event: Manifest) -> Manifest:
    return event | {
        "involvedObject": event.get("regarding"),
        "message": event.get("note"),
        "reportingComponent": event.get("reportingController"),
        "source": event.get("deprecatedSource"),
        "count": event.get("deprecatedCount"),
        "lastTimestamp": _at(event, "series", "lastObservedTime")
        or event.get("deprecatedLastTimestamp"),
    }


def _flat_device(device: Manifest) -> Manifest:
    basic = device.get("basic")
    return device | basic | {"basic": None} if isinstance(basic, dict) else device


def _exact_request(request: Manifest) -> Manifest:
    if request.get("firstAvailable"):
        return request
    return {"name": request.get("name"), "exactly": request | {"name": None}}


_REWRITES: dict[tuple[str, str], Callable[[Manifest], Manifest]] = {
    **{
        (version, kind): _select_template
        for kind, versions in OLDER_VERSIONS.items()
        if versions is _OLD_WORKLOADS
        for version in versions
    },
    **{(version, "Event"): _core_event for version in OLDER_VERSIONS["Event"]},
    ("policy/v1beta1", "PodDisruptionBudget"): _empty_selects_nothing,
    ("resource.k8s.io/v1beta1", "ResourceSlice"): _each("spec.devices", _flat_device),
    ("resource.k8s.io/v1beta1", "ResourceClaim"): _each("spec.devices.requests", _exact_request),
    ("resource.k8s.io/v1beta1", "ResourceClaimTemplate"): _each(
        "spec.spec.devices.requests", _exact_request
    ),
}
