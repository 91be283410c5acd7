"""Finds a workload by name, and creates more pods of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from scheduler_core.model.coercion import did_you_mean
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject, Labels, ObjectMeta, OwnerReference
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import LabelSelector
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.model.text import listed
from scheduler_core.model.volumes import PVCTemplate, PVCVolumeSource, Volume
from scheduler_core.model.workloads import (
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Workload,
    workload_of,
)
from scheduler_core.simulate.sandbox import Sandbox, admission_of
from scheduler_core.state import ClusterState

Owner = Workload | ReplicationController

TOP_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicationController", "ReplicaSet")
_NEW_HASH = "whatif"
_REVISION = {"controller-revision-hash": _NEW_HASH}


@dataclass(frozen=True)
class FoundWorkload:
    """A workload and its live pods."""

    namespace: str
    kind: str
    name: str
    owner: Owner | None
    """None if the input has only its pods."""
    pods: list[Pod]
    """Those that have neither finished nor are being deleted, the oldest first."""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def reference(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"


def pods_by_workload(pod: Pod) -> Iterator[tuple[str, str]]:
    yield pod.namespace, workload_of(pod)[1]


def workload_pods(state: ClusterState, namespace: str, kind: str, name: str) -> list[Pod]:
    """Includes those that have finished or are terminating."""
    pods = state.objects.index(Pod, pods_by_workload)[namespace, name].values()
    return [pod for pod in pods if workload_of(pod)[0] == kind]


def find_workload(state: ClusterState, reference: str) -> FoundWorkload:
    """`namespace/name` or `namespace/Kind/name`. A pod with no controller is its own workload."""
    *first, name = reference.split("/")
    namespace, wanted = (first or ["default"])[0], "".join(first[1:]).lower()
    index = state.objects.index(Pod, pods_by_workload)
    pods = sorted(index[namespace, name].values(), key=_age)
    kinds = {workload_of(pod)[0] for pod in pods}
    kinds |= {kind for kind in TOP_KINDS if state.objects.get(KINDS[kind], name, namespace)}
    kinds = {kind for kind in kinds if wanted in ("", kind.lower())}
    if not kinds:
        hint = did_you_mean(f"{namespace}/{name}", ["/".join(key) for key in index])
        raise InputError(f"there is no workload {reference}{hint}")
    if len(kinds) > 1:
        forms = listed((f"{namespace}/{kind}/{name}" for kind in sorted(kinds)), joint="or")
        raise InputError(f"{reference} is ambiguous: write {forms}")
    [kind] = kinds
    owner = state.objects.get(KINDS[kind], name, namespace) if kind in TOP_KINDS else None
    assert isinstance(owner, Owner | None)
    above = owner.metadata.controller if owner and not pods else None
    if above and above.kind == "Deployment":
        raise InputError(f"{reference} belongs to a Deployment: write {namespace}/{above.name}")
    alive = [p for p in pods if workload_of(p)[0] == kind and not (p.finished or p.terminating)]
    return FoundWorkload(namespace, kind, name, owner, alive)


def prototype(sandbox: Sandbox, found: FoundWorkload) -> Pod:
    """A model for new replicas: a real pod if any, as webhooks may add to it. Raises InputError."""
    if found.pods:
        model = sandbox.successor(current_pod(sandbox.state, found))
        return replace(model, metadata=replace(model.metadata, resource_version=""))
    if found.owner is None:
        raise InputError(f"{found} has no running pod to copy, and the input lacks its template")
    return from_template(sandbox, found.owner)


def current_pod(state: ClusterState, found: FoundWorkload) -> Pod:
    """Of a workload's pods, one from its latest template, and one with a node if there is one."""

    def revision(pod: Pod) -> object:
        return pod.metadata.controller, pod.metadata.labels.get("controller-revision-hash")

    def is_latest(pod: Pod) -> bool:
        parent = pod.metadata.controller
        made_by = parent and state.objects.get(ReplicaSet, parent.name, pod.namespace)
        wanted = found.owner.spec.template.spec if found.owner else None
        return bool(made_by and made_by.spec.template.spec == wanted)

    newest_first = found.pods[::-1]
    latest = next(filter(is_latest, newest_first), newest_first[0])
    placed = (pod for pod in newest_first if pod.spec.node_name)
    return next((pod for pod in placed if revision(pod) == revision(latest)), latest)


