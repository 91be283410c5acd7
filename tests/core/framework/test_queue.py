"""Which pod is tried next, and when a rejected one gets another turn."""

import signal
import threading
import time
from datetime import timedelta

import pytest

from scheduler_core.plugin_api import (
    NodeFilter,
    PostFilter,
    PreEnqueue,
    QueueSort,
    Rejected,
    Remedy,
    Service,
)
from tests.support.build import NOW, ZONE, node, pod
from tests.support.manifests import anti_affinity, manifest
from tests.support.rig import PATIENCE_SECONDS, Rig, engine_with, plugin_of, raising

WHOLE = {"cpu": "4"}
SERVICE = manifest("v1", "Service", "db", {"namespace": "default"})


def full(**options):
    """`web` waits for the room that `old` takes."""
    pods = pod("old", on="n1", requests=WHOLE), pod("web", requests=WHOLE)
    return Rig(node("n1"), *pods, **options).run()


def refusing(**members):
    return plugin_of(NodeFilter, filter_node=raising(Rejected("never")), **members)


def test_priority_goes_first_and_then_age():
    def made(year):
        return {"creationTimestamp": f"{year}-01-01T00:00:00Z"}

    pods = pod("new"), pod("b", meta=made(2024)), pod("a", meta=made(2020)), pod("top", priority=1)
    assert Rig(node("n1"), *pods).run().bound == ["top", "a", "b", "new"]


def test_a_changed_pod_is_sorted_again():
    by_label = plugin_of(QueueSort, sort_key=lambda s, q: (int(q.pod.metadata.labels["rank"]),))
    pods = pod("a", labels={"rank": "1"}), pod("b", labels={"rank": "2"})
    rig = Rig(node("n1"), *pods, plugins=[by_label])
    assert rig.put(pod("b", labels={"rank": "0"})).run().bound == ["b", "a"]


def test_only_our_own_unfinished_pods_are_taken():
    others = [
        pod("theirs", schedulerName="other"),
        pod("done", status={"phase": "Failed"}),
        pod("going", meta={"deletionTimestamp": "2025-01-01T00:00:00Z"}),
    ]
    assert Rig(node("n1"), *others).run().put(*others, pod("web")).run().bound == ["web"]


def test_a_gated_pod_waits_for_its_last_gate():
    def gated(*names):
        return pod("web", schedulingGates=[{"name": name} for name in names])

    rig = Rig(node("n1"), gated("a", "b")).run()
    assert len(rig.put(node("n2")).run().results) == 1
    assert rig.put(gated("b")).run().place_of("web") == "gated"
    assert rig.put(gated()).run().bound == ["web"]


def test_a_gate_of_ones_own_opens_on_its_events_even_in_an_empty_cluster():
    class NeedsService(PreEnqueue):
        wakes_on = (Service,)

        def pre_enqueue(self, pod, state):
            if not state.objects.of(Service):
                raise Rejected("no service yet")

    rig = Rig(pod("web"), plugins=[NeedsService]).run()
    assert rig.put(node("n1")).run().place_of("web") == "gated"
    assert len(rig.results) == 1
    assert rig.put(SERVICE).run().bound == ["web"]


@pytest.mark.parametrize(
    "change",
    [
        node("n2"),
        node("n1", cpu="8"),
        pod("old", on="n1", requests=WHOLE, status={"phase": "Succeeded"}),
        pod("old", on="n1"),
        pod("web"),
    ],
    ids=["new node", "larger node", "pod finished", "pod shrank", "itself shrank"],
)
def test_an_event_that_can_help_wakes_the_pod(change):
    assert full().put(change).run().bound == ["web"]


@pytest.mark.parametrize(
    "change",
    [
        node("n1", status={"conditions": [{"type": "Ready", "status": "True"}]}),
        pod("another", on="n1"),
        pod("web", requests=WHOLE, status={"conditions": [{"type": "X", "status": "False"}]}),
        SERVICE,
    ],
    ids=["heartbeat", "pod arrived", "own status", "service"],
)
def test_an_event_that_cannot_help_does_not(change):
    assert len(full().put(change).run(seconds=60).results) == 1


def test_a_pod_that_goes_wakes_those_that_its_own_anti_affinity_kept_away():
    loner = pod("loner", on="n1", affinity=anti_affinity(topologyKey=ZONE))
    rig = Rig(node("n1", zone="a"), loner, pod("web")).run()
    assert rig.bound == []
    assert rig.delete("loner").run().bound == ["web"]


@pytest.mark.parametrize(
    ("hint", "attempts"),
    [(lambda *_: False, 1), (lambda *_: True, 2), (lambda *_: None, 2), (raising(KeyError()), 2)],
)
def test_only_a_clear_no_from_the_plugin_keeps_a_pod_parked(hint, attempts):
    rig = Rig(node("n1"), pod("web"), plugins=[refusing(may_help=hint)]).run()
    assert len(rig.put(SERVICE).run().results) == attempts


