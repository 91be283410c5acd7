from random import Random

import pytest

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.rebalance.planner import plan_and_state, recheck
from scheduler_core.rebalance.policy import policy_from
from scheduler_core.rebalance.presets import PRESETS
from scheduler_core.state import ClusterState
from tests.support.build import NOW, ZONE, node, pod, state_of
from tests.support.builders.autoscalers import instance_types, node_pool
from tests.support.builders.rebalance import EVEN, LOPSIDED, document, planned, verdicts
from tests.support.builders.what_if import (
    UNREADY,
    apart,
    applying,
    budget,
    member,
    rehearsed,
    running,
    served,
    stateful,
    workload,
)
from tests.support.manifests import node_affinity, priority_class

SOFT = {"key": "busy", "effect": "PreferNoSchedule"}
HARD = {"key": "busy", "effect": "NoSchedule"}
TAINTS = document("RemovePodsViolatingNodeTaints")
RESTARTS = document("RemovePodsHavingTooManyRestarts", podRestartThreshold=3)
CRASHING = {"phase": "Running", "containerStatuses": [{"name": "main", "restartCount": 9}]}
FORCED = {"annotations": {"descheduler.alpha.kubernetes.io/evict": "true"}}
CLOSED = node("n1", taints=[HARD])


def test_no_pod_is_moved_while_its_rollout_is_under_way():
    before = running(node("n1"), workload("web", 1))
    during = served(rehearsed(before, applying(workload("web", 1, "9"))))
    for cluster, expected in ((before, "move"), (during, "unsafe")):
        pods = [each for each in cluster if each["kind"] != "Node"]
        assert verdicts(planned(TAINTS, CLOSED, node("n2"), *pods))["web-new-1"][0] == expected


def test_each_move_sees_those_before_it():
    plan = planned(EVEN, *LOPSIDED)
    assert list(verdicts(plan).values()) == [("move", "n2")] * 2
    assert plan.verdict == "Move 2 pods, which takes the nodes' CPU use from 0–90% to 45–45%."
    assert (plan.before.deviation["cpu"], plan.after.deviation["cpu"]) == (45, 0)
    crowded = [CLOSED, node("n2"), member("a-1", "n1", "3"), member("b-1", "n1", "3")]
    assert verdicts(planned(TAINTS, *crowded)) == {"a-1": ("move", "n2"), "b-1": ("noPlace", None)}


@pytest.mark.parametrize(("make", "to"), [(member, "n2"), (stateful, "n1")])
def test_a_replica_is_replaced_while_it_holds_its_room_and_a_stateful_pod_after(make, to):
    cluster = node("n1"), node("n2", taints=[SOFT]), make("web-1", "n1", "3", status=CRASHING)
    assert verdicts(planned(RESTARTS, *cluster)) == {"web-1": ("remove", to)}


def test_a_replacement_that_fits_nowhere_yet_gets_the_old_pods_room():
    cluster = [node("n1"), node("n2", cpu="1"), member("web-1", "n1", "3", status=CRASHING)]
    assert verdicts(planned(RESTARTS, *cluster)) == {"web-1": ("remove", "n1")}
    [entry] = planned(RESTARTS, *cluster, member("rival-1", None, "2")).candidates
    assert (entry.obstacle, "default/rival-1 may take its room" in entry.why) == ("noPlace", True)


def test_its_own_anti_affinity_only_delays_a_replacement():
    nodes = node("n1", zone="a", taints=[HARD]), node("n2", zone="a")
    web = member("web-1", "n1", affinity=apart("web", ZONE))
    assert verdicts(planned(TAINTS, *nodes, web)) == {"web-1": ("move", "n2")}


def test_a_pod_that_would_come_back_is_told_why():
    term = {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}
    liking = {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 9, "preference": term}]
    }
    nodes = node("n1", labels={"fast": "yes"}), node("n2")
    filler = pod("filler", on="n1", requests={"cpu": "2"})
    plan = planned(EVEN, *nodes, filler, member("web-1", "n1", affinity={"nodeAffinity": liking}))
    assert plan.verdict == "Nothing to move: of 1 pod selected, 1 would come back."
    assert "scores n1 highest, because NodeAffinity prefers" in plan.candidates[0].why
    assert [(p.pod, p.why) for p in plan.protected] == [
        ("default/filler", "it has no owner to make it again")
    ]
    tied = member("web-1", "n1", affinity=node_affinity(term))
    assert "no node but n1 can take it" in planned(EVEN, *nodes, filler, tied).candidates[0].why


