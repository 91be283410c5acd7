"""Scaling a workload, and changing its requests."""

from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from scheduler_core.controllers.api_server import admission_of
from scheduler_core.controllers.hpa import autoscaled, doubt_unread_hpas, hpa_of
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Container, Pod, PodSpec, Resources
from scheduler_core.model.pod_defaults import with_containers
from scheduler_core.model.pod_spec import all_containers
from scheduler_core.model.quantity import HUGEPAGES_PREFIX, MEMORY, is_extended
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import Job, Owner, Workload, WorkloadKey, is_built_in
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import MAX_REPLICAS, Scale, SetRequests
from scheduler_core.simulate.workloads import find_workload
from scheduler_core.state.cluster import on_node

_MIN_LIKELY_BYTES = 100_000
# Against the time that the simulated pods take to start: much later, meanwhile, or at once.
_HPA_DELAYS_MILLISECONDS = (500, 30, 1)
_ROLLING_KINDS = ("Deployment", "Rollout", "StatefulSet", "DaemonSet")


def scale(sandbox: Sandbox, step: Scale) -> None:
    found = find_workload(sandbox.state, step.workload)
    if found.kind in ("DaemonSet", "Pod"):
        raise InputError(f"{found} has no replicas to scale")
    scale_to(sandbox, found.key, step.replicas)


def scale_to(sandbox: Sandbox, key: WorkloadKey, replicas: int) -> None:
    controller = sandbox.watch(key).controller
    owner, had = controller.known_owner(), controller.size
    if isinstance(owner, Job):
        owner = replace(owner, spec=replace(owner.spec, parallelism=replicas))
    else:
        owner = replace(owner, spec=replace(owner.spec, replicas=replicas))
        expect_replicas(sandbox, controller, replicas)
    controller.update(owner, revised=False)
    sandbox.caught_up()
    if had > controller.wanted:
        sandbox.note(
            f"Scaling down deletes {counted(had - controller.wanted, 'pod')} of {key.title}."
        )


def expect_replicas(sandbox: Sandbox, controller: WorkloadController, replicas: int) -> None:
    """Call it before the workload is given that many. Raises InputError."""
    if replicas > MAX_REPLICAS:
        raise InputError(f"{controller.key.title} asks for more than {MAX_REPLICAS:,} pods")
    if 0 < replicas < controller.size:
        doubt_unread_hpas(sandbox, controller.key)
    if hpa_of(sandbox.state, controller.key):
        # An HPA looks every 15 seconds, so the workload's own controller acts first.
        delay = timedelta(milliseconds=sandbox.in_any_order(list(_HPA_DELAYS_MILLISECONDS))[0])
        sandbox.at(sandbox.now + delay, partial(autoscale, sandbox, controller))


def autoscale(sandbox: Sandbox, controller: WorkloadController) -> None:
    wanted = controller.known_owner().spec.replicas
    if (bounded := autoscaled(sandbox, controller.key, wanted)) != wanted:
        scale_to(sandbox, controller.key, bounded)


def set_requests(sandbox: Sandbox, step: SetRequests) -> None:
    if not step.requests:
        raise InputError("names no resource", field="requests")
    found = find_workload(sandbox.state, step.workload)
    if any(pod.is_static for pod in found.pods):
        raise InputError(f"{found} is a static pod, which only its node's kubelet can change")
    if (memory := step.requests.get(MEMORY)) and 0 < memory.milli < _MIN_LIKELY_BYTES * 1000:
        sandbox.note(
            f"A memory request of {memory} is {memory.milli / 1000:g} bytes. Did you mean Mi?"
        )
    if found.owner:
        # A sidecar that a webhook adds is in the pods alone, and may come first there.
        names = (container.name for container in all_containers(found.owner.spec.template.spec))
        step = replace(step, container=step.container or next(names, ""))
    if found.pods:
        _check_admission(sandbox, found.pods[-1], step)
    rolls = found.kind in _ROLLING_KINDS and all(map(is_built_in, found.pods))
    if rolls or found.owner:
        rolls = _change_template(sandbox, found.key, found.pods, step) and rolls
    for pod in () if rolls else found.pods:
        sandbox.recreate(pod, _with_requests(sandbox, pod.spec, step))


def _change_template(
    sandbox: Sandbox, key: WorkloadKey, pods: list[Pod], step: SetRequests
) -> bool:
    """Returns whether the controller will replace the pods by itself."""
    controller = sandbox.watch(key).controller
    owner = controller.known_owner()
    template = owner.spec.template
    spec = template.spec
    if pods and step.container not in ("", *(each.name for each in all_containers(spec))):
        running = pods[-1].spec
        spec = replace(
            spec,
            containers=spec.containers + _named(running.containers, step),
            init_containers=_named(running.init_containers, step) + spec.init_containers,
        )
    spec = _with_requests(sandbox, spec, step)
    if key.kind in _ROLLING_KINDS and _lacks_strategy(controller, owner):
        sandbox.doubt(str(key), "the input lacks its update strategy, so the default was tried")
    revised = spec != template.spec
    if revised:
        owner = replace(
            owner, spec=replace(owner.spec, template=replace(template, spec=spec, digest=""))
        )
    if not owner.metadata.served and pods and not isinstance(owner, Job):
        owner = replace(owner, spec=replace(owner.spec, replicas=len(pods)))
    controller.literal = True
    controller.update(owner, revised=revised)
    return not (isinstance(owner, Workload) and owner.spec.update_strategy.type == "OnDelete")


def _lacks_strategy(controller: WorkloadController, owner: Owner) -> bool:
    """An API server always fills the type in, so a served object without one has lost it."""
    assert isinstance(owner, Workload)
    stated = owner.spec.strategy.type or owner.spec.update_strategy.type
    return controller.is_inferred or (
        owner.metadata.served and not stated and not controller.changed
    )


def _named(containers: tuple[Container, ...], step: SetRequests) -> tuple[Container, ...]:
    return tuple(container for container in containers if container.name == step.container)


def _check_admission(sandbox: Sandbox, pod: Pod, step: SetRequests) -> None:
    changed = replace(pod, spec=_with_requests(sandbox, pod.spec, step))
    if (refusal := _admission_error(sandbox, changed)) and not _admission_error(sandbox, pod):
        name = next((n for n in step.requests if refusal.field.endswith(f".{n}")), "")
        raise InputError(refusal.problem, field=f"requests.{name}" if name else "requests")


def _admission_error(sandbox: Sandbox, pod: Pod) -> InputError | None:
    try:
        admission_of(sandbox.state).admit(on_node(pod, ""))
    except InputError as error:
        return error
    return None


def _with_requests(sandbox: Sandbox, spec: PodSpec, step: SetRequests) -> PodSpec:
    containers = spec.containers + spec.init_containers
    target = next((c for c in containers if step.container in ("", c.name)), None)
    if target is None:
        names = listed((container.name for container in containers), joint="or")
        raise InputError(f"must be {names}", field="container")
    if spec.resources and spec.resources.requests.keys() & step.requests.keys():
        sandbox.note("A pod's own requests, in spec.resources, count instead of its containers'.")
    old = target.resources
    limits = dict(old.limits)
    for name, request in step.requests.items():
        if is_extended(name) or name.startswith(HUGEPAGES_PREFIX):
            limits[name] = request
        elif name in limits and request.milli > limits[name].milli:
            limits[name] = request
            sandbox.note(f"The {name} limit of {step.workload} is raised to its new request.")
    changed = replace(target, resources=Resources(old.requests | step.requests, limits))
    return with_containers(spec, lambda container: changed if container is target else container)
