"""The live loop: follow a cluster, explain other schedulers, and schedule when asked to."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from queue import Queue
from threading import Event
from time import monotonic

import msgspec

from scheduler_core.cluster.interfaces import Link, Update
from scheduler_core.explain import Context
from scheduler_core.framework.clock import Clock, wall_clock
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.live.metrics import Metrics
from scheduler_core.live.observer.observer import Observer
from scheduler_core.live.records import Record, Sink
from scheduler_core.live.scheduler.bursts import Bursts
from scheduler_core.live.scheduler.contention import Contention
from scheduler_core.live.scheduler.permission import Permission
from scheduler_core.live.scheduler.refusals import Refusals
from scheduler_core.live.status import Phase, Status, queue_of
from scheduler_core.model.garbage_collection import heap_frozen
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.state import ClusterState, Delete, Put

logger = logging.getLogger(__name__)

# Less than the 30 seconds that a kubelet gives a container after SIGTERM.
STOP_GRACE_SECONDS = 20

_TICK_SECONDS = 0.05
_CONGESTED_SECONDS = 0.002
_STATUS_SECONDS = 0.5
# A binding holds its thread while a volume is provisioned. Threads start only when needed.
_MAX_BINDINGS = 1024


class Loop:
    """`run` it on one thread. The other methods are for any thread, but not a signal handler."""

    def __init__(
        self,
        link: Link,
        engine: Engine,
        *,
        live: bool = False,
        sink: Sink | None = None,
        mirrored: Engine | None = None,
        revision: int = 0,
        clock: Clock = wall_clock,
    ) -> None:
        """`engine` schedules its profiles' pods. `mirrored` stands for the other scheduler, whose
        decisions go to `sink` beside ours.
        """
        self.metrics = Metrics()
        self._link = link
        self._engine = engine
        self._mirrored = mirrored
        self._sink = sink
        self._revision = revision
        self._clock = clock
        self._inbox: Queue[Callable[[], None]] = Queue()
        self._permission = Permission(link, self._inbox.put)
        self._permission.wanted = live
        self._refusals = Refusals()
        self._contention = Contention(engine.profiles)
        self._stopping = Event()
        self._status = Status()
        self._observer: Observer | None = None

    def status(self) -> Status:
        return msgspec.structs.replace(self._status, health=self._link.feed.health())

    def set_live(self, live: bool) -> None:
        self._permission.wanted = live

    def stop(self) -> None:
        """`run` returns once the bindings in flight are done."""
        self._stopping.set()
        self._link.election.vouch(())
        self._permission.end_in(STOP_GRACE_SECONDS)
        if self._status.phase == "starting":
            self._link.feed.stop()

    def run(self) -> None:
        with ExitStack() as cleanup:
            cleanup.callback(self._link.feed.stop)
            cleanup.callback(self._permission.close)
            snapshot = None if self._stopping.is_set() else self._link.feed.start(self._hear)
            if snapshot is None:
                return
            self._writer = self._link.make_writer(self._permission.may_write)
            cleanup.callback(self._writer.close)
            executor = ThreadPoolExecutor(_MAX_BINDINGS, "binding")
            cleanup.callback(executor.shutdown, wait=False, cancel_futures=True)
            self._bursts = Bursts(executor)
            self._begin(snapshot)
            del snapshot  # It would keep every object's first version alive.
            cleanup.enter_context(heap_frozen())
            self._turn()
            self._scheduler.finish()
            if self._observer:
                self._observer.flush()

    def _begin(self, snapshot: Snapshot) -> None:
        state = ClusterState(snapshot.objects, self._revision)
        self._scheduler = Scheduler(
            self._engine,
            state,
            self._writer,
            self._conclude,
            clock=self._clock,
            executor=self._bursts,
            live=True,
            is_contested=self._contention.is_contested,
            inbox=self._inbox,
        )
        if self._sink:
            self._sink.begin(snapshot, self._revision)
            engines = [engine for engine in (self._mirrored, self._engine) if engine]
            self._observer = Observer(state.fork(), snapshot, engines, self._observed)

    def _turn(self) -> None:
        scheduler, next_review, next_status = self._scheduler, 0.0, 0.0
        phase: Phase = "starting"
        while not self._stopping.is_set():
            if (now := monotonic()) >= next_review:
                phase, next_review = self._permission.review(), now + _TICK_SECONDS
                if now >= next_status or phase != self._status.phase:
                    self._take_stock(phase)
                    next_status = now + _STATUS_SECONDS
            congested = phase == "scheduling" and self._writer.congested
            scheduler.paused = phase != "scheduling" or congested
            observing = self._observer is not None and self._observer.step(self._clock())
            if scheduler.paused or not scheduler.step():
                self._bursts.release()
                idle_seconds = _CONGESTED_SECONDS if congested else _TICK_SECONDS
                scheduler.step(0 if observing else idle_seconds)

    def _take_stock(self, phase: Phase) -> None:
        standing = self._permission.standing()
        if phase != self._status.phase:
            logger.info("now %s", phase, extra={"phase": phase, "leader": standing.holder})
            if phase == "scheduling":
                # Conditions that were still to be written when we stopped were dropped.
                self._scheduler.queue.wake_unschedulable()
                self._scheduler.hurry_overdue()
            else:
                self._scheduler.refuse_waiting("the scheduler stopped scheduling")
        if phase != "scheduling":
            self._refusals.clear()
        failures = self._refusals.summary(self._scheduler.queue)
        binding = phase == "scheduling" and not (failures and failures.general)
        self._link.election.vouch(list(self._engine.profiles) if binding else ())
        skipped = self._observer.skipped if self._observer else 0
        health = self._link.feed.health()
        self._status = Status(phase, health, standing, queue_of(self._scheduler), skipped, failures)
        self.metrics.take_stock(self._status, self._scheduler)

    def _hear(self, update: Update) -> None:
        self._inbox.put(partial(self._take_in, self._clock(), update))

    def _take_in(self, time: datetime, update: Update) -> None:
        obj = update.obj
        change = Delete(type(obj), obj.key) if update.deleted else Put(obj)
        if self._sink and self._observer:
            self._sink.change(time, change)
            ours = isinstance(obj, Pod) and self._is_our_doing(obj)
            self._observer.see(time, change, explain=not (ours or update.late))
        self._contention.hear(change, self._scheduler.state, self._clock())
        self._scheduler.apply(change)

    def _is_our_doing(self, pod: Pod) -> bool:
        queued = self._scheduler.queue.get(pod.key)
        if queued is None or queued.pod.metadata.uid != pod.metadata.uid or not queued.attempts:
            return False
        if not pod.spec.node_name:
            return self._status.phase == "scheduling"
        assumed = self._scheduler.state.objects.of(Pod)[pod.key]
        return assumed.spec.node_name == pod.spec.node_name

    def _conclude(self, result: Result) -> None:
        pod, decision = result.pod, result.decision
        node = decision.node if result.bound else None
        if node:
            self._writer.report_binding(pod, node)
        elif decision.outcome != "gated":
            nominated = self._scheduler.state.nominations.get(pod.key, "")
            self._writer.report_failure(
                pod,
                "SchedulerError" if result.errored else "Unschedulable",
                result.message,
                nominated,
            )
        for loser in result.unnominated:
            self._writer.clear_nomination(loser)
        self.metrics.count_attempt(result)
        self._refusals.hear(result, self._clock())
        facts = {"pod": pod.key, "node": node, "reason": result.message}
        level = logging.WARNING if result.errored else logging.INFO
        logger.log(level, "bound" if node else "not bound", extra=facts)
        if self._sink:
            self._sink.record(Record(pod, decision, Context("recorded", node), result.message))

    def _observed(self, record: Record) -> None:
        self.metrics.count_observed(record)
        if self._sink:
            self._sink.record(record)
