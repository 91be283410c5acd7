"""The demo cluster with its own scheduler, which placed every pod of the cluster's past."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

from scheduler_core.demo.shop.activity import BackgroundActivity
from scheduler_core.demo.shop.cluster import DemoCluster
from scheduler_core.demo.shop.metrics_server import MetricsServer
from scheduler_core.demo.shop.nodes import SERVER_VERSION
from scheduler_core.demo.shop.timeline import CLUSTER_AGE, play_timeline
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.config import (
    PluginEntry,
    Plugins,
    PluginSet,
    ProfileConfig,
    SchedulerConfig,
)
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins import build_engine
from scheduler_core.state import Change, ClusterState, Delete, Put

_CYCLE = timedelta(milliseconds=20)
_POD_START = timedelta(seconds=4)
_PAUSE_SECONDS = (2, 3)
_SETTLING_INTERVAL = timedelta(seconds=1)
_EVENT_INTERVAL = timedelta(minutes=5)


def _profile(name: str, *plugins: str) -> ProfileConfig:
    enabled = PluginSet(tuple(map(PluginEntry, plugins)))
    return ProfileConfig(name, plugins=Plugins(multi_point=enabled))


DEMO_CONFIG = SchedulerConfig(
    profiles=(
        _profile("default-scheduler"),
        _profile("batch-scheduler", "Coscheduling", "CapacityScheduling"),
        _profile("load-aware", "LoadAware"),
    )
)


@dataclass(frozen=True)
class DemoPast:
    """The demo's recorded history, in the form that the dashboard stores."""

    checkpoint: Snapshot
    """The cluster at revision 0. Its list of nodes never changes."""
    journal: list[tuple[datetime, Change]]
    """Each change is one revision."""
    traces: list[bytes]
    """One for each attempt, in order, under DEMO_CONFIG."""
    snapshot: Snapshot
    """The cluster after the whole journal."""


class DemoWorld:
    """The demo cluster and its default-scheduler, on a virtual clock. Not thread-safe.

    The seed chooses generated names and breaks ties.
    """

    def __init__(self, now: datetime, seed: int = 0) -> None:
        self._clock = VirtualClock(now - CLUSTER_AGE)
        self.cluster = DemoCluster(self._clock, seed)
        checkpoint = self.snapshot()
        state = ClusterState(checkpoint.objects)
        self._scheduler = Scheduler(
            build_engine(DEMO_CONFIG),
            state,
            self.cluster,
            self._report,
            clock=self._clock,
            seed=seed,
        )
        self._journal: list[tuple[datetime, Change]] = []
        self._traces: list[bytes] = []
        self._in_the_past = True
        self.cluster.store.watchers.append(self._watch)
        for ago in play_timeline(self.cluster):
            self._catch_up()
            self._clock.advance_to(now - ago)
        self._catch_up()
        self.metrics = MetricsServer(self.cluster.store, seed)
        self.metrics.poll()
        self._clock.advance_to(now)
        self._in_the_past = False
        self.past = DemoPast(checkpoint, self._journal, self._traces, self.snapshot())
        self._random = Random(seed)
        self._activity = BackgroundActivity(self.cluster, self._random)
        self._next_step = self._next_settling = now
        self._next_events = now + _EVENT_INTERVAL

    def snapshot(self) -> Snapshot:
        objects, now = self.cluster.store.objects(), self._clock()
        return Snapshot(objects, frozenset(KINDS), server_version=SERVER_VERSION, taken_at=now)

    def advance_to(self, time: datetime) -> None:
        """Does what is due. Skipped time, as when a laptop sleeps, is not made up for."""
        self._clock.advance_to(time)
        if time >= self._next_settling:
            self._next_settling = time + _SETTLING_INTERVAL
            self.cluster.settle()
            self.metrics.poll()
        if time >= self._next_events:
            self._next_events = time + _EVENT_INTERVAL
            self.cluster.store.repeat_events()
        if time >= self._next_step:
            self._next_step = time + timedelta(seconds=self._random.uniform(*_PAUSE_SECONDS))
            self._activity.step()
        while self._scheduler.step():
            pass

    def _catch_up(self) -> None:
        """A preemptor is placed only after its victims have stopped, which takes another round."""
        while True:
            while self._scheduler.step():
                self._clock.advance_to(self._clock() + _CYCLE)
            self._clock.advance_to(self._clock() + _POD_START)
            self.cluster.settle()
            if not self._scheduler.state.nominations:
                return

    def _watch(self, obj: KubeObject, deleted: bool) -> None:
        change = Delete(type(obj), obj.key) if deleted else Put(obj)
        if self._in_the_past:
            self._journal.append((self._clock(), change))
        self._scheduler.notify(change)

    def _report(self, result: Result) -> None:
        decision = result.decision
        if self._in_the_past:
            self._traces.append(encode_trace(decision))
        if not result.bound and decision.outcome != "gated":
            nominated = self._scheduler.state.nominations.get(decision.pod, "")
            self.cluster.mark_unschedulable(result.pod, result.message, nominated)