@pytest.mark.parametrize(
    ("woken_by", "attempts"),
    [((), 1), (("Listener",), 2), (("Deaf",), 1), (("Deaf", "Listener"), 2)],
)
def test_a_remedy_has_further_plugins_wake_the_pod(woken_by, attempts):
    def agreeing(name, *kinds):
        return plugin_of(NodeFilter, name=name, filter_node=lambda *_: None, wakes_on=kinds)

    remedy = plugin_of(PostFilter, post_filter=lambda *_: Remedy(woken_by=woken_by))
    rig = full(plugins=[remedy, agreeing("Listener", Service), agreeing("Deaf")])
    assert len(rig.put(SERVICE).run(seconds=60).results) == attempts


def test_a_new_node_wakes_a_pod_whatever_its_plugin_listens_to():
    rig = Rig(node("n1"), pod("web"), plugins=[refusing(wakes_on=())]).run()
    assert len(rig.put(node("n2")).run().results) == 2


def test_the_sweep_retries_a_pod_after_five_minutes():
    rig = Rig(node("n1"), pod("web"), plugins=[refusing(wakes_on=())]).run()
    assert len(rig.run(seconds=300).results) == 1
    assert len(rig.run(seconds=30).results) == 2


def test_an_event_during_the_attempt_is_not_lost():
    def filter_node(self, cycle, view):
        if not cycle.state.objects.of(Service):
            rig.put(SERVICE)
            raise Rejected("no service yet")

    rig = Rig(node("n1"), pod("web"), plugins=[plugin_of(NodeFilter, filter_node=filter_node)])
    assert [result.bound for result in rig.run().results] == [False, True]


@pytest.mark.parametrize(
    ("fields", "waits"),
    [
        ({}, [1, 2, 4, 8, 10, 10]),
        ({"podInitialBackoffSeconds": 3, "podMaxBackoffSeconds": 20}, [3, 6, 12, 20]),
    ],
)
def test_backoff_after_errors_doubles_and_is_sat_out(fields, waits):
    broken = plugin_of(NodeFilter, filter_node=raising(OSError()))
    rig = Rig(node("n1"), pod("web"), engine=engine_with(broken, **fields)).run()
    for tried, wait in enumerate(waits, 1):
        assert rig.scheduler.next_due() == rig.clock() + timedelta(seconds=wait)
        assert len(rig.put(node(f"m{tried}")).run(wait - 1).results) == tried
        rig.run(1)


@pytest.mark.parametrize(("seconds", "winner"), [(0, "fresh"), (1, "web")])
def test_a_woken_pod_yields_to_active_ones_until_its_backoff_ends(seconds, winner):
    rig = full().delete("old").put(pod("fresh", requests=WHOLE, priority=-1))
    rig.clock.advance_to(NOW + timedelta(seconds=seconds))
    rig.scheduler.step()
    assert rig.node_of(winner) == "n1"


def preempting(*more):
    """`high` has preempted `old`, which takes its time to go."""
    rig = Rig(node("n1"), pod("old", on="n1", requests=WHOLE), *more)
    rig.cluster.preempt = lambda victim, preemptor, node: None
    return rig.put(pod("high", requests={"cpu": "3"}, priority=5)).run()


def test_a_victim_that_goes_while_evictions_are_under_way_wakes_the_preemptor():
    rig = full().put(pod("high", requests=WHOLE, priority=5)).run()
    assert [r.decision.outcome for r in rig.attempts("high")] == ["preempts", "fits"]
    assert (rig.bound, rig.state.nominations) == (["high"], {})


def test_a_failed_eviction_is_tried_again():
    rig = full()
    rig.cluster.preempt = raising(OSError("forbidden"))
    rig.put(pod("high", requests=WHOLE, priority=5)).run()
    assert rig.steps("high")[-1] == ("PostFilter", "", "error: forbidden")
    del rig.cluster.preempt
    assert rig.run(seconds=1).bound == ["high"]


def test_room_kept_for_a_nominated_pod_is_free_once_the_pod_is_deleted():
    rig = preempting().put(pod("old", on="n1", requests={"cpu": "2"}))
    assert rig.put(pod("small", requests={"cpu": "2"})).run().bound == []
    assert rig.delete("high").run().bound == ["small"]


def test_a_higher_preemptor_takes_the_nomination_and_frees_the_rest_of_its_room():
    rig = preempting().put(pod("old", on="n1", requests={"cpu": "2", "memory": "8Gi"}))
    assert rig.put(pod("small", requests={"cpu": "2"})).run().bound == []
    rig.put(pod("top", requests={"memory": "1Gi"}, priority=9)).scheduler.step()
    assert rig.place_of("small") == "backoff"
    assert [loser.name for loser in rig.run().attempts("top")[0].unnominated] == ["high"]


def test_an_idle_wait_ends_though_a_signal_handler_outlasts_it():
    rig, main = Rig(node("n1")).run(), threading.get_ident()
    interrupt = threading.Timer(0.05, signal.pthread_kill, [main, signal.SIGUSR1])
    rescue = threading.Timer(PATIENCE_SECONDS, rig.put, [node("n2")])
    before = signal.signal(signal.SIGUSR1, lambda *_: time.sleep(0.3))
    try:
        rescue.start()
        interrupt.start()
        assert not rig.scheduler.step(0.2)
    finally:
        rescue.cancel()
        interrupt.join()
        signal.signal(signal.SIGUSR1, before)
