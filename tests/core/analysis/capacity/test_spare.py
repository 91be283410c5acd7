from random import Random

import pytest

from scheduler_core.analysis.capacity.spare import find_spare
from scheduler_core.disruption.check import DO_NOT_DISRUPT, SAFE_TO_EVICT
from scheduler_core.simulate.scenario import Scenario, Step
from tests.support.build import node, pod
from tests.support.builders.capacity import (
    DATA,
    DISKS,
    apart,
    budget,
    outbid_replacements,
    rehearsed,
    replica,
    stranded_by_seed,
    trials_of,
)
from tests.support.builders.explain import owned_by
from tests.support.builders.what_if import quota, workload
from tests.support.manifests import claim, priority_class

HOME = node("home", cpu="16", memory="64Gi"), pod("anchor", on="home")


def annotated(key, value):
    return {"annotations": {key: value}}


def spare(*manifests):
    return find_spare(trials_of(*manifests))


def whys(result):
    return {kept.node: kept.why for kept in result.kept}


def test_nodes_that_could_each_go_alone_cannot_all_go():
    result = spare(*(node(n) for n in "abc"), *(replica(f"web-{n}", n, "2") for n in "abc"))
    assert result.verdict == "1 of 3 nodes could be emptied: 1 pod would move."
    assert [(s.node, [m.pod for m in s.moves]) for s in result.spare] == [("a", ["default/web-a"])]
    assert all("not enough free CPU" in why for why in whys(result).values())
    assert result.freed == {"cpu": "4", "memory": "8Gi"}


@pytest.mark.parametrize(
    ("manifests", "reason", "why"),
    [
        ([pod("bare", on="a")], "bare pod", "default/bare has no controller"),
        (
            [replica("web-1", "a", meta=annotated(DO_NOT_DISRUPT, "true"))],
            "annotation",
            DO_NOT_DISRUPT,
        ),
        (
            [replica("web-1", "a", meta=annotated(SAFE_TO_EVICT, "false"))],
            "annotation",
            SAFE_TO_EVICT,
        ),
        ([replica("web-1", "a"), budget("web", minAvailable=1)], "budget", "default/web needs 1"),
        (
            [replica("web-1", "a"), replica("web-2", cpu="99"), budget("web", maxUnavailable=1)],
            "budget",
            "needs 1 healthy and has 1",
        ),
        (
            [
                priority_class("high", 9),
                replica("web-1", "a", priorityClassName="high"),
                replica("batch-1", "home", "16"),
            ],
            "no room",
            "no place for 1 pod of default/web: not enough free CPU",
        ),
        (
            [
                replica("web-1", "a", tolerations=[{"operator": "Exists"}]),
                replica("x-1", "home", 16),
            ],
            "no room",
            "tolerates a cordon",
        ),
        ([replica("web-1", "a"), quota(pods=0)], "not replaced", "the ResourceQuota limit"),
        (
            [
                replica("db-0", cpu="99", kind="StatefulSet"),
                replica("db-1", "a", kind="StatefulSet"),
            ],
            "not replaced",
            "waits until db-0 is Ready",
        ),
    ],
)
def test_what_keeps_a_node(manifests, reason, why):
    result = spare(*HOME, node("a"), *manifests)
    assert (result.ok, result.scenario, result.kept[0].reason) == (False, None, reason)
    assert why in whys(result)["a"]


