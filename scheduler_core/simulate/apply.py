"""The apply step: `kubectl apply` of each kind of object."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduler_core.controllers import new_pods
from scheduler_core.controllers.api_server import admission_objects, admission_of
from scheduler_core.controllers.argo_rollout import RolloutController
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.controllers.deployment import DeploymentController
from scheduler_core.controllers.hpa import autoscaled, target_of
from scheduler_core.controllers.job import JobController
from scheduler_core.controllers.refusals import exceeded_quota
from scheduler_core.controllers.workload import by_controller, reference_to
from scheduler_core.model.admission import Defaults
from scheduler_core.model.decoding import title_of
from scheduler_core.model.devices import DeviceTaintRule, ResourceClaim, ResourceSlice
from scheduler_core.model.errors import ForbiddenError, InputError, located
from scheduler_core.model.gated_fields import (
    as_stored,
    dropped_gates,
    dropped_warning,
    unserved_kind,
)
from scheduler_core.model.meta import KubeObject, Manifest, ObjectMeta
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import LimitRange, Namespace, ResourceQuota, ResourceQuotaStatus
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.model.template_digest import same_template
from scheduler_core.model.text import listed
from scheduler_core.model.validation import raise_first_error
from scheduler_core.model.workload_validation import (
    validate_pvc_update,
    validate_workload,
    validate_workload_update,
)
from scheduler_core.model.workloads import (
    CronJob,
    DaemonSet,
    Deployment,
    HorizontalPodAutoscaler,
    Job,
    JobStatus,
    Owner,
    Rollout,
    StatefulSet,
    WorkloadKey,
)
from scheduler_core.simulate import daemonsets
from scheduler_core.simulate.apply_autoscalers import AutoscalerObject, apply_autoscaler_object
from scheduler_core.simulate.apply_order import in_order, runs_once
from scheduler_core.simulate.device_taints import apply_device_taints
from scheduler_core.simulate.doubts import doubt_foreign, doubt_referring_rollouts
from scheduler_core.simulate.manifests import Applied, Foreign, flattened, read_manifest
from scheduler_core.simulate.sandbox import Sandbox, WatchedRollout
from scheduler_core.simulate.scenario import MAX_REPLICAS
from scheduler_core.simulate.workload_steps import autoscale, expect_replicas, scale_to
from scheduler_core.state.objects import by_namespace, owner_of

RUN_SUFFIX = "-run"
"""Of the Job that stands for one run of a CronJob."""


def apply(sandbox: Sandbox, manifests: Sequence[Manifest]) -> None:
    """Applies classes first and workloads last, so that each finds what it refers to."""
    found = [read_manifest(manifest) for manifest in flattened(manifests)]
    if not found:
        raise InputError("holds no manifests")
    foreign = [each for each in found if isinstance(each, Foreign) and each.phase != "never"]
    doubt_foreign(sandbox, foreign)
    known = in_order(sandbox, [each for each in found if isinstance(each, Applied)])
    objects = [*admission_objects(sandbox.state), *(each.obj for each in known)]
    defaults = Defaults(objects, sandbox.state.version)
    for each in known:
        if runs_once(each):
            sandbox.run()
        obj = _apply_one(sandbox, each, defaults)
        if each.phase == "before" and runs_once(each) and not _has_ended(sandbox, obj):
            sandbox.note(f"The hook {obj.name} never ends, so nothing after it is applied.")
            return
    _note_new_namespaces(sandbox, [each.obj for each in known])
    for each in known:
        if isinstance(each.obj, Deployment) and not each.obj.spec.replicas:
            doubt_referring_rollouts(sandbox, each.obj)


def _has_ended(sandbox: Sandbox, hook: KubeObject) -> bool:
    if isinstance(hook, Pod):
        return bool((pod := sandbox.state.objects.get(Pod, hook.key)) and pod.finished)
    return sandbox.rollouts[_key(hook)].ended


def _note_new_namespaces(sandbox: Sandbox, applied: list[KubeObject]) -> None:
    """No doubt: Helm and Argo CD can create one, and otherwise nothing is applied at all."""
    known = sandbox.state.objects.of(Namespace)
    named = {obj.namespace for obj in applied if obj.namespaced}
    if "kube-system" in known and (new := sorted(named - known.keys())):
        sandbox.note(f"The namespace {listed(new)} does not exist, and is taken to be created.")


def _apply_one(sandbox: Sandbox, applied: Applied, defaults: Defaults) -> KubeObject:
    """Returns the object with its name."""
    objects, written = sandbox.state.objects, applied.obj
    while not applied.obj.name:
        named = defaults.named(written)
        if not (objects.get(type(named), named.key) or named.key in sandbox.removed):
            applied = applied._replace(obj=named)
    obj, version = applied.obj, sandbox.state.version
    if why := unserved_kind(obj, version):
        sandbox.rejected[str(_key(obj)).removeprefix("/")] = why
        return obj
    for gate in dropped_gates(obj, version):
        sandbox.note(dropped_warning(title_of(obj), gate, version))
    # Even one that was copied from a cluster, which is spared the rest of admission.
    with located(obj=title_of(obj)):
        obj = as_stored(obj, version)
    if isinstance(obj, Pod):
        _apply_pod(sandbox, obj, defaults, once=runs_once(applied))
        return obj
    obj = defaults.apply(obj)
    old = objects.get(type(obj), obj.key)
    if isinstance(obj, CronJob):
        _run_cron_job(sandbox, obj)
    elif isinstance(obj, Job):
        _apply_job(sandbox, obj, _key(obj), once=runs_once(applied))
    elif isinstance(obj, Rollout):
        _apply_rollout(sandbox, obj, applied.sets_replicas)
    elif isinstance(obj, Owner) and not _is_owned_by_deployment(obj):
        _apply_workload(sandbox, obj, applied.sets_replicas)
    elif isinstance(obj, PersistentVolumeClaim | PersistentVolume | ResourceClaim):
        _apply_claim(sandbox, obj, applied.obj, old)
    elif isinstance(obj, ResourceSlice | DeviceTaintRule):
        apply_device_taints(sandbox, obj)
    elif isinstance(obj, AutoscalerObject):
        apply_autoscaler_object(sandbox, obj, old)
    elif isinstance(obj, Node):
        node = replace(obj, status=old.status) if isinstance(old, Node) else obj
        sandbox.put(node)
        daemonsets.reconcile(sandbox, [node])
    else:
        _apply_policy(sandbox, obj, old)
    return obj


def _key(obj: KubeObject) -> WorkloadKey:
    return WorkloadKey(obj.namespace, obj.kind, obj.name)


def _is_owned_by_deployment(owner: Owner) -> bool:
    above = owner.metadata.controller
    return above is not None and above.kind == "Deployment"


def _apply_claim(
    sandbox: Sandbox, claim: KubeObject, written: KubeObject, old: KubeObject | None
) -> None:
    """One that exists cannot be changed much, and above all it stays bound."""
    try:
        if old is None:
            sandbox.add_claim(claim)
        elif isinstance(written, PersistentVolumeClaim) and isinstance(old, PersistentVolumeClaim):
            for field, problem in validate_pvc_update(written.spec, old.spec):
                raise ForbiddenError(f"{field} {problem}")
            if written.size_bytes > old.size_bytes:
                grown = replace(old, spec=replace(old.spec, resources=written.spec.resources))
                admission_of(sandbox.state).check_pvc(grown)
                sandbox.update(old, grown)
    except ForbiddenError as error:
        sandbox.rejected[str(_key(claim))] = str(exceeded_quota(error.problem) or error.problem)


def _apply_policy(sandbox: Sandbox, obj: KubeObject, old: KubeObject | None) -> None:
    if isinstance(obj, ResourceQuota):
        alike = isinstance(old, ResourceQuota) and replace(old.spec, hard=obj.spec.hard) == obj.spec
        status = old.status if isinstance(old, ResourceQuota) and alike else ResourceQuotaStatus()
        obj = replace(obj, status=status)
    sandbox.put(obj)
    if isinstance(obj, HorizontalPodAutoscaler):
        sandbox.at(sandbox.now, lambda: _autoscale(sandbox, obj))
    elif isinstance(obj, ResourceQuota | LimitRange) and sandbox.controllers.resumes_rollouts:
        # Pods that were refused until now may be admitted.
        for kind in (Deployment, StatefulSet):
            for owner in list(
                sandbox.state.objects.index(kind, by_namespace)[obj.namespace].values()
            ):
                if owner.metadata.served:
                    sandbox.controllers.of(_key(owner)).follow()


def _autoscale(sandbox: Sandbox, hpa: HorizontalPodAutoscaler) -> None:
    """Runs after the rest of the step, which may bring the HPA's target."""
    key = target_of(hpa)
    if watched := sandbox.rollouts.get(key):
        if not watched.refusal:
            autoscale(sandbox, watched.controller)
    elif owner := owner_of(sandbox.state.objects, key):
        scale_to(sandbox, key, autoscaled(sandbox, key, owner.spec.replicas))
    elif pods := [pod for pod in workload_pods(sandbox.state, *key) if not pod.finished]:
        scale_to(sandbox, key, len(pods))
    else:
        sandbox.doubt(str(_key(hpa)), f"its target, {key}, is not in the input")


