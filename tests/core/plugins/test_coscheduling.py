import json
from collections import Counter
from itertools import chain
from random import Random

import pytest

from scheduler_core.framework import plugin as points
from scheduler_core.framework.results import Rejected
from scheduler_core.framework.trace import decode_trace, encode_trace
from scheduler_core.model.pod import Pod
from scheduler_core.state import Delete
from tests.support.build import config, engine_of, explain, node
from tests.support.builders.gangs import (
    LABEL,
    engine,
    gang,
    gpu_node,
    group,
    job,
    members,
    placed,
    releasing,
    running,
    victims,
    worker,
)
from tests.support.builders.what_if import apart
from tests.support.cli import as_json
from tests.support.manifests import listing, priority_class
from tests.support.rig import Rig, plugin_of

SIX = [gpu_node("n1", 4), gpu_node("n2", 2)]
HIGH, URGENT = priority_class("high", 9), {"priorityClassName": "high"}
NAMED = [{"name": "Coscheduling"}]
RACKED = {"annotations": {"kscheduler/topology-key": "rack"}}
MADE = {"creationTimestamp": "2025-06-01T12:00:00Z"}


def names(name, count):
    return [f"{name}-{i}" for i in range(count)]


def racks(**gpus):
    return [gpu_node(name, each, labels={"rack": name[0]}) for name, each in gpus.items()]


def test_of_two_gangs_one_runs_whole_and_the_other_follows_it():
    interleaved = chain(*zip(members("a", 4), members("b", 4), strict=True))
    rig = running("gangs", *SIX, group("a", 4), group("b", 4), *interleaved)
    assert placed(rig) == sorted(rig.bound) == names("a", 4)
    assert "2 of 4 fit; the other two need 1 GPU each" in rig.attempts("b-3")[-1].message
    assert placed(rig.delete("a-0").run()) == ["a-1", "a-2", "a-3"]
    assert placed(rig.delete("a-1").run()) == ["a-2", "a-3", *names("b", 4)]


