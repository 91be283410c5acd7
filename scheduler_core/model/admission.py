"""The API server's admission plugins and defaults, applied to hand-written objects."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar, cast

from msgspec.structs import replace

from scheduler_core.model.decoding import title_of
from scheduler_core.model.errors import ForbiddenError, InputError
from scheduler_core.model.gated_fields import as_stored
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.karpenter_validation import validate_node_pool
from scheduler_core.model.meta import KubeObject, ObjectMeta
from scheduler_core.model.node import REGION, ZONE, Node
from scheduler_core.model.pod import Container, Pod, PodSpec, Resources
from scheduler_core.model.pod_defaults import (
    with_containers,
    with_own_defaults,
    with_pod_level_defaults,
)
from scheduler_core.model.policy import (
    NAMESPACE_NAME,
    LimitRange,
    LimitRangeItem,
    LimitRangeSpec,
    Namespace,
    PodDisruptionBudget,
    PriorityClass,
    RuntimeClass,
)
from scheduler_core.model.storage import (
    BETA_CLASS,
    PersistentVolume,
    PersistentVolumeClaim,
    Phase,
    StorageClass,
)
from scheduler_core.model.validation import (
    FieldErrors,
    raise_first_error,
    validate_label_selector,
    validate_limit_range,
    validate_pod_spec,
)
from scheduler_core.model.workloads import ReplicationController, Workload
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.kubernetes import DEFAULT_VERSION, KubernetesVersion

K = TypeVar("K", bound=KubeObject)

# The API server shortens a generateName to leave room for five more characters in 63.
_PREFIX_LENGTH = 58

SYSTEM_PRIORITY = 2_000_000_000
"""The lowest priority that is reserved for system-critical pods."""
SYSTEM_CLASSES = {
    name: PriorityClass(ObjectMeta(name), value)
    for name, value in (
        ("system-cluster-critical", 2_000_000_000),
        ("system-node-critical", 2_000_001_000),
    )
}

_NO_CLASS = PriorityClass(ObjectMeta())
_IS_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Admission:
    """The Priority, RuntimeClass, LimitRanger and DefaultStorageClass admission plugins.

    They read their classes and limits from `objects`. A class that is named but absent is ignored,
    since it may only be missing from the dump.
    """

    def __init__(
        self, objects: Iterable[KubeObject], version: KubernetesVersion = DEFAULT_VERSION
    ) -> None:
        self.version = version
        self._priority_classes = dict(SYSTEM_CLASSES)
        self._runtime_classes: dict[str, RuntimeClass] = {}
        self._limit_ranges: dict[str, list[LimitRange]] = {}
        storage_classes = []
        for obj in objects:
            if isinstance(obj, PriorityClass):
                self._priority_classes[obj.name] = obj
            elif isinstance(obj, RuntimeClass):
                self._runtime_classes[obj.name] = obj
            elif isinstance(obj, LimitRange):
                self._limit_ranges.setdefault(obj.namespace, []).append(obj)
            elif isinstance(obj, StorageClass):
                storage_classes.append(obj)
        defaults = (c for c in self._priority_classes.values() if c.global_default)
        self._default_priority = min(defaults, key=lambda c: c.value, default=_NO_CLASS)
        self._default_storage = _default_storage_class(storage_classes)

    def admit(self, pod: Pod) -> Pod:
        """A new pod as it would be stored. Raises InputError if it would be refused."""
        pod = as_stored(pod, self.version)
        own = with_own_defaults(pod.spec, pod.metadata.labels, self.version)
        spec = self._with_runtime(self._with_priority(self._with_limits(own, pod.namespace)))
        if self.version.has(Gate.POD_LEVEL_FIX_DEFAULTING):
            spec = with_pod_level_defaults(spec, self.version)
        if invalid := list(validate_pod_spec(spec)):
            raise_first_error(validate_pod_spec(own))
            _forbid_defaulted(invalid)
        # A pod that has a node may be older than the rules that it breaks.
        if not spec.node_name:
            _forbid(self._validate_limits(spec, pod.namespace))
            _forbid(self._validate_classes(spec))
        return replace(pod, spec=spec)

    def within_limit_ranges(self, spec: PodSpec, namespace: str) -> PodSpec:
        """LimitRanger alone, for a spec that was admitted once. Raises ForbiddenError."""
        filled = self._with_limits(spec, namespace)
        if filled != spec:
            accepted = set(validate_pod_spec(spec))
            _forbid_defaulted(each for each in validate_pod_spec(filled) if each not in accepted)
        _forbid(self._validate_limits(filled, namespace))
        return filled

    def admit_pvc(self, pvc: PersistentVolumeClaim) -> PersistentVolumeClaim:
        """A new PVC with the default StorageClass, unless it names a class or asks for none."""
        if pvc.spec.storage_class_name is not None or BETA_CLASS in pvc.metadata.annotations:
            return pvc
        return replace(pvc, spec=replace(pvc.spec, storage_class_name=self._default_storage))

    def check_pvc(self, pvc: PersistentVolumeClaim) -> None:
        """Raises ForbiddenError if its size is outside a LimitRange."""
        for name, item in self._limits(pvc.namespace):
            least, most = item.min.get("storage"), item.max.get("storage")
            below = least and pvc.size_bytes < least.value
            if item.type == pvc.kind and (below or (most and pvc.size_bytes > most.value)):
                bound = f"at least {least}" if below else f"at most {most}"
                raise ForbiddenError(f"LimitRange {name} needs a size of {bound} for each PVC")

    def _limits(self, namespace: str) -> Iterator[tuple[str, LimitRangeItem]]:
        for limit_range in self._limit_ranges.get(namespace, ()):
            for item in limit_range.spec.limits:
                yield limit_range.name, _with_limit_defaults(item)

    def _with_limits(self, spec: PodSpec, namespace: str) -> PodSpec:
        for _, item in self._limits(namespace):
            if item.type == "Container":
                spec = _with_default_resources(spec, item)
        return spec

    def _with_priority(self, spec: PodSpec) -> PodSpec:
        if spec.priority_class_name:
            chosen = self._priority_classes.get(spec.priority_class_name)
        else:
            chosen = self._default_priority if spec.priority is None else _NO_CLASS
        if chosen is None:
            return spec
        policy = spec.preemption_policy or chosen.preemption_policy or "PreemptLowerPriority"
        priority = chosen.value if spec.priority is None else spec.priority
        return replace(
            spec, priority_class_name=chosen.name, priority=priority, preemption_policy=policy
        )

    def _with_runtime(self, spec: PodSpec) -> PodSpec:
        runtime = self._runtime_classes.get(spec.runtime_class_name)
        if runtime is None:
            return spec
        added = tuple(t for t in runtime.scheduling.tolerations if t not in spec.tolerations)
        return replace(
            spec,
            overhead=spec.overhead or runtime.overhead.pod_fixed,
            node_selector=runtime.scheduling.node_selector | spec.node_selector,
            tolerations=spec.tolerations + added,
        )

    def _validate_limits(self, spec: PodSpec, namespace: str) -> FieldErrors:
        for name, item in self._limits(namespace):
            yield from validate_limit_range(spec, item, name)

    def _validate_classes(self, spec: PodSpec) -> FieldErrors:
        if named := self._priority_classes.get(spec.priority_class_name):
            if spec.priority != named.value:
                yield "spec.priority", f"differs from PriorityClass {named.name}'s {named.value}"
            if spec.preemption_policy != (named.preemption_policy or "PreemptLowerPriority"):
                yield "spec.preemptionPolicy", f"differs from PriorityClass {named.name}'s"
        if runtime := self._runtime_classes.get(spec.runtime_class_name):
            if spec.overhead != runtime.overhead.pod_fixed:
                yield "spec.overhead", f"differs from RuntimeClass {runtime.name}'s"
            for key, value in runtime.scheduling.node_selector.items():
                if spec.node_selector[key] != value:
                    yield f"spec.nodeSelector.{key}", f"RuntimeClass {runtime.name} needs {value}"


class Defaults:
    """Applies defaults and admission as the API server of a cluster with `objects` would."""

    def __init__(
        self, objects: Sequence[KubeObject], version: KubernetesVersion = DEFAULT_VERSION
    ) -> None:
        self._objects, self._version = objects, version
        self._serials = itertools.count(1)

    # Most dumps hold nothing that is new, and need none of these.
    @cached_property
    def _admission(self) -> Admission:
        return Admission(self._objects, self._version)

    @cached_property
    def _names(self) -> set[str]:
        return {obj.name for obj in self._objects}

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {obj.name: obj for obj in self._objects if isinstance(obj, Node)}

    def apply(self, obj: K) -> K:
        """An object, new or not, as it would be stored. Raises InputError if it would not be."""
        try:
            made: KubeObject = obj if obj.metadata.name else self.named(obj)
            if not obj.metadata.served:
                made = _created(self._labelled(made), self._admission)
        except InputError as error:
            raise error.within(obj=title_of(obj)) from None
        return cast(K, _with_version_defaults(made))

    def _labelled(self, obj: KubeObject) -> KubeObject:
        if isinstance(obj, Pod) and (node := self._nodes.get(obj.spec.node_name)):
            return with_topology_labels(obj, node, self._admission.version)
        return obj

    def named(self, obj: K) -> K:
        """The object named from generateName, with a serial number so that runs are repeatable."""
        prefix = obj.metadata.generate_name[:_PREFIX_LENGTH]
        if not prefix:
            raise InputError("is required", obj=title_of(obj), field="metadata.name")
        names = (f"{prefix}{serial:05}" for serial in self._serials)
        name = next(name for name in names if name not in self._names)
        return replace(obj, metadata=replace(obj.metadata, name=name))


def with_topology_labels(pod: Pod, node: Node, version: KubernetesVersion) -> Pod:
    """PodTopologyLabels: a pod that gets a node gets that node's zone and region as labels."""
    if not version.has(Gate.POD_TOPOLOGY_LABELS_ADMISSION):
        return pod
    own, theirs = pod.metadata.labels, node.metadata.labels
    labels = own | {key: theirs[key] for key in (ZONE, REGION) if key in theirs}
    return pod if labels == own else replace(pod, metadata=replace(pod.metadata, labels=labels))


