import pytest

from scheduler_core import InputError
from scheduler_core.analysis.capacity.replicas import ReplicasQuestion, count_replicas
from tests.support.build import node, pod
from tests.support.builders.capacity import (
    DATA,
    DISKS,
    apart,
    even,
    replica,
    trials_of,
    workload,
)
from tests.support.builders.what_if import hpa, quota
from tests.support.manifests import claim, manifest, priority_class

TWO = node("a", zone="a"), node("b", cpu="2", zone="b")


def count(*manifests, workload="default/web", **question):
    return count_replicas(trials_of(*manifests), ReplicasQuestion(workload, **question))


def count_new(cluster, *manifests):
    return count_replicas(trials_of(*cluster), ReplicasQuestion(manifests=manifests))


def test_it_says_where_they_go_and_what_stops_the_next():
    result = count(*TWO, replica("web-1", "a"))
    assert result.verdict == (
        "5 more replicas of default/web fit. What stops the next: not enough free CPU (needs 1)."
    )
    assert [(n.node, n.replicas) for n in result.nodes] == [("a", 3), ("b", 2)]
    assert [(o.nodes, o.example) for o in result.obstacles] == [(2, "a")]
    assert result.obstacles[0].detail.startswith("needs 1 CPU, 0 of 4 free")
    assert (result.ok, result.bounded, result.requests) == (
        True,
        False,
        {"cpu": "1", "memory": "1Gi"},
    )


@pytest.mark.parametrize(("rule", "fit"), [(apart("web"), 1), (even("web"), 4)])
def test_the_replicas_get_in_each_others_way(rule, fit):
    assert count(*TWO, replica("web-1", "a", **rule)).fit == fit


def test_the_verdict_names_both_halves_of_a_cause():
    web = replica("web-1", "a", nodeSelector={"pool": "p"}, **even("web"))
    pool = [node(z, cpu=cpu, zone=z, labels={"pool": "p"}) for z, cpu in (("a", 9), ("b", 1))]
    result = count(*pool, node("other"), web)
    assert result.cause == (
        "too uneven a spread by zone (maxSkew 1) on 1 node and "
        "not enough free CPU (needs 1) on 1 node"
    )
    assert result.obstacles[-1].caption == "nodeSelector pool=p ties it elsewhere"


def test_nothing_is_preempted_but_the_chance_is_told():
    cluster = node("a"), priority_class("high", 9), replica("batch-1", "a", "2")
    result = count(*cluster, replica("web-1", "a", priorityClassName="high"))
    assert result.fit == 1
    assert result.notes == ["The next one would get a place on a by preempting default/batch-1."]


def test_pending_pods_go_first_and_a_stuck_one_can_be_copied():
    cluster = (
        node("a"),
        replica("web-1", "a"),
        replica("next-1", cpu="2"),
        replica("big-1", cpu="9"),
    )
    assert count(*cluster).fit == 1
    stuck = count(*cluster, workload="default/big")
    assert (stuck.ok, stuck.fit) == (False, 0)
    assert stuck.verdict.startswith("No more replica of default/big fits: too little CPU")


def test_counting_stops_at_the_bound_which_a_target_raises():
    cluster = node("a"), replica("web-1", "a", "10m", "1Mi")
    result = count(*cluster, most=20)
    assert (result.fit, result.bounded, result.obstacles) == (20, True, [])
    assert result.verdict.startswith("At least 20 more replicas")
    assert count(*cluster, most=20, at_least=30).fit == 30
    short = count(*cluster, at_least=200)
    assert not short.ok
    assert short.verdict.startswith("Only 109 more replicas of default/web fit, not 200.")


@pytest.mark.parametrize("reference", ["web-1", "default/web-1", "default/Pod/web-1"])
def test_a_named_pod_is_the_one_that_is_copied(reference):
    cluster = node("a"), replica("web-1", "a"), replica("web-2", "a", "2")
    assert count(*cluster, workload=reference).fit == 1
    assert count(*cluster).fit == 0


def test_a_manifest_comes_on_top_of_what_runs_and_brings_what_it_needs():
    new = workload("Deployment", "web", "2", priorityClassName="high")
    result = count_new([*TWO, replica("web-1", "a")], new, priority_class("high", 9))
    assert result.verdict.startswith("2 replicas of default/web fit.")
    assert count_new(TWO, pod("printed", on="gone", requests={"cpu": "2"})).fit == 3


