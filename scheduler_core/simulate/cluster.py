"""The simulated cluster: a clock, a queue of events, the scheduler, controllers and kubelets."""

import heapq
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import cached_property, partial
from itertools import count
from queue import SimpleQueue  # noqa: TID251 (a simulation never waits)
from typing import ClassVar, TypeVar

from msgspec.structs import replace

from scheduler_core.controllers import volumes
from scheduler_core.controllers.api_server import ApiServer, known_as
from scheduler_core.controllers.autoscalers.common.plan import ScaleUp
from scheduler_core.controllers.manager import ControllerManager
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result
from scheduler_core.model.binding_conditions import pending_conditions
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.errors import ForbiddenError
from scheduler_core.model.extended_claims import extended_owner
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget, ResourceQuota
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.simulate.kubelets import Kubelets
from scheduler_core.simulate.sparing_scheduler import SparingScheduler
from scheduler_core.simulate.writer import SimulatedWriter
from scheduler_core.state import Change, ClusterState, Put
from scheduler_core.versions.quirks import Quirk

T = TypeVar("T")

# A real scheduler retries a refused binding for ever. A simulation has to end.
MAX_REFUSALS = 3
_MAX_REPEATED_PREEMPTIONS = 10
# Checking every unschedulable pod against every binding is quadratic. A woken pod is not checked,
# and waits behind the untried ones. This many checks cost about as much as its extra attempt.
_BINDINGS_PER_WAKEUP = 200
_LAGS_SECONDS = (60, 600, 1_000_000)
_DEVICES_READY = "Devices with binding conditions are assumed to become ready at once."


