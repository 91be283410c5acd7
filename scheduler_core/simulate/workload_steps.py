"""Scaling workloads, changing their requests, and applying manifests."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace as with_fields
from itertools import islice
from typing import Any

from msgspec.structs import replace

from scheduler_core.model.decoding import decode_object
from scheduler_core.model.defaults import Defaults
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod, PodSpec, Resources
from scheduler_core.model.text import listed
from scheduler_core.model.versions import model_of
from scheduler_core.model.workloads import DaemonSet, Job, ReplicationController, Workload
from scheduler_core.simulate import daemons
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import MOST_REPLICAS, Scale, SetRequests
from scheduler_core.simulate.workloads import (
    Found,
    Owner,
    find_workload,
    from_template,
    new_replicas,
    prototype,
)

_ALL_AT_ONCE = (
    "A changed workload's pods are all replaced at once. A real rollout also needs room for its "
    "surge, and keeps old pods while new ones cannot start."
)


def scale(sandbox: Sandbox, step: Scale) -> None:
    found = find_workload(sandbox.state, step.workload)
    if found.kind in ("DaemonSet", "Pod"):
        raise InputError(f"{found} has no replicas to scale")
    _resize(sandbox, found, step.replicas)


def set_requests(sandbox: Sandbox, step: SetRequests) -> None:
    found = find_workload(sandbox.state, step.workload)
    if found.owner:
        spec = found.owner.spec
        names = [c.name for c in spec.template.spec.init_containers + spec.template.spec.containers]
        # A sidecar that a webhook adds is in the pods alone.
        if not found.pods or step.container in ("", *names):
            template = replace(spec.template, spec=_requesting(spec.template.spec, step))
            sandbox.put(replace(found.owner, spec=replace(spec, template=template)))
    if any(pod.is_static for pod in found.pods):
        raise InputError(f"{found} is a static pod, which only its node's kubelet can change")
    for pod in found.pods:
        sandbox.recreate(pod, changed=replace(pod, spec=_requesting(pod.spec, step)))
    if len(found.pods) > 1:
        sandbox.note(_ALL_AT_ONCE)


def apply(sandbox: Sandbox, manifests: Sequence[dict[str, Any]]) -> None:
    """Workloads and pods go last, so that they find the classes and claims beside them."""
    known, skipped = [], set()
    for manifest in _flattened(manifests):
        kind = str(manifest.get("kind") or "")
        if kind and model_of(str(manifest.get("apiVersion") or ""), kind) is None:
            skipped.add(kind)
        else:
            known.append((decode_object(manifest), manifest))
    if skipped:
        sandbox.note(f"Skipped, as they make no pods at once: {listed(sorted(skipped), 10)}.")
    others = [obj for obj in sandbox.state.objects.all() if not isinstance(obj, Pod)]
    defaults = Defaults([*others, *(obj for obj, _ in known)])
    for obj, manifest in sorted(known, key=lambda pair: _makes_pods(pair[0])):
        spec = manifest.get("spec")
        _apply_one(sandbox, defaults.apply(obj), isinstance(spec, dict) and "replicas" in spec)


def _flattened(manifests: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    lists = [m["items"] if isinstance(m.get("items"), list) else [m] for m in manifests]
    return [item for items in lists for item in items if isinstance(item, dict)]


def _makes_pods(obj: KubeObject) -> bool:
    return isinstance(obj, Pod | Workload | ReplicationController)


def _apply_one(sandbox: Sandbox, obj: KubeObject, sets_replicas: bool) -> None:
    old = sandbox.state.objects.get(type(obj), obj.key)
    if isinstance(obj, Pod):
        if isinstance(old, Pod):
            sandbox.remove(old)
        sandbox.create(obj)
        return
    sandbox.put(obj)
    if isinstance(obj, Node):
        daemons.reconcile(sandbox, [obj])
    elif isinstance(obj, Workload | ReplicationController):
        assert isinstance(old, Workload | ReplicationController | None)
        _roll_out(sandbox, obj, old, sets_replicas)


def _roll_out(sandbox: Sandbox, owner: Owner, old: Owner | None, sets_replicas: bool) -> None:
    found = find_workload(sandbox.state, f"{owner.namespace}/{owner.kind}/{owner.name}")
    replicas = owner.spec.replicas if sets_replicas or old is None else old.spec.replicas
    if isinstance(owner, Job):
        completions = owner.spec.completions
        replicas = min(
            owner.spec.parallelism, MOST_REPLICAS if completions is None else completions
        )
    if replicas > MOST_REPLICAS:
        raise InputError(f"{found} asks for more than {MOST_REPLICAS:,} pods")
    if found.pods and (old is None or old.spec.template != owner.spec.template):
        for pod in found.pods:
            sandbox.remove(pod)
        found = with_fields(found, pods=[])
        sandbox.note(_ALL_AT_ONCE)
    if isinstance(owner, DaemonSet):
        daemons.roll_out(sandbox, owner, from_template(sandbox, owner))
    else:
        _resize(sandbox, found, replicas)


def _resize(sandbox: Sandbox, found: Found, replicas: int) -> None:
    if (more := replicas - len(found.pods)) > 0:
        list(islice(new_replicas(sandbox, found, prototype(sandbox, found)), more))
    for pod in _first_to_go(found)[: max(0, -more)]:
        sandbox.remove(pod)


def _first_to_go(found: Found) -> list[Pod]:
    if found.kind == "StatefulSet":
        return sorted(found.pods, key=lambda pod: (len(pod.name), pod.name), reverse=True)
    crowd = Counter(pod.spec.node_name for pod in found.pods)

    def worth(pod: Pod) -> tuple[bool, bool, bool, int]:
        ready = pod.condition("Ready")
        return (
            bool(pod.spec.node_name),
            pod.status.phase != "Pending",
            ready is None or ready.status == "True",
            -crowd[pod.spec.node_name],
        )

    return sorted(found.pods[::-1], key=worth)


def _requesting(spec: PodSpec, step: SetRequests) -> PodSpec:
    containers = spec.containers + spec.init_containers
    target = next((c for c in containers if step.container in ("", c.name)), None)
    if target is None:
        names = listed((container.name for container in containers), joint="or")
        raise InputError(f"must be {names}", field="container")
    changed = replace(
        target,
        resources=Resources(target.resources.requests | step.requests, target.resources.limits),
    )
    return replace(
        spec,
        containers=tuple(changed if c is target else c for c in spec.containers),
        init_containers=tuple(changed if c is target else c for c in spec.init_containers),
    )
