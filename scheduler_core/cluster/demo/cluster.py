"""A cluster in memory, which its operators change and a scheduler writes to."""

from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import replace

from scheduler_core.cluster.demo import controllers, disks
from scheduler_core.cluster.demo.apps import App
from scheduler_core.cluster.demo.kubelet import Kubelets
from scheduler_core.cluster.demo.nodes import create_nodes
from scheduler_core.cluster.demo.store import Store
from scheduler_core.model.admission import SYSTEM_CLASSES
from scheduler_core.model.decoding import convert
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import Condition, ObjectMeta
from scheduler_core.model.node import Node, NodeSpec, Taint
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import (
    NAMESPACE_NAME,
    Namespace,
    PodDisruptionBudget,
    PriorityClass,
)
from scheduler_core.model.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim
from scheduler_core.model.workloads import Deployment, Service, StatefulSet, Workload

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_PRIORITIES = {"business-critical": 100_000, "best-effort": -100}


class DemoCluster:
    """It is a ClusterWriter, for one thread. Watch it through `store.watchers`."""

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
            workload = self.store.create(workload)
            if isinstance(workload, Deployment | StatefulSet):
                self._expose(app)
            if isinstance(workload, Deployment):
                workload = controllers.add_replica_set(self.store, workload, app.replicas)
            controllers.reconcile(self.store, workload)

    def scale(self, app: App, replicas: int) -> None:
        controllers.resize(self.store, self._workload(app), replicas)

    def start_rollout(self, app: App) -> None:
        """Give a Deployment a new template, and one pod of it beside the old ones."""
        old = self._workload(app)
        spec = replace(old.spec, template=app.workload().spec.template)
        new = self.store.put(replace(old, spec=spec))
        controllers.reconcile(self.store, controllers.add_replica_set(self.store, new, 1))

    def finish_rollout(self, app: App) -> None:
        deployment = self._workload(app)
        for old in controllers.replica_sets_of(self.store, deployment)[:-1]:
            controllers.resize(self.store, old, 0)
        controllers.resize(self.store, deployment, deployment.spec.replicas)

    def finish(self, job: App, pods: int) -> None:
        for pod in controllers.pods_of(self.store, self._workload(job))[:pods]:
            self.kubelets.finish(pod)

    def restore_disk(self, app: App, zone: str) -> None:
        """Give a StatefulSet's first pod a disk that exists before it does."""
        workload = app.workload()
        claim = controllers.create_claim(self.store, workload, f"{workload.name}-0")
        disks.provision(self.store, claim, zone)

    def node(self, pool: str, zone: str) -> str:
        """The name of a pool's first node in a zone."""
        nodes = self.store.of(Node).values()
        return next(node.name for node in nodes if (node.pool, node.zone) == (pool, zone))

    def cordon(self, name: str) -> None:
        node = self.store.of(Node)[name]
        self.store.put(replace(node, spec=NodeSpec(True, (*node.spec.taints, _CORDON))))

    def uncordon(self, name: str) -> None:
        node = self.store.of(Node)[name]
        taints = tuple(taint for taint in node.spec.taints if taint != _CORDON)
        self.store.put(replace(node, spec=NodeSpec(False, taints)))

    def settle(self) -> None:
        """Let the kubelets and the disruption controller catch up with the scheduler."""
        self.kubelets.start_pods()
        controllers.update_budgets(self.store)

    def bind(self, pod: Pod, node: str) -> None:
        pod = self.store.of(Pod)[pod.key]
        placed = Condition("PodScheduled", "True", last_transition_time=self.store.now)
        status = replace(pod.status, conditions=(placed,), nominated_node_name="")
        self.store.put(replace(pod, spec=replace(pod.spec, node_name=node), status=status))

    def turn_down(self, pod: Pod, message: str, nominated_node: str) -> None:
        """Write what a scheduler writes when it finds no node."""
        pod = self.store.of(Pod)[pod.key]
        before = pod.condition("PodScheduled")
        since = before.last_transition_time if before else self.store.now
        refusal = Condition("PodScheduled", "False", "Unschedulable", message, since)
        status = replace(pod.status, conditions=(refusal,), nominated_node_name=nominated_node)
        self.store.put(replace(pod, status=status))

    def preempt(self, victim: Pod, preemptor: Pod, node: str) -> None:
        self.store.delete(victim)
        if reference := victim.metadata.controller:
            owner = self.store.of(KINDS[reference.kind])[f"{victim.namespace}/{reference.name}"]
            assert isinstance(owner, Workload)
            controllers.reconcile(self.store, owner)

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
            budget = convert({"metadata": app.metadata, "spec": spec}, PodDisruptionBudget)
            self.store.create(budget)
