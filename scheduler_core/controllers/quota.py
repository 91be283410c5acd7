"""ResourceQuotas: what an object counts for, and whether admission refuses it."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.kinds import WATCHED
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import all_containers, qos_class
from scheduler_core.model.policy import ResourceQuota, ResourceQuotaStatus, ScopeRequirement
from scheduler_core.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    HUGEPAGES_PREFIX,
    MEMORY,
    PODS,
    Quantity,
    is_bytes,
    parse_quantity,
)
from scheduler_core.model.requests import in_milli, peak_of_containers, pod_requests
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import by_namespace
from scheduler_core.state.pod_info import terms_of

Usage = dict[str, int]
"""In thousandths, by the name that a quota's `hard` gives the resource."""

_ONE = 1000
_COMPUTE = (CPU, MEMORY, EPHEMERAL_STORAGE)
# What a request for all matching devices counts as.
_MAX_DEVICES = 32
_MUST_BE_SET = {
    f"{prefix}{resource}": (side, resource)
    for prefix, side in (("", "requests"), ("requests.", "requests"), ("limits.", "limits"))
    for resource in (CPU, MEMORY)
}


def quotas_for(obj: KubeObject, state: ClusterState) -> list[ResourceQuota]:
    quotas = state.objects.index(ResourceQuota, by_namespace)[obj.namespace]
    return [quotas[key] for key in sorted(quotas) if _in_scope(obj, quotas[key])]


def quota_refusal(obj: KubeObject, state: ClusterState) -> str:
    """The API server's reason for refusing a new object, or empty."""
    quotas = quotas_for(obj, state)
    for quota in quotas if isinstance(obj, Pod) else ():
        assert isinstance(obj, Pod)
        if unset := _unset_resources(obj, quota):
            return f"failed quota: {quota.name}: must specify {unset}"
    for quota in quotas:
        if over := _exceeded(quota, wanted := usage_of(obj), state):
            used, hard = used_of(quota, state), in_milli(quota.spec.hard)
            parts = {"requested": wanted, "used": used, "limited": hard}
            return f"exceeded quota: {quota.name}, " + ", ".join(
                f"{word}: {','.join(f'{r}={quota_quantity(r, part[r])}' for r in over)}"
                for word, part in parts.items()
            )
    return ""


def admits_all(pods: Iterable[Pod], state: ClusterState) -> bool:
    """Whether no quota would refuse any of these new pods."""
    wanted: dict[str, Counter[str]] = {}
    for pod in pods if state.objects.of(ResourceQuota) else ():
        for quota in quotas_for(pod, state):
            if _unset_resources(pod, quota):
                return False
            wanted.setdefault(quota.key, Counter()).update(usage_of(pod))
    quotas = state.objects.of(ResourceQuota)
    return not any(_exceeded(quotas[key], usage, state) for key, usage in wanted.items())


