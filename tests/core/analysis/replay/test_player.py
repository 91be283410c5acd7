"""How long pods live in a replay. With the default times, a series has a value for each minute."""

import pytest

from scheduler_core.controllers.api_server import known_as
from scheduler_core.model.node import Node, Taint
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import Job
from scheduler_core.plugin_api import PreFilter
from tests.support.build import HOSTNAME, engine_of, node
from tests.support.builders.history import PACKING, Past, at, fragmenting, nodes_of, task
from tests.support.manifests import manifest

PREEMPTION, EVICTION = "PreemptionByScheduler", "EvictionByEvictionAPI"


def minutes_with(series, value):
    minutes = [minute for minute, each in enumerate(series) if each == value]
    return minutes[0], minutes[-1]


def test_the_recorded_node_is_not_kept():
    past = Past(node("small", cpu="2", memory="4Gi"), node("large", cpu="16", memory="32Gi"))
    past.start(1, task("web", 1), "small")
    assert nodes_of(past.play()) == {"web": "large"}


def test_a_recorded_nomination_is_not_kept():
    past = Past(node("small", cpu="2", memory="4Gi"), node("large", cpu="16", memory="32Gi"))
    past.put(1, task("web", 1, status={"nominatedNodeName": "small"}))
    assert nodes_of(past.play()) == {"web": "large"}


def test_a_pod_that_was_created_on_its_node_stays_there():
    past = Past(node("small", cpu="2", memory="4Gi"), node("large", cpu="16", memory="32Gi"))
    bound = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
    past.put(1, task("given", 1, on="small"), task("seen-late", 1, on="small", status=bound))
    assert nodes_of(past.play()) == {"given": "small", "seen-late": "large"}


def test_a_job_runs_for_as_long_as_it_did():
    past = fragmenting()
    past.status(60, "big", phase="Succeeded")
    assert minutes_with(past.play().metrics.series.cpu_percent, 62.5) == (40, 59)
    assert minutes_with(past.play(PACKING).metrics.series.cpu_percent, 75) == (10, 29)


def test_a_job_that_is_placed_later_outlives_its_recorded_deletion():
    past = Past(node("a"), node("b"))
    past.start(1, task("one", 1), "a")
    past.start(2, task("two", 1), "a")
    past.start(10, task("big", 4, "Job/train"), "b")
    past.status(20, "big", phase="Succeeded")
    past.delete(21, "big")
    past.delete(40, "one")
    assert minutes_with(past.play().metrics.series.cpu_percent, 62.5) == (40, 49)


def test_a_replica_leaves_when_it_was_deleted_and_holds_its_room_until_then():
    past = fragmenting()
    past.stop(50, "big")
    past.status(60, "big", phase="Succeeded")
    past.delete(61, "big")
    assert minutes_with(past.play(PACKING).metrics.series.cpu_percent, 62.5) == (40, 59)


def test_a_pod_can_be_deleted_while_it_waits():
    past = Past(node("a"))
    past.put(5, task("huge", 9))
    past.delete(8, "huge")
    past.put(9, task("fleeting", 1))
    past.delete(9, "fleeting")
    played = past.play()
    assert (played.metrics.totals.left_waiting, played.metrics.totals.waited_seconds) == (1, 180)
    assert nodes_of(played) == {}


def test_a_gate_is_lifted_when_it_was():
    past = Past(node("a"))
    past.put(1, task("held", 1, schedulingGates=[{"name": "quota"}]))
    past.put(7, task("held", 1))
    assert past.play().metrics.totals.longest_wait_seconds == 360


def preempting(owner="ReplicaSet/web"):
    past = Past(node("a"), node("b"))
    past.start(1, task("one", 1, owner), "a")
    past.start(2, task("two", 1), "b")
    past.put(10, task("big", 4, "Job/train", priority=9))
    past.evict(10, "one", PREEMPTION)
    past.bind(10, "big", "a")
    return past


def test_a_victim_and_its_replacement_are_one_pod():
    past = preempting()
    past.start(10, task("three", 1), "b")
    past.start(12, task("four", 1), "b")
    assert nodes_of(past.play(PACKING)).keys() == {"one", "two", "big", "four"}
    past.delete(30, "three")
    result = past.compare()
    assert [course.totals.preempted for course in result.courses.values()] == [1, 0, 1]
    for course in result.courses.values():
        assert course.series.cpu_percent[29:31] == [87.5, 75]


