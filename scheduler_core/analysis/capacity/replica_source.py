"""The workload whose replicas are counted: one of the cluster's, or one from manifests."""

import dataclasses

from scheduler_core.controllers.api_server import admission_objects
from scheduler_core.controllers.argo_rollout import RolloutController
from scheduler_core.controllers.workload import WorkloadController, reference_to
from scheduler_core.model.admission import Defaults
from scheduler_core.model.decoding import title_of
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import KubeObject, Manifest, ObjectMeta
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import (
    CronJob,
    HorizontalPodAutoscaler,
    Job,
    Owner,
    PodTemplate,
    Rollout,
    WorkloadKey,
    workload_key,
)
from scheduler_core.simulate.apply import apply
from scheduler_core.simulate.manifests import (
    Applied,
    applied_model,
    flattened,
    read_manifest,
)
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.workloads import FoundWorkload, find_workload
from scheduler_core.state.cluster import on_node
from scheduler_core.state.objects import owner_of


def existing_workload(sandbox: Sandbox, reference: str) -> tuple[FoundWorkload, WorkloadController]:
    *first, name = reference.split("/")
    state = sandbox.state
    try:
        found = find_workload(state, reference)
    except InputError:
        pod = sandbox.before.objects.get(Pod, name, first[0] if first else "default")
        if pod is None or "/".join(first[1:]).lower() not in ("", "pod"):
            raise
        owning = find_workload(state, str(workload_key(pod)))
        return dataclasses.replace(owning, pods=[pod]), _copying(sandbox, pod)
    if found.owner is None and not found.pods:
        raise InputError(f"{found} has no running pod to copy, and the input lacks its template")
    return found, sandbox.controllers.detached(found.key)


def _copying(sandbox: Sandbox, pod: Pod) -> WorkloadController:
    controller = sandbox.controllers.detached(workload_key(pod))
    controller.take_after(pod)
    return controller


def workload_from(
    sandbox: Sandbox, manifests: tuple[Manifest, ...]
) -> tuple[FoundWorkload, WorkloadController]:
    """Pods that the cluster has under the same name stay: these come on top."""
    written, others = split_manifests(manifests)
    if others:
        apply(sandbox, others)
    obj = Defaults(admission_objects(sandbox.state), sandbox.state.version).apply(written)
    if isinstance(obj, Pod):
        # A pod that kubectl printed has a node, which says nothing of its copies.
        found = FoundWorkload(obj.namespace, "Pod", obj.name, None, [on_node(obj, "")])
        return found, _copying(sandbox, found.pods[0])
    found = FoundWorkload(obj.namespace, obj.kind, obj.name, None, [])
    if isinstance(obj, CronJob):
        meta = ObjectMeta(
            f"{obj.name}-run", namespace=obj.namespace, owner_references=reference_to(obj)
        )
        obj = Job(meta, obj.spec.job_template.spec)
    controller = sandbox.controllers.detached(WorkloadKey(obj.namespace, obj.kind, obj.name))
    if isinstance(obj, Rollout):
        assert isinstance(controller, RolloutController)
        controller.update_from(obj, _template_of(obj, sandbox))
    else:
        assert isinstance(obj, Owner)
        controller.update(obj)
    return found, controller


def _template_of(rollout: Rollout, sandbox: Sandbox) -> PodTemplate:
    if not (reference := rollout.spec.workload_ref):
        return rollout.spec.template
    key = WorkloadKey(rollout.namespace, reference.kind, reference.name)
    if (source := owner_of(sandbox.state.objects, key)) is None:
        problem = f"the input lacks {key}"
        raise InputError(problem, obj=title_of(rollout), field="spec.workloadRef")
    return source.spec.template


def split_manifests(manifests: tuple[Manifest, ...]) -> tuple[KubeObject, list[Manifest]]:
    """The one object that makes pods, and the rest. An HPA is dropped, as `replicas` is."""
    makers: list[Manifest] = []
    others: list[Manifest] = []
    for item in flattened(manifests):
        model = applied_model(item)
        if model and issubclass(model, Pod | Owner | Rollout | CronJob):
            makers.append(item)
        elif model is not HorizontalPodAutoscaler:
            others.append(item)
    if len(makers) != 1:
        kinds = "Pod, Deployment, StatefulSet, ReplicaSet, Job, CronJob or Argo Rollout"
        raise InputError(f"must hold one {kinds}, not {len(makers)}")
    maker = read_manifest(makers[0])
    assert isinstance(maker, Applied)
    return maker.obj, others
