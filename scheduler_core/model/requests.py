"""The effective resource requests of a pod, as the scheduler counts them."""

from collections.abc import Callable, Hashable
from functools import reduce

from scheduler_core.model.pod import Container, ContainerStatus, Pod, PodSpec, PodStatus
from scheduler_core.model.quantity import CPU, HUGEPAGES_PREFIX, MEMORY, ResourceList, to_amount
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.kubernetes import KubernetesVersion
from scheduler_core.versions.quirks import Quirk

Amounts = dict[str, int]
"""Millicores for CPU, whole units for other resources."""

_Milli = dict[str, int]
_Needs = Callable[[Container], _Milli]

# What NodeResourcesFit's score assumes of a container that requests nothing: 100m and 200Mi.
_SCORE_DEFAULTS: _Milli = {CPU: 100, MEMORY: 200 * 2**20 * 1000}

_EVERY_FIELD = KubernetesVersion("1.36")

_MAX_CACHED = 2_000
_cache: dict[Hashable, tuple[tuple[Amounts, Amounts], object]] = {}


def can_be_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith(HUGEPAGES_PREFIX)


def in_milli(resources: ResourceList) -> _Milli:
    return {resource: quantity.milli for resource, quantity in resources.items()}


def peak_of_containers(spec: PodSpec, needs: _Needs) -> _Milli:
    """The most that a pod's containers need at once, from its first init container on."""
    running: _Milli = {}
    peak: _Milli = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            _add(running, needs(container))
        else:
            _raise_to(peak, _add(dict(running), needs(container)))
    for container in spec.containers:
        _add(running, needs(container))
    return _raise_to(running, peak)


def pod_requests(pod: Pod, version: KubernetesVersion = _EVERY_FIELD) -> tuple[Amounts, Amounts]:
    """What a pod requests, and what NodeResourcesFit's score counts for it once it is placed.

    Without a version, every field that the pod has counts.
    """
    spec, status = pod.spec, pod.status
    if spec.resources or spec.overhead or _awaits_resize(status):
        return _pod_requests(pod, version)
    # Replicas share these parts. The entry keeps them alive, so that their ids are not reused.
    parts = (spec.containers, spec.init_containers, version.features, *_reported(status))
    key = tuple(map(id, parts))
    if (cached := _cache.get(key)) is None:
        if len(_cache) >= _MAX_CACHED:
            _cache.clear()
        cached = _cache[key] = _pod_requests(pod, version), parts
    return cached[0]


def report_the_same_requests(one: PodStatus, other: PodStatus) -> bool:
    """Whether a pod surely holds as much with one status as with the other."""
    return one is other or (
        _reported(one) == _reported(other) and not (_awaits_resize(one) or _awaits_resize(other))
    )


def _reported(status: PodStatus) -> tuple[object, ...]:
    held = status.resources, status.allocated_resources or None
    return status.container_statuses, status.init_container_statuses, *held


def _awaits_resize(status: PodStatus) -> bool:
    for condition in status.conditions:  # noqa: SIM110 (a generator costs five times as much)
        if condition.type == "PodResizePending":
            return True
    return False


def incoming_score_requests(spec: PodSpec) -> Amounts:
    """What NodeResourcesFit's score counts for a pod being placed: never its pod-level requests."""
    return _finish(spec, peak_of_containers(spec, lambda c: _SCORE_DEFAULTS | _asked(c)))


def _pod_requests(pod: Pod, version: KubernetesVersion) -> tuple[Amounts, Amounts]:
    if _is_as_written(pod):
        requests = _finish(pod.spec, peak_of_containers(pod.spec, _asked))
        return requests, requests
    pod_level = _pod_level(pod, version)
    real = _containers_total(pod, version, {}) | pod_level
    requests = _finish(pod.spec, real)
    if version.has(Quirk.SIDECARS_UNSCORED):
        padded = real | _scored_without_sidecars(pod.spec, _needs(pod, version))
    else:
        defaults = {r: n for r, n in _SCORE_DEFAULTS.items() if not (pod_level and r in requests)}
        padded = _containers_total(pod, version, defaults) | pod_level
    return requests, requests if padded == real else _finish(pod.spec, padded)


def _is_as_written(pod: Pod) -> bool:
    """Whether no default, init container, pod-level request or resize bears on what it counts."""
    spec, status = pod.spec, pod.status
    if spec.init_containers or spec.resources or any(_reported(status)) or _awaits_resize(status):
        return False
    wanted = _SCORE_DEFAULTS.keys()
    return bool(spec.containers) and all(
        c.resources.requests.keys() >= wanted for c in spec.containers
    )


