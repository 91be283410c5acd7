import threading
from collections import Counter
from collections.abc import Sized
from datetime import UTC, datetime, timedelta

import pytest

from scheduler_core.controllers.api_server import REPLACES
from scheduler_core.demo.link import DemoWriteError, LiveDemo
from scheduler_core.demo.world import DEMO_CONFIG
from scheduler_core.framework.clock import VirtualClock, wall_clock
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.model.workloads import Job, workload_of
from scheduler_core.plugins import build_engine
from scheduler_core.state import ClusterState, Delete, Put
from tests.core.demo.test_world import BLOCKED
from tests.support.build import engine_of

NOW = datetime(2026, 3, 5, 14, 30, 7, tzinfo=UTC)
MOVING = {
    *("cart", "order-events", "mailer", "accounts", "inventory"),
    *("sitemap", "orders-export", "tuning", "evaluation", "pricing"),
    *("video-transcoder", "kube-proxy", "disk-csi-node", "node-exporter", "fluent-bit"),
}


class Follower:
    """Follows the demo as the live loop would, and schedules for `kscheduler` if asked to."""

    def __init__(self, demo, *, live=False):
        self.demo, self.clock, self.updates, self.results = demo, VirtualClock(NOW), [], []
        self.link = demo.link()
        self.state = ClusterState(self.link.informers.start(self.hear).objects)
        name = "kscheduler" if live else "nobody"
        engine = engine_of(profiles=[{"schedulerName": name}])
        self.writer = self.link.make_writer(lambda: True)
        self.scheduler = Scheduler(
            engine, self.state, self.writer, self.results.append, clock=self.clock
        )

    def hear(self, update):
        obj = update.obj
        self.updates.append(update)
        self.scheduler.notify(Delete(type(obj), obj.key) if update.deleted else Put(obj))

    def run(self, steps, seconds=3):
        for _ in range(steps):
            self.clock.advance_to(self.clock() + timedelta(seconds=seconds))
            self.demo.advance_to(self.clock())
            while self.scheduler.step():
                pass

    def waiting(self, namespace):
        return [pod for pod in self.state.waiting.values() if pod.namespace == namespace]


@pytest.fixture
def demo():
    return LiveDemo(NOW)


def by_key(objects):
    return {(obj.kind, obj.key): obj for obj in objects}


def overcommitted(state):
    requested = Counter()
    for pod in state.objects.of(Pod).values():
        if pod.spec.node_name and not pod.finished:
            requested.update({(pod.spec.node_name, r): n for r, n in pod_requests(pod)[0].items()})
    nodes = state.nodes
    return [
        (node, resource)
        for (node, resource), amount in requested.items()
        if amount > nodes.allocatable(resource)[nodes.row[node]]
    ]


def entries_held(demo):
    """In the lists and tables of the simulated cluster and its parts."""
    with demo.locked() as cluster:
        manager = cluster.controllers
        parts = cluster, cluster.writer, cluster.kubelets, cluster.karpenter, manager
        parts += tuple(manager.running.values())
        return sum(len(v) for part in parts for v in vars(part).values() if isinstance(v, Sized))


def test_hours_go_by_and_the_story_stays_as_it_is(demo):
    follower = Follower(demo)
    state, sizes, held = follower.state, [], []
    for _ in range(48):
        follower.run(10, seconds=15)
        assert overcommitted(state) == []
        assert len(follower.waiting("labs")) <= 9
        images = sum(len(node.status.images) for node in state.objects.of(Node).values())
        sizes.append(len(state.objects.all()) + images)
        held.append(entries_held(demo))
    assert max(sizes[24:]) < max(sizes[:24]) + 15
    assert max(held[24:]) < max(held[:24]) + 50

    pods = [update.obj for update in follower.updates if isinstance(update.obj, Pod)]
    placed = {workload_of(pod)[1] for pod in pods if pod.spec.node_name}
    assert placed == MOVING
    assert {workload_of(pod)[1] for pod in pods if pod.condition("DisruptionTarget")} == {"tuning"}
    assert not any(REPLACES in pod.metadata.annotations for pod in pods)
    assert len({pod.spec.containers[0].image for pod in pods if "accounts" in pod.name}) > 10
    assert any(update.deleted and isinstance(update.obj, Job) for update in follower.updates)

    engine = build_engine(DEMO_CONFIG)
    for workload, count, plugin in BLOCKED.values():
        stuck = [pod for pod in state.waiting.values() if workload_of(pod)[1] == workload]
        assert len(stuck) == count
        blockers = engine.decide(state, stuck[0], follower.clock()).blockers
        assert plugin in {blocker.plugin for blocker in blockers}