def _forbid(errors: FieldErrors) -> None:
    for field, problem in errors:
        raise ForbiddenError(problem, field=field)


def _forbid_defaulted(errors: Iterable[tuple[str, str]]) -> None:
    """A LimitRange's default limit can be below a request that is valid by itself."""
    for field, problem in errors:
        name = field.rpartition("resources.")[2]
        raise ForbiddenError(f"with the LimitRange's defaults, {name} {problem}", field=field)


def _with_version_defaults(obj: KubeObject) -> KubeObject:
    """What today's API servers fill in on every read, and old ones did not."""
    if isinstance(obj, Namespace) and obj.metadata.labels.get(NAMESPACE_NAME) != obj.name:
        labels = obj.metadata.labels | {NAMESPACE_NAME: obj.name}
        return replace(obj, metadata=replace(obj.metadata, labels=labels))
    if isinstance(obj, Node) and not obj.status.allocatable:
        return replace(obj, status=replace(obj.status, allocatable=obj.status.capacity))
    return obj


def _created(obj: KubeObject, admission: Admission) -> KubeObject:
    if obj.metadata.namespace != obj.namespace:
        obj = replace(obj, metadata=replace(obj.metadata, namespace=obj.namespace))
    if isinstance(obj, Pod):
        return admission.admit(obj)
    obj = as_stored(obj, admission.version)
    match obj:
        case NodePool():
            raise_first_error(validate_node_pool(obj))
        case PersistentVolumeClaim():
            raise_first_error(validate_label_selector(obj.spec.selector, "spec.selector"))
            return admission.admit_pvc(obj)
        case PersistentVolume() if not obj.status.phase and obj.spec.claim_ref is None:
            # The PV controller sets this, not the API server, but every cluster runs one.
            return replace(obj, status=Phase("Available"))
        case LimitRange():
            limits = tuple(map(_with_limit_defaults, obj.spec.limits))
            return replace(obj, spec=LimitRangeSpec(limits))
        case ReplicationController():
            labels = obj.spec.template.metadata.labels
            return replace(
                obj,
                metadata=replace(obj.metadata, labels=obj.metadata.labels or labels),
                spec=replace(obj.spec, selector=obj.spec.selector or labels),
            )
        case Workload() | PodDisruptionBudget():
            raise_first_error(validate_label_selector(obj.spec.selector, "spec.selector"))
    return obj


def _with_limit_defaults(item: LimitRangeItem) -> LimitRangeItem:
    """The item with its defaults: the limit defaults to max, the request to the limit or min."""
    if item.type != "Container":
        return item
    limits = item.max | item.default
    return replace(item, default=limits, default_request=item.min | limits | item.default_request)


def _with_default_resources(spec: PodSpec, item: LimitRangeItem) -> PodSpec:
    def filled(container: Container) -> Container:
        own = container.resources
        resources = Resources(item.default_request | own.requests, item.default | own.limits)
        return replace(container, resources=resources)

    return with_containers(spec, filled)


def _default_storage_class(classes: list[StorageClass]) -> str | None:
    """The name of the default StorageClass. Of several, the newest, then the first by name."""

    def rank(chosen: StorageClass) -> tuple[float, str]:
        created = chosen.metadata.creation_timestamp
        return -(created.timestamp() if created else float("inf")), chosen.name

    marked = [c for c in classes if "true" in map(c.metadata.annotations.get, _IS_DEFAULT_CLASS)]
    return min(marked, key=rank).name if marked else None