def test_a_tie_with_its_own_node_is_no_move():
    twins = [member(f"web-{i}", "n1", "0") for i in range(2)]
    others = [member(f"other{i}-1", "n2", "0") for i in range(2)]
    [entry] = planned(
        document("RemoveDuplicates"), node("n1"), node("n2"), *twins, *others
    ).candidates
    assert (entry.obstacle, sorted(entry.tied)) == ("returns", ["n1", "n2"])


def test_every_tied_node_must_help():
    policy = document("RemovePodsViolatingNodeTaints", includePreferNoSchedule=True)
    nodes = CLOSED, node("n2", taints=[SOFT]), node("n3", taints=[SOFT | {"key": "spot"}])
    assert planned(policy, *nodes, member("web-1", "n1")).candidates[0].obstacle == "noHelp"
    policy["profiles"][0]["pluginConfig"][1]["args"]["excludedTaints"] = ["spot"]
    for seed in range(4):
        [entry] = planned(policy, *nodes, member("web-1", "n1"), seed=seed).candidates
        assert (entry.obstacle, "it may go to n2" in entry.why) == ("noHelp", True)


def test_no_move_preempts_or_loses_a_pod():
    full = CLOSED, node("n2"), member("low-1", "n2", "4"), priority_class("high", 9)
    bare = pod("bare", on="n1", meta=FORCED)
    plan = planned(TAINTS, *full, member("web-1", "n1", priorityClassName="high"), bare)
    assert {entry.why for entry in plan.candidates} == {
        "It would have no place: it would have to preempt default/low-1.",
        "It would have no place: it has no controller to make it again.",
    }


def test_no_move_counts_on_a_node_that_an_autoscaler_would_launch():
    cluster = CLOSED, node("n2", cpu="500m"), member("web-1", "n1"), node_pool(), instance_types()
    [entry] = planned(TAINTS, *cluster).candidates
    assert entry.why.startswith("It would have no place")


@pytest.mark.parametrize(
    ("spec", "third", "verdict"),
    [
        ({"maxUnavailable": 1}, {}, "move"),
        ({"minAvailable": 3}, {}, "budget"),
        ({"maxUnavailable": 1}, UNREADY, "budget"),
    ],
)
def test_a_budget_recovers_between_moves(spec, third, verdict):
    pods = member("web-1", "n1"), member("web-2", "n1"), member("web-3", "n2", status=third)
    plan = planned(TAINTS, CLOSED, node("n2"), *pods, budget("web", **spec))
    assert list(verdicts(plan).values()) == [(verdict, "n2")] * 2


def test_a_failed_pod_is_only_deleted_whatever_its_budget():
    failed = member("web-1", "n1", status={"phase": "Failed"})
    policy = document("RemoveFailedPods", minPodLifetimeSeconds=0)
    plan = planned(policy, node("n1"), node("n2"), failed, budget("web", minAvailable=5))
    assert (plan.verdict, verdicts(plan)) == ("Remove 1 pod.", {"web-1": ("remove", None)})


def test_an_empty_plan_says_why():
    plan = planned(EVEN, node("n1"), node("n2"))
    assert plan.verdict == f"Nothing to move: the policy selects no pod. {plan.findings[0].text}"


def test_a_pod_that_is_left_out_frees_its_place():
    cluster = CLOSED, node("n2"), member("a-1", "n1", "3"), member("b-1", "n1", "3")
    plan = planned(TAINTS, *cluster, leave_out={"default/a-1"})
    assert verdicts(plan) == {"a-1": ("leftOut", None), "b-1": ("move", "n2")}


@pytest.mark.parametrize(
    ("later", "why"),
    [
        ([member("web-1", "n1"), node("n3", cpu="64")], "Its replacement would go to n3."),
        ([], "It is gone already."),
        ([member("web-1", "n1", meta={"uid": "other"})], "It is gone already."),
        ([member("web-1", "n1"), budget("web", minAvailable=1)], "A PDB forbids it"),
        ([member("web-1", "n1"), member("big-1", "n2", "4")], "It would have no place"),
        ([member("web-1", "n1", volumes=[{"name": "v", "emptyDir": {}}])], "The policy now spares"),
    ],
)
def test_a_move_is_judged_afresh(later, why):
    [entry] = planned(TAINTS, CLOSED, node("n2"), member("web-1", "n1")).candidates
    state = state_of(CLOSED, node("n2"), *later)
    assert recheck(
        entry, policy_from(TAINTS), AnalysisContext(state, build_engine(), NOW)
    ).why.startswith(why)