def copies_admitted(pod: Pod, state: ClusterState, most: int) -> int:
    """How many more, up to `most`, its quotas take of a pod that they have admitted."""
    wanted = usage_of(pod)
    for quota in quotas_for(pod, state):
        used, hard = used_of(quota, state), in_milli(quota.spec.hard)
        most = min([most, *((hard[r] - used[r]) // wanted[r] for r in wanted.keys() & hard)])
    return max(most, 0)


def _exceeded(quota: ResourceQuota, wanted: Usage, state: ClusterState) -> list[str]:
    used, hard = used_of(quota, state), in_milli(quota.spec.hard)
    return [r for r in sorted(wanted.keys() & hard) if used[r] + wanted[r] > hard[r]]


def charged(obj: KubeObject, state: ClusterState, sign: int) -> list[ResourceQuota]:
    """Its quotas after the object comes (1) or goes (-1). Call it before the state changes."""
    found = []
    for quota in quotas_for(obj, state):
        wanted = usage_of(obj)
        if not wanted.keys().isdisjoint(quota.spec.hard):
            used = {
                name: Quantity.from_milli(max(milli + sign * wanted.get(name, 0), 0))
                for name, milli in used_of(quota, state).items()
            }
            found.append(replace(quota, status=ResourceQuotaStatus(used)))
    return found


def used_of(quota: ResourceQuota, state: ClusterState) -> Usage:
    """What its status says, which also covers objects that the input lacks, or else a count."""
    reported, total = in_milli(quota.status.used), Counter[str]()
    if not reported.keys() >= quota.spec.hard.keys():
        for kind in (kind for kind in WATCHED if kind.namespaced):
            for obj in state.objects.index(kind, by_namespace)[quota.namespace].values():
                total.update(usage_of(obj) if _in_scope(obj, quota) else {})
    return {name: reported.get(name, total[name]) for name in quota.spec.hard}


def usage_of(obj: KubeObject) -> Usage:
    group = obj.api_version.rpartition("/")[0]
    usage = Counter({f"count/{obj.plural}{f'.{group}' if group else ''}": _ONE})
    if isinstance(obj, Pod):
        usage.update({} if obj.finished else dict(_pod_usage(obj)))
    elif isinstance(obj, PersistentVolumeClaim):
        size = in_milli(obj.spec.resources.requests).get("storage", 0)
        for prefix in ("", f"{obj.class_name}.storageclass.storage.k8s.io/"):
            usage.update({f"{prefix}{obj.plural}": _ONE, f"{prefix}requests.storage": size})
    elif isinstance(obj, ResourceClaim):
        usage.update(_device_usage(obj))
    elif not group:
        usage[obj.plural] = _ONE
    return +usage


def quota_quantity(name: str, milli: int) -> str:
    """An amount of what a quota limits, as a quantity that is exact."""
    units = ("Ti", "Gi", "Mi", "Ki") if milli and is_bytes(name.rpartition(".")[2]) else ()
    for unit in units:
        whole, rest = divmod(milli, parse_quantity(f"1{unit}").milli)
        if not rest:
            return f"{whole}{unit}"
    return str(Quantity.from_milli(milli))


def _pod_usage(pod: Pod) -> Iterator[tuple[str, int]]:
    spec = pod.spec
    yield PODS, _ONE
    for resource, amount in pod_requests(pod)[0].items():
        milli = amount if resource == CPU else amount * _ONE
        yield f"requests.{resource}", milli
        if resource in _COMPUTE or resource.startswith(HUGEPAGES_PREFIX):
            yield resource, milli
    limits = peak_of_containers(spec, lambda container: in_milli(container.resources.limits))
    limits |= in_milli(spec.resources.limits) if spec.resources else {}
    for resource in _COMPUTE:
        if limit := limits.get(resource):
            yield f"limits.{resource}", limit + in_milli(spec.overhead).get(resource, 0)


def _device_usage(claim: ResourceClaim) -> Counter[str]:
    usage = Counter[str]()
    for request in claim.spec.devices.requests:
        most = Counter[str]()
        for option in [request.exactly] if request.exactly else request.first_available:
            count = option.count if option.allocation_mode == "ExactCount" else _MAX_DEVICES
            name = f"{option.device_class_name}.deviceclass.resource.k8s.io/devices"
            most |= Counter({name: count * _ONE})
        usage += most
    return usage


def _unset_resources(pod: Pod, quota: ResourceQuota) -> str:
    """A quota on CPU or memory admits only containers that state theirs."""
    if pod.spec.resources and (pod.spec.resources.requests or pod.spec.resources.limits):
        return ""
    parts = []
    for name in sorted(quota.spec.hard.keys() & _MUST_BE_SET):
        side, resource = _MUST_BE_SET[name]
        containers = all_containers(pod.spec)
        if lacking := sorted(
            c.name for c in containers if resource not in getattr(c.resources, side)
        ):
            parts.append(f"{name} for: {','.join(lacking)}")
    return "; ".join(parts)


def _in_scope(obj: KubeObject, quota: ResourceQuota) -> bool:
    scopes = (
        *map(ScopeRequirement, quota.spec.scopes),
        *quota.spec.scope_selector.match_expressions,
    )
    return all(isinstance(obj, Pod) and _has_scope(obj, scope) for scope in scopes)


def _has_scope(pod: Pod, scope: ScopeRequirement) -> bool:
    name, class_name = scope.scope_name, pod.spec.priority_class_name
    if name == "PriorityClass":
        named = class_name in scope.values if scope.operator.endswith("In") else bool(class_name)
        return named == (scope.operator in ("In", "Exists"))
    if name == "CrossNamespacePodAffinity":
        return any(term.namespaces or term.namespace_selector for term in terms_of(pod))
    ends = "Terminating" if pod.spec.active_deadline_seconds is not None else "NotTerminating"
    return name in (ends, "BestEffort" if qos_class(pod.spec) == "BestEffort" else "NotBestEffort")
