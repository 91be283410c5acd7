"""The apply step: `kubectl apply`, with the order that Helm gives its hooks."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduler_core.controllers import new_pods
from scheduler_core.controllers.api_server import ADMISSION_KINDS, admission_objects
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.controllers.deployment import DeploymentController, RolloutController
from scheduler_core.controllers.hpa import autoscaled, target_of
from scheduler_core.controllers.job import JobController
from scheduler_core.controllers.workload import reference_to
from scheduler_core.model.admission import Defaults
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.errors import ForbiddenError, InputError
from scheduler_core.model.meta import KubeObject, Manifest, ObjectMeta
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import LimitRange, ResourceQuota, ResourceQuotaStatus
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.model.template_digest import same_template
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import (
    CronJob,
    DaemonSet,
    Deployment,
    HorizontalPodAutoscaler,
    Job,
    JobStatus,
    Owner,
    ReplicaSet,
    Rollout,
    StatefulSet,
    WorkloadKey,
)
from scheduler_core.simulate import daemonsets
from scheduler_core.simulate.manifests import Applied, Foreign, flattened, read_manifest
from scheduler_core.simulate.sandbox import Sandbox, WatchedRollout
from scheduler_core.simulate.scenario import MAX_REPLICAS
from scheduler_core.simulate.workload_steps import autoscale, expect_replicas, scale_to
from scheduler_core.state.objects import by_namespace, owner_of

RUN_SUFFIX = "-run"
"""Of the Job that stands for one run of a CronJob."""

_MAKES_PODS = Pod | Owner | Rollout | CronJob


def apply(sandbox: Sandbox, manifests: Sequence[Manifest]) -> None:
    """Applies classes first and workloads last, so that each finds what it refers to."""
    found = [read_manifest(manifest) for manifest in flattened(manifests)]
    if not found:
        raise InputError("holds no manifests")
    _doubt_foreign(sandbox, [each for each in found if isinstance(each, Foreign)])
    known = [each for each in found if isinstance(each, Applied)]
    if never := [f"{each.obj.kind} {each.obj.name}" for each in known if each.phase == "never"]:
        sandbox.note(f"Left out, as Helm hooks that no install or upgrade runs: {listed(never)}.")
    known = sorted((each for each in known if each.phase != "never"), key=_apply_order)
    defaults = Defaults([*admission_objects(sandbox.state), *(each.obj for each in known)])
    for each in known:
        if _runs_once(each):
            sandbox.run()
        _apply_one(sandbox, each, defaults)


def _runs_once(applied: Applied) -> bool:
    """Such pods end before the next ones start, and so do not compete for room."""
    hook = applied.phase != "main" and isinstance(applied.obj, Pod | Job)
    return hook or isinstance(applied.obj, CronJob)


def _apply_order(applied: Applied) -> tuple[int, bool]:
    obj = applied.obj
    if not isinstance(obj, _MAKES_PODS):
        return 0, not isinstance(obj, ADMISSION_KINDS)
    if _runs_once(applied):
        return 1 if applied.phase == "before" else 3, False
    # An Argo Rollout may take its template from a Deployment.
    return 2, isinstance(obj, Rollout)


def _doubt_foreign(sandbox: Sandbox, foreign: list[Foreign]) -> None:
    owning = set(_owning_kinds(sandbox)) if any("." in each.group for each in foreign) else set()
    for each in foreign:
        owns = "pods in the cluster are owned by its kind" * ((each.group, each.kind) in owning)
        if "." in each.group and (sign := each.sign or owns):
            sandbox.doubt(each.name, f"it may make pods, as {sign}")


def _owning_kinds(sandbox: Sandbox) -> Iterator[tuple[str, str]]:
    for kind in (Pod, ReplicaSet, Deployment, StatefulSet, DaemonSet, Job):
        for obj in sandbox.before.objects.of(kind).values():
            for owner in obj.metadata.owner_references:
                yield owner.api_version.rpartition("/")[0], owner.kind


def _apply_one(sandbox: Sandbox, applied: Applied, defaults: Defaults) -> None:
    objects, written = sandbox.state.objects, applied.obj
    while not applied.obj.name:
        named = defaults.named(written)
        if not (objects.get(type(named), named.key) or named.key in sandbox.removed):
            applied = applied._replace(obj=named)
    obj = applied.obj
    if isinstance(obj, Pod):
        _apply_pod(sandbox, obj, defaults, once=_runs_once(applied))
        return
    obj = defaults.apply(obj)
    old = objects.get(type(obj), obj.key)
    if isinstance(obj, CronJob):
        _run_cron_job(sandbox, obj)
    elif isinstance(obj, Job):
        _apply_job(sandbox, obj, _key(obj), once=_runs_once(applied))
    elif isinstance(obj, Rollout):
        _apply_rollout(sandbox, obj, applied.sets_replicas)
    elif isinstance(obj, Owner) and not _is_owned_by_deployment(obj):
        _apply_workload(sandbox, obj, applied.sets_replicas)
    elif isinstance(obj, PersistentVolumeClaim | PersistentVolume | ResourceClaim):
        # One that exists cannot be changed much, and above all it stays bound.
        if old is None:
            _add_claim(sandbox, obj)
    elif isinstance(obj, Node):
        node = replace(obj, status=old.status) if isinstance(old, Node) else obj
        sandbox.put(node)
        daemonsets.reconcile(sandbox, [node])
    else:
        _apply_policy(sandbox, obj, old)


def _key(obj: KubeObject) -> WorkloadKey:
    return WorkloadKey(obj.namespace, obj.kind, obj.name)


def _is_owned_by_deployment(owner: Owner) -> bool:
    above = owner.metadata.controller
    return above is not None and above.kind == "Deployment"


def _add_claim(sandbox: Sandbox, claim: KubeObject) -> None:
    try:
        sandbox.add_claim(claim)
    except ForbiddenError as error:
        sandbox.note(f"The {claim.kind} {claim.key} would be refused: {error.problem}.")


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


def _is_served_app(owner: Owner) -> bool:
    return owner.metadata.served and owner.api_version == Deployment.api_version


def _is_admitted(sandbox: Sandbox, watched: WatchedRollout, owner: Owner) -> bool:
    old = watched.controller.owner
    if old is None:
        try:
            sandbox.add(owner)
        except ForbiddenError as error:
            watched.refusal = error.problem
    elif _is_served_app(old) and owner.spec.selector not in (None, old.spec.selector):
        watched.refusal = "spec.selector cannot be changed"
    return not watched.refusal


def _apply_workload(sandbox: Sandbox, owner: Owner, sets_replicas: bool) -> None:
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
    if not _is_admitted(sandbox, watched, job):
        return
    if old and not once:
        sandbox.note(f"A Job's template cannot be changed, so {name} is deleted and run again.")
    controller.start_over(job)
    if once:
        sandbox.run()
        if controller.is_complete:
            watched.ended = True
            controller.finish()