def test_a_removal_lapses_with_its_reason():
    nodes = node("n1"), node("n2")
    [entry] = planned(RESTARTS, *nodes, member("web-1", "n1", status=CRASHING)).candidates
    state = state_of(*nodes, member("web-1", "n1"))
    fresh = recheck(entry, policy_from(RESTARTS), AnalysisContext(state, build_engine(), NOW))
    assert (fresh.verdict, fresh.why) == ("skip", "The policy no longer selects it.")


def test_a_removal_goes_by_its_own_strategy_and_by_no_limit():
    [profile], [other] = RESTARTS["profiles"], TAINTS["profiles"]
    policy = RESTARTS | {"profiles": [profile, other], "maxNoOfPodsToEvictTotal": 1}
    crashing = member("web-1", "n1", status=CRASHING)
    [entry] = planned(policy, CLOSED, node("n2"), crashing).candidates

    def later(*pods):
        state = state_of(CLOSED, node("n2"), *pods)
        return recheck(
            entry, policy_from(policy), AnalysisContext(state, build_engine(), NOW)
        ).verdict

    assert later(member("web-1", "n1")) == "skip"
    assert later(crashing, member("api-1", "n1", status=CRASHING)) == "remove"


@pytest.mark.parametrize(
    ("sick", "management", "verdict"),
    [
        ("db-0", "OrderedReady", "noPlace"),
        ("db-3", "OrderedReady", "move"),
        ("db-0", "Parallel", "move"),
    ],
)
def test_an_ordered_stateful_set_replaces_nothing_after_a_sick_pod(sick, management, verdict):
    owner = workload("db", 4, kind="StatefulSet", spec={"podManagementPolicy": management})
    others = [
        stateful(n, "n2", status=UNREADY if n == sick else {}) for n in ("db-0", "db-1", "db-3")
    ]
    plan = planned(TAINTS, CLOSED, node("n2"), owner, stateful("db-2", "n1"), *others)
    assert verdicts(plan)["db-2"][0] == verdict
    assert ("until db-0 is Ready" in plan.candidates[0].why) == (verdict == "noPlace")


def test_evictions_that_are_more_than_a_restart_are_noted():
    kinds = ("Job", "Job", "Workflow", "Deployment")
    pods = [member(f"app{i}-1", "n1", kind=kind) for i, kind in enumerate(kinds)]
    for each in pods:
        each["metadata"]["annotations"] = {"descheduler.alpha.kubernetes.io/evict": ""}
    *doubts, job, other = planned(TAINTS, CLOSED, node("n2"), *pods).notes
    assert [each.split(",")[0] for each in doubts] == [f"For default/Job/app{i}" for i in (0, 1)]
    assert job.startswith("The plan evicts 2 pods of a Job, which loses the work")
    assert other.startswith("The plan evicts 1 pod of a controller of the kind Workflow")


@pytest.mark.parametrize("preset", ["even-load", "repair-spread"])
@pytest.mark.parametrize("seed", range(8))
def test_planning_again_converges_and_keeps_every_pod(preset, seed):
    random = Random(seed)
    nodes = [node(f"n{i}", cpu="16", zone="abc"[i % 3]) for i in range(6)]
    pods = [
        (stateful if app == 0 else member)(f"app{app}-{i}", f"n{random.randrange(3)}", f"{cpu}m")
        for app, cpu in enumerate(random.choices([100, 400, 900], k=6))
        for i in range(random.randint(2, 7))
    ]
    state, policy, rounds = state_of(*nodes, *pods), policy_from(PRESETS[preset].document), []
    for _ in range(4):
        before = state.objects.all()
        plan, after = plan_and_state(policy, AnalysisContext(state, build_engine(), NOW, seed=seed))
        assert state.objects.all() == before
        rebuilt = ClusterState(after.objects.all())
        assert (len(after.pods), after.waiting, after.moment().assumed) == (len(pods), {}, {})
        assert list(after.pods.requested("cpu")) == list(rebuilt.pods.requested("cpu"))
        assert all(entry.source not in entry.tied for entry in plan.evictions)
        rounds.append(len(plan.evictions))
        state = rebuilt
    assert rounds[0] > 0 == rounds[-1]
