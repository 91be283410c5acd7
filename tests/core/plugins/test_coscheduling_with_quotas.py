"""Gangs and quotas together, among controllers that bring evicted pods back."""

from random import Random

import pytest
from msgspec.structs import replace

from scheduler_core.model.pod import Pod
from scheduler_core.plugins.common.gangs import gang_key, gang_keys, gang_named
from scheduler_core.plugins.common.tenants import tenants
from scheduler_core.simulate.simulation import simulate
from scheduler_core.state import Delete, Put
from tests.support.build import NOW, engine_of, explain, state_of
from tests.support.builders.gangs import (
    GPU,
    engine,
    gang,
    gpu_node,
    group,
    members,
    placed,
    quota,
    running,
    victims,
    worker,
)
from tests.support.rig import Rig

NODES = [gpu_node("n1", 4), gpu_node("n2", 4)]


def ranked(priority):
    return {"priority": priority, "meta": {"resourceVersion": "1"}}


def impatient(done, total, calls):
    calls.append(done)
    assert len(calls) < 500, "the simulation never ends"


def test_gangs_larger_than_their_guarantees_do_not_evict_each_other_for_ever():
    old = gang("b", 6, namespace="b", on=[*["n1"] * 4, "n2", "n2"], owned=True)
    cluster = *NODES, quota("a", 4), quota("b", 4), *old, *gang("a", 6, namespace="a", owned=True)
    calls, shared = [], engine("shared-gpus")
    result = simulate(state_of(*cluster), shared, NOW, progress=lambda *n: impatient(*n, calls))
    assert (result.evictions, len(result.unschedulable)) == ([], 6)
    state = state_of(*cluster)
    reports = shared.decide(state, state.waiting["a/a-0"], NOW).reports
    assert "Its gang borrows" in reports[-1].text


def test_a_guarantee_is_taken_back_from_a_gang_that_borrows_little():
    old = gang("b", 8, namespace="b", on=["n1", "n2"] * 4)
    rig = running(
        "shared-gpus", *NODES, quota("a", 3), quota("b", 7), *old, worker("a", 3, namespace="a")
    )
    assert placed(rig) == ["a"]


def test_of_two_gangs_only_one_goes_for_what_is_borrowed():
    old = [each for name in "xy" for each in gang(name, 2, 2, namespace="b", on=["n1", "n2"])]
    rig = running(
        "shared-gpus", *NODES, quota("a", 4), quota("b", 5), *old, worker("a", 4, namespace="a")
    )
    assert victims(rig) == []


def test_a_victims_replacement_does_not_take_the_quota_on_another_node():
    cluster = gpu_node("n1", 4), gpu_node("n2", 2), quota("a", 0, 4)
    low, high = (
        worker("low", 2, on="n1", namespace="a"),
        worker("high", 4, namespace="a", **ranked(9)),
    )
    rig = Rig(*cluster, low, high, engine=engine("tenants"))
    rig.cluster._evict = lambda pod: None
    rig.run().put(worker("again", 2, namespace="a")).run()
    rig.scheduler.notify(Delete(Pod, "a/low"))
    assert placed(rig.run(20)) == ["high"]


def test_configs_that_name_no_filter_still_enforce_the_max_and_the_domain():
    named = {"enabled": [{"name": "CapacityScheduling"}, {"name": "Coscheduling"}]}
    sets = {
        "preFilter": named,
        "reserve": named,
        "postFilter": named | {"disabled": [{"name": "*"}]},
    }
    theirs = engine_of(profiles=[{"plugins": sets}])
    assert (
        explain("w", *NODES, quota("default", 1, 2), worker("w", 3), engine=theirs).decision.node
        is None
    )
    racked = [gpu_node(name, 2, labels={"rack": name}) for name in "ab"]
    one_rack = group("g", 3, {"annotations": {"kscheduler/topology-key": "rack"}})
    assert placed(Rig(*racked, one_rack, *members("g", 3), engine=theirs).run()) == []


class Churn:
    """Victims linger, and are replaced at once, as a Job's are."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        least = {name: random.randint(0, 8) for name in "abc"}
        quotas = [quota(name, n, n + random.randint(2, 12)) for name, n in least.items()]
        nodes = (
            gpu_node(f"n{i}", random.choice([4, 8]), labels={"rack": "xy"[i % 2]}) for i in range(3)
        )
        self.rig = Rig(*nodes, *quotas, engine=engine("shared-gpus"))
        self.rig.cluster._evict = self.evict
        self.leaving, self.fresh = [], []

    def evict(self, pod):
        if pod.key in self.leaving:
            return
        self.leaving.append(pod.key)
        self.fresh.append(pod)
        meta = replace(pod.metadata, name=f"{pod.name}r")
        self.rig.scheduler.notify(Put(Pod(meta, replace(pod.spec, node_name=""))))

    def arrive(self, name):
        random, size = self.random, self.random.randint(1, 4)
        namespace = random.choice("aabbccd")
        fields = ranked(random.randrange(3)) | {"namespace": namespace}
        meta = {"namespace": namespace}
        if random.random() < 0.2:
            meta["annotations"] = {"kscheduler/topology-key": "rack"}
        pods = members(name, size + (random.random() < 0.2), random.choice([1, 1, 2, 4]), **fields)
        self.rig.put(group(name, size, meta), *pods)

    def end_one(self):
        if keys := gang_keys(self.rig.state):
            ended = self.random.choice(keys)
            self.drain()
            for pod in self.rig.state.objects.of(Pod).values():
                if gang_key(pod) == ended:
                    self.rig.scheduler.notify(Delete(Pod, pod.key))

    def run(self):
        state = self.rig.state
        for _ in range(5000):
            borrowers = {tenant.name for tenant in tenants(state) if tenant.borrowed}
            seen = len(self.rig.cluster.evictions)
            if not self.rig.scheduler.step():
                return
            for victim, _, preemptor in self.rig.cluster.evictions[seen:]:
                again = victim not in [pod.key for pod in self.fresh]
                assert again or victim[0] in (*borrowers, "d", preemptor[0])
            self.fresh.clear()
            assert all(tenant.used[GPU] <= tenant.limit[GPU] for tenant in tenants(state))
        raise AssertionError("the scheduler never comes to rest")

    def drain(self):
        for _ in range(300):
            self.run()
            if not self.leaving:
                return
            self.let_one_go()
        raise AssertionError("preemption never ends")

    def let_one_go(self):
        key = self.leaving.pop(self.random.randrange(len(self.leaving)))
        self.rig.scheduler.notify(Delete(Pod, key))


@pytest.mark.parametrize("seed", [*range(12), 130])
def test_under_churn_gangs_stay_whole_and_quotas_hold(seed):
    churn = Churn(seed)
    state = churn.rig.state
    for number in range(14):
        churn.arrive(f"g{number}")
        churn.run()
        while churn.leaving and churn.random.random() < 0.6:
            churn.let_one_go()
            churn.run()
        if churn.random.random() < 0.25:
            churn.end_one()
            churn.run()
        assert not churn.rig.scheduler.waiting
        assert not [k for k in gang_keys(state) if (g := gang_named(state, k)).placed and g.lacking]
    churn.drain()
    assert not state.nominations
    decide = churn.rig.scheduler.engine.decide
    assert all(decide(state, pod, NOW).outcome == "unschedulable" for pod in state.waiting.values())