@pytest.mark.parametrize(
    "plugins",
    [
        {"multiPoint": {"enabled": NAMED}},
        {"multiPoint": {"enabled": NAMED, "disabled": [{"name": "PrioritySort"}]}},
        {
            "multiPoint": {"enabled": NAMED},
            "queueSort": {"enabled": NAMED, "disabled": [{"name": "*"}]},
        },
        {point: {"enabled": NAMED} for point in ("preFilter", "postFilter", "permit", "reserve")},
    ],
)
def test_simulate_takes_the_configs_that_people_have(plugins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.json").write_text(json.dumps(listing(*SIX, *gang("a", 4), *gang("b", 4))))
    (tmp_path / "s.json").write_text(json.dumps(config(profiles=[{"plugins": plugins}])))
    result = as_json("simulate", "-f", "c.json", "--config", "s.json")
    assert sorted(each["pod"][8:] for each in result["placements"]) == names("a", 4)
    assert sorted(each["pod"][8:] for each in result["unschedulable"]) == names("b", 4)
    assert len(as_json("simulate", "-f", "c.json")["placements"]) == 6


@pytest.mark.parametrize(
    ("cluster", "why"),
    [
        (
            [gpu_node(f"n{i}", 8) for i in range(3)] + gang("g", 8, 4),
            "6 of 8 fit; the other two need 4 GPUs each",
        ),
        ([*SIX, *gang("g", 2, 8)], "0 of 2 fit; they need 8 GPUs each"),
        ([*SIX, *gang("g", 2, 3)], "1 of 2 fits; the other one needs 3 GPUs"),
        ([*SIX, *members("g", 2)], "its PodGroup was not found"),
        (
            [
                *SIX,
                group("g", 3),
                *members("g", 2),
                *members("g", 1, first=2, schedulingGates=[{"name": "a"}]),
            ],
            "only 2 of its 3 pods are there, besides 1 gated",
        ),
        (
            [*SIX, group("g", 2, minResources={"nvidia.com/gpu": 7}), *members("g", 2)],
            "its minResources are 7 GPUs, and it could have 6 GPUs",
        ),
        ([*SIX, group("g", 2, RACKED), *members("g", 2)], "no node has the label rack"),
        (
            [*racks(a1=2, b1=2, b2=1), group("g", 4, RACKED), *members("g", 4)],
            "3 of 4 fit in the rack b; the other one needs 1 GPU",
        ),
    ],
)
def test_why_a_gang_cannot_start(cluster, why):
    found = explain("g-0", *cluster, engine=engine("gangs"))
    assert found.verdict.endswith(f"is Pending, whatever the node: its gang g cannot start: {why}.")
    [report] = decode_trace(encode_trace(found.decision), found.decision.nodes).reports
    assert report.text.lower().startswith(why.lower())
    assert placed(running("gangs", *cluster)) == []


def test_members_see_each_others_rules():
    pods = members("g", 3, affinity=apart("g"))
    for each in pods:
        each["metadata"]["labels"]["app"] = "g"
    found = explain("g-0", *SIX, group("g", 3), *pods, engine=engine("gangs"))
    assert "2 of 3 fit; the other one is kept out (" in found.verdict


def test_it_starts_when_its_last_pod_or_its_group_arrives():
    first, second = members("g", 2)
    assert placed(running("gangs", *SIX, group("g", 2), first).put(second).run()) == names("g", 2)
    assert placed(running("gangs", *SIX, first, second).put(group("g", 2)).run()) == names("g", 2)


def test_pods_beyond_the_minimum_go_one_by_one():
    assert len(placed(running("gangs", *SIX, group("g", 4), *members("g", 8)))) == 6


def test_a_small_member_leaves_the_large_node_to_the_large_one():
    nodes = gpu_node("big", 4), node("small", cpu="2", extra={"nvidia.com/gpu": "1"})
    rig = running("gangs", *nodes, group("g", 2), *members("g", 1), *members("g", 1, 4, first=1))
    assert (rig.node_of("g-0"), rig.node_of("g-1"), len(rig.results)) == ("small", "big", 2)


def test_a_gang_takes_the_tightest_domain_and_stays_in_it():
    nodes = racks(a1=8, b1=2, b2=2, c1=3)
    rig = running("gangs", *nodes, group("g", 4, RACKED), *members("g", 5))
    assert [rig.node_of(name)[:1] for name in names("g", 5)] == [*"bbbb", ""]


def test_a_refused_member_lets_the_others_go():
    def reserve(self, cycle, node):
        if cycle.pod.name == "g-2":
            raise Rejected("no")

    picky = plugin_of(points.Reserve, reserve=reserve, unreserve=lambda *_: None)
    sets = {"multiPoint": {"enabled": [*NAMED, {"name": "Mine"}]}}
    rig = Rig(*SIX, *gang("g", 3), engine=engine_of([picky], profiles=[{"plugins": sets}])).run()
    assert (placed(rig), rig.attempts("g-0")[-1].message) == ([], "g-2, of its gang, got no node")


def test_it_preempts_only_if_all_of_it_then_fits():
    fillers = [worker(f"low-{i}", on="n1") for i in range(4)] + [
        worker("peer", 2, on="n2", **URGENT)
    ]
    assert victims(running("gangs", *SIX, HIGH, *fillers, *gang("g", 5, **URGENT))) == []
    rig = running("gangs", *SIX, HIGH, *fillers, *gang("g", 3, **URGENT))
    assert (len(victims(rig)), sorted(rig.bound)) == (3, names("g", 3))


def test_the_room_is_kept_while_victims_linger():
    fillers = [worker("low-0", 4, on="n1"), worker("low-1", 2, on="n2")]
    rig = Rig(*SIX, HIGH, *fillers, *gang("g", 3, 2, **URGENT), engine=engine("gangs"))
    rig.cluster._evict = lambda pod: None
    assert victims(rig.run()) == ["low-0", "low-1"]
    rig.delete("low-0").put(worker("sneak")).run(20)
    assert (placed(rig), victims(rig)) == (["low-1"], ["low-0", "low-1"])
    assert "once 1 preempted pod has left" in rig.attempts("g-0")[-1].message
    assert placed(rig.delete("low-1").run(20)) == names("g", 3)


@pytest.mark.parametrize(("minimum", "evicted"), [(5, 1), (6, 6)])
def test_a_victims_gang_keeps_its_minimum_or_goes_whole(minimum, evicted):
    old = group("old", minimum), *members("old", 6, on=[*["n1"] * 4, "n2", "n2"])
    rig = running("gangs", *SIX, HIGH, *old, worker("urgent", **URGENT))
    assert (len(victims(rig)), rig.bound) == (evicted, ["urgent"])


def test_a_lone_pod_is_evicted_rather_than_a_gang():
    old = *gang("old", 4, on=["n1"] * 4), worker("lone", 2, on="n2")
    assert victims(running("gangs", *SIX, HIGH, *old, worker("urgent", **URGENT))) == ["lone"]


def test_a_half_placed_gang_is_finished_first():
    rig = running("gangs", *SIX, *gang("b", 4), *gang("a", 4, on=["n1", "n1"]))
    assert placed(rig) == names("a", 4)


@pytest.mark.parametrize("owned", [True, False])
def test_one_that_cannot_be_finished_is_released_if_asked_and_its_pods_come_back(owned):
    half = (
        group("a", 4, scheduleTimeoutSeconds=30),
        job("a"),
        *members("a", 4, on=["n2"] * 2, owned=owned, meta=MADE),
    )
    assert victims(running("gangs", *SIX, worker("other", 4, on="n1"), *half).run(600)) == []
    rig = Rig(*SIX, worker("other", 4, on="n1"), *half, engine=releasing()).run()
    assert victims(rig.run(29)) == []
    assert set(victims(rig.run(1))) == ({"a-0", "a-1"} if owned else set())


def test_members_that_succeeded_count_only_for_their_own_job():
    done = members("g", 3, on=["n1"] * 3, owned=True, status={"phase": "Succeeded"})
    assert running("gangs", *SIX, group("g", 4), *done, *members("g", 1, first=3, owned=True)).bound
    assert not running("gangs", *SIX, group("g", 4), *done, *members("g", 1, first=3)).bound


@pytest.mark.parametrize("seed", range(30))
def test_no_gang_is_ever_left_with_a_part(seed):
    random = Random(seed)
    rig = running(
        "gangs",
        *racks(**{f"{r}{i}": random.choice([2, 4, 8]) for r in "ab" for i in range(2)}),
    )
    sizes = {}
    for number in range(12):
        name, size, level = f"g{number}", random.randint(1, 5), random.randrange(3)
        sizes[name], gpus = size, [random.randint(1, 3) for _ in range(size)]
        fields = {"priority": level, "meta": {"resourceVersion": "1"}}
        pods = [members(name, 1, each, first=i, **fields)[0] for i, each in enumerate(gpus)]
        rig.put(group(name, size, RACKED if number % 3 == 0 else None), *pods)
        if random.random() < 0.3:
            ended = random.choice(sorted(sizes))
            for key in [
                key for key in rig.state.objects.of(Pod) if key.startswith(f"default/{ended}-")
            ]:
                rig.scheduler.notify(Delete(Pod, key))
        rig.run(11)
        held = Counter(info.pod.metadata.labels[LABEL] for info in rig.state.pods)
        assert all(pods == sizes[name] for name, pods in held.items())
        assert len(rig.scheduler.waiting) == len(rig.state.nominations) == 0
        for pod in rig.state.waiting.values():
            assert (
                rig.scheduler.engine.decide(rig.state, pod, rig.clock()).outcome == "unschedulable"
            )
