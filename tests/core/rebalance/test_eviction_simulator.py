import gc
import tracemalloc

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.model.pod import Pod
from scheduler_core.rebalance.eviction_simulator import EvictionSimulator
from tests.support.build import NOW, node, state_of
from tests.support.builders.capacity import DATA
from tests.support.builders.rebalance import EVEN, LOPSIDED, planned
from tests.support.builders.what_if import (
    TWO,
    applying,
    member,
    quota,
    rehearsed,
    running,
    served,
    workload,
)


def simulator_of(*manifests):
    simulator = EvictionSimulator(AnalysisContext(state_of(*manifests), build_engine(), NOW))
    return simulator, min(simulator.state.objects.of(Pod).values(), key=lambda pod: pod.key)


def test_a_full_quota_admits_the_replacement_once_the_old_pod_is_gone():
    simulator, pod = simulator_of(*TWO, member("web-1", "n1"), quota(pods=1))
    assert simulator.destination(pod).node
    simulator, pod = simulator_of(*TWO, member("web-1", "n1"), quota(pods=0))
    assert simulator.destination(pod).why_not.startswith("the ResourceQuota limit has no room")


def test_a_pod_of_an_on_delete_statefulset_comes_back_with_the_new_template():
    spec = {"updateStrategy": {"type": "OnDelete"}}
    cluster = running(*TWO, workload("db", 1, "1", "StatefulSet", spec))
    cluster = served(rehearsed(cluster, applying(workload("db", 1, "9", "StatefulSet", spec))))
    simulator, pod = simulator_of(*cluster)
    assert "needs 9" in simulator.destination(pod).why_not


def test_a_dry_run_leaves_nothing_behind_and_foretells_the_move():
    nodes = [node(f"n{number}") for number in range(1, 9)]
    simulator, pod = simulator_of(*nodes, member("web-1", "n1", volumes=DATA), quota(pods=5))
    before = {(each.kind, each.key): each for each in simulator.state.objects.all()}
    foretold = {simulator.destination(pod) for _ in range(5)}
    assert {(each.kind, each.key): each for each in simulator.state.objects.all()} == before
    assert not simulator.doubts
    assert foretold == {simulator.move(pod)}
    assert list(simulator.doubts) == ["default/Deployment/web"]


def test_dry_runs_do_not_pile_up():
    simulator, pod = simulator_of(*TWO, member("web-1", "n1"))

    def held_after(runs):
        for _ in range(runs):
            simulator.destination(pod)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -held_after(20) + held_after(100) < 20_000
    finally:
        tracemalloc.stop()


def test_a_plan_owns_up_to_a_move_that_rests_on_a_doubt():
    pods = [member(f"app{number}-1", "n1", "900m", volumes=DATA) for number in range(4)]
    assert "cannot be sure" not in planned(EVEN, *LOPSIDED).verdict
    assert "cannot be sure where the pods of default/" in planned(EVEN, *TWO, *pods).verdict
