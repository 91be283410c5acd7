"""Scaling workloads, changing their requests, and applying manifests."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec.structs import replace

from scheduler_core.model.admission import Defaults
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import model_of
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod, PodSpec, Resources
from scheduler_core.model.pod_defaults import with_containers
from scheduler_core.model.quantity import HUGEPAGES_PREFIX, MEMORY, is_extended
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import DaemonSet, Job
from scheduler_core.simulate import daemonsets
from scheduler_core.simulate.sandbox import (
    ADMISSION_KINDS,
    Sandbox,
    admission_objects,
    admission_of,
)
from scheduler_core.simulate.scenario import MAX_REPLICAS, Scale, SetRequests
from scheduler_core.simulate.workloads import (
    FoundWorkload,
    Owner,
    current_pod,
    find_workload,
    from_template,
    new_replicas,
    prototype,
    renamed,
    replica,
)
from scheduler_core.state.cluster import on_node

_MIN_LIKELY_BYTES = 100_000
_ALL_AT_ONCE = (
    "A changed workload's pods are all replaced at once. A real rollout also needs room for its "
    "surge, and keeps old pods while new ones cannot start."
)


def scale(sandbox: Sandbox, step: Scale) -> None:
    found = find_workload(sandbox.state, step.workload)
    if found.kind in ("DaemonSet", "Pod"):
        raise InputError(f"{found} has no replicas to scale")
    if found.owner:
        field = "parallelism" if isinstance(found.owner, Job) else "replicas"
        sandbox.put(replace(found.owner, spec=replace(found.owner.spec, **{field: step.replicas})))
    _resize(sandbox, found, step.replicas)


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
    current = current_pod(sandbox.state, found) if found.pods else None
    if found.owner:
        spec = found.owner.spec
        names = [c.name for c in spec.template.spec.containers + spec.template.spec.init_containers]
        # A sidecar that a webhook adds is in the pods alone, and may come first there.
        step = replace(step, container=step.container or next(iter(names), ""))
        if not found.pods or step.container in names:
            template = replace(
                spec.template, spec=_with_requests(sandbox, spec.template.spec, step)
            )
            sandbox.put(replace(found.owner, spec=replace(spec, template=template)))
    if current is None:
        return
    changed = replace(current, spec=_with_requests(sandbox, current.spec, step))
    if (refusal := _admission_error(sandbox, changed)) and not _admission_error(sandbox, current):
        name = next((n for n in step.requests if refusal.field.endswith(f".{n}")), "")
        raise InputError(refusal.problem, field=f"requests.{name}" if name else "requests")
    for pod in found.pods:
        # A rollout that is under way ends with one template, too.
        if found.kind == "Deployment":
            sandbox.recreate(pod, changed=renamed(changed, pod.name))
        else:
            sandbox.recreate(
                pod, changed=replace(pod, spec=_with_requests(sandbox, pod.spec, step))
            )
    if len(found.pods) > 1:
        sandbox.note(_ALL_AT_ONCE)


def apply(sandbox: Sandbox, manifests: Sequence[dict[str, Any]]) -> None:
    """Applies classes first and workloads last, so that each finds what it refers to."""
    known, skipped = [], set()
    for manifest in flattened(manifests):
        kind = str(manifest.get("kind") or "")
        if kind and model_of(str(manifest.get("apiVersion") or ""), kind) is None:
            skipped.add(kind)
        else:
            known.append((decode_object(manifest), manifest))
    if not (known or skipped):
        raise InputError("holds no manifests")
    if skipped:
        sandbox.note(f"Skipped, as they make no pods at once: {listed(sorted(skipped), 10)}.")
    objects = sandbox.state.objects
    defaults = Defaults([*admission_objects(sandbox.state), *(obj for obj, _ in known)])
    for obj, manifest in sorted(known, key=lambda pair: _apply_order(pair[0])):
        made = defaults.apply(obj)
        while not obj.name and (objects.get(type(obj), made.key) or made.key in sandbox.removed):
            made = defaults.apply(obj)
        spec = manifest.get("spec")
        _apply_one(sandbox, made, isinstance(spec, dict) and spec.get("replicas") is not None)


def flattened(manifests: Sequence[object]) -> list[dict[str, Any]]:
    """The manifests, with each List replaced by its items. Raises InputError."""
    found = []
    for manifest in manifests:
        items = manifest.get("items") if isinstance(manifest, dict) else None
        for item in items if isinstance(items, list) else [manifest]:
            if not isinstance(item, dict):
                raise InputError("each manifest must be a mapping, with apiVersion and kind")
            found.append(item)
    return found


def _apply_order(obj: KubeObject) -> tuple[bool, bool]:
    makes_pods = isinstance(obj, Pod | Owner)
    return makes_pods, not isinstance(obj, ADMISSION_KINDS)


def _apply_one(sandbox: Sandbox, obj: KubeObject, sets_replicas: bool) -> None:
    old = sandbox.state.objects.get(type(obj), obj.key)
    if isinstance(obj, Pod):
        if isinstance(old, Pod):
            sandbox.remove(old)
        sandbox.count_new_pods(1)
        fresh = Pod(replace(obj.metadata, deletion_timestamp=None), obj.spec)
        sandbox.create(obj if obj.is_static else sandbox.with_node_name(fresh, obj.spec.node_name))
    elif isinstance(obj, PersistentVolumeClaim | PersistentVolume | ResourceClaim):
        # One that exists cannot be changed much, and above all it stays bound.
        if old is None:
            sandbox.add_claim(obj)
    elif isinstance(obj, Node):
        node = replace(obj, status=old.status) if isinstance(old, Node) else obj
        sandbox.put(node)
        daemonsets.reconcile(sandbox, [node])
    elif isinstance(obj, Owner) and not _is_owned_by_deployment(obj):
        assert isinstance(old, Owner | None)
        _roll_out(sandbox, obj, old, sets_replicas)
    else:
        sandbox.put(obj)


def _is_owned_by_deployment(owner: Owner) -> bool:
    above = owner.metadata.controller
    return above is not None and above.kind == "Deployment"


def _roll_out(sandbox: Sandbox, owner: Owner, old: Owner | None, sets_replicas: bool) -> None:
    if isinstance(old, Job) and isinstance(owner, Job) and _job_view(old) == _job_view(owner):
        return
    if old and not sets_replicas:
        owner = replace(owner, spec=replace(owner.spec, replicas=old.spec.replicas))
    sandbox.put(owner)
    found = find_workload(sandbox.state, f"{owner.namespace}/{owner.kind}/{owner.name}")
    replicas = owner.spec.replicas if sets_replicas or old else len(found.pods) or 1
    if isinstance(owner, Job):
        completions, replicas = owner.spec.completions, owner.spec.parallelism
        replicas = replicas if completions is None else min(replicas, completions)
    if replicas > MAX_REPLICAS:
        raise InputError(f"{found} asks for more than {MAX_REPLICAS:,} pods")
    changed = bool(found.pods) and (old is None or old.spec.template != owner.spec.template)
    if changed:
        sandbox.note(_ALL_AT_ONCE)
    if isinstance(owner, DaemonSet):
        for pod in found.pods if changed else ():
            sandbox.remove(pod)
        daemonsets.roll_out(sandbox, owner, from_template(sandbox, owner))
    elif changed:
        model = from_template(sandbox, owner)
        for pod in found.pods:
            sandbox.recreate(pod, changed=replica(sandbox, found, model, pod.name))
        _resize(sandbox, find_workload(sandbox.state, found.reference), replicas, model)
    else:
        _resize(sandbox, found, replicas)


def _job_view(job: Job) -> object:
    """What to compare: an unchanged Job does not run again, but the API server adds labels."""
    return job.spec.template.spec, job.spec.parallelism


def _resize(
    sandbox: Sandbox, found: FoundWorkload, replicas: int, model: Pod | None = None
) -> None:
    if (more := replicas - len(found.pods)) > 0:
        sandbox.count_new_pods(more)
        list(islice(new_replicas(sandbox, found, model or prototype(sandbox, found)), more))
    elif more < 0:
        for pod in _deletion_order(found)[:-more]:
            sandbox.remove(pod)
        sandbox.note(f"Scaling down deletes {counted(-more, 'pod')} of {found}.")


def _deletion_order(found: FoundWorkload) -> list[Pod]:
    if found.kind == "StatefulSet":
        return sorted(found.pods, key=lambda pod: (len(pod.name), pod.name), reverse=True)
    per_node = Counter(pod.spec.node_name for pod in found.pods)

    def keep_rank(pod: Pod) -> tuple[bool, bool, bool, int]:
        ready = pod.condition("Ready")
        return (
            bool(pod.spec.node_name),
            pod.status.phase != "Pending",
            ready is None or ready.status == "True",
            -per_node[pod.spec.node_name],
        )

    youngest_first = found.pods[::-1]
    return sorted(youngest_first, key=keep_rank)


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
