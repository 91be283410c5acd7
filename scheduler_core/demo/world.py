"""The demo cluster with its own scheduler, which placed every pod of the cluster's past."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random

from scheduler_core.demo.shop.activity import BackgroundActivity
from scheduler_core.demo.shop.cluster import DemoCluster
from scheduler_core.demo.shop.metrics_server import MetricsServer
from scheduler_core.demo.shop.timeline import CLUSTER_AGE, play_timeline
from scheduler_core.framework.config import (
    PluginEntry,
    Plugins,
    PluginSet,
    ProfileConfig,
    SchedulerConfig,
)
from scheduler_core.framework.scheduler import Result
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins import build_engine
from scheduler_core.state import Change

_CYCLE = timedelta(milliseconds=20)
_POD_START = timedelta(seconds=4)
_PAUSE_SECONDS = (2, 3)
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
    """The cluster at revision 0. No node comes or goes until the past has ended."""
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
        self.cluster = cluster = DemoCluster(build_engine(DEMO_CONFIG), now - CLUSTER_AGE, seed)
        checkpoint = self.snapshot()
        journal: list[tuple[datetime, Change]] = []
        traces: list[bytes] = []

        def note_change(change: Change) -> None:
            journal.append((cluster.clock(), change))

        def note_attempt(result: Result) -> None:
            traces.append(encode_trace(result.decision))
            cluster.advance_to(cluster.clock() + _CYCLE)

        cluster.watchers.append(note_change)
        cluster.on_attempt = note_attempt
        for ago in play_timeline(cluster):
            cluster.run(now - ago)
            cluster.advance_to(now - ago)
        cluster.run(cluster.now + _POD_START)
        self.metrics = MetricsServer(cluster, seed)
        self.metrics.poll()
        cluster.watchers.remove(note_change)
        cluster.on_attempt = None
        cluster.advance_to(now)
        self.past = DemoPast(checkpoint, journal, traces, self.snapshot())
        self._random = Random(seed)
        self._activity = BackgroundActivity(cluster, self._random)
        self._next_step = now
        self._next_events = now + _EVENT_INTERVAL

    def snapshot(self) -> Snapshot:
        objects, now = self.cluster.objects(), self.cluster.clock()
        return Snapshot(objects, frozenset(KINDS), taken_at=now)

    def advance_to(self, time: datetime) -> None:
        """Does what is due. Skipped time, as when a laptop sleeps, is not made up for."""
        cluster = self.cluster
        cluster.advance_to(time)
        cluster.run(time)
        cluster.karpenter.poll()
        self.metrics.poll()
        if time >= self._next_events:
            self._next_events = time + _EVENT_INTERVAL
            cluster.repeat_events()
        if time >= self._next_step:
            self._next_step = time + timedelta(seconds=self._random.uniform(*_PAUSE_SECONDS))
            self._activity.step()
            cluster.run(time)
        cluster.forget_past()
