"""The demo's in-memory cluster: what its operators do to it, and a scheduler's writes."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from scheduler_core.demo.shop import controllers, disks
from scheduler_core.demo.shop.apps import App
from scheduler_core.demo.shop.kubelet import Kubelets
from scheduler_core.demo.shop.nodes import GPU, create_nodes
from scheduler_core.demo.shop.store import Store
from scheduler_core.model.admission import SYSTEM_CLASSES
from scheduler_core.model.decoding import convert
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.event import FAILED_CREATE
from scheduler_core.model.meta import Condition, ObjectMeta
from scheduler_core.model.node import CORDON, Node, NodeSpec
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import ElasticQuota, PodGroup
from scheduler_core.model.policy import (
    NAMESPACE_NAME,
    Namespace,
    PodDisruptionBudget,
    PriorityClass,
)
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim
from scheduler_core.model.workloads import Deployment, Service, StatefulSet, Workload

_PRIORITIES = {"business-critical": 100_000, "best-effort": -100, "scavenger": -1000}
_GRACE = timedelta(seconds=3)


class DemoCluster:
    """An in-memory ClusterWriter. Not thread-safe. Watch it through `store.watchers`."""

    def __init__(self, clock: Callable[[], datetime], seed: int) -> None:
        self.store = store = Store(clock, seed)
        self.kubelets = Kubelets(store)
        create_nodes(store)
        disks.install_driver(store)
        for system_class in SYSTEM_CLASSES.values():
            store.create(system_class)
        for name, value in _PRIORITIES.items():
            store.create(PriorityClass(ObjectMeta(name), value))

    def deploy(self, *apps: App) -> None:
        for app in apps:
            workload = app.workload()
            self._prepare_namespace(workload.namespace)
            if app.gang:
                group = {"metadata": app.metadata, "spec": {"minMember": app.replicas}}
                self.store.create(convert(group, PodGroup))
            workload = self.store.create(workload)
            if isinstance(workload, Deployment | StatefulSet):
                self._expose(app)
            if isinstance(workload, Deployment):
                workload = controllers.add_replica_set(self.store, workload, app.replicas)
            controllers.reconcile(self.store, workload)

    def share_gpus(self, namespace: str, guaranteed: int, most: int) -> None:
        self._prepare_namespace(namespace)
        spec = {"min": {GPU: str(guaranteed)}, "max": {GPU: str(most)}}
        quota = {"metadata": {"namespace": namespace, "name": "gpus"}, "spec": spec}
        self.store.create(convert(quota, ElasticQuota))

    def deploy_over_quota(self, app: App, quota_cpus: int) -> None:
        """A Deployment whose namespace has too little of its quota left for even one pod."""
        deployment = self.store.create(app.workload())
        owner = controllers.add_replica_set(self.store, deployment, app.replicas)
        neighbours = (p for p in self.store.of(Pod).values() if p.namespace == owner.namespace)
        used = sum(pod_requests(pod)[0]["cpu"] for pod in neighbours)
        message = (
            f'Error creating: pods "{owner.name}-{self.store.suffix()}" is forbidden: '
            f"exceeded quota: compute, requested: requests.cpu={app.cpu}, "
            f"used: requests.cpu={used}m, limited: requests.cpu={quota_cpus}"
        )
        self.store.record_event("replicaset-controller", owner, FAILED_CREATE, message)

    def remove(self, job: App) -> None:
        for obj in (*self.pods(job), self._workload(job)):
            self.store.delete(obj)

    def pods(self, app: App) -> list[Pod]:
        """The app's pods. For a Deployment, only those of its newest ReplicaSet."""
        owner = self._workload(app)
        if isinstance(owner, Deployment):
            owner = controllers.replica_sets_of(self.store, owner)[-1]
        return controllers.pods_of(self.store, owner)

    def scale(self, app: App, replicas: int) -> None:
        controllers.resize(self.store, self._workload(app), replicas)

    def start_rollout(self, app: App) -> None:
        """Give a Deployment a new template, and one pod of it beside the old ones."""
        old = self._workload(app)
        spec = replace(old.spec, template=app.workload().spec.template)
        new = self.store.put(replace(old, spec=spec))
        controllers.reconcile(self.store, controllers.add_replica_set(self.store, new, 1))

    def continue_rollout(self, app: App) -> bool:
        """Removes one old pod and adds a new one if needed. False once all are new."""
        deployment = self._workload(app)
        *older, old, new = controllers.replica_sets_of(self.store, deployment)
        controllers.resize(self.store, old, old.spec.replicas - 1)
        controllers.resize(self.store, new, min(new.spec.replicas + 1, deployment.spec.replicas))
        for forgotten in older:
            self.store.delete(forgotten)
        return old.spec.replicas > 1

    def finish_rollout(self, app: App) -> None:
        deployment = self._workload(app)
        for old in controllers.replica_sets_of(self.store, deployment)[:-1]:
            controllers.resize(self.store, old, 0)
        controllers.resize(self.store, deployment, deployment.spec.replicas)

    def finish(self, job: App, pods: int) -> None:
        for pod in self.pods(job)[:pods]:
            self.kubelets.finish(pod)

    def restore_disk(self, app: App, zone: str) -> None:
        """Give a StatefulSet's first pod a disk that exists before it does."""
        workload = app.workload()
        claim = controllers.create_pvc(self.store, workload, f"{workload.name}-0")
        disks.provision(self.store, claim, zone)

    def refuse_scale_up(self, app: App, why: str) -> None:
        """Records cluster-autoscaler's NotTriggerScaleUp event on the app's last pod."""
        message = f"pod didn't trigger scale-up: {why}"
        pod = self.pods(app)[-1]
        self.store.record_event("cluster-autoscaler", pod, "NotTriggerScaleUp", message)

    def node(self, pool: str, zone: str) -> str:
        """The name of a pool's first node in a zone."""
        nodes = self.store.of(Node).values()
        return next(node.name for node in nodes if (node.pool, node.zone) == (pool, zone))

    def cordon(self, name: str) -> None:
        node = self.store.of(Node)[name]
        self.store.put(replace(node, spec=NodeSpec(True, (*node.spec.taints, CORDON))))

    def uncordon(self, name: str) -> None:
        node = self.store.of(Node)[name]
        taints = tuple(taint for taint in node.spec.taints if taint != CORDON)
        self.store.put(replace(node, spec=NodeSpec(False, taints)))

    def settle(self) -> None:
        """Let the kubelets and the controllers catch up with the scheduler."""
        for pod in self.kubelets.stop_pods():
            if owner := controllers.owner_of(self.store, pod):
                controllers.reconcile(self.store, owner)
        self.kubelets.start_pods()
        controllers.update_pdbs(self.store)

    def bind(self, pod: Pod, node: str) -> None:
        pod = self.store.of(Pod)[pod.key]
        placed = Condition("PodScheduled", "True", last_transition_time=self.store.now)
        status = replace(pod.status, conditions=(placed,), nominated_node_name="")
        self.store.put(replace(pod, spec=replace(pod.spec, node_name=node), status=status))

    def mark_unschedulable(
        self, pod: Pod, message: str, nominated_node: str, reason: str = "Unschedulable"
    ) -> None:
        """Write what a scheduler writes when it finds no node."""
        pod = self.store.of(Pod)[pod.key]
        before = pod.condition("PodScheduled")
        since = before.last_transition_time if before else self.store.now
        unscheduled = Condition("PodScheduled", "False", reason, message, since)
        status = replace(pod.status, conditions=(unscheduled,), nominated_node_name=nominated_node)
        self.store.put(replace(pod, status=status))

    def preempt(self, victim: Pod, preemptor: Pod, node: str) -> None:
        message = f"{preemptor.scheduler_name}: preempting to accommodate a higher priority pod"
        self._disrupt(victim, "PreemptionByScheduler", message)

    def evict(self, victim: Pod, beneficiary: Pod, node: str) -> None:
        self.try_evicting(victim)

    def try_evicting(self, pod: Pod) -> str:
        """Acts as the Eviction API. Returns a PDB's refusal, or "" if the pod was evicted."""
        store = self.store
        pod = store.of(Pod)[pod.key]
        owner = controllers.owner_of(store, pod)
        if pod.finished:
            store.delete(pod)
            # This Job controller counts completions by their pods, and would rerun this one.
            if owner:
                spec = replace(owner.spec, parallelism=owner.spec.parallelism - 1)
                store.put(replace(owner, spec=spec))
            return ""
        controllers.update_pdbs(store)
        if pdb := controllers.blocking_pdb(store, pod):
            needs, has = pdb.status.desired_healthy, pdb.status.current_healthy
            return (
                f"The disruption budget {pdb.name} needs {needs} healthy pods and has {has} "
                "currently"
            )
        self._disrupt(pod, "EvictionByEvictionAPI", "Eviction API: evicting")
        if owner:
            controllers.reconcile(store, owner)
        controllers.update_pdbs(store)
        return ""

    def bind_volumes(
        self, objects: Sequence[PersistentVolume | PersistentVolumeClaim], timeout_seconds: float
    ) -> None:
        for claim in objects:
            # No volume is ever free here, so the scheduler can only ask for new ones.
            assert isinstance(claim, PersistentVolumeClaim)
            node = self.store.of(Node)[claim.metadata.annotations[SELECTED_NODE]]
            disks.provision(self.store, claim, node.zone)

    def update_claim(self, claim: ResourceClaim) -> None:
        self.store.put(claim)

    def _disrupt(self, pod: Pod, reason: str, message: str) -> None:
        pod, now = self.store.of(Pod)[pod.key], self.store.now
        if not pod.terminating:
            target = Condition("DisruptionTarget", "True", reason, message, now)
            status = replace(pod.status, conditions=(*pod.status.conditions, target))
            meta = replace(pod.metadata, deletion_timestamp=now + _GRACE)
            self.store.put(replace(pod, metadata=meta, status=status))

    def _workload(self, app: App) -> Workload:
        return self.store.of(app.kind)[app.key]

    def _prepare_namespace(self, name: str) -> None:
        if name not in self.store.of(Namespace):
            self.store.create(Namespace(ObjectMeta(name, labels={NAMESPACE_NAME: name})))

    def _expose(self, app: App) -> None:
        service = {"metadata": app.metadata, "spec": {"selector": app.selector}}
        self.store.create(convert(service, Service))
        if app.max_unavailable is not None:
            spec = {
                "selector": {"matchLabels": app.selector},
                "maxUnavailable": app.max_unavailable,
            }
            pdb = convert({"metadata": app.metadata, "spec": spec}, PodDisruptionBudget)
            self.store.create(pdb)