def _apply_pod(sandbox: Sandbox, written: Pod, defaults: Defaults, *, once: bool) -> None:
    sandbox.count_new_pods(1)
    sandbox.asked.add(written.key)
    new_pods.doubt_unread_policies(sandbox, written.namespace)
    try:
        pod = defaults.apply(written)
        if not pod.is_static:
            pod = Pod(replace(pod.metadata, deletion_timestamp=None), pod.spec)
            pod = new_pods.with_classes(sandbox, pod)
            pod = new_pods.with_node_name(sandbox, pod, pod.spec.node_name)
        if old := sandbox.state.objects.get(Pod, pod.key):
            sandbox.remove(old)
        sandbox.create(pod)
    except ForbiddenError as error:
        sandbox.refuse(written, error)
        return
    if once:
        sandbox.run()
        if pod.key in sandbox.placements:
            sandbox.finish(sandbox.state.objects.of(Pod)[pod.key])


def _stored_meta(obj: KubeObject, old: KubeObject | None) -> ObjectMeta:
    was = old.metadata if old else ObjectMeta()
    return replace(
        obj.metadata,
        uid=was.uid,
        resource_version=was.resource_version,
        creation_timestamp=was.creation_timestamp,
        deletion_timestamp=None,
    )


def _is_admitted(sandbox: Sandbox, watched: WatchedRollout, owner: Owner) -> bool:
    old = watched.controller.owner
    if old is None:
        try:
            sandbox.add(owner)
        except ForbiddenError as error:
            watched.refusal = error.problem
    elif old.metadata.served:
        watched.refusal = " ".join(next(validate_workload_update(owner, old), ()))
    return not watched.refusal