def test_a_shared_disk_is_pointed_out_and_a_members_own_is_not():
    shared = workload("Deployment", "web", volumes=DATA), claim(storageClassName="disk")
    # The first replica's node is promised the volume, so the scheduler itself keeps them there.
    assert len(count_new([*TWO, DISKS], *shared).nodes) == 1
    members = workload("StatefulSet", "db")
    members["spec"]["volumeClaimTemplates"] = [claim(storageClassName="disk")]
    result = count_new([*TWO, DISKS], members)
    assert (result.fit, result.notes) == (6, [])
    size = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    disk = manifest("v1", "PersistentVolume", "pv", spec=size)
    bound = claim(meta={"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, volumeName="pv")
    [note] = count(*TWO, disk, bound, replica("web-1", "a", volumes=DATA)).notes
    assert "share the claim data, which is ReadWriteOnce" in note


@pytest.mark.parametrize(
    ("question", "problem"),
    [
        ({}, "either a workload or a manifest"),
        ({"workload": "default/wbe"}, "did you mean default/web"),
        ({"workload": "default/agent"}, "no replicas to count"),
        ({"manifests": (workload("DaemonSet", "new"),)}, "no replicas to count"),
        ({"manifests": (claim(),)}, "must hold one Pod, .* not 0"),
        ({"manifests": (pod("a"), pod("b"))}, "not 2"),
        ({"manifests": (workload("Deployment", "x", "lots"),)}, "Deployment default/x: .*cpu"),
    ],
)
def test_bad_questions(question, problem):
    trials = trials_of(node("a"), replica("web-1", "a"), replica("agent-1", "a", kind="DaemonSet"))
    with pytest.raises(InputError, match=problem):
        count_replicas(trials, ReplicasQuestion(**question))


def test_further_blockers_do_not_read_as_further_nodes():
    tainted = [node(key, taints=[{"key": key, "effect": "NoSchedule"}]) for key in "xyz"]
    verdict = count(*TWO, *tainted, replica("web-1", "a")).verdict
    assert verdict.endswith("on 1 node and 2 other blockers.")


def test_a_quota_is_the_obstacle_although_nodes_have_room():
    result = count(*TWO, replica("web-1", "a"), quota(requests_cpu=3))
    assert result.verdict == (
        "2 more replicas of default/web fit. What stops the next: the ResourceQuota limit has no "
        "room (requests.cpu: 3 of 3 used, needs 1)."
    )
    assert [(o.caption, o.nodes) for o in result.obstacles] == [
        ("the ResourceQuota default/limit", 0)
    ]


LIMITS = manifest("v1", "LimitRange", "l", spec={"limits": [{"type": "Pod", "min": {"cpu": "2"}}]})


@pytest.mark.parametrize(
    ("policy", "spec", "why"),
    [
        (LIMITS, {}, "LimitRange l needs a cpu request of at least 2"),
        (priority_class("low", 1), {"priorityClassName": "high"}, "no PriorityClass with name"),
    ],
)
def test_a_pod_that_admission_refuses_does_not_fit(policy, spec, why):
    result = count_new([*TWO, policy], workload("Deployment", "web", **spec))
    assert (result.fit, result.ok, result.doubtful) == (0, False, False)
    assert why in result.verdict


def test_a_class_that_the_input_may_lack_is_a_doubt_until_it_is_accepted():
    question = ReplicasQuestion(manifests=(workload("Deployment", "web", priorityClassName="x"),))
    result = count_replicas(trials_of(*TWO), question)
    assert (result.fit, result.ok, result.doubtful) == (6, False, True)
    assert result.verdict.endswith("default/Deployment/web: the input lacks its PriorityClass x.")
    assert count_replicas(trials_of(*TWO, ignore=["deployment"]), question).ok


def test_a_rollout_and_a_cron_job_are_counted_by_their_templates():
    spec = workload("Deployment", "web", "2")["spec"]
    rollout = manifest("argoproj.io/v1alpha1", "Rollout", "web", spec=spec)
    job = {"jobTemplate": {"spec": {"template": spec["template"]}}}
    for maker in (rollout, manifest("batch/v1", "CronJob", "web", spec=job)):
        result = count_new(TWO, maker, hpa("web", 2, 4, "Rollout"))
        assert (result.fit, result.ok, result.workload) == (3, True, f"{maker['kind']} default/web")
    rollout["spec"] = {"workloadRef": {"kind": "Deployment", "name": "old"}}
    assert count_new([*TWO, workload("Deployment", "old")], rollout).fit == 6
    with pytest.raises(
        InputError, match=r"Rollout default/web: spec\.workloadRef: the input lacks"
    ):
        count_new(TWO, rollout)
