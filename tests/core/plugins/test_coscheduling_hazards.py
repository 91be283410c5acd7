"""Ways in which a gang could cost pods that it need not, or hold up the scheduler."""

import json

import pytest

from scheduler_core.framework import plugin as points
from scheduler_core.framework.results import Rejected
from scheduler_core.plugins.coscheduling.dry_run import GangDryRun
from tests.core.plugins.test_volume_binding import LOCAL, local, waiting
from tests.support.build import config, engine_of, explain
from tests.support.builders.devices import (
    ask,
    claim,
    device,
    device_class,
    device_slice,
    user,
)
from tests.support.builders.gangs import (
    GPU,
    LABEL,
    RELEASING,
    engine,
    gang,
    gpu_node,
    group,
    job,
    members,
    placed,
    profile,
    releasing,
    running,
    victims,
    worker,
)
from tests.support.builders.observer import Script
from tests.support.builders.plugins import mounting
from tests.support.cli import as_json, run
from tests.support.manifests import listing
from tests.support.rig import Rig, plugin_of

SIX = [gpu_node("n1", 4), gpu_node("n2", 2)]
URGENT = {"priority": 9, "meta": {"resourceVersion": "1"}}
OLD = {"creationTimestamp": "2020-01-01T00:00:00Z"}
NAMED = [{"name": "Coscheduling"}]


def half(**spec):
    pods = members("a", 4, on=["n2"] * 2, owned=True, meta=OLD)
    return [group("a", 4, scheduleTimeoutSeconds=30, **spec), job("a"), *pods]


def test_the_timeout_runs_from_the_first_refusal_and_each_pod_is_evicted_once():
    rig = Rig(*SIX, worker("other", 4, on="n1"), *half(), engine=releasing())
    rig.cluster._evict = lambda pod: None
    assert victims(rig.run().run(29)) == []
    assert victims(rig.run(1)) == ["a-0", "a-1"]


def test_a_gang_is_not_released_while_a_terminating_pod_is_making_room():
    slow = worker("slow", 4, on="n1", meta={"deletionTimestamp": "2025-06-01T12:05:00Z"})
    rig = Rig(*SIX, slow, *half(), engine=releasing()).run()
    assert victims(rig.run(60)) == []
    assert len(placed(rig.delete("slow").run(10))) == 4


def test_min_resources_do_not_keep_a_running_gang_from_replacing_a_member():
    rig = Rig(*SIX, *half(minResources={GPU: 7}), engine=releasing()).run()
    assert (len(placed(rig.run(60))), victims(rig)) == (4, [])


def test_a_member_that_another_scheduler_placed_is_not_released():
    launcher = members("a", 1, 0, on=["n1"], owned=True, schedulerName="theirs")
    rig = Rig(
        *SIX,
        group("a", 3),
        job("a"),
        *launcher,
        *members("a", 2, 8, first=1, owned=True),
        engine=releasing(),
    ).run()
    assert victims(rig.run(120)) == []


def test_a_drain_says_that_it_costs_the_whole_gang(tmp_path):
    whole = gang("g", 3, 2, on=["n1", "n1", "n2"], owned=True)
    (dump := tmp_path / "c.json").write_text(json.dumps(listing(*SIX, job("g"), *whole)))
    (asked := tmp_path / "s.json").write_text(json.dumps(config(profiles=[RELEASING])))
    said = run("simulate", "-f", str(dump), "--drain=n2", "--config", str(asked)).output
    assert "3 pods of g" in said
    assert "That happens to default/g," in " ".join(said.split())


def test_explaining_a_placed_member_releases_nothing():
    nodes = gpu_node("n1", 1), gpu_node("n2", 0)
    found = explain(
        "a-1", *nodes, job("a"), *gang("a", 2, on=["n1", "n2"], owned=True), engine=releasing()
    )
    assert found.decision.node is None
    assert "releasing" not in found.decision.message


def test_a_member_that_is_always_refused_does_not_spin_the_scheduler():
    def reserve(self, cycle, node):
        if cycle.pod.name == "g-1":
            raise Rejected("no")

    picky = plugin_of(points.Reserve, reserve=reserve, unreserve=lambda *_: None)
    sets = {"multiPoint": {"enabled": [*NAMED, {"name": "Mine"}]}}
    theirs = engine_of([picky], profiles=[{"plugins": sets}])
    assert placed(Rig(*SIX, *gang("g", 5), worker("z"), engine=theirs).run()) == ["z"]


def test_a_short_timeout_is_not_used_up_by_placing_a_large_gang():
    rig = Rig(
        gpu_node("n", 40),
        group("g", 40, scheduleTimeoutSeconds=1),
        *members("g", 40),
        engine=engine("gangs"),
    )
    for _ in range(41):
        rig.scheduler.step()
        rig.scheduler.paused = True
        rig.run(0.05).scheduler.paused = False
    assert len(rig.bound) == 40


def test_one_gang_is_evicted_where_one_will_do():
    def started(name, *minutes):
        return [
            members(name, 1, on=["n1"], first=i, status={"startTime": f"2025-01-01T00:0{at}:00Z"})[
                0
            ]
            for i, at in enumerate(minutes)
        ]

    old = group("x", 2), group("y", 2), *started("x", 0, 2), *started("y", 1, 3)
    assert victims(running("gangs", SIX[0], *old, worker("urgent", 2, **URGENT))) == ["y-0", "y-1"]


