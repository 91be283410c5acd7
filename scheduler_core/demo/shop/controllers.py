"""The demo's controllers: they create workloads' pods and update the status of PDBs."""

from collections.abc import Iterable, Iterator
from itertools import count

from msgspec.structs import replace

from scheduler_core.controllers.daemon_pods import pinned_to_node
from scheduler_core.demo.shop.store import Store
from scheduler_core.model.admission import Admission
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import Condition, Labels, ObjectMeta
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod, PodSpec, PodStatus
from scheduler_core.model.policy import (
    PodDisruptionBudget,
    PodDisruptionBudgetStatus,
    PriorityClass,
)
from scheduler_core.model.selectors import LabelSelector, matches
from scheduler_core.model.storage import PersistentVolumeClaim, Phase
from scheduler_core.model.volumes import PVCVolumeSource, Volume
from scheduler_core.model.workloads import (
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    StatefulSet,
    Workload,
)

_GATED = "Scheduling is blocked due to non-empty scheduling gates"


def pods_of(store: Store, owner: Workload) -> list[Pod]:
    uid = owner.metadata.uid
    return [
        pod
        for pod in store.of(Pod).values()
        if pod.metadata.owner_references and pod.metadata.owner_references[0].uid == uid
    ]


def owner_of(store: Store, pod: Pod) -> Workload | None:
    reference = pod.metadata.owner_references[0]
    owner = store.of(KINDS[reference.kind]).get(f"{pod.namespace}/{reference.name}")
    return owner if isinstance(owner, Workload) else None


def replica_sets_of(store: Store, deployment: Workload) -> list[ReplicaSet]:
    """The oldest first."""
    return [
        replica_set
        for replica_set in store.of(ReplicaSet).values()
        if replica_set.metadata.owner_references[0].uid == deployment.metadata.uid
    ]


def add_replica_set(store: Store, deployment: Workload, replicas: int) -> ReplicaSet:
    digest, template = store.suffix(10), deployment.spec.template
    labels = template.metadata.labels | {"pod-template-hash": digest}
    meta = ObjectMeta(f"{deployment.name}-{digest}", namespace=deployment.namespace, labels=labels)
    spec = replace(
        deployment.spec,
        replicas=replicas,
        selector=LabelSelector(match_labels=labels),
        template=replace(template, metadata=ObjectMeta(labels=labels)),
    )
    return store.create(ReplicaSet(meta, spec), deployment)


def resize(store: Store, workload: Workload, replicas: int) -> None:
    workload = store.put(replace(workload, spec=replace(workload.spec, replicas=replicas)))
    if isinstance(workload, Deployment):
        resize(store, replica_sets_of(store, workload)[-1], replicas)
    else:
        reconcile(store, workload)


def reconcile(store: Store, owner: Workload) -> None:
    """Create the pods that `owner` lacks, and delete the newest of any that it has too many."""
    pods, admission = pods_of(store, owner), Admission(store.of(PriorityClass).values())
    if isinstance(owner, DaemonSet):
        served = [pod.spec.affinity for pod in pods]
        missing = [pod for pod in _daemon_pods(store, owner) if pod.spec.affinity not in served]
    else:
        pods = [pod for pod in pods if _counts_as_replica(pod)]
        wanted = owner.spec.parallelism if isinstance(owner, Job) else owner.spec.replicas
        for pod in pods[wanted:]:
            store.delete(pod)
        fresh = (
            _statefulset_pods(store, owner)
            if isinstance(owner, StatefulSet)
            else _replica_pods(store, owner)
        )
        missing = [next(fresh) for _ in range(wanted - len(pods))]
    for pod in missing:
        gated = Condition("PodScheduled", "False", "SchedulingGated", _GATED, store.now)
        conditions = (gated,) if pod.spec.scheduling_gates else ()
        status = PodStatus("Pending", conditions=conditions, qos_class="Burstable")
        store.create(replace(admission.admit(pod), status=status), owner)


def create_pvc(store: Store, owner: Workload, pod_name: str) -> PersistentVolumeClaim:
    """The PVC of a StatefulSet's pod, which outlives the pod."""
    [template] = owner.spec.volume_claim_templates
    meta = ObjectMeta(f"{template.metadata.name}-{pod_name}", namespace=owner.namespace)
    claim = PersistentVolumeClaim(meta, template.spec, Phase("Pending"))
    return store.of(PersistentVolumeClaim).get(claim.key) or store.create(claim)


def update_pdbs(store: Store) -> None:
    for pdb in list(store.of(PodDisruptionBudget).values()):
        pods = [pod for pod in _covered(pdb, store.of(Pod).values()) if _counts_as_replica(pod)]
        healthy = sum(pod.status.phase == "Running" and not pod.terminating for pod in pods)
        desired = max(len(pods) - int(pdb.spec.max_unavailable or 0), 0)
        status = PodDisruptionBudgetStatus(max(healthy - desired, 0), healthy, desired, len(pods))
        store.put(replace(pdb, status=status))


def blocking_pdb(store: Store, pod: Pod) -> PodDisruptionBudget | None:
    if pod.status.phase != "Running" or pod.terminating:
        return None
    exhausted = (
        b for b in store.of(PodDisruptionBudget).values() if not b.status.disruptions_allowed
    )
    return next((pdb for pdb in exhausted if _covered(pdb, [pod])), None)


def _covered(pdb: PodDisruptionBudget, pods: Iterable[Pod]) -> list[Pod]:
    assert pdb.spec.selector
    selector, namespace = pdb.spec.selector.compiled(), pdb.namespace
    return [
        pod
        for pod in pods
        if pod.metadata.namespace == namespace and matches(selector, pod.metadata.labels)
    ]


def _counts_as_replica(pod: Pod) -> bool:
    """Only a ReplicaSet replaces a pod that is still terminating."""
    return not pod.terminating or pod.metadata.owner_references[0].kind != "ReplicaSet"


def _pod(owner: Workload, suffix: str, spec: PodSpec, labels: Labels | None = None) -> Pod:
    labels = owner.spec.template.metadata.labels | (labels or {})
    return Pod(ObjectMeta(f"{owner.name}-{suffix}", namespace=owner.namespace, labels=labels), spec)


def _replica_pods(store: Store, owner: Workload) -> Iterator[Pod]:
    while True:
        yield _pod(owner, store.suffix(), owner.spec.template.spec)


def _statefulset_pods(store: Store, owner: StatefulSet) -> Iterator[Pod]:
    for index in count():
        name, spec = f"{owner.name}-{index}", owner.spec.template.spec
        if f"{owner.namespace}/{name}" in store.of(Pod):
            continue
        if owner.spec.volume_claim_templates:
            source = PVCVolumeSource(create_pvc(store, owner, name).name)
            volume = Volume(name="data", persistent_volume_claim=source)
            spec = replace(spec, volumes=(*spec.volumes, volume))
        yield _pod(owner, str(index), spec, {"statefulset.kubernetes.io/pod-name": name})


def _daemon_pods(store: Store, owner: DaemonSet) -> Iterator[Pod]:
    spec = owner.spec.template.spec
    for node in store.of(Node).values():
        if spec.node_selector.items() <= node.metadata.labels.items():
            yield _pod(owner, store.suffix(), pinned_to_node(spec, node.name))