def test_a_much_later_pod_is_no_replacement():
    past = preempting()
    past.start(30, task("three", 1), "b")
    assert nodes_of(past.play(PACKING)).keys() == {"one", "two", "big", "three"}


def test_a_statefulset_replaces_only_under_the_same_name():
    past = preempting("StatefulSet/db")
    past.start(11, task("other", 1, "StatefulSet/db"), "b")
    past.start(12, task("one", 1, "StatefulSet/db", uid="again"), "b")
    pods = past.play(PACKING).state.objects.of(Pod)
    assert pods["default/one"].metadata.uid == "uid-one"
    assert "default/other" in pods


def test_a_victim_that_was_not_replaced_goes_with_its_controller():
    past = preempting("Job/sweep")
    past.delete(50, "default/sweep", Job)
    assert past.play(PACKING).metrics.series.cpu_percent[49:51] == [75, 62.5]


def test_a_preempted_job_starts_again():
    past = Past(node("a"))
    past.start(0, task("low", 3, "Job/low"), "a")
    past.status(20, "low", phase="Succeeded")
    past.put(10, task("high", 4, "Job/high", priority=9))
    past.bind(20, "high", "a")
    past.status(25, "high", phase="Succeeded")
    past.journal.sort(key=lambda entry: entry[0])
    series = past.play().metrics.series.cpu_percent
    assert series[9:36] == [75, *[100] * 5, *[75] * 20, 0]


def test_a_bare_victim_is_lost():
    past = Past(node("a"), task("bare", 3, None, on="a"))
    past.put(5, task("high", 4, priority=9))
    played = past.play()
    assert nodes_of(played) == {"high": "a"}
    assert (played.metrics.totals.lost, played.metrics.totals.unplaced) == (1, 1)


def test_pods_on_a_node_that_goes_come_back_elsewhere():
    past = Past(
        node("a"),
        node("b"),
        task("web", 1, on="a"),
        task("bare", 1, None, on="a"),
        task("agent", 1, "DaemonSet/agent", on="a"),
    )
    past.delete(5, "a", Node)
    past.evict(6, "web", "DeletionByPodGC")
    past.start(6, task("web-2", 1), "b")
    played = past.play()
    assert nodes_of(played) == {"web": "b"}
    assert (played.metrics.totals.displaced, played.metrics.totals.lost) == (2, 1)


def test_a_drain_takes_the_pods_that_the_replay_has_put_there():
    past = Past(node("a"), node("b"), task("old", 2, on="a"), task("ds", 0, "DaemonSet/d", on="a"))
    past.start(1, task("new", 1, "ReplicaSet/api"), "b")
    past.mark(5, "a", cordoned=True)
    past.evict(6, "old", EVICTION)
    past.start(6, task("old-2", 2), "b")
    assert nodes_of(past.play(PACKING)) == {"old": "b", "new": "b", "ds": "a"}
    assert [c.totals.displaced for c in past.compare().courses.values()] == [1, 2, 1]


def test_a_drain_spares_a_pod_that_the_replay_has_put_elsewhere():
    past = Past(node("a", cpu="2", memory="4Gi"), node("b", cpu="16", memory="32Gi"))
    past.start(1, task("web", 1), "a")
    past.mark(5, "a", cordoned=True)
    past.evict(6, "web", EVICTION)
    past.start(6, task("web-2", 1), "b")
    played = past.play()
    assert (nodes_of(played), played.metrics.totals.displaced) == ({"web": "b"}, 0)


def test_an_eviction_from_an_open_node_is_a_departure():
    past = Past(node("a"), task("web", 1, on="a"))
    past.evict(6, "web", EVICTION)
    past.start(6, task("resized", 2), "a")
    assert nodes_of(past.play()) == {"resized": "a"}


@pytest.mark.parametrize(
    ("toleration", "healed", "leaves"),
    [
        (None, None, 10),
        ({"tolerationSeconds": 300}, None, 15),
        ({"tolerationSeconds": 300}, 12, None),
        ({"tolerationSeconds": 2**62}, None, None),
        ({}, None, None),
    ],
)
def test_no_execute(toleration, healed, leaves):
    tolerations = [] if toleration is None else [{"operator": "Exists"} | toleration]
    past = Past(node("a"), task("web", 1, None, on="a", tolerations=tolerations))
    past.mark(10, "a", taints=(Taint("down", "NoExecute"),))
    if healed:
        past.mark(healed, "a")
    in_use = past.play().metrics.series.nodes_in_use
    assert (in_use.index(0) if 0 in in_use else None) == leaves


