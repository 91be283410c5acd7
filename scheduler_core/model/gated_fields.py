"""The fields that an API server keeps only while a feature gate is on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.model.devices import (
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from scheduler_core.model.errors import InputError
from scheduler_core.model.gated_device_fields import DEVICE_FIELDS, Drop
from scheduler_core.model.gated_pod_fields import SPEC_FIELDS, refused_value
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.storage import CSIDriver, PersistentVolume, PersistentVolumeClaim
from scheduler_core.model.workloads import Workload
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.kubernetes import Features, KubernetesVersion

K = TypeVar("K", bound=KubeObject)


def _in_pod(drop: Callable[[PodSpec], PodSpec], pod: Pod) -> Pod:
    return pod if (spec := drop(pod.spec)) is pod.spec else replace(pod, spec=spec)


def _in_template(drop: Callable[[PodSpec], PodSpec], workload: Workload) -> Workload:
    template = workload.spec.template
    if (spec := drop(template.spec)) is template.spec:
        return workload
    return replace(workload, spec=replace(workload.spec, template=replace(template, spec=spec)))


def _without_declared_features(node: Node) -> Node:
    if not node.status.declared_features:
        return node
    return replace(node, status=replace(node.status, declared_features=()))


def _without_attributes_class(obj: PersistentVolume | PersistentVolumeClaim) -> KubeObject:
    if not obj.spec.volume_attributes_class_name:
        return obj
    return replace(obj, spec=replace(obj.spec, volume_attributes_class_name=""))


def _without_prevention(driver: CSIDriver) -> CSIDriver:
    if not driver.spec.prevent_pod_scheduling_if_missing:
        return driver
    return replace(driver, spec=replace(driver.spec, prevent_pod_scheduling_if_missing=False))


_DROPS: dict[type[KubeObject], dict[Gate, Drop]] = {
    Pod: {gate: partial(_in_pod, drop) for gate, drop in SPEC_FIELDS.items()},
    Workload: {gate: partial(_in_template, drop) for gate, drop in SPEC_FIELDS.items()},
    Node: {Gate.NODE_DECLARED_FEATURES: _without_declared_features},
    PersistentVolume: {Gate.VOLUME_ATTRIBUTES_CLASS: _without_attributes_class},
    PersistentVolumeClaim: {Gate.VOLUME_ATTRIBUTES_CLASS: _without_attributes_class},
    CSIDriver: {Gate.VOLUME_LIMIT_SCALING: _without_prevention},
    **DEVICE_FIELDS,
}
_DRA = (Gate.DYNAMIC_RESOURCE_ALLOCATION,)
_SERVED_ONLY_WITH: dict[type[KubeObject], tuple[Gate, ...]] = {
    **dict.fromkeys((DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice), _DRA),
    DeviceTaintRule: (*_DRA, Gate.DRA_DEVICE_TAINTS, Gate.DRA_DEVICE_TAINT_RULES),
}


def as_stored(obj: K, version: KubernetesVersion) -> K:
    """A new object without the fields of the gates that are off. Raises InputError if invalid."""
    for gate, drop in _drops(type(obj), version.features):
        before, obj = obj, drop(obj)
        if obj is before or not isinstance(before, Pod | Workload):
            continue
        spec = before.spec if isinstance(before, Pod) else before.spec.template.spec
        if refused := refused_value(gate, spec):
            field, value = refused
            raise InputError(
                f"{value} needs the feature gate {gate}, which is off in Kubernetes {version}, "
                "so the API server would refuse it",
                field=field,
            )
    return obj


def unserved_kind(obj: KubeObject, version: KubernetesVersion) -> str:
    """Why the API server has no such kind. Empty if it has."""
    for gate in _SERVED_ONLY_WITH.get(type(obj), ()):
        if not version.has(gate):
            return f"its kind needs the feature gate {gate}, which is off in {version.release}"
    return ""


def dropped_gates(obj: KubeObject, version: KubernetesVersion) -> list[Gate]:
    """The gates that are off, and whose fields the object has."""
    return [gate for gate, drop in _drops(type(obj), version.features) if drop(obj) is not obj]


def dropped_warning(title: str, gate: Gate, version: KubernetesVersion) -> str:
    return (
        f"The fields of the feature gate {gate} are dropped from {title}, "
        f"as that gate is off in Kubernetes {version}."
    )


def gates_used_by(obj: KubeObject, version: KubernetesVersion) -> Iterator[Gate]:
    """Gates that the version has off, but that were on when an API server stored the object."""
    if obj.metadata.served:
        yield from dropped_gates(obj, version)
        yield from (gate for gate in _SERVED_ONLY_WITH.get(type(obj), ()) if not version.has(gate))


def gates_used_by_any(objects: Iterable[KubeObject], version: KubernetesVersion) -> set[Gate]:
    """Like `gates_used_by`, a kind at a time."""
    by_kind: dict[type[KubeObject], list[KubeObject]] = defaultdict(list)
    for obj in objects:
        by_kind[type(obj)].append(obj)
    used: set[Gate] = set()
    for kind, alike in by_kind.items():
        suspects = [alike] if kind in _SERVED_ONLY_WITH else []
        for _, drop in _drops(kind, version.features):
            suspects.append([obj for obj in alike if drop(obj) is not obj])
        used.update(gate for obj in chain(*suspects) for gate in gates_used_by(obj, version))
    return used


@lru_cache(maxsize=512)
def _drops(kind: type[KubeObject], features: Features) -> list[tuple[Gate, Drop]]:
    drops = _DROPS.get(Workload if issubclass(kind, Workload) else kind, {})
    return [(gate, drop) for gate, drop in drops.items() if gate not in features]
