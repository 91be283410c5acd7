"""What the API server's admission plugins add to a new pod or claim from other objects."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from scheduler_core.model.meta import KubeObject, ObjectMeta
from scheduler_core.model.pod import Container, Pod, PodSpec, Resources
from scheduler_core.model.pod_defaults import with_containers, with_own_defaults
from scheduler_core.model.policy import LimitRange, LimitRangeItem, PriorityClass, RuntimeClass
from scheduler_core.model.storage import BETA_CLASS, PersistentVolumeClaim, StorageClass
from scheduler_core.model.validation import Flaws, limit_range_flaws, pod_flaws, refuse

SYSTEM_PRIORITY = 2_000_000_000
"""From here up, priorities are for the pods that a cluster cannot do without."""
SYSTEM_CLASSES = {
    name: PriorityClass(ObjectMeta(name), value)
    for name, value in (
        ("system-cluster-critical", 2_000_000_000),
        ("system-node-critical", 2_000_001_000),
    )
}

_NO_CLASS = PriorityClass(ObjectMeta())
_DEFAULT_CLASS_MARKS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Admission:
    """Admits new objects to a cluster that holds `objects`.

    A class that is named but absent is passed over, since it may only be missing from the dump.
    """

    def __init__(self, objects: Iterable[KubeObject]) -> None:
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
        spec = with_own_defaults(pod.spec, pod.metadata.labels)
        for _, item in self._limits(pod.namespace):
            if item.type == "Container":
                spec = _with_default_resources(spec, item)
        spec = self._with_runtime(self._with_priority(spec))
        refuse(pod_flaws(spec))
        # A pod that has a node may be older than the rules that it breaks.
        if not spec.node_name:
            refuse(self._policy_flaws(spec, pod.namespace))
        return replace(pod, spec=spec)

    def admit_claim(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        """A new claim with the default StorageClass, unless it names one or asks for none."""
        if claim.spec.storage_class_name is not None or BETA_CLASS in claim.metadata.annotations:
            return claim
        return replace(claim, spec=replace(claim.spec, storage_class_name=self._default_storage))

    def _limits(self, namespace: str) -> Iterator[tuple[str, LimitRangeItem]]:
        for limit_range in self._limit_ranges.get(namespace, ()):
            for item in limit_range.spec.limits:
                yield limit_range.name, with_implied_defaults(item)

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

    def _policy_flaws(self, spec: PodSpec, namespace: str) -> Flaws:
        for name, item in self._limits(namespace):
            yield from limit_range_flaws(spec, item, name)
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


def with_implied_defaults(item: LimitRangeItem) -> LimitRangeItem:
    """A maximum is also the default limit, and that, or else a minimum, the default request."""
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
    """Of several defaults the newest wins, and then the first by name."""

    def rank(chosen: StorageClass) -> tuple[float, str]:
        created = chosen.metadata.creation_timestamp
        return -(created.timestamp() if created else float("inf")), chosen.name

    marked = [c for c in classes if "true" in map(c.metadata.annotations.get, _DEFAULT_CLASS_MARKS)]
    return min(marked, key=rank).name if marked else None
