"""The simulated cluster, made to write what a real one does: names, times, status and Events."""

from collections.abc import Callable, Container, Mapping
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from scheduler_core.controllers.api_server import REPLACES
from scheduler_core.controllers.daemonset import DaemonSetController
from scheduler_core.controllers.workload import reference_to
from scheduler_core.demo.shop import disks
from scheduler_core.demo.shop.kubelet import DemoKubelets
from scheduler_core.demo.shop.names import K, Names
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result
from scheduler_core.model.errors import ForbiddenError
from scheduler_core.model.event import FAILED_CREATE, Event, EventSource
from scheduler_core.model.meta import Condition, KubeObject, ObjectMeta, ObjectReference
from scheduler_core.model.metrics import NodeMetrics, Sample
from scheduler_core.model.node import Node
from scheduler_core.model.pod import DEFAULT_SCHEDULER, Pod, PodStatus
from scheduler_core.model.pod_spec import qos_class
from scheduler_core.model.policy import PodDisruptionBudget, PodDisruptionBudgetStatus
from scheduler_core.model.storage import (
    SELECTED_NODE,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    Phase,
)
from scheduler_core.model.workloads import DaemonSet, WorkloadKey
from scheduler_core.simulate.cluster import SimulatedCluster
from scheduler_core.state import Change, ClusterState, Put
from scheduler_core.state.objects import controller_of

Listener = Callable[[KubeObject, bool], None]
"""Called on each write, with the object and whether it was deleted."""

_GATED = "Scheduling is blocked due to non-empty scheduling gates"