def test_a_lone_pod_is_spared_if_an_evicted_gang_leaves_room_enough():
    nodes = [gpu_node(f"n{i}", 4) for i in range(3)]
    old = worker("lone", 4, on="n0"), *gang("old", 2, 4, on=["n1", "n2"])
    rig = running("gangs", *nodes, *old, *gang("g", 2, 4, **URGENT))
    assert (victims(rig), placed(rig)) == (["old-0", "old-1"], ["g-0", "g-1", "lone"])


def test_a_large_gang_is_not_tried_anew_for_each_member_in_a_busy_cluster(monkeypatch):
    searches, search = [], GangDryRun.search
    monkeypatch.setattr(GangDryRun, "search", lambda self: searches.append(1) or search(self))
    rig = Rig(gpu_node("n", 20), worker("old", on="n"), *gang("g", 20), engine=engine("gangs"))
    for number in range(19):
        rig.put(worker(f"other-{number}", 0, on="n")).scheduler.step()
    assert len(searches) == 1
    rig.delete("old").run()
    assert len(rig.bound) == 20


def test_the_scheduler_plugins_projects_arguments_are_accepted():
    args = {"permitWaitingTimeSeconds": 3600, "podGroupRejectPercentage": 10}
    theirs = {
        "plugins": {"multiPoint": {"enabled": NAMED}},
        "pluginConfig": [NAMED[0] | {"args": args}],
    }
    assert len(Rig(*SIX, *gang("g", 2), engine=engine_of(profiles=[theirs])).run().bound) == 2


@pytest.mark.parametrize("command", [["explain", "default/g-0"], ["simulate"]])
def test_a_dump_without_the_custom_resources_is_pointed_out(command, tmp_path):
    (dump := tmp_path / "c.json").write_text(json.dumps(listing(*SIX, *members("g", 2))))
    said = " ".join(
        run(*command, "-f", str(dump), "--config", profile("shared-gpus")).output.split()
    )
    for plural in ("podgroups", "elasticquotas"):
        assert f"kubectl get {plural}.scheduling.x-k8s.io -A" in said
    assert ("cannot be explained from this input" in said) == (command[0] == "explain")
    assert "x-k8s.io" not in run(*command, "-f", str(dump)).output


@pytest.mark.parametrize(
    ("pending", "bought", "places"),
    [
        (gang("g", 8, 4), 1, 8),
        (gang("g", 9, 8), 6, 9),
        ([group("g", 9), *members("g", 8, 8)], 0, 0),
        ([group("g", 6), *members("g", 5, 8), *members("g", 1, 16, first=5)], 0, 0),
    ],
    ids=["one node", "several at once", "too few members", "a member that no node suits"],
)
def test_nodes_are_bought_for_a_gang_only_if_it_then_starts(pending, bought, places, tmp_path):
    nodes = [gpu_node(f"n{i}", 8) for i in range(3)]
    (dump := tmp_path / "c.json").write_text(json.dumps(listing(*nodes, *pending)))
    plan = as_json("simulate", "nodes", "-f", str(dump), "--config", profile("gangs"))
    assert (sum(each["count"] for each in plan["nodes"]), len(plan["placements"])) == (
        bought,
        places,
    )


@pytest.mark.parametrize("size", [2, 3])
def test_members_do_not_count_on_the_same_volume_or_device(size):
    pods = members("g", size, 0)
    with_volumes = [
        each | {"spec": each["spec"] | {"volumes": mounting(f"c{i}")}}
        for i, each in enumerate(pods)
    ]
    disks = [local(f"v{i}", "10Gi", on=f"n{i + 1}") for i in range(2)]
    storage = LOCAL, *disks, *(waiting(f"c{i}", "local") for i in range(size))
    users = [user(f"d{i}", name=f"g-{i}", labels={LABEL: "g"}) for i in range(size)]
    devices = device_class(), device_slice("n1", [device("a"), device("b")], nodeName="n1")
    claims = [claim(ask(), name=f"d{i}") for i in range(size)]
    for cluster in ((*storage, *with_volumes), (*devices, *claims, *users)):
        rig = running("gangs", *SIX, group("g", size), *cluster)
        assert len(rig.bound) == (2 if size == 2 else 0)
        assert size == 2 or (not rig.writes and "2 of 3 fit" in rig.results[-1].message)


def test_observing_a_gangs_bindings_does_not_take_a_trial_each(monkeypatch):
    pods = members("g", 5)
    script = Script(*SIX, group("g", 5), *pods)
    for each, node in zip(pods, ["n1", "n1", "n2", "n1", "n2"], strict=True):
        script.bind(each, node)
    searches, search = [], GangDryRun.search
    monkeypatch.setattr(GangDryRun, "search", lambda self: searches.append(1) or search(self))
    records = script.observe(engine("gangs"))
    assert [bool(record.decision.node) for record in records] == [True] * 5
    assert len(searches) <= 2
    script.check_replays(records, engine("gangs"))
