"""The sidecars of a pod that has no running sibling to show them."""

from msgspec.structs import replace

from scheduler_core.controllers import webhooks
from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.model.errors import located
from scheduler_core.model.pod import Container, Pod, PodSpec, Resources
from scheduler_core.model.pod_defaults import with_containers
from scheduler_core.model.pod_spec import all_containers
from scheduler_core.model.quantity import CPU, MEMORY, ResourceList, parse_quantity
from scheduler_core.model.workloads import reference_of, workload_of
from scheduler_core.state.objects import by_namespace, controller_of

_NAMESPACE_LABELS = ("istio-injection", "istio.io/rev")
_INJECT = ("sidecar.istio.io/inject", "linkerd.io/inject")
_PROXY_AMOUNTS = {CPU: "sidecar.istio.io/proxyCPU", MEMORY: "sidecar.istio.io/proxyMemory"}
_MAX_NEIGHBOURS = 200


def injection(pod: Pod) -> bool | None:
    """Whether it asks for a service mesh's sidecar, or declines it. None if it does not say."""
    meta = pod.metadata
    said = (meta.labels.get(key) or meta.annotations.get(key) for key in _INJECT)
    return next((value.lower() not in ("false", "disabled") for value in said if value), None)


def like_neighbours(api: ApiServer, pod: Pod) -> Pod:
    """Adds the sidecars that every workload of its namespace got, of those that ask alike."""
    asks = injection(pod)
    if asks is False or pod.spec.host_network:
        return pod
    found = _injected_by_workload(api, pod.namespace, asks)
    labelled = not api.state.namespace_labels(pod.namespace).keys().isdisjoint(_NAMESPACE_LABELS)
    names = ({c.name for c in all_containers(spec)} for spec in found)
    shared = set.intersection(*names) if len(found) >= (1 if labelled or asks else 2) else set()
    if not shared:
        if asks:
            api.doubt(reference_of(pod), "it asks for a sidecar, and no other pod shows its size")
        return pod
    unshared = PodSpec(tuple(c for c in all_containers(found[0]) if c.name not in shared))
    return replace(pod, spec=webhooks.with_injected(pod.spec, found[0], unshared))


def with_proxy_resources(pod: Pod) -> Pod:
    """Istio sizes its proxy by the pod's annotations, if it has any. Raises InputError."""

    def amounts(suffix: str) -> ResourceList:
        found = {}
        for resource, key in _PROXY_AMOUNTS.items():
            if value := pod.metadata.annotations.get(key + suffix):
                with located(field=f"metadata.annotations.{key}{suffix}"):
                    found[resource] = parse_quantity(value)
        return found

    def sized(container: Container) -> Container:
        return replace(container, resources=own) if container.name == "istio-proxy" else container

    own = Resources(amounts(""), amounts("Limit"))
    return pod if own == Resources() else replace(pod, spec=with_containers(pod.spec, sized))


def _injected_by_workload(api: ApiServer, namespace: str, asks: bool | None) -> list[PodSpec]:
    objects, found = api.before.objects, dict[tuple[str, str], tuple[bool | None, PodSpec]]()
    for number, other in enumerate(objects.index(Pod, by_namespace)[namespace].values()):
        if number > _MAX_NEIGHBOURS:
            break
        owner = controller_of(other, objects)
        if owner and owner.spec.template.spec.containers and not other.spec.host_network:
            bare = webhooks.with_injected(PodSpec(), other.spec, owner.spec.template.spec)
            found[workload_of(other)] = injection(other), bare
    willing = [spec for said, spec in found.values() if said is not False]
    return [spec for said, spec in found.values() if asks and said] or willing
