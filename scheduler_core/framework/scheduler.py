"""The scheduling loop: the queue, the engine and the binding cycles around one state."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from queue import Empty, SimpleQueue

from scheduler_core.framework.binding import Binding, BindingError
from scheduler_core.framework.calling import call
from scheduler_core.framework.clock import Clock, wall_clock
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision, Step
from scheduler_core.framework.engine import Attempt, Engine
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.message import reported
from scheduler_core.framework.permit import WaitingPod, WaitingRoom
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.queue import QueuedPod, SchedulingQueue
from scheduler_core.framework.results import SchedulingError
from scheduler_core.framework.sampling import Sampler
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.pod import Pod
from scheduler_core.state import Change, ClusterState, Put
from scheduler_core.state.cluster import on_node
from scheduler_core.state.pod_info import PodInfo


@dataclass(frozen=True, slots=True)
class Result:
    """How an attempt ended, once its binding cycle is over."""

    pod: Pod
    decision: Decision
    refusal: str = ""
    """Why the pod was not bound to the node that was chosen for it."""

    @property
    def bound(self) -> bool:
        return self.decision.node is not None and not self.refusal

    @property
    def message(self) -> str:
        return self.refusal or self.decision.message


class Scheduler:
    """Scheduling cycles run one at a time, on the thread that calls `step`.

    That thread alone touches the state and the queue. Writes to the cluster run on `executor`,
    overlapping later cycles, and report back through an inbox. Without an executor they run at
    once, which is what a simulation wants.
    """

    def __init__(
        self,
        engine: Engine,
        state: ClusterState,
        writer: ClusterWriter,
        on_result: Callable[[Result], None],
        *,
        clock: Clock = wall_clock,
        seed: int = 0,
        executor: Executor | None = None,
        extenders_bind: bool = True,
    ) -> None:
        self.engine = engine
        self.state = state
        self._writer = writer
        self._on_result = on_result
        self._clock = clock
        self._seed = seed
        self._executor = executor
        self._binders = engine.extenders if extenders_bind else ()
        self._sampler = Sampler()
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.waiting = WaitingRoom(self.call_soon)
        self.queue = SchedulingQueue(
            next(iter(engine.profiles.values())).queue_sort.sort_key,
            clock,
            engine.config.pod_initial_backoff_seconds,
            engine.config.pod_max_backoff_seconds,
        )
        for pod in sorted(state.waiting.values(), key=_arrival):
            if pod.scheduler_name in engine.profiles:
                self.queue.add(pod)

    def call_soon(self, work: Callable[[], None]) -> None:
        """From any thread: have `work` run on the scheduling thread, between cycles."""
        self._inbox.put(work)

    def notify(self, change: Change) -> None:
        """From any thread: something happened in the cluster."""
        self.call_soon(partial(self._apply, change))

    def step(self, wait_seconds: float = 0) -> bool:
        """Catch up with the cluster, then try one pod. False if there was nothing to do."""
        busy = self._drain(0)
        self.waiting.expire(self._clock())
        if queued := self.queue.pop():
            self._schedule(queued)
            return True
        return self._drain(0 if busy else wait_seconds) or busy

    def next_due(self) -> datetime | None:
        """When a backoff or a Permit's wait next ends."""
        return min(
            filter(None, (self.queue.next_due(), self.waiting.next_deadline())), default=None
        )

    def _drain(self, wait_seconds: float) -> bool:
        try:
            work = self._inbox.get(wait_seconds > 0, wait_seconds or None)
        except Empty:
            return False
        work()
        # Only what is there now, so that a flood of changes cannot starve the queue.
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()
        return True

    def _apply(self, change: Change) -> None:
        new = change.obj if isinstance(change, Put) else None
        kind, key = change.kind, change.key
        nominated = self.state.nominations.get(key, "")
        old = self.state.apply(change)
        if kind is Pod:
            self._track(key, new if isinstance(new, Pod) else None)
            if isinstance(old, Pod) and nominated not in ("", self.state.nominations.get(key)):
                self._release_nomination(old, nominated)
        if old or new:
            self.queue.notice(ClusterEvent(old, self.state.objects.get(kind, key)))

    def _track(self, key: str, pod: Pod | None) -> None:
        ours = pod is not None and pod.awaits_node and pod.scheduler_name in self.engine.profiles
        known = self.queue.get(key)
        if not (pod and ours and known and known.pod.metadata.uid == pod.metadata.uid):
            self.waiting.reject(key, "", "the pod was deleted or bound by another")
        if pod and ours:
            self.queue.add(pod)
        else:
            self.queue.remove(key)

    def _schedule(self, queued: QueuedPod) -> None:
        cycle = Cycle(self.state, PodInfo(queued.pod), self._clock(), seed=self._seed)
        attempt = self.engine.attempt(cycle, self._sampler)
        decision = attempt.decision
        decision.drop_details()
        if decision.node is not None:
            self._reserve(queued, Binding(attempt, decision.node))
        elif decision.failed:
            self._nominate(queued.pod, None)
            self.queue.retry_later(queued)
            self._on_result(Result(queued.pod, decision))
        else:
            self._turn_down(queued, attempt)

    def _reserve(self, queued: QueuedPod, binding: Binding) -> None:
        nominated = self.state.nominations.get(queued.pod.key)
        try:
            deadlines = binding.reserve(self.waiting)
        except BindingError as error:
            self._finish(queued, binding, str(error))
            return
        if nominated and nominated != binding.node:
            self._release_nomination(queued.pod, nominated)
        self.queue.notice(ClusterEvent(queued.pod, binding.assumed))
        if deadlines:
            settle = partial(self._permitted, queued, binding)
            self.waiting.enter(WaitingPod(queued.pod, binding.node, deadlines, settle))
        else:
            self._start_binding(queued, binding)

    def _permitted(
        self, queued: QueuedPod, binding: Binding, plugin: str, refusal: str | None
    ) -> None:
        binding.note("Permit", plugin, "allowed" if refusal is None else f"rejected: {refusal}")
        if refusal is None:
            self._start_binding(queued, binding)
        else:
            self._finish(queued, binding, refusal or "rejected at Permit")

    def _start_binding(self, queued: QueuedPod, binding: Binding) -> None:
        def work() -> None:
            refusal = ""
            try:
                binding.bind(self._writer, self._binders)
            except BindingError as error:
                refusal = str(error) or "the binding was refused"
            self.call_soon(partial(self._finish, queued, binding, refusal))

        self._submit(work)

    def _finish(self, queued: QueuedPod, binding: Binding, refusal: str) -> None:
        if refusal:
            binding.undo()
            # A pod of the same name may have come and been assumed since.
            if self.queue.get(queued.pod.key) is queued:
                self.state.forget(binding.assumed)
                self.state.nominations.pop(queued.pod.key, None)
                self.queue.retry_later(queued)
                self.queue.notice(ClusterEvent(binding.assumed, None))
        self._on_result(Result(queued.pod, binding.attempt.decision, refusal))

    def _turn_down(self, queued: QueuedPod, attempt: Attempt) -> None:
        decision, pod = attempt.decision, queued.pod
        writes = [partial(r.action, self._writer) for r in attempt.remedies if r.action]
        if decision.preemption:
            chosen = decision.preemption.chosen
            self._nominate(pod, chosen.node)
            for victim in chosen.victims:
                if victim.pod in self.waiting:
                    self.waiting.reject(victim.pod, "", f"preempted by {pod.key}")
                else:
                    doomed = self.state.objects.of(Pod)[victim.pod]
                    writes.append(partial(self._writer.preempt, doomed, pod, chosen.node))
        elif any(remedy.clear_nomination for remedy in attempt.remedies):
            self._nominate(pod, None)
        self.queue.hold(queued, _rejecting_plugins(attempt))

        def work() -> None:
            failed = False
            try:
                for write in writes:
                    call("PostFilter", "write", write)
            except SchedulingError as error:
                failed = True
                decision.steps.append(Step("PostFilter", "", f"error: {error.__cause__ or error}"))
            self.call_soon(partial(self._set_aside, queued, decision, failed))

        if writes:
            self._submit(work)
        else:
            self._set_aside(queued, decision, failed=False)

    def _set_aside(self, queued: QueuedPod, decision: Decision, failed: bool) -> None:
        if failed:
            self.queue.retry_later(queued)
        else:
            self.queue.park(queued, gated=decision.outcome == "gated")
        self._on_result(Result(queued.pod, decision))

    def _nominate(self, pod: Pod, node: str | None) -> None:
        nominations = self.state.nominations
        before = nominations.pop(pod.key, None)
        if before and before != node:
            self._release_nomination(pod, before)
        if node is None:
            return
        for key in [key for key, at in nominations.items() if at == node]:
            if self.state.waiting[key].priority < pod.priority:
                del nominations[key]
        nominations[pod.key] = node

    def _release_nomination(self, pod: Pod, node: str) -> None:
        """Room that was kept for a pod is free again, as if the pod had left the node."""
        self.queue.notice(ClusterEvent(on_node(pod, node), None))

    def _submit(self, work: Callable[[], None]) -> None:
        if self._executor:
            self._executor.submit(work)
        else:
            work()


def _arrival(pod: Pod) -> float:
    """A manifest has no creation time: it would be created after all that exists."""
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else float("inf")


def _rejecting_plugins(attempt: Attempt) -> list[Plugin]:
    """Those whose verdict must change before any node can do. Empty if that is not known."""
    blockers = reported(attempt.decision.blockers, attempt.cycle.nodes.all)
    names = {blocker.plugin: None for blocker, nodes in blockers if nodes.any()}
    plugins = attempt.profile.plugins
    return [plugins[name] for name in names] if all(name in plugins for name in names) else []