def from_template(sandbox: Sandbox, owner: Owner) -> Pod:
    """Raises InputError if the API server would refuse such a pod."""
    labels = owner.spec.template.metadata.labels | _controller_labels(owner)
    parent: KubeObject = owner
    if isinstance(owner, Deployment):
        # Default spreading finds a pod's siblings through its ReplicaSet.
        meta = ObjectMeta(f"{owner.name}-{_NEW_HASH}", namespace=owner.namespace, labels=labels)
        parent = ReplicaSet(meta, replace(owner.spec, selector=LabelSelector(labels)))
        sandbox.put(parent)
    reference = OwnerReference(
        parent.kind, parent.name, parent.api_version, parent.metadata.uid, controller=True
    )
    meta = ObjectMeta(
        owner.name, namespace=owner.namespace, labels=labels, owner_references=(reference,)
    )
    with located(obj=f"{owner.kind} {owner.key}", field="spec.template"):
        pod = admission_of(sandbox.state).admit(Pod(meta, owner.spec.template.spec))
    return sandbox.with_node_name(pod, pod.spec.node_name)


def _controller_labels(owner: Owner) -> Labels:
    """Rules often name these, in a selector or in matchLabelKeys."""
    if isinstance(owner, Job):
        uid = owner.metadata.uid or f"{_NEW_HASH}-{owner.name}"
        own = {"job-name": owner.name, "controller-uid": uid}
        return own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
    if isinstance(owner, Deployment):
        return {"pod-template-hash": _NEW_HASH}
    return _REVISION if isinstance(owner, StatefulSet | DaemonSet) else {}


def renamed(pod: Pod, name: str) -> Pod:
    meta = replace(pod.metadata, name=name, uid=f"what-if-{pod.namespace}-{name}")
    return replace(pod, metadata=meta)


def new_replicas(sandbox: Sandbox, found: FoundWorkload, model: Pod) -> Iterator[Pod]:
    """Creates one more pod each time it is asked."""
    stateful = found.kind == "StatefulSet"
    for number in count(0 if stateful else 1):
        name = f"{found.name}-{number}" if stateful else f"{found.name}-new-{number}"
        holder = sandbox.state.objects.get(Pod, name, found.namespace)
        if stateful and holder and _is_leaving_member(holder, found):
            sandbox.remove(holder)
        elif holder or not (stateful or sandbox.is_name_free(found.namespace, name)):
            continue
        yield sandbox.create(replica(sandbox, found, model, name))


def replica(sandbox: Sandbox, found: FoundWorkload, model: Pod, name: str) -> Pod:
    """The workload's pod of that name, yet to be created."""
    pod = renamed(model, name)
    return _as_statefulset_pod(sandbox, found, model, pod) if found.kind == "StatefulSet" else pod


def _is_leaving_member(pod: Pod, found: FoundWorkload) -> bool:
    return workload_of(pod) == (found.kind, found.name) and (pod.finished or pod.terminating)


def _as_statefulset_pod(sandbox: Sandbox, found: FoundWorkload, model: Pod, pod: Pod) -> Pod:
    """Adds the pod's ordinal labels and its own PVCs, which outlive it."""
    templates = _claim_templates(sandbox.state, found, model)
    volumes = [volume for volume in pod.spec.volumes if volume.name not in templates]
    for name, template in templates.items():
        meta = ObjectMeta(f"{name}-{pod.name}", namespace=pod.namespace)
        if sandbox.state.objects.get(PersistentVolumeClaim, meta.name, pod.namespace) is None:
            claim = PersistentVolumeClaim(meta, template.spec)
            sandbox.add_claim(admission_of(sandbox.state).admit_pvc(claim))
        volumes.append(Volume(name=name, persistent_volume_claim=PVCVolumeSource(meta.name)))
    labels = pod.metadata.labels | {
        "statefulset.kubernetes.io/pod-name": pod.name,
        "apps.kubernetes.io/pod-index": pod.name.rpartition("-")[2],
    }
    return Pod(replace(pod.metadata, labels=labels), replace(pod.spec, volumes=tuple(volumes)))


def _claim_templates(
    state: ClusterState, found: FoundWorkload, model: Pod
) -> dict[str, PVCTemplate]:
    if isinstance(found.owner, Workload):
        return {t.metadata.name: t for t in found.owner.spec.volume_claim_templates}
    own = {
        volume.name: state.objects.get(PersistentVolumeClaim, name, model.namespace)
        for volume in model.spec.volumes
        if (name := model.claim_name(volume)) == f"{volume.name}-{model.name}"
    }
    return {
        name: PVCTemplate(spec=replace(claim.spec, volume_name=""))
        for name, claim in own.items()
        if claim
    }


def _age(pod: Pod) -> tuple[float, int, str]:
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else float("inf"), len(pod.name), pod.name
