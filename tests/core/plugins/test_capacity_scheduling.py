from collections import Counter
from random import Random

import pytest

from scheduler_core.model.pod import Pod
from scheduler_core.plugins.common.tenants import tenant_of
from scheduler_core.state import ClusterState, Delete, Put
from tests.support.build import engine_of, explain, snapshot_of
from tests.support.builders.gangs import (
    GPU,
    engine,
    gang,
    gpu_node,
    placed,
    quota,
    running,
    victims,
    worker,
)
from tests.support.manifests import priority_class
from tests.support.rig import Rig

NODES = [gpu_node("n1", 4), gpu_node("n2", 4)]
HALVES = [*NODES, quota("a", 4, 6), quota("b", 4, 8)]
HIGH, URGENT = priority_class("high", 9), {"priorityClassName": "high"}


def pods(namespace, count, gpus=1, on=None, first=0, **fields):
    numbers = range(first, first + count)
    return [worker(f"{namespace}{i}", gpus, on=on, namespace=namespace, **fields) for i in numbers]


def held(rig):
    return dict(Counter(name[0] for name in placed(rig)))


def test_a_tenant_borrows_up_to_its_max_and_the_owner_takes_its_own_back():
    rig = running("tenants", *HALVES, *pods("a", 8))
    assert held(rig) == {"a": 6}
    assert "would take the namespace over its ElasticQuota's max" in rig.attempts("a7")[-1].message
    rig.put(*pods("b", 6)).run(20)
    assert (held(rig), len(victims(rig))) == ({"a": 4, "b": 4}, 2)


def test_a_raised_max_or_a_freed_share_wakes_its_pods():
    rig = running("tenants", *HALVES, *pods("a", 8))
    assert held(rig.put(quota("a", 4, 7)).run()) == {"a": 7}
    rig.scheduler.notify(Delete(Pod, "a/a0"))
    assert len(rig.run().bound) == 8


@pytest.mark.parametrize(
    ("there", "report"),
    [
        (3, "The pod is within the guarantee"),
        (4, "The pod borrows"),
        (6, "The pod would take it over its max"),
    ],
)
def test_the_decision_says_how_the_tenant_stands(there, report):
    cluster = (
        gpu_node("n1", 8),
        quota("default", 4, 6),
        worker("old", there, on="n1"),
        worker("new"),
    )
    found = explain("new", *cluster, engine=engine("tenants"))
    facts = f"default is guaranteed 4 GPUs, and without this pod uses {there} GPUs. {report}"
    assert found.decision.reports[0].text.startswith(facts)
    assert ("over the quota of default, which is 6 GPUs at most" in found.verdict) == (there == 6)


@pytest.mark.parametrize(
    ("cluster", "evicted"),
    [
        (
            [*pods("a", 1, 4, "n1"), *pods("b", 1, 4, "n2"), *pods("b", 1, first=1, **URGENT)],
            ["b0"],
        ),
        ([*pods("a", 1, 4, "n1"), *pods("c", 1, 4, "n2"), *pods("b", 1, **URGENT)], []),
        ([*pods("a", 1, 4, "n1"), *pods("b", 1, 4, "n2"), *pods("c", 1, **URGENT)], []),
        (
            [*pods("b", 1, 4, "n1"), *pods("b", 1, 4, "n2", 1, **URGENT), *pods("c", 1, **URGENT)],
            ["b0"],
        ),
        ([*pods("b", 1, 4, "n1", **URGENT), *pods("b", 1, 4, "n2", 1), *pods("a", 1)], ["b1"]),
        (
            [
                *pods("b", 4, 1, "n1"),
                *pods("b", 1, 1, "n2", 4),
                *pods("c", 1, 3, "n2"),
                *pods("a", 1, 3),
            ],
            [],
        ),
    ],
    ids=[
        "over its guarantee it preempts its own",
        "within it, only borrowers",
        "an outsider leaves guarantees alone",
        "an outsider preempts borrowers by priority",
        "the least important borrower goes",
        "no more is taken than was borrowed",
    ],
)
def test_who_is_preempted(cluster, evicted):
    assert victims(running("tenants", *HALVES, HIGH, *cluster)) == evicted


def test_at_its_max_a_tenant_preempts_its_own_pods_of_lower_priority():
    cluster = gpu_node("n1", 8), quota("a", 1, 2), HIGH, *pods("a", 1, 2, "n1")
    rig = running("tenants", *cluster, *pods("a", 1, first=1, **URGENT))
    assert (victims(rig), placed(rig)) == (["a0"], ["a1"])


