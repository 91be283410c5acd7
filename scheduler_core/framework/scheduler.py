"""The scheduling loop: the queue, the engine and the binding cycles around one state."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from contextlib import suppress
from datetime import datetime
from functools import partial
from queue import Empty, Queue, SimpleQueue  # noqa: TID251
from typing import Any

import msgspec

from scheduler_core.framework.binding import Binding, BindingError
from scheduler_core.framework.binding_runner import Announce, BindingRunner
from scheduler_core.framework.calling import call_plugin
from scheduler_core.framework.clock import Clock, Stopwatch, wall_clock
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision, PluginEvent
from scheduler_core.framework.engine import Attempt, Engine
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.filtering import NodeSampler
from scheduler_core.framework.fit_error import reported_blockers
from scheduler_core.framework.nominator import Nominator
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.queue import QueuedPod, SchedulingQueue, scheduling_fields
from scheduler_core.framework.results import SchedulingError
from scheduler_core.framework.waiting_pods import WaitingPod, WaitingRoom
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.pod import Pod
from scheduler_core.state import Change, ClusterState, Put
from scheduler_core.state.datastructures import distinct
from scheduler_core.versions.quirks import Quirk

Inbox = Queue[Callable[[], None]] | SimpleQueue[Callable[[], None]]
"""The second is quicker, but only for a scheduler that never waits: its timeout can fail."""


class Result(msgspec.Struct):
    """How an attempt ended, once its binding cycle is over."""

    pod: Pod
    decision: Decision
    refusal: str = ""
    """Why the pod was not bound to the node that was chosen for it."""
    errored: bool = False
    """Whether an error ended it: PodScheduled's reason is SchedulerError, not Unschedulable."""
    unnominated: tuple[Pod, ...] = ()
    """Pods of lower priority that lost their nominated node to this one."""
    attempts: int = 0
    """For a pod that was bound, how many it took."""

    @property
    def bound(self) -> bool:
        return self.decision.node is not None and not self.refusal

    @property
    def message(self) -> str:
        return self.refusal or self.decision.message