def _containers_total(pod: Pod, version: KubernetesVersion, defaults: _Milli) -> _Milli:
    """A pod in the middle of a resize holds the larger of its old and new requests."""

    def total(needs: _Needs) -> _Milli:
        return peak_of_containers(pod.spec, lambda container: defaults | needs(container))

    if not (version.has(Quirk.RESIZE_SUMMED_FIRST) and pod.spec.node_name):
        return total(_needs(pod, version))
    status, refused = pod.status, _is_resize_refused(pod)
    by_name = {each.name: each for each in _statuses(pod)}

    def allocated(container: Container) -> _Milli:
        given = by_name.get(container.name, ContainerStatus()).allocated_resources
        return in_milli(given) or ({} if refused else _asked(container))

    def actual(container: Container) -> _Milli:
        given = by_name.get(container.name, ContainerStatus()).resources
        return in_milli(given.requests if given else {}) or allocated(container)

    whole = status.resources and status.resources.requests and status.allocated_resources
    if whole and version.has(Gate.IN_PLACE_POD_LEVEL_SCALING):
        held = _held(status)
    else:
        held = _raise_to(total(allocated), total(actual))
    return held if refused else _raise_to(held, total(_asked))


def _needs(pod: Pod, version: KubernetesVersion) -> _Needs:
    held = {status.name: _held(status) for status in _statuses(pod) if status.resources}
    if not (held and version.has(Gate.IN_PLACE_POD_VERTICAL_SCALING)):
        return _asked
    for container in pod.spec.init_containers:
        if not container.is_sidecar:
            held.pop(container.name, None)
    refused = _is_resize_refused(pod)

    def needs(container: Container) -> _Milli:
        if refused and container.name in held:
            return held[container.name]
        return _raise_to(_asked(container), held.get(container.name, {}))

    return needs


def _pod_level(pod: Pod, version: KubernetesVersion) -> _Milli:
    if pod.spec.resources is None or not version.has(Gate.POD_LEVEL_RESOURCES):
        return {}
    asked = {r: q.milli for r, q in pod.spec.resources.requests.items() if can_be_pod_level(r)}
    if not (asked and pod.status.resources and version.has(Gate.IN_PLACE_POD_LEVEL_SCALING)):
        return asked
    held = _raise_to(_held(pod.status), {} if _is_resize_refused(pod) else asked)
    names = filter(can_be_pod_level, held) if version.has(Quirk.RESIZE_SUMMED_FIRST) else asked
    return {resource: held.get(resource, 0) for resource in names}


def _scored_without_sidecars(spec: PodSpec, needs: _Needs) -> _Milli:
    """The containers' sum or the largest init step, where only a step counts earlier sidecars."""
    total = reduce(_add, (_SCORE_DEFAULTS | needs(each) for each in spec.containers), _Milli())
    sidecars: _Milli = {}
    for container in spec.init_containers:
        step = _add(sidecars if container.is_sidecar else dict(sidecars), needs(container))
        _raise_to(total, _SCORE_DEFAULTS | step)
    return {resource: total.get(resource, 0) for resource in _SCORE_DEFAULTS}


def _asked(container: Container) -> _Milli:
    return in_milli(container.resources.requests)


def _statuses(pod: Pod) -> tuple[ContainerStatus, ...]:
    return pod.status.container_statuses + pod.status.init_container_statuses


def _held(status: ContainerStatus | PodStatus) -> _Milli:
    """The larger of what the kubelet has set aside and what it has applied."""
    applied = in_milli(status.resources.requests if status.resources else {})
    return _raise_to(applied, in_milli(status.allocated_resources))


def _is_resize_refused(pod: Pod) -> bool:
    resize = pod.condition("PodResizePending")
    return resize is not None and resize.reason == "Infeasible"


def _finish(spec: PodSpec, total: _Milli) -> Amounts:
    if spec.overhead:
        total = _add(dict(total), in_milli(spec.overhead))
    return {resource: to_amount(resource, milli) for resource, milli in total.items()}


def _add(total: _Milli, more: _Milli) -> _Milli:
    for resource, milli in more.items():
        total[resource] = total.get(resource, 0) + milli
    return total


def _raise_to(total: _Milli, floor: _Milli) -> _Milli:
    for resource, milli in floor.items():
        total[resource] = max(total.get(resource, 0), milli)
    return total


def amounts_of(resources: ResourceList) -> Amounts:
    return {name: to_amount(name, quantity.milli) for name, quantity in resources.items()}