def _apply_workload(sandbox: Sandbox, owner: Owner, sets_replicas: bool) -> None:
    with located(obj=title_of(owner)):
        raise_first_error(validate_workload(owner))
    watched = sandbox.watch(_key(owner))
    controller, old = watched.controller, watched.controller.owner
    owner = replace(owner, metadata=_stored_meta(owner, old))
    if not _is_admitted(sandbox, watched, owner):
        return
    if not isinstance(owner, DaemonSet):
        kept = old.spec.replicas if old else controller.size or 1
        replicas = owner.spec.replicas if sets_replicas else kept
        expect_replicas(sandbox, controller, replicas)
        owner = replace(owner, spec=replace(owner.spec, replicas=replicas))
    if isinstance(owner, Deployment) and isinstance(controller, DeploymentController):
        controller.intends_pause = bool(owner.spec.paused)
        if owner.spec.paused is None and isinstance(old, Deployment):
            owner = replace(owner, spec=replace(owner.spec, paused=old.spec.paused))
    controller.update(owner)


def _apply_rollout(sandbox: Sandbox, rollout: Rollout, sets_replicas: bool) -> None:
    key, template = _key(rollout), rollout.spec.template
    if reference := rollout.spec.workload_ref:
        source = owner_of(
            sandbox.state.objects, WorkloadKey(key.namespace, reference.kind, reference.name)
        )
        if source is None:
            sandbox.doubt(str(key), f"its template is in {reference.name}, which the input lacks")
            return
        template = source.spec.template
    controller = sandbox.watch(key).controller
    assert isinstance(controller, RolloutController)
    replicas = rollout.spec.replicas if sets_replicas else controller.size or 1
    expect_replicas(sandbox, controller, replicas)
    controller.update_from(
        replace(rollout, spec=replace(rollout.spec, replicas=replicas)), template
    )


def _run_cron_job(sandbox: Sandbox, cron: CronJob) -> None:
    meta = ObjectMeta(
        cron.name + RUN_SUFFIX, namespace=cron.namespace, owner_references=reference_to(cron)
    )
    if cron.spec.concurrency_policy != "Allow":
        for run in list(sandbox.state.objects.index(Job, by_controller)[_key(cron)].values()):
            for pod in workload_pods(sandbox.state, *_key(run)):
                if not pod.finished:
                    sandbox.finish(pod)
    spec = cron.spec.job_template.spec
    job = Job(meta, replace(spec, suspend=spec.suspend or cron.spec.suspend))
    _apply_job(sandbox, job, _key(cron), once=True)


def _apply_job(sandbox: Sandbox, job: Job, name: WorkloadKey, *, once: bool) -> None:
    if min(job.spec.parallelism, job.spec.completions or job.spec.parallelism) > MAX_REPLICAS:
        raise InputError(f"{name.title} asks for more than {MAX_REPLICAS:,} pods")
    watched = sandbox.watch(_key(job), name)
    controller = watched.controller
    assert isinstance(controller, JobController)
    old = controller.job
    job = replace(job, metadata=_stored_meta(job, old), status=JobStatus())
    if old and not once and same_template(job.spec.template, old.spec.template):
        suspend = old.spec.suspend if job.spec.suspend is None else job.spec.suspend
        if (job.spec.parallelism, bool(suspend)) != (old.spec.parallelism, bool(old.spec.suspend)):
            spec = replace(old.spec, parallelism=job.spec.parallelism, suspend=suspend)
            controller.update(replace(old, spec=spec), revised=False)
        return
    # A hook's earlier Job is deleted first.
    if not ((old and once) or _is_admitted(sandbox, watched, job)):
        return
    if old and not once:
        sandbox.note(f"A Job's template cannot be changed, so {name} is deleted and run again.")
    controller.start_over(job)
    if once:
        sandbox.run()
        if controller.is_complete:
            watched.ended = True
            controller.finish()