def test_something_happens_every_three_seconds_and_pods_start_a_moment_later(demo):
    follower = Follower(demo)
    for _ in range(15):
        before = len(follower.updates)
        follower.run(3, seconds=1)
        assert len(follower.updates) > before
    pods = [update.obj for update in follower.updates if isinstance(update.obj, Pod)]
    new = [pod for pod in pods if pod.metadata.creation_timestamp > NOW and pod.status.start_time]
    delays = {
        (pod.status.start_time - pod.condition("PodScheduled").last_transition_time).seconds
        for pod in new
    }
    assert delays == {2}


def test_one_team_waits_for_live_mode(demo):
    watching = Follower(demo)
    watching.run(30)
    assert len(watching.waiting("labs")) >= 3
    watching.link.informers.stop()
    heard = len(watching.updates)

    live = Follower(demo, live=True)
    live.clock.advance_to(watching.clock())
    live.run(60)
    assert len(watching.updates) == heard
    assert live.waiting("labs") == []
    assert all(result.bound for result in live.results)
    labs = [pod for pod in live.state.objects.of(Pod).values() if pod.namespace == "labs"]
    assert {pod.scheduler_name for pod in labs} == {"kscheduler"}
    assert len(live.results) > 15
    assert live.state.objects.get(Pod, "labs/vector-index-0").status.phase == "Running"
    claim = live.state.objects.get(PersistentVolumeClaim, "labs/data-vector-index-0")
    assert claim.status.phase == "Bound"
    assert by_key(live.state.objects.all()) == by_key(demo.snapshot().objects)


def test_the_writer_refuses_what_an_api_server_would(demo):
    follower = Follower(demo)
    writer, node = follower.writer, follower.state.nodes.names[0]
    pod = follower.waiting("labs")[0]

    forbidden = follower.link.make_writer(lambda: False)
    with pytest.raises(DemoWriteError, match="no longer"):
        forbidden.bind(pod, node)
    forbidden.report_failure(pod, "Unschedulable", "no room", "")
    assert follower.updates == []

    writer.report_failure(pod, "SchedulerError", "a fault", node)
    writer.clear_nomination(pod)
    nominated, cleared = (update.obj for update in follower.updates)
    assert nominated.condition("PodScheduled").reason == "SchedulerError"
    assert (nominated.status.nominated_node_name, cleared.status.nominated_node_name) == (node, "")

    writer.bind(pod, node)
    with pytest.raises(DemoWriteError, match="already assigned"):
        writer.bind(pod, node)
    writer.report_failure(pod, "Unschedulable", "too late", "")
    assert follower.updates[-1].obj.condition("PodScheduled").status == "True"

    with demo.locked() as cluster:
        cluster.delete(pod)
    with pytest.raises(DemoWriteError, match="not found"):
        writer.bind(pod, node)


def test_it_moves_by_itself_once_a_feed_has_begun_at_its_past():
    demo, heard = LiveDemo(wall_clock()), threading.Event()
    demo.start()
    try:
        informers, election, _ = demo.link()
        assert not informers.health().connected
        assert informers.start(lambda update: heard.set()) is demo.past.snapshot
        assert heard.wait(30)
        assert informers.health().connected
    finally:
        demo.stop()
    assert not election.leader_status().leading
    election.start()
    assert election.leader_status().leading
    informers.stop()
    assert informers.start(print) is None
