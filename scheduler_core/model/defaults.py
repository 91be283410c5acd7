"""What an API server does to an object that it is given."""

import itertools
from collections.abc import Sequence
from typing import TypeVar, cast

from msgspec.structs import replace

from scheduler_core.model.admission import Admission, with_implied_defaults
from scheduler_core.model.decoding import title_of
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import (
    NAMESPACE_NAME,
    LimitRange,
    LimitRangeSpec,
    Namespace,
    PodDisruptionBudget,
)
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim, Phase
from scheduler_core.model.validation import refuse, selector_flaws
from scheduler_core.model.workloads import ReplicationController, Workload

K = TypeVar("K", bound=KubeObject)

# The API server shortens a generateName to leave room for five more characters in 63.
_PREFIX_LENGTH = 58


class Defaults:
    """Stands in for the API server of a cluster that holds `objects`."""

    def __init__(self, objects: Sequence[KubeObject]) -> None:
        self._admission = Admission(objects)
        self._names = {obj.name for obj in objects}
        self._serials = itertools.count(1)

    def apply(self, obj: K) -> K:
        """An object, new or not, as it would be stored. Raises InputError if it would not be."""
        try:
            named = obj if obj.name else self._named(obj)
            made = named if obj.metadata.served else _created(named, self._admission)
        except InputError as error:
            raise error.within(obj=title_of(obj)) from None
        return cast(K, _with_version_defaults(made))

    def _named(self, obj: K) -> K:
        """Numbers stand in for the API server's random suffix, so that answers repeat."""
        prefix = obj.metadata.generate_name[:_PREFIX_LENGTH]
        if not prefix:
            raise InputError("is required", field="metadata.name")
        names = (f"{prefix}{serial:05}" for serial in self._serials)
        name = next(name for name in names if name not in self._names)
        return replace(obj, metadata=replace(obj.metadata, name=name))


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
    match obj:
        case Pod():
            return admission.admit(obj)
        case PersistentVolumeClaim():
            refuse(selector_flaws(obj.spec.selector, "spec.selector"))
            return admission.admit_claim(obj)
        case PersistentVolume() if not obj.status.phase and obj.spec.claim_ref is None:
            # The volume controller's doing, but no cluster runs without it.
            return replace(obj, status=Phase("Available"))
        case LimitRange():
            limits = tuple(map(with_implied_defaults, obj.spec.limits))
            return replace(obj, spec=LimitRangeSpec(limits))
        case ReplicationController():
            labels = obj.spec.template.metadata.labels
            return replace(
                obj,
                metadata=replace(obj.metadata, labels=obj.metadata.labels or labels),
                spec=replace(obj.spec, selector=obj.spec.selector or labels),
            )
        case Workload() | PodDisruptionBudget():
            refuse(selector_flaws(obj.spec.selector, "spec.selector"))
    return obj