class SimulatedCluster(ApiServer):
    """Whatever happens after a change happens here.

    The controllers act first, then the scheduler tries every pod that it can, and then time passes.
    If it is `shuffled`, the seed varies that order too, and not only how ties fall.
    """

    spans_time: ClassVar[bool] = False
    """Whether pods come over hours, and not all at once. A failed attempt is then worth another,
    and an unschedulable pod has no untried ones to wait behind."""
    spares_work: ClassVar[bool] = True
    """Whether work that cannot change anything is left out. See `SparingScheduler`."""

    def __init__(
        self,
        state: ClusterState,
        engine: Engine,
        now: datetime,
        seed: int = 0,
        *,
        shuffled: bool = False,
    ) -> None:
        super().__init__(state, engine, now, seed)
        self.seed, self.shuffled = seed, shuffled
        self.lag_seconds = self.random.choice(_LAGS_SECONDS) if shuffled else _LAGS_SECONDS[0]
        self.controllers = ControllerManager(self, self.at)
        self.kubelets = Kubelets(self, self.at, shuffled=shuffled)
        self.writer = SimulatedWriter(self._write, self._preempt)
        self.autoscale: Callable[[], bool] = lambda: False
        """Lets the autoscalers act, when nothing else would happen. True if nodes come."""
        self.scale_ups: list[ScaleUp] = []
        """What they decided, each time."""
        self._events: list[tuple[datetime, int, int, Callable[[], None]]] = []
        self._event_serials = count()
        self._preemptions = Counter[tuple[str, str]]()
        self._bindings = 0
        self._stale_pdbs: dict[str, Pod] = {}
        """Pods whose PDBs may have an outdated status."""
        self._pdb_version = self.before.objects.version(PodDisruptionBudget)
        self._retried_at = 0
        self._impatient = shuffled and self.random.random() < 1 / 2

    @cached_property
    def scheduler(self) -> SparingScheduler:
        # An extender's bind verb would bind for real.
        scheduler = SparingScheduler(
            self.engine,
            self.state,
            self.writer,
            self._attempted,
            clock=self.clock,
            seed=self.seed,
            extenders_bind=False,
            inbox=SimpleQueue(),
        )
        scheduler.spares, scheduler.bind = self.spares_work, self.bind
        self.deliver = scheduler.apply
        return scheduler

    def at(self, time: datetime, act: Callable[[], None], rank: int = 0) -> None:
        """Queues an event. Of those at the same time, the lowest rank comes first."""
        heapq.heappush(self._events, (max(time, self.now), rank, next(self._event_serials), act))

    def run(self, until: datetime | None = None) -> None:
        """Goes on until nothing more would happen, or until that time."""
        while True:
            now = self.now
            while self._events and self._events[0][0] <= now:
                heapq.heappop(self._events)[-1]()
            self._catch_up()
            first = self._events[0][0] if self._events else None
            due = min(filter(None, (first, self.scheduler.next_due())), default=None)
            if due and (until is None or due <= until):
                self.advance_to(due)
            elif until or not (self._retry_new_pods() or self.autoscale()):
                return

    def advance_to(self, time: datetime) -> None:
        self.clock.advance_to(time)

    def forget_past(self) -> None:
        super().forget_past()
        for account in (self.writer.evictions, self._preemptions, self._stale_pdbs):
            account.clear()

    def in_any_order(self, items: list[T]) -> list[T]:
        return self.random.sample(items, len(items)) if self.shuffled else items

    def catch_up_with(self, pods: list[Pod]) -> None:
        for pod in pods:
            self.kubelets.resume(pod)

    def evict(self, pod: Pod, *, force: bool = False) -> None:
        """Deletes a pod, and lets its controller do what it would."""
        if pod.metadata.controller and not pod.is_static:
            controller = self.controllers.of_pod(pod)
            if not pod.terminating:
                controller.disrupted(pod)
        if force or pod.is_static:
            self.remove(pod)
        elif pod.terminating:
            self.kubelets.resume(pod)
        else:
            self.terminate(pod)

    def terminate(self, pod: Pod) -> None:
        super().terminate(pod)
        self._stale_pdbs[key := pod.key] = pod
        if not pod.terminating and key in self.state.objects.of(Pod):
            self.kubelets.stop_soon(pod)

    def remove(self, pod: Pod) -> None:
        super().remove(pod)
        self._stale_pdbs[pod.key] = pod
        self.kubelets.released(pod)

    def finish(self, pod: Pod, phase: str = "Succeeded") -> None:
        super().finish(pod, phase)
        self.kubelets.released(pod)

    def bind(self, pod: Pod, node: str) -> None:
        if self.controllers.resumes_rollouts and pod.metadata.controller:
            self.controllers.of_pod(pod)
        if pod.status.phase != "Pending" or pod.status.nominated_node_name:
            pod = replace(pod, status=replace(pod.status, phase="Pending", nominated_node_name=""))
        bound, held = self.bound_to(pod, node), self.state.objects.get(Pod, pod.key)
        # The state has next to nothing to do for the very object that the scheduler assumed.
        self.put(held if held and held == bound else bound)
        self.kubelets.start_soon(pod)

    def put_status(self, pod: Pod) -> None:
        """A change of status helps no Pending pod, so the scheduler's queue is not asked."""
        if (key := pod.key) in self.created:
            self._stale_pdbs[key] = pod
        deliver = self.deliver
        if "scheduler" in vars(self):
            self.deliver = self.state.apply
        self.put(pod)
        self.deliver = deliver

    def end_back_offs(self) -> None:
        """Here they outlast everything else. Real ones may have ended, in any order."""
        if "scheduler" not in vars(self):
            return
        queue = self.scheduler.queue
        woken = [q.pod for q in queue if q.place == "backoff" and not q.errors_in_a_row]
        fresh = [q.pod for q in queue if q.place == "active"] if woken else []
        self.requeue([*self.in_any_order(woken), *fresh])

    def requeue(self, pods: list[Pod]) -> None:
        """They are tried again at once."""
        for pod in pods:
            self.scheduler.queue.remove(pod.key)
            self.scheduler.queue.add(pod)

    def pdbs(self) -> PDBTracker:
        """What the Eviction API would allow now."""
        return PDBTracker(self.before, self.state, self.controllers.unreplaced_of)

    def preempted(self, victim: Pod) -> None:
        self.evict(victim)

    def attempted(self, result: Result) -> None:
        """Called when the scheduler has tried a pod."""

    def gave_up(self, pod: Pod, victims: list[str]) -> None:
        """The pod is tried no more: it keeps preempting these or, with none, ending in errors."""

    def caught_up(self) -> None:
        """Called whenever nothing more happens until time passes."""

    def _catch_up(self) -> None:
        scheduler, busy = self.scheduler, True
        while busy:
            # Controllers are quick, but the scheduler may get between any two of their steps.
            most = self.random.choice((1, 2, None)) if self.shuffled else None
            busy = self.controllers.sync(most)
            if busy and self.shuffled and self.random.random() < 1 / 4:
                continue
            self.update_pdbs()
            if self._impatient:
                self.end_back_offs()
            while scheduler.step():
                busy = True
        self.caught_up()

    def _retry_new_pods(self) -> bool:
        """A QueueingHint may miss a change that helps, so the real queue retries every pod too."""
        queue, stopped = self.scheduler.queue, self.kubelets.stopped
        missed, self._retried_at = stopped > self._retried_at, stopped
        pods = [each.pod for each in queue if each.pod.key in self.created] if missed else []
        self.requeue(pods)
        return bool(pods)

    def _write(self, change: Change) -> None:
        """The scheduler writes during a cycle, and the state may change only between cycles."""
        self.scheduler.call_soon(partial(self.written, change))

    def written(self, change: Change) -> None:
        """Takes one of the scheduler's writes."""
        obj = change.obj if isinstance(change, Put) else None
        if isinstance(obj, Pod):
            self.bind(obj, obj.spec.node_name)
        elif isinstance(obj, PersistentVolume | PersistentVolumeClaim):
            for each in self.completed_binding(obj):
                self.put(each)
        elif isinstance(obj, ResourceClaim):
            self._claim_written(obj)
        else:
            self.release([change])

    def _claim_written(self, claim: ResourceClaim) -> None:
        if pending_conditions(claim):
            self.note(_DEVICES_READY)
        if extended_owner(claim) and self.state.is_assumed(claim):
            self.state.forget(claim)  # Or a quota without a status would count it twice.
            try:
                self.add(claim)
                return
            except ForbiddenError as error:
                why = f"it may refuse the claim that the scheduler makes: {error.problem}"
                self.doubt(ResourceQuota.__name__, why)
                self._charge(claim, 1)
        self.put(claim)

    def completed_binding(
        self, written: PersistentVolume | PersistentVolumeClaim
    ) -> tuple[PersistentVolume, PersistentVolumeClaim]:
        return volumes.completed_binding(written, self.state)

    def _preempt(self, victim: Pod) -> None:
        def evict() -> None:
            if pod := self.state.objects.get(Pod, victim.key):
                self.preempted(pod)
                self.update_pdbs()

        self.scheduler.call_soon(evict)

    def update_pdbs(self) -> None:
        """Only preemption reads their status, so it is kept up only while a pod could preempt."""
        state = self.state
        applied = state.objects.version(PodDisruptionBudget) is not self._pdb_version
        if not ((self._stale_pdbs or applied) and state.objects.of(PodDisruptionBudget)):
            return
        if state.waiting and state.pods.any_below(max(p.priority for p in state.waiting.values())):
            for pdb in list(self.pdbs().outdated(self._stale_pdbs.values(), applied=applied)):
                self.put(pdb)
            self._stale_pdbs, self._pdb_version = {}, state.objects.version(PodDisruptionBudget)

    def _attempted(self, result: Result) -> None:
        scheduler, decision = self.scheduler, result.decision
        self.attempted(result)
        if caveat := self.engine.approximations.get(result.pod.scheduler_name):
            self.note(caveat)
        if decision.preemption and self.state.version.has(Quirk.TERMINATING_VICTIMS_LEFT):
            # They are not deleted again, so nothing else would let them finish stopping.
            chosen = (
                self.before.objects.get(Pod, v.pod) for v in decision.preemption.chosen.victims
            )
            self.catch_up_with([victim for victim in chosen if victim and victim.terminating])
        if result.bound and not self.spans_time:
            self._bindings += 1
            if self._bindings % _BINDINGS_PER_WAKEUP == 0:
                scheduler.queue.wake_unschedulable()
        queued = scheduler.queue.get(result.pod.key)
        hopeless = queued and decision.failed and not self.spans_time
        if victims := self._looping_victims(result.pod, decision):
            scheduler.give_up(result.pod)
            self.gave_up(result.pod, victims)
        elif queued and (hopeless or queued.errors_in_a_row >= MAX_REFUSALS):
            scheduler.queue.remove(result.pod.key)
            self.gave_up(result.pod, [])

    def _looping_victims(self, pod: Pod, decision: Decision) -> list[str]:
        """The victims that it has preempted too often, as their replacements get back first."""
        if decision.preemption is None:
            return []
        pods = self.state.objects.of(Pod)
        victims = (
            pods.get(v.pod) or self.removed[v.pod] for v in decision.preemption.chosen.victims
        )
        pairs = [(known_as(pod), known_as(victim)) for victim in victims]
        self._preemptions.update(pairs)
        return [pair[1] for pair in pairs if self._preemptions[pair] >= _MAX_REPEATED_PREEMPTIONS]