def test_a_new_node_takes_a_waiting_pod():
    past = Past(node("a"), task("huge", 8))
    past.put(15, node("b", cpu="8", memory="16Gi"))
    played = past.play()
    assert (nodes_of(played), played.metrics.totals.waited_seconds) == ({"huge": "b"}, 900)


def test_another_schedulers_pod_does_as_it_did():
    past = Past(node("a", cpu="2", memory="4Gi"), node("b", cpu="16", memory="32Gi"))
    past.put(1, task("gang", 1, schedulerName="volcano"))
    past.bind(4, "gang", "a")
    played = past.play()
    assert (nodes_of(played), played.metrics.totals.waited_seconds) == ({"gang": "a"}, 180)
    assert 'Neither config has a profile "volcano", so 1 pod' in past.compare().notes[0]


def test_a_parked_pod_is_not_tried_for_nothing():
    past = Past(node("a"), task("stuck", 1, nodeSelector={HOSTNAME: "nowhere"}))
    for minute in range(10, 100, 10):
        past.put(minute, manifest("v1", "Namespace", f"team-{minute}"))
    assert past.play().attempts == 1


def test_a_failing_plugin_is_not_asked_every_few_seconds():
    class Broken(PreFilter):
        def pre_filter(self, cycle):
            if cycle.now < at(3000):
                raise RuntimeError("down")

    plugins = {"multiPoint": {"enabled": [{"name": "Broken"}]}}
    past = Past(node("a"), task("web", 1))
    for minute in range(100, 6000, 100):
        past.put(minute, manifest("v1", "Namespace", f"team-{minute}"))
    played = past.play(engine_of([Broken], profiles=[{"plugins": plugins}]), minutes=6000)
    assert nodes_of(played) == {"web": "a"}
    assert played.attempts < 200


def displacing(*manifests):
    past = Past(node("a"), *manifests)
    past.put(4, node("b"))
    past.delete(5, "a", Node)
    return past


def test_a_replacement_is_a_new_pod_that_knows_which_it_replaces():
    past = displacing(task("web", 1, on="a"), task("db-0", 1, "StatefulSet/db", on="a"))
    past.put(6, task("web", 1, on="a", labels={"tier": "front"}))
    pods = past.play().state.objects.of(Pod)
    assert {pod.name: known_as(pod) for pod in pods.values()} == {
        "web-new": "default/web",
        "db-0": "default/db-0",
    }
    assert {pod.metadata.uid for pod in pods.values()}.isdisjoint({"uid-web", "uid-db-0"})
    assert pods["default/web-new"].metadata.labels == {"tier": "front"}


def test_a_recorded_deletion_takes_the_replacement_and_nothing_brings_it_back():
    past = Past(node("a"), task("db-0", 3, "StatefulSet/db", on="a"), task("web", 1, on="a"))
    past.put(1, task("high", 4, "Job/high", priority=9))
    past.delete(2, "high")
    past.delete(3, "db-0")
    past.delete(3, "web")
    played = past.play()
    assert played.metrics.series.cpu_percent[1:4] == [100, 100, 0]
    assert (nodes_of(played), played.metrics.totals.preempted) == ({}, 2)


def test_a_recorded_quota_does_not_refuse_a_replacement():
    full = {"spec": {"hard": {"pods": "1"}}, "status": {"used": {"pods": "2"}}}
    quota = manifest("v1", "ResourceQuota", "pods", {"namespace": "default"}, **full)
    assert nodes_of(displacing(quota, task("web", 1, on="a")).play()) == {"web": "b"}


def test_a_pod_whose_replacement_is_refused_is_lost():
    other = manifest("scheduling.k8s.io/v1", "PriorityClass", "other", value=1)
    played = displacing(other, task("web", 1, on="a", priority=5, priorityClassName="gone")).play()
    assert (nodes_of(played), played.metrics.totals.lost) == ({}, 1)


def test_another_schedulers_replacement_waits_for_its_recorded_binding():
    past = displacing(task("gang", 1, on="a", schedulerName="volcano"))
    past.evict(5, "gang", "DeletionByPodGC")
    past.put(5, task("gang-2", 1, schedulerName="volcano"))
    past.bind(8, "gang-2", "b")
    played = past.play()
    assert (nodes_of(played), played.metrics.totals.waited_seconds) == ({"gang": "b"}, 180)