def test_nodes_that_stay_for_their_own_sake():
    guarded = node("guarded")
    guarded["metadata"] |= annotated(DO_NOT_DISRUPT, "true")
    head = node("head", labels={"node-role.kubernetes.io/control-plane": ""})
    down = node("down", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    reasons = [kept.reason for kept in spare(guarded, head, down).kept]
    assert reasons == ["down", "annotation", "control plane"]


def test_daemons_stay_and_a_bare_pod_may_be_given_up():
    scratch = pod("scratch", on="a", meta=annotated(SAFE_TO_EVICT, "true"))
    result = spare(*HOME, node("a"), replica("agent-a", "a", kind="DaemonSet"), scratch)
    assert [(move.pod, move.to) for move in result.spare[0].moves] == [("default/scratch", None)]
    assert result.verdict.endswith("1 bare pod marked safe to evict would be deleted.")


def test_a_budget_of_one_lets_many_nodes_go_in_turn():
    status = {"expectedPods": 4, "currentHealthy": 4, "desiredHealthy": 3, "disruptionsAllowed": 1}
    cluster = [*(node(n) for n in "abcd"), *(replica(f"web-{n}", n) for n in "abcd")]
    assert len(spare(*HOME, *cluster, budget("web", status, maxUnavailable=1)).spare) == 4


def test_room_that_a_pending_pod_needs_is_not_spare():
    cluster = node("a"), node("b"), replica("web-1", "a", "3")
    assert spare(*cluster, replica("huge-1", cpu="9")).ok
    assert not spare(*cluster, replica("next-1", cpu="3")).ok


def test_a_pending_pod_is_not_tied_to_the_node_that_it_would_get():
    waiting = DISKS, claim(storageClassName="disk"), pod("db", volumes=DATA)
    cluster = node("a", cpu="64", memory="64Gi"), node("b"), pod("anchor", on="b")
    assert trials_of(*cluster, *waiting).backlog.placements == {"default/db": "a"}
    assert [free.node for free in spare(*cluster, *waiting).spare] == ["a"]


def test_every_answer_holds_when_it_is_rehearsed():
    put_back = 0
    for seed in range(25):
        random, names = Random(seed), "abcdefg"
        pods = [
            replica(f"app{size}-{name}{i}", name, f"{size}00m", "1Mi", **rule)
            for name in names
            for i, size in enumerate(random.choices((3, 5, 9, 13), k=random.randint(1, 3)))
            for rule in [apart("app5") if size == 5 else {}]
        ]
        trials = trials_of(*map(node, names), *pods)
        result = find_spare(trials)
        run = rehearsed(trials, result.scenario)
        assert not any((run.unschedulable, run.blocked, run.evictions, run.sandbox.lost))
        assert run.placements == {m.pod: m.to for s in result.spare for m in s.moves}
        assert not any(run.state.pods.on_node(s.node) for s in result.spare)
        assert sorted(row.node for row in [*result.spare, *result.kept]) == list(names)
        put_back += any("drained at once" in kept.why for kept in result.kept)
    assert put_back, "no case needed the check of all together"


def test_nodes_are_not_spare_together_if_their_evictions_add_up_to_fail_a_job():
    meta = owned_by("Job", "work", "batch/v1") | annotated(SAFE_TO_EVICT, "true")
    job = workload("work", kind="Job", spec={"backoffLimit": 1, "parallelism": 2})
    pods = [replica(f"work-{name}", name, meta=meta) for name in "ab"]
    result = spare(*HOME, node("a"), node("b"), job, *pods)
    assert (len(result.spare), result.kept[0].reason) == (1, "failed job")


def test_no_node_is_spare_on_a_doubt():
    cluster = *HOME, node("a"), replica("web-1", "a", volumes=DATA)
    result = spare(*cluster)
    assert (result.spare, result.doubtful, result.kept[0].reason) == ([], True, "unknown")
    assert "cannot judge default/ReplicaSet/web: the input does not describe" in result.verdict
    assert find_spare(trials_of(*cluster, ignore=["ReplicaSet"])).ok


def test_a_drain_that_works_only_by_luck_is_not_spare():
    """The first pod likes both other nodes as well, and the second can use only one of them."""
    ssd = {"disk": "ssd"}
    cluster = [
        node("a", cpu="64", labels=ssd),
        *(node("b", labels=ssd), node("c")),
        *(pod(f"anchor-{name}", on=name) for name in "bc"),
        replica("any-1", "a", "3"),
        replica("picky-1", "a", "3", nodeSelector=ssd),
    ]
    drain = Scenario(steps=(Step(drain="a"),))
    stranded = list(stranded_by_seed(trials_of(*cluster), drain, 10))
    assert 0 < sum(stranded) < 10
    result = find_spare(trials_of(*cluster, seed=stranded.index(0)))
    assert not result.spare
    assert whys(result)["a"].startswith("in some orders of events, no place for 1 pod")


def test_a_node_stays_if_a_pending_pod_could_take_the_zone_of_its_pod():
    result = spare(*outbid_replacements(), pod("a", on="n2"), pod("b", on="n3"))
    assert result.spare == []
    assert "no place for" in whys(result)["n0"]