class DemoControlPlane(SimulatedCluster):
    """Not thread-safe."""

    spans_time = True
    spares_work = False  # Its history shows every attempt.
    kubelets: DemoKubelets

    def __init__(
        self, state: ClusterState, engine: Engine, now: datetime, seed: int, names: Names
    ) -> None:
        super().__init__(state, engine, now, seed)
        self.names = names
        self.kubelets = DemoKubelets(self, self.at, self.record_event)
        self.listeners: list[Listener] = []
        self.on_attempt: Callable[[Result], None] | None = None
        self._changed_namespaces: set[str] = set()
        """Those whose PDBs may have an outdated status."""
        # The scheduler starts when it is first asked for, and must hear of every change.
        _ = self.scheduler

    @property
    def now(self) -> datetime:
        """In whole seconds, like every time stamp in an object."""
        return self.clock().replace(microsecond=0)

    def of(self, kind: type[K]) -> Mapping[str, K]:
        return self.state.objects.of(kind)

    def objects(self) -> list[KubeObject]:
        """What is stored, without the bindings that the scheduler has only assumed."""
        state = self.state.fork()
        for key in state.moment().assumed:
            state.forget_key(Pod, key)
        return state.objects.all()

    def record(self, change: Change) -> None:
        """A write that changes nothing is dropped, as it is by an API server."""
        old = self.state.objects.get(change.kind, change.key)
        new = change.obj if isinstance(change, Put) else None
        obj = new or old
        if obj is None or (new == old and not self.state.is_assumed(obj)):
            return
        super().record(change)
        if change.kind in (Pod, PodDisruptionBudget):
            self._changed_namespaces.add(obj.namespace)
        for listener in self.listeners:
            listener(obj, new is None)

    def put(self, obj: KubeObject) -> None:
        # A simulation estimates usage as pods come and go. Here the metrics-server measures it.
        if not isinstance(obj, Sample):
            super().put(self.served(obj))

    def served(self, obj: K) -> K:
        return obj if obj.metadata.served else self.names.stamped(obj, self.now)

    def add(self, obj: K) -> K:
        if isinstance(obj, PersistentVolumeClaim):
            obj = replace(obj, status=Phase("Pending"))
        return super().add(self.served(obj))

    def revision_name(self, taken: Container[str]) -> str:
        return self.names.suffix(10)

    def pod_name(self, model: Pod, hint: str) -> str:
        assert model.metadata.controller
        while True:
            name = f"{model.metadata.controller.name}-{self.names.suffix()}"
            if f"{model.namespace}/{name}" not in self.of(Pod):
                return name

    def create(self, pod: Pod, uid: str = "") -> Pod:
        owner = controller_of(pod, self.state.objects)
        assert owner
        # The pod was drafted before its ReplicaSet had a UID.
        pod = replace(pod, metadata=replace(pod.metadata, owner_references=reference_to(owner)))
        # A real pod does not say which it replaces, and waits for the scheduler that it names.
        annotations = {k: v for k, v in pod.metadata.annotations.items() if k != REPLACES}
        scheduler = owner.spec.template.spec.scheduler_name or DEFAULT_SCHEDULER
        gated = Condition("PodScheduled", "False", "SchedulingGated", _GATED, self.now)
        conditions = (gated,) if pod.spec.scheduling_gates else ()
        pod = Pod(
            replace(pod.metadata, annotations=annotations),
            replace(pod.spec, scheduler_name=scheduler),
            PodStatus("Pending", conditions=conditions, qos_class=qos_class(pod.spec)),
        )
        pod = self.names.stamped(pod, self.now)
        try:
            return super().create(pod, pod.metadata.uid)
        except ForbiddenError as error:
            if not self.events_about(owner):
                message = f'Error creating: pods "{pod.name}" is forbidden: {error.problem}'
                self.record_event(f"{owner.kind.lower()}-controller", owner, FAILED_CREATE, message)
            raise

    def delete(self, obj: KubeObject) -> None:
        super().delete(obj)
        for event in self.events_about(obj):
            super().delete(event)

    def add_node(self, node: Node) -> None:
        self.put(node)
        self.put(disks.csi_node(node))
        self._restart_daemon_controllers(node.name)

    def delete_node(self, name: str) -> None:
        for pod in [pod for pod in self.of(Pod).values() if pod.spec.node_name == name]:
            self.evict(pod, force=True)
        for kind in (NodeMetrics, CSINode, Node):
            if obj := self.state.objects.get(kind, name):
                self.delete(obj)
        self._restart_daemon_controllers()

    def _restart_daemon_controllers(self, *new_nodes: str) -> None:
        """A controller remembers every node that it has seen."""
        for owner in self.of(DaemonSet).values():
            key = WorkloadKey(owner.namespace, owner.kind, owner.name)
            self.controllers.running.pop(key, None)
            controller = self.controllers.of(key)
            assert isinstance(controller, DaemonSetController)
            controller.look_at(new_nodes)
        self.reconcile()

    def bind(self, pod: Pod, node: str) -> None:
        placed = Condition("PodScheduled", "True", last_transition_time=self.now)
        super().bind(replace(pod, status=replace(pod.status, conditions=(placed,))), node)

    def completed_binding(
        self, written: PersistentVolume | PersistentVolumeClaim
    ) -> tuple[PersistentVolume, PersistentVolumeClaim]:
        # No volume is ever free here, so a scheduler can only ask for new ones.
        assert isinstance(written, PersistentVolumeClaim)
        node = self.of(Node)[written.metadata.annotations[SELECTED_NODE]]
        return disks.provisioned(written, node.zone, self.names)

    def attempted(self, result: Result) -> None:
        if not result.bound and result.decision.outcome != "gated":
            nominated = self.state.nominations.get(result.pod.key, "")
            mark = partial(self.mark_unschedulable, result.pod, result.message, nominated)
            self.scheduler.call_soon(mark)
        if self.on_attempt:
            self.on_attempt(result)

    def mark_unschedulable(
        self, pod: Pod, message: str, nominated_node: str, reason: str = "Unschedulable"
    ) -> None:
        """Write what a scheduler writes when it finds no node."""
        pod = self.of(Pod)[pod.key]
        before = pod.condition("PodScheduled")
        since = before.last_transition_time if before else self.now
        unscheduled = Condition("PodScheduled", "False", reason, message, since)
        status = replace(pod.status, conditions=(unscheduled,), nominated_node_name=nominated_node)
        self.put(replace(pod, status=status))

    def preempted(self, victim: Pod) -> None:
        by = next(e.preemptor for e in reversed(self.writer.evictions) if e.pod == victim.key)
        self.preempt(victim, self.of(Pod)[by])

    def preempt(self, victim: Pod, preemptor: Pod) -> None:
        message = f"{preemptor.scheduler_name}: preempting to accommodate a higher priority pod"
        self._disrupt(victim, "PreemptionByScheduler", message)

    def try_evicting(self, pod: Pod) -> str:
        """Acts as the Eviction API. Returns a PDB's refusal, or "" if the pod was evicted."""
        pod, pdbs = self.of(Pod)[pod.key], self.pdbs()
        if refusal := pdbs.try_evicting(pod):
            pdb = self.of(PodDisruptionBudget)[refusal.pdbs[0]]
            has, needs = pdbs.healthy_counts(pdb)
            return (
                f"The disruption budget {pdb.name} needs {needs} healthy pods and has {has} "
                "currently"
            )
        if pod.finished:
            self.remove(pod)
        else:
            self._disrupt(pod, "EvictionByEvictionAPI", "Eviction API: evicting")
        self.reconcile()
        return ""

    def reconcile(self) -> None:
        """Lets the controllers act at once. The scheduler follows when the cluster next runs."""
        while self.controllers.sync():
            pass
        self.update_pdbs()

    def update_pdbs(self) -> None:
        """Pages show the whole status, so it is always kept up."""
        tracker, changed = self.pdbs(), self._changed_namespaces
        for pdb in [b for b in self.of(PodDisruptionBudget).values() if b.namespace in changed]:
            healthy, desired = tracker.healthy_counts(pdb)
            expected = desired + int(pdb.spec.max_unavailable or 0)
            allowed = max(healthy - desired, 0)
            status = PodDisruptionBudgetStatus(allowed, healthy, desired, expected)
            self.put(replace(pdb, status=status))
        changed.clear()

    def record_event(self, component: str, about: KubeObject, reason: str, message: str) -> None:
        event = Event(
            ObjectMeta(f"{about.name}.{self.names.suffix(16)}", namespace=about.namespace),
            ObjectReference(about.kind, about.namespace, about.name, about.metadata.uid),
            reason,
            message,
            self.now,
            count=1,
            source=EventSource(component),
        )
        self.put(event)

    def repeat_events(self) -> None:
        """The demo's problems are never fixed, so each Event about one happens again."""
        for event in list(self.of(Event).values()):
            about = event.involved_object
            if (
                event.from_autoscaler
                and f"{about.namespace}/{about.name}" not in self.state.waiting
            ):
                continue
            self.put(replace(event, count=event.count + 1, last_timestamp=self.now))

    def events_about(self, obj: KubeObject) -> list[Event]:
        return [e for e in self.of(Event).values() if e.involved_object.uid == obj.metadata.uid]

    def _disrupt(self, pod: Pod, reason: str, message: str) -> None:
        pod = self.of(Pod)[pod.key]
        if not pod.terminating:
            target = Condition("DisruptionTarget", "True", reason, message, self.now)
            status = replace(pod.status, conditions=(*pod.status.conditions, target))
            self.evict(replace(pod, status=status))
