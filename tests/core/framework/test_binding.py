"""Permit, and binding cycles that overlap later scheduling cycles."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from scheduler_core.plugin_api import Bind, Permit, PreBind, Rejected, Wait
from tests.support.build import NOW, engine_of, node, pod
from tests.support.manifests import claim, manifest
from tests.support.rig import PATIENCE_SECONDS, Rig, everywhere, plugin_of, raising

WHOLE = {"cpu": "4"}


def holding(*names, seconds=30, name="Mine"):
    def permit(self, cycle, node, waiting):
        return Wait(seconds) if cycle.pod.name in names else None

    return plugin_of(Permit, name=name, permit=permit)


def test_a_denied_pod_gives_its_place_to_the_next():
    def permit(self, cycle, node, waiting):
        if cycle.pod.name == "a":
            raise Rejected("over quota", "team x has used 10 of 10")

    pods = pod("a", requests=WHOLE), pod("b", requests=WHOLE)
    rig = Rig(node("n1"), *pods, plugins=[plugin_of(Permit, permit=permit)]).run()
    assert (rig.results[0].message, rig.results[0].errored) == ("over quota", False)
    assert rig.steps("a") == [("Permit", "Mine", "rejected: team x has used 10 of 10")]
    assert rig.bound == ["b"]


def test_a_gang_is_bound_only_once_it_is_complete():
    class Gang(Permit):
        def permit(self, cycle, node, waiting):
            members = list(waiting)
            if len(members) < 2:
                return Wait(60)
            for member in members:
                waiting.allow(member.pod.key, self.name)
            return None

    rig = Rig(node("n1"), pod("a"), pod("b"), plugins=[Gang]).run()
    assert (rig.bound, rig.node_of("a")) == ([], "n1")
    assert sorted(rig.put(pod("c")).run().bound) == ["a", "b", "c"]
    assert [result for _, _, result in rig.steps("a")] == ["waiting", "allowed", "bound to n1"]


def test_every_plugin_that_holds_a_pod_must_allow_it():
    rig = Rig(node("n1"), pod("a"), plugins=[holding("a", name=name) for name in "XY"]).run()
    rig.scheduler.waiting.allow("default/a", "X")
    assert rig.run().bound == []
    rig.scheduler.waiting.allow("default/a", "Y")
    assert rig.run().bound == ["a"]


def test_a_wait_times_out_and_wakes_the_pod_that_it_kept_out():
    pods = pod("a", requests=WHOLE), pod("b", requests=WHOLE)
    rig = Rig(node("n1"), *pods, plugins=[holding("a")]).run()
    assert rig.scheduler.next_due() == NOW + timedelta(seconds=30)
    assert rig.run(seconds=29).place_of("b") == "unschedulable"
    assert rig.run(seconds=1).bound == ["b"]
    assert rig.attempts("a")[0].message == "timed out waiting at plugin Mine"


def test_no_wait_lasts_beyond_fifteen_minutes():
    rig = Rig(node("n1"), pod("a"), plugins=[holding("a", seconds=float("inf"))]).run()
    assert rig.scheduler.next_due() == NOW + timedelta(minutes=15)


def test_another_thread_can_allow_a_pod_and_its_faults_are_contained():
    rig = Rig(node("n1"), pod("a"), plugins=[holding("a")]).run()
    room = rig.scheduler.waiting
    with ThreadPoolExecutor(1) as pool:
        pool.submit(room.call_soon, raising(RuntimeError()))
        pool.submit(room.call_soon, lambda: room.allow("default/a", "Mine"))
    assert rig.run().bound == ["a"]


def test_a_waiting_pod_that_is_deleted_is_unreserved():
    undone = []
    plugin = everywhere(permit=lambda *_: Wait(30), unreserve=lambda s, c, n: undone.append(n))
    rig = Rig(node("n1"), pod("a"), plugins=[plugin]).run().delete("a").run()
    assert (undone, rig.bound, len(rig.state.pods), rig.place_of("a")) == (["n1"], [], 0, None)


@pytest.mark.parametrize("seconds", [0, 30], ids=["still waiting", "just timed out"])
def test_a_waiting_victim_is_refused_and_never_deleted(seconds):
    rig = Rig(node("n1"), pod("low", requests=WHOLE), plugins=[holding("low")]).run()
    rig.put(pod("high", requests=WHOLE, priority=9)).run(seconds)
    assert (rig.bound, rig.cluster.evictions) == (["high"], [])


def test_a_volume_that_was_given_back_wakes_the_pod_that_wanted_it():
    local = manifest("storage.k8s.io/v1", "StorageClass", "local")
    local |= {"provisioner": "kubernetes.io/no-provisioner"}
    local |= {"volumeBindingMode": "WaitForFirstConsumer"}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    spec |= {"storageClassName": "local", "hostPath": {"path": "/data"}}
    volume = manifest("v1", "PersistentVolume", "pv", spec=spec, status={"phase": "Available"})
    users = [
        each
        for name in "ab"
        for each in (
            claim(name, {"uid": name}, storageClassName="local"),
            pod(name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}]),
        )
    ]
    rig = Rig(node("n1"), local, volume, *users, plugins=[holding("a")]).run()
    assert rig.place_of("b") == "unschedulable"
    assert rig.delete("a").run().bound == ["b"]


def test_the_first_bind_plugin_that_accepts_is_the_only_one():
    def bind(self, cycle, node, writer):
        return cycle.pod.name == "a"

    rig = Rig(node("n1"), pod("a"), pod("b"), plugins=[plugin_of(Bind, bind=bind)]).run()
    assert [rig.steps(name)[-1][1] for name in "ab"] == ["Mine", "DefaultBinder"]
    assert [change.key for change in rig.writes] == ["default/b"]


def test_a_pod_that_no_plugin_binds_is_an_error():
    sets = {"bind": {"enabled": [{"name": "Mine"}], "disabled": [{"name": "*"}]}}
    engine = engine_of([plugin_of(Bind, bind=lambda *_: False)], profiles=[{"plugins": sets}])
    rig = Rig(node("n1"), pod("a"), engine=engine).run()
    assert (rig.results[0].message, rig.node_of("a")) == ("no plugin bound the pod", "")


class Slow:
    """Bindings that stay in PreBind until they are released, and then end as `outcome` does."""

    def __init__(self, pool, *manifests, outcome=lambda cycle: None):
        self.entered, self.release = threading.Semaphore(0), threading.Event()

        def pre_bind(plugin, cycle, node, writer):
            self.entered.release()
            assert self.release.wait(PATIENCE_SECONDS)
            outcome(cycle)

        plugin = plugin_of(PreBind, pre_bind=pre_bind)
        self.rig = Rig(*manifests, plugins=[plugin], executor=pool).run()

    def await_bindings(self, count):
        assert all(self.entered.acquire(timeout=PATIENCE_SECONDS) for _ in range(count))

    def finish(self):
        self.release.set()
        self.rig.scheduler.finish()
        return self.rig


@pytest.fixture
def pool():
    with ThreadPoolExecutor(3) as executor:
        yield executor


def test_bindings_overlap_while_each_cycle_sees_the_pods_before_it(pool):
    slow = Slow(pool, *map(node, "xyz"), *(pod(name, requests=WHOLE) for name in "abcd"))
    slow.await_bindings(3)
    assert sorted(slow.rig.state.moment().assumed.values()) == ["x", "y", "z"]
    assert [(r.pod.name, r.bound) for r in slow.rig.results] == [("d", False)]
    rig = slow.finish()
    assert (sorted(rig.bound), rig.state.moment().assumed) == (["a", "b", "c"], {})


def test_only_the_binding_cycle_leaves_the_scheduling_thread(pool):
    threads = {}

    def noting(hook, answer=None):
        return lambda *_: threads.update({hook: threading.current_thread()}) or answer

    hooks = {h: noting(h) for h in ("pre_enqueue", "reserve", "permit", "pre_bind", "unreserve")}
    plugin = everywhere(**hooks, filter=noting("filter", []), bind=raising(OSError()))
    Rig(node("n1"), pod("a"), plugins=[plugin], executor=pool).run().scheduler.finish()
    here = {hook for hook, thread in threads.items() if thread is threading.current_thread()}
    assert (len(threads), threads.keys() - here) == (6, {"pre_bind"})


@pytest.mark.parametrize("error", [OSError("refused"), SystemExit(1)])
def test_a_failed_binding_is_undone_and_wakes_others(pool, error):
    pods = pod("a", requests=WHOLE), pod("b", requests=WHOLE)
    rig = Slow(pool, node("n1"), *pods, outcome=raising(error)).finish()
    assert rig.attempts("a")[0].errored
    assert (rig.node_of("a"), rig.place_of("a"), rig.place_of("b")) == ("", "backoff", "backoff")


def test_an_update_during_a_binding_does_not_schedule_the_pod_twice(pool):
    slow = Slow(pool, node("n1"), pod("a"))
    slow.rig.put(pod("a", labels={"new": "label"})).run()
    assert slow.rig.node_of("a") == "n1"
    assert len(slow.finish().run().results) == 1


def test_an_old_binding_that_fails_leaves_its_namesake_alone(pool):
    def outcome(cycle):
        if cycle.pod.metadata.uid != "second":
            raise OSError("the UID differs")

    slow = Slow(pool, node("n1"), pod("a"), outcome=outcome)
    slow.rig.cluster.bind = lambda pod, node: None  # Not confirmed yet, so still only assumed.
    slow.rig.delete("a").put(pod("a", meta={"uid": "second"})).run()
    rig = slow.finish()
    assert (rig.bound, rig.state.moment().assumed) == (["a"], {"default/a": "n1"})


def test_a_binding_that_loses_to_another_scheduler_keeps_the_true_node(pool):
    slow = Slow(pool, node("n1"), pod("a"), outcome=raising(OSError("conflict")))
    slow.rig.put(node("n2"), pod("a", on="n2")).run()
    rig = slow.finish()
    assert (rig.node_of("a"), rig.place_of("a"), rig.bound) == ("n2", None, [])


def test_bindings_that_the_executor_drops_are_undone(pool):
    slow = Slow(pool, node("n1"), *map(pod, "abcd"))
    slow.await_bindings(3)
    pool.shutdown(wait=False, cancel_futures=True)
    slow.rig.put(pod("e")).run()
    rig = slow.finish()
    assert sorted(rig.bound) == ["a", "b", "c"]
    assert [(rig.node_of(name), rig.place_of(name)) for name in "de"] == [("", "backoff")] * 2


def test_finishing_refuses_the_pods_that_wait():
    rig = Rig(node("n1"), pod("a"), plugins=[holding("a")]).run()
    rig.scheduler.finish()
    assert (rig.results[0].message, rig.node_of("a")) == ("the scheduler is stopping", "")