class Scheduler:
    """The scheduling loop. Its cycles run one at a time, on the thread that calls `step`.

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
        live: bool = False,
        is_contested: Callable[[Cycle, str], bool] | None = None,
        inbox: Inbox | None = None,
        announce: Announce | None = None,
    ) -> None:
        self.engine = engine
        self.state = state
        self._writer = writer
        self._on_result = on_result
        self._clock = clock
        self._seed = seed
        self._executor = executor
        self._sampler = NodeSampler()
        self._memory: dict[str, Any] = {}
        self._live = live
        self._names = engine.profiles if live else engine.modelled
        self._runner = BindingRunner(writer, engine.extenders if extenders_bind else (), announce)
        self._is_contested = is_contested
        self._inbox = inbox or Queue()
        self.paused = False
        """While set, the queue is kept up to date and no pod is tried."""
        self._writes_in_flight = 0
        order = next(iter(engine.profiles.values())).queue_sort
        self.queue = SchedulingQueue(order, state, engine.config, clock)
        self.waiting = WaitingRoom(self.call_soon, self.queue.hurry)
        self._nominator = Nominator(state, self.queue, self._names)
        for pod in sorted(state.waiting.values(), key=_arrival):
            if pod.scheduler_name in self._names:
                self.queue.add(pod)
        self.hurry_overdue()

    def hurry_overdue(self) -> None:
        """Moves to the front the pods that a previous leader may have left half scheduled."""

        def is_overdue(pod: Pod) -> bool:
            with suppress(SchedulingError):
                permits = self.engine.profile_for(pod).permits
                return any(
                    call_plugin("Permit", p.name, p.is_overdue, pod, self.state) for p in permits
                )
            return False

        for queued in reversed([each for each in self.queue if is_overdue(each.pod)]):
            self.queue.hurry([queued.key])

    def call_soon(self, work: Callable[[], None]) -> None:
        """From any thread: have `work` run on the scheduling thread, between cycles."""
        self._inbox.put(work)

    def notify(self, change: Change) -> None:
        """From any thread: queue a change from the cluster, to be applied between cycles."""
        self.call_soon(partial(self.apply, change))

    def step(self, wait_seconds: float = 0) -> bool:
        """Catch up with the cluster, then try one pod. False if there was nothing to do.

        When idle it waits for news, at most for `wait_seconds` and not beyond `next_due`.
        """
        busy = self._drain(0)
        if self.waiting:
            self.waiting.expire(self._clock())
        busy |= self.waiting.carry_out_verdicts()
        if not self.paused and (queued := self.queue.pop()):
            self._schedule(queued)
            self.waiting.carry_out_verdicts()
            return True
        if wait_seconds and (due := self.next_due()):
            wait_seconds = min(wait_seconds, (due - self._clock()).total_seconds())
        return self._drain(0 if busy else wait_seconds) or busy

    def finish(self) -> None:
        """Before stopping: refuse the pods that wait at Permit, and see every write to its end.

        To drop the writes that have not begun, first shut the executor down with `cancel_futures`.
        """
        self.refuse_waiting("the scheduler is stopping")
        while self._writes_in_flight:
            self._drain(1)

    def refuse_waiting(self, reason: str) -> None:
        for waiting in self.waiting:
            self.waiting.reject(waiting.pod.key, "", reason)
        self.waiting.carry_out_verdicts()

    def give_up(self, pod: Pod) -> None:
        """Stop trying a pod, and keep no room for it."""
        self._nominator.nominate(pod, None)
        self.queue.remove(pod.key)

    def next_due(self) -> datetime | None:
        """When a backoff or a Permit's wait next ends."""
        backoff = None if self.paused else self.queue.next_due()
        return min(filter(None, (backoff, self.waiting.next_deadline())), default=None)

    def _drain(self, wait_seconds: float) -> bool:
        if wait_seconds <= 0 and self._inbox.empty():
            return False
        try:
            work = self._inbox.get(block=wait_seconds > 0, timeout=wait_seconds)
        except Empty:
            return False
        # Only what is there now, so that a flood of changes cannot starve the queue.
        for left in range(self._inbox.qsize(), -1, -1):
            work()
            self.waiting.carry_out_verdicts()
            if left:
                work = self._inbox.get()
        return True

    def apply(self, change: Change) -> None:
        """`notify`, for the scheduling thread itself."""
        state, kind, key = self.state, change.kind, change.key
        nominated = state.nominations.get(key) if kind is Pod else None
        version = state.version
        old = state.apply(change)
        if state.version is not version and state.version.features != version.features:
            self.queue.wake_all()
        if kind is Pod:
            self._track(key, change.obj if isinstance(change, Put) else None)  # type: ignore[arg-type]
        if not (nominated or self.queue.awaits_events):
            return
        new = self.state.objects.get(kind, key)
        if nominated and isinstance(old, Pod):
            stands = isinstance(new, Pod) and scheduling_fields(old) == scheduling_fields(new)
            if not stands or nominated != self.state.nominations.get(key):
                self._nominator.release(old, nominated)
        if old or new:
            self.queue.on_event(ClusterEvent(old, new))

    def _track(self, key: str, pod: Pod | None) -> None:
        ours = pod is not None and pod.awaits_node and pod.scheduler_name in self._names
        known = self.queue.get(key)
        if (known or self.waiting) and not (
            pod and ours and known and known.pod.metadata.uid == pod.metadata.uid
        ):
            self.waiting.reject(key, "", "the pod was deleted or bound by another")
            if known and known.place != "in flight":
                self._fall_through(known.pod)
        if pod and ours:
            self.queue.add(pod)
        elif known:
            self.queue.remove(key)

    def _schedule(self, queued: QueuedPod) -> None:
        cycle = Cycle(self.state, queued.pod, self._clock(), seed=self._seed)
        cycle.live, cycle.stopwatch = self._live, Stopwatch() if self._live else None
        cycle.memory = self._memory
        if queued.sort_error:
            attempt = self.engine.fail(cycle, queued.sort_error)
        else:
            attempt = self.engine.attempt(cycle, self._sampler)
        decision = attempt.decision
        decision.drop_details()
        # Pods that wait at Permit hold their room already, and need the rest of their gang now.
        if (node := decision.node) and self._is_contested and not self.waiting:
            wanted = self.queue.is_awaited(node, queued) or self._is_contested(cycle, node)
            if wanted and self.queue.postpone(queued, node):
                return
        if queued.postponed_for:
            self.queue.end_postponement(queued)
        if decision.node is not None:
            self._reserve(queued, Binding(attempt, decision.node))
        elif decision.failed:
            self._nominator.nominate(queued.pod, None)
            self.queue.retry_later(queued)
            self._on_result(Result(queued.pod, decision, errored=True))
        else:
            self._handle_unschedulable(queued, attempt)
        if decision.node is None:
            self._fall_through(queued.pod)

    def _reserve(self, queued: QueuedPod, binding: Binding) -> None:
        nominated = self.state.nominations.get(queued.key)
        try:
            deadlines = binding.reserve(self.waiting)
        except BindingError as error:
            if nominated:
                self._nominator.release(queued.pod, nominated)
            # No other pod has seen it on the node, so none needs to hear that it left.
            self._undo(queued, binding)
            self._report(queued, binding, error)
            return
        if nominated and nominated != binding.node:
            self._nominator.release(queued.pod, nominated)
        if self.queue.awaits_events:
            self.queue.on_event(ClusterEvent(queued.pod, binding.assumed))
        if deadlines:
            self._runner.wait_at_permit(binding)
            settle = partial(self._permitted, queued, binding)
            self.waiting.enter(WaitingPod(queued.pod, binding.node, deadlines, settle))
        else:
            self._start_binding(queued, binding)

    def _permitted(
        self, queued: QueuedPod, binding: Binding, plugin: str, refusal: str | None
    ) -> None:
        binding.attempt.cycle.lap("Permit")
        binding.note("Permit", plugin, "allowed" if refusal is None else f"rejected: {refusal}")
        if refusal is None:
            self._start_binding(queued, binding)
        else:
            self._end_binding(queued, binding, BindingError(refusal))

    def _start_binding(self, queued: QueuedPod, binding: Binding) -> None:
        self._submit(self._runner.begin(binding), partial(self._end_binding, queued, binding))

    def _end_binding(
        self, queued: QueuedPod, binding: Binding, error: BaseException | None
    ) -> None:
        self._runner.end(binding)
        if error is None:
            self._on_result(Result(queued.pod, binding.attempt.decision, attempts=queued.attempts))
            return
        if not isinstance(error, BindingError):
            binding.note("Bind", "", f"error: {error!r}")
            error = BindingError(f"the binding was cut short: {error!r}", errored=True)
        held = self.state.objects.get(Pod, queued.key)
        self._undo(queued, binding)
        if held and held is not self.state.objects.get(Pod, held.key):
            self.queue.on_event(ClusterEvent(held, None))
        reserves = binding.attempt.profile.reserves
        self.queue.wake_rejected_by({p.name for p in reserves if binding.is_involved(p)})
        self._report(queued, binding, error)

    def _undo(self, queued: QueuedPod, binding: Binding) -> None:
        binding.undo()
        # Another pod of the same name may have come and been assumed since.
        if self.queue.get(queued.key) in (queued, None):
            self.state.forget(binding.assumed)
            self.state.nominations.pop(queued.key, None)
            self.queue.retry_later(queued)

    def _report(self, queued: QueuedPod, binding: Binding, error: BindingError) -> None:
        self._fall_through(queued.pod)
        self._on_result(Result(queued.pod, binding.attempt.decision, str(error), error.errored))

    def _handle_unschedulable(self, queued: QueuedPod, attempt: Attempt) -> None:
        decision, pod = attempt.decision, queued.pod
        writes = [partial(r.action, self._writer) for r in attempt.remedies if r.action]
        unnominated, condemned = self._nominator.apply_remedies(attempt), set[str]()
        victims = decision.preemption.chosen.victims if decision.preemption else ()
        evicted = [key for remedy in attempt.remedies for key in remedy.evictions]
        # These go first, as an eviction that is refused ends the writes.
        preempted = dict.fromkeys(victim.pod for victim in victims if not victim.along)
        for key in distinct([*preempted, *(victim.pod for victim in victims), *evicted]):
            evictee = self.state.objects.of(Pod)[key]
            remove = self._writer.preempt if key in preempted else self._writer.evict
            if key in self.waiting:
                self.waiting.reject(key, "", f"preempted by {pod.key}")
                continue
            if self._runner.cancel(evictee, f"preempted by {pod.key}") or (
                evictee.terminating and self.state.version.has(Quirk.TERMINATING_VICTIMS_LEFT)
            ):
                continue
            writes.append(partial(remove, evictee, pod, evictee.spec.node_name))
            # kube-scheduler itself goes only by what the cluster shows.
            if attempt.profile.victim_rules and not self.state.is_leaving(evictee):
                condemned.add(evictee.key)
        self.state.condemned |= condemned
        until = min(filter(None, (remedy.retry_at for remedy in attempt.remedies)), default=None)
        self.queue.record_rejection(queued, _rejecting_plugins(attempt))

        def write_all() -> None:
            for write in writes:
                write()

        def requeue(error: BaseException | None) -> None:
            if error is None:
                self.queue.add_unschedulable(queued, gated=decision.outcome == "gated", until=until)
            else:
                self.state.condemned -= condemned
                decision.steps.append(
                    PluginEvent("PostFilter", "", f"error: {str(error) or repr(error)}")
                )
                self.queue.retry_later(queued)
            self._on_result(Result(queued.pod, decision, unnominated=unnominated))

        if writes:
            self._submit(write_all, requeue)
        else:
            requeue(None)

    def _fall_through(self, pod: Pod) -> None:
        self.queue.cancel_hurry(pod.key)
        for plugin in self.engine.profile_for(pod).permits if self.waiting else ():
            with suppress(SchedulingError):
                call_plugin("Permit", plugin.name, plugin.fell_through, pod, self.waiting)

    def _submit(
        self, write: Callable[[], None], then: Callable[[BaseException | None], None]
    ) -> None:
        """Runs a write. However it ends, `then` gets its error or None on the scheduling thread."""

        def ended(error: BaseException | None) -> None:
            self._writes_in_flight -= 1
            then(error)

        def post(future: Future[None]) -> None:
            error = CancelledError() if future.cancelled() else future.exception()
            self.call_soon(partial(ended, error))

        self._writes_in_flight += 1
        try:
            if self._executor:
                self._executor.submit(write).add_done_callback(post)
            else:
                write()
                self.call_soon(partial(ended, None))
        except Exception as error:  # Also from an executor that has been shut down.
            self.call_soon(partial(ended, error))


def _arrival(pod: Pod) -> float:
    """The creation time. A manifest has none, and counts as newer than all that exists."""
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else float("inf")


def _rejecting_plugins(attempt: Attempt) -> list[Plugin | None]:
    """The plugins whose rejection must be lifted for any node to fit. None is an extender."""
    blockers, plugins = attempt.decision.blockers, attempt.profile.plugins
    if attempt.decision.outcome == "gated":  # It may have no nodes to hold its blocker against.
        return [plugins[blockers[0].plugin]]
    named = reported_blockers(blockers, attempt.cycle.nodes.all)
    rejecting = [plugins.get(blocker.plugin) for blocker, nodes in named if nodes.any()]
    rejecting += (plugins.get(name) for remedy in attempt.remedies for name in remedy.woken_by)
    return distinct([*rejecting, *attempt.profile.victim_rules])