def test_a_borrower_of_higher_priority_does_not_take_the_room_back():
    cluster = *HALVES, HIGH, *pods("b", 1, 4, "n1", **URGENT), *pods("b", 1, 4, "n2", 1, **URGENT)
    rig = Rig(
        *cluster,
        *pods("b", 1, 4, first=2, **URGENT),
        *pods("a", 1, 4),
        engine=engine_with_priority(),
    )
    assert (held(rig.run().run(20)), len(victims(rig))) == ({"a": 1, "b": 1}, 1)


def engine_with_priority():
    """With the usual queue, where the borrower's pod comes first."""
    named = [{"name": "CapacityScheduling"}]
    sets = {
        "multiPoint": {"enabled": named},
        "postFilter": {"enabled": named, "disabled": [{"name": "*"}]},
    }
    return engine_of(profiles=[{"plugins": sets}])


def test_victims_that_are_slow_to_go_are_not_counted_twice():
    cluster = (
        *NODES,
        quota("a", 4),
        quota("b", 6),
        *pods("b", 4, 1, "n1"),
        *pods("b", 4, 1, "n2", 4),
    )
    rig = Rig(*cluster, *pods("a", 4), engine=engine("tenants"))
    rig.cluster._evict = lambda pod: None
    assert len(set(victims(rig.run().run(20)))) == 2


def test_a_gang_reclaims_only_if_all_of_it_is_then_placed():
    borrowers = *pods("b", 4, 1, "n1"), *pods("b", 4, 1, "n2", 4)
    assert victims(running("shared-gpus", *HALVES, *borrowers, *gang("a", 5, namespace="a"))) == []
    rig = running("shared-gpus", *HALVES, *borrowers, *gang("a", 4, namespace="a"))
    assert held(rig.run(20)) == {"a": 4, "b": 4}


def test_a_backlog_does_not_starve_a_late_tenant():
    assert held(running("tenants", *NODES, HIGH, *pods("a", 30), *pods("b", 30))) == {
        "a": 4,
        "b": 4,
    }
    assert held(running("gangs", *NODES, *pods("a", 30), *pods("b", 30))) == {"a": 8}
    rig = running("tenants", *NODES, *pods("a", 30)).run(60).put(*pods("b", 30)).run()
    for name in placed(rig)[:6]:
        rig.scheduler.notify(Delete(Pod, f"a/{name}"))
        rig.run(0.1)
    assert held(rig) == {"a": 4, "b": 4}


def test_the_share_is_that_of_the_dominant_resource():
    hungry = pods("a", 40, 0)
    for each in hungry:
        each["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "8"
    rig = running("tenants", *NODES, *hungry, *pods("b", 8, 2))
    # Each of a's pods is 1/16 of the CPUs, and each of b's 1/4 of the GPUs.
    assert "".join(name[0] for name in rig.bound[:11]) == "abaaaabaaaa"


@pytest.mark.parametrize("seed", range(40))
def test_nobody_within_their_guarantee_is_preempted_by_another_tenant(seed):
    random = Random(seed)
    least = {name: random.randint(0, 6) for name in "abc"}
    classes = [priority_class(f"p{level}", level) for level in range(3)]
    quotas = [quota(name, least[name], least[name] + random.randint(0, 10)) for name in least]
    rig = Rig(*(gpu_node(f"n{i}", 4) for i in range(3)), *quotas, engine=engine("tenants"))
    leaving, foreign = [], []

    def preempt(victim, preemptor, node):
        leaving.append(victim)
        if victim.namespace != preemptor.namespace and victim.namespace in least:
            foreign.append(victim)

    def gpus(pods):
        return [pod.spec.containers[0].resources.requests[GPU].value for pod in pods]

    rig.cluster.preempt = preempt
    for number in range(60):
        arrival = worker(
            f"w{number}",
            random.choice([1, 1, 1, 2, 4]),
            namespace=random.choice("abcd"),
            priorityClassName=f"p{random.randrange(3)}",
        )
        rig.scheduler.notify(Put(next(snapshot_of(*classes, arrival).of(Pod))))
        while True:
            staying = [info.pod for info in rig.state.pods if info.pod not in leaving]
            foreign.clear()
            if not rig.scheduler.step():
                break
            for name in {victim.namespace for victim in foreign}:
                lost = sorted(gpus(v for v in foreign if v.namespace == name and v in staying))
                used = sum(gpus(pod for pod in staying if pod.namespace == name))
                assert not lost or used - sum(lost[:-1]) > least[name]
        while leaving and random.random() < 0.6:
            rig.scheduler.notify(Delete(Pod, leaving.pop().key))
        rig.scheduler.paused = True
        rig.run(1)
        rig.scheduler.paused = False
        rebuilt = ClusterState(rig.state.objects.all())
        rebuilt.condemned = rig.state.condemned
        for name in least:
            tenant = tenant_of(rig.state, name)
            assert tenant == tenant_of(rebuilt, name)
            assert tenant.used[GPU] <= tenant.limit[GPU]
