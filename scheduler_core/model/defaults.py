"""What an API server does to an object that it is given."""

import itertools
from collections.abc import Iterator, Sequence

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

# The API server shortens a generateName to leave room for five more characters in 63.
_PREFIX_LENGTH = 58


def apply_defaults(objects: Sequence[KubeObject]) -> list[KubeObject]:
    """The objects, in order, as an API server holding all of them would return them.

    Raises InputError for one that it would refuse. For a single new pod, see `Admission`.
    """
    return list(each_with_defaults(objects))


def each_with_defaults(objects: Sequence[KubeObject]) -> Iterator[KubeObject]:
    """`apply_defaults`, one at a time, for a caller that must know which object was refused."""
    admission = Admission(objects)
    taken = {obj.name for obj in objects}
    serials = itertools.count(1)
    for obj in objects:
        try:
            if not obj.name:
                obj = _named(obj, taken, serials)
            yield with_version_defaults(obj if obj.metadata.served else _created(obj, admission))
        except InputError as error:
            raise error.within(obj=title_of(obj)) from None


def with_version_defaults(obj: KubeObject) -> KubeObject:
    """What today's API servers fill in on every read, and old ones did not."""
    if isinstance(obj, Namespace) and obj.metadata.labels.get(NAMESPACE_NAME) != obj.name:
        labels = obj.metadata.labels | {NAMESPACE_NAME: obj.name}
        return replace(obj, metadata=replace(obj.metadata, labels=labels))
    if isinstance(obj, Node) and not obj.status.allocatable:
        return replace(obj, status=replace(obj.status, allocatable=obj.status.capacity))
    return obj


def _named(obj: KubeObject, taken: set[str], serials: Iterator[int]) -> KubeObject:
    """Numbers stand in for the API server's random suffix, so that answers repeat."""
    prefix = obj.metadata.generate_name[:_PREFIX_LENGTH]
    if not prefix:
        raise InputError("is required", field="metadata.name")
    name = next(name for serial in serials if (name := f"{prefix}{serial:05}") not in taken)
    return replace(obj, metadata=replace(obj.metadata, name=name))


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
