"""The demo cluster, with a past in which the engine placed every pod."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from scheduler_core.cluster.demo import AGE, SERVER_VERSION, DemoCluster, story
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins import build_engine
from scheduler_core.state import Change, ClusterState, Delete, Put

_CYCLE = timedelta(milliseconds=20)
_POD_START = timedelta(seconds=4)


@dataclass(frozen=True)
class Demo:
    checkpoint: Snapshot
    """The cluster at revision 0. Its list of nodes never changes."""
    journal: list[tuple[datetime, Change]]
    """Each change is one revision."""
    traces: list[bytes]
    """One for each attempt, in order, under the default configuration."""
    snapshot: Snapshot
    """The cluster after the whole journal."""


def build_demo(now: datetime, seed: int = 0) -> Demo:
    """The days up to `now`. The seed chooses generated names and breaks ties."""
    clock = VirtualClock(now - AGE)
    cluster = DemoCluster(clock, seed)
    checkpoint = _snapshot(cluster, clock())
    journal: list[tuple[datetime, Change]] = []
    traces: list[bytes] = []

    def watch(obj: KubeObject, deleted: bool) -> None:
        change = Delete(type(obj), obj.key) if deleted else Put(obj)
        journal.append((clock(), change))
        scheduler.notify(change)

    def record(result: Result) -> None:
        decision = result.decision
        traces.append(encode_trace(decision))
        if not result.bound and decision.outcome != "gated":
            nominated = scheduler.state.nominations.get(decision.pod, "")
            cluster.turn_down(result.pod, result.message, nominated)

    def run() -> None:
        while scheduler.step():
            clock.advance_to(clock() + _CYCLE)
        clock.advance_to(clock() + _POD_START)
        cluster.settle()

    state = ClusterState(checkpoint.objects)
    scheduler = Scheduler(build_engine(), state, cluster, record, clock=clock, seed=seed)
    cluster.store.watchers.append(watch)
    for ago in story(cluster):
        run()
        clock.advance_to(now - ago)
    run()
    return Demo(checkpoint, journal, traces, _snapshot(cluster, now))


def _snapshot(cluster: DemoCluster, time: datetime) -> Snapshot:
    return Snapshot(
        cluster.store.objects(), frozenset(KINDS), server_version=SERVER_VERSION, taken_at=time
    )
