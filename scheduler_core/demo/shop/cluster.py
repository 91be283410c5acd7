"""The demo's cluster, and what its operators do to it."""

from datetime import datetime

from msgspec.structs import replace

from scheduler_core.controllers.controller import workload_pods
from scheduler_core.controllers.deployment import replica_sets_of
from scheduler_core.controllers.workload import WorkloadController, age
from scheduler_core.demo.shop import disks
from scheduler_core.demo.shop.apps import App
from scheduler_core.demo.shop.control_plane import DemoControlPlane
from scheduler_core.demo.shop.karpenter import DemoKarpenter
from scheduler_core.demo.shop.names import Names
from scheduler_core.demo.shop.node_pools import instance_types, node_pools
from scheduler_core.demo.shop.nodes import GPU, SERVER_VERSION, new_nodes
from scheduler_core.framework.engine import Engine
from scheduler_core.model.admission import SYSTEM_CLASSES
from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.model.decoding import convert
from scheduler_core.model.meta import Condition, ObjectMeta
from scheduler_core.model.node import CORDON, Node, NodeSpec
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import ElasticQuota
from scheduler_core.model.policy import NAMESPACE_NAME, Namespace, PriorityClass, ResourceQuota
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.model.workloads import Job, Workload
from scheduler_core.state import ClusterState

_PRIORITIES = {"business-critical": 100_000, "best-effort": -100, "scavenger": -1000}


class DemoCluster(DemoControlPlane):
    def __init__(self, engine: Engine, now: datetime, seed: int) -> None:
        names = Names(seed)
        nodes = [names.stamped(node, now) for node in new_nodes(names)]
        classes = [PriorityClass(ObjectMeta(name), value) for name, value in _PRIORITIES.items()]
        others = [*disks.driver_objects(nodes), *SYSTEM_CLASSES.values(), *classes]
        others += node_pools()
        plane = ControlPlane(server_version=SERVER_VERSION)
        state = ClusterState(
            [plane, instance_types(), *nodes, *(names.stamped(obj, now) for obj in others)]
        )
        super().__init__(state, engine, now, seed, names)
        self.karpenter = DemoKarpenter(self)

    def deploy(self, *apps: App) -> None:
        for app in apps:
            self._prepare_namespace(app.workload_key.namespace)
            for obj in app.companions():
                self.add(obj)
            self._apply(app, self.served(app.workload()))

    def share_gpus(self, namespace: str, guaranteed: int, most: int) -> None:
        self._prepare_namespace(namespace)
        spec = {"min": {GPU: str(guaranteed)}, "max": {GPU: str(most)}}
        quota = {"metadata": {"namespace": namespace, "name": "gpus"}, "spec": spec}
        self.add(convert(quota, ElasticQuota))

    def limit_cpus(self, namespace: str, cpus: int) -> None:
        self._prepare_namespace(namespace)
        meta, hard = {"namespace": namespace, "name": "compute"}, {"requests.cpu": str(cpus)}
        self.add(convert({"metadata": meta, "spec": {"hard": hard}}, ResourceQuota))

    def delete_job(self, job: App) -> None:
        del self.controllers.running[job.workload_key]
        for pod in self.pods(job):
            self.remove(pod)
        self.delete(self._workload(job))

    def pods(self, app: App) -> list[Pod]:
        """The app's pods, the oldest first."""
        return sorted(workload_pods(self.state, *app.workload_key), key=age)

    def scale(self, app: App, replicas: int) -> None:
        old = self._workload(app)
        self._apply(app, replace(old, spec=replace(old.spec, replicas=replicas)))

    def start_rollout(self, app: App) -> None:
        """Gives a Deployment the app's template. It keeps one earlier ReplicaSet."""
        for earlier in replica_sets_of(self.state, app.workload_key):
            if not earlier.spec.replicas:
                self.delete(earlier)
        old = self._workload(app)
        spec = replace(old.spec, template=app.workload().spec.template)
        self._apply(app, replace(old, spec=spec))

    def is_up(self, app: App) -> bool:
        """Whether it has all its pods, and they are updated and Ready."""
        controller = self.controllers.running[app.workload_key]
        assert isinstance(controller, WorkloadController)
        return controller.is_complete and controller.progress().available == len(controller.pods)

    def complete(self, app: App, pods: int) -> None:
        """Lets some of a Job's pods succeed."""
        job = self.of(Job)[app.key]
        running = [p for p in self.pods(app) if p.status.phase == "Running" and not p.terminating]
        for pod in running[:pods]:
            self.kubelets.finish(pod)
        status = replace(job.status, succeeded=job.status.succeeded + len(running[:pods]))
        if status.succeeded == job.spec.completions:
            status = replace(status, conditions=(Condition("Complete", "True"),))
        self._apply(app, replace(job, status=status))

    def restore_disk(self, app: App, zone: str) -> None:
        """Give a StatefulSet's first pod a disk that exists before it does."""
        workload = app.workload()
        [template] = workload.spec.volume_claim_templates
        name = f"{template.metadata.name}-{workload.name}-0"
        claim = PersistentVolumeClaim(ObjectMeta(name, namespace=workload.namespace), template.spec)
        for obj in disks.provisioned(self.add(claim), zone, self.names):
            self.put(obj)

    def node(self, pool: str, zone: str) -> str:
        """The name of a pool's first node in a zone."""
        nodes = self.of(Node).values()
        return next(node.name for node in nodes if (node.pool, node.zone) == (pool, zone))

    def cordon(self, name: str) -> None:
        node = self.of(Node)[name]
        self.put(replace(node, spec=NodeSpec(True, (*node.spec.taints, CORDON))))

    def uncordon(self, name: str) -> None:
        node = self.of(Node)[name]
        taints = tuple(taint for taint in node.spec.taints if taint != CORDON)
        self.put(replace(node, spec=NodeSpec(False, taints)))

    def _apply(self, app: App, workload: Workload) -> None:
        # A controller remembers every revision and pod that it has made, so each spec gets another.
        self.controllers.running.pop(app.workload_key, None)
        self.controllers.of(app.workload_key).update(workload)
        self.reconcile()

    def _workload(self, app: App) -> Workload:
        return self.of(app.kind)[app.key]

    def _prepare_namespace(self, name: str) -> None:
        if name not in self.of(Namespace):
            self.add(Namespace(ObjectMeta(name, labels={NAMESPACE_NAME: name})))
