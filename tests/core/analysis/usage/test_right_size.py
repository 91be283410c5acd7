import json
import shlex

import pytest

from scheduler_core.analysis.usage.profiles import Profiles
from scheduler_core.analysis.usage.right_size import right_size
from scheduler_core.analysis.usage.rollup import merged
from scheduler_core.analysis.usage.sizing import RightSizeQuestion
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import node
from tests.support.builders import what_if
from tests.support.builders.autoscalers import instance_types, node_pool, pool_node
from tests.support.builders.capacity import (
    apart,
    budget,
    outbid_replacements,
    rehearsed,
    trials_of,
    workload,
)
from tests.support.builders.usage import NODES, OVERSIZED, WEB, member, profiles_of
from tests.support.manifests import manifest


def ask(cluster, hours=range(24), ignore=(), **use):
    return right_size(
        trials_of(*cluster, ignore=ignore), profiles_of(cluster, hours, **use), RightSizeQuestion()
    )


def changes(result):
    return {c.resource: str(c.quantity) for advice in result.workloads for c in advice.changes}


def resources_in_patch(advice):
    patch = json.loads(shlex.split(advice.command)[-1])
    [container] = patch["spec"]["template"]["spec"]["containers"]
    return container["resources"]


def test_no_node_is_freed_of_pods_whose_scheduler_is_not_running():
    profiles = profiles_of(OVERSIZED)
    stopped = trials_of(*OVERSIZED, running={"default-scheduler": False})
    assert [n.node for n in right_size(stopped, profiles, RightSizeQuestion()).spare] == ["n3"]


def test_only_the_nodes_that_it_frees_are_a_saving():
    cluster = [*(pool_node(f"n{i}") for i in range(4)), *OVERSIZED[4:]]
    assert ask(cluster).saving is None
    result = ask([*cluster, instance_types()])
    assert (result.freed, result.saving) == (2, 0.4)
    assert result.verdict.endswith("against 1 today. That would save 0.4.")
    alone = ask([pool_node("n0"), WEB, member("web-0", "n0"), instance_types()])
    assert (alone.saving, alone.verdict.endswith("That would save nothing.")) == (0, True)
    scaled = ask([pool_node("n0"), WEB, member("web-0", "n0"), instance_types(), node_pool()])
    assert "nothing. Karpenter may also replace nodes with cheaper ones" in scaled.verdict
    unpriced = ask([*OVERSIZED, pool_node("other", cpu="1"), instance_types()])
    assert (unpriced.saving, "No price is known for" in unpriced.verdict) == (None, True)


def test_it_frees_no_node_that_the_loss_of_a_zone_needs():
    cluster = [*(node(f"n{i}", zone="ab"[i % 2]) for i in range(4)), *OVERSIZED[4:]]
    assert sorted(each.zone for each in ask(cluster).spare) == ["a", "b"]
    careless = RightSizeQuestion(ignore_zones=True)
    assert len(right_size(trials_of(*cluster), profiles_of(cluster), careless).spare) == 3


def test_nodes_are_freed_beyond_the_spare_ones_and_the_rehearsal_agrees():
    cluster = [*OVERSIZED, budget("web", maxUnavailable=1)]
    result = ask(cluster)
    assert result.verdict == (
        "Right-sizing 1 workload would free 2 more nodes: 3 of 4 could then be emptied, "
        "against 1 today."
    )
    assert [n.node for n in result.spare if n.already] == ["n3"]
    assert result.requested == {"cpu": 3 * (580 - 3000), "memory": 0}
    assert resources_in_patch(result.workloads[0]) == {"requests": {"cpu": "580m"}}
    assert (result.ok, result.notes, result.workloads[0].cautions) == (True, [], [])
    simulation = rehearsed(trials_of(*cluster), result.scenario)
    used = {pod.spec.node_name for pod in simulation.state.objects.of(Pod).values()}
    assert used == {"n0", "n1", "n2", "n3"} - {n.node for n in result.spare}


def test_no_node_is_freed_whose_drain_fails_in_some_orders():
    web = [WEB, *(member(f"web-{i}", f"n{i + 1}") for i in range(3))]
    trials = trials_of(*outbid_replacements(), *web)
    result = right_size(trials, profiles_of(web), RightSizeQuestion())
    assert [n.node for n in result.spare] == ["n2", "n3"]
    outcome = trials.rehearse(scenario_from(result.scenario)).outcome
    assert outcome.orders.tried > 1
    assert not outcome.fails


def test_rules_keep_nodes_however_small_the_pods():
    pods = (member(f"web-{i}", f"n{i}", **apart("web")) for i in range(3))
    result = ask([*NODES, *pods], ignore=["StatefulSet"])
    assert (result.ok, result.freed) == (True, 0)
    assert "no more nodes: 1 of 4 could then be emptied, as today" in result.verdict


def test_an_undersized_workload_goes_up_with_its_limit_and_can_cost_a_spare_node():
    small = {"cpu": "1", "limits": {"memory": "1Gi"}}
    cluster = [*NODES[:2], member("web-0", "n0", **small), member("web-1", "n1", **small)]
    result = ask(cluster, web=("2", "1Gi"))
    assert resources_in_patch(result.workloads[0]) == {
        "requests": {"cpu": "2300m", "memory": "1280Mi"},
        "limits": {"memory": "1280Mi"},
    }
    assert (result.spare_before, result.freed) == (1, -1)
    assert "1 workload should request more" in result.verdict


def test_advice_that_would_strand_a_pod_is_withdrawn():
    cluster = [node("n0"), member("big-0", "n0", "1"), member("web-0", "n0", "2")]
    result = ask(cluster, big=("3800m",))
    [left] = result.left_alone
    assert (left.workload, left.reason) == ("default/StatefulSet/big", "no room")
    assert [advice.workload for advice in result.workloads] == ["default/StatefulSet/web"]


def test_cpu_goes_by_the_percentile_and_memory_by_the_peak():

    spike = profiles_of(OVERSIZED, [30], web=("2", "2Gi"))
    profiles = Profiles(merged([profiles_of(OVERSIZED).rollup, spike.rollup]))
    for percentile, cpu in ((95, "510m"), (100, "2")):
        question = RightSizeQuestion(percentile, cpu_headroom=0, memory_headroom=50)
        result = right_size(trials_of(*OVERSIZED), profiles, question)
        assert changes(result) == {"cpu": cpu, "memory": "3072Mi"}


@pytest.mark.parametrize(
    ("hours", "said"),
    [
        ([], "no fresh samples"),
        ([0], "one instant, which is too little to size by"),
        (range(23), "from 23 hours"),
        (range(3, 30), "No request should change"),
    ],
)
def test_no_advice_without_a_recent_day(hours, said):
    result = ask(OVERSIZED, hours)
    assert (result.ok, result.workloads, result.freed) == (False, [], None)
    assert said in result.verdict
    assert [left.reason for left in result.left_alone] == ["samples"]


def revision(number):
    return {"meta": {"labels": {"controller-revision-hash": number}}}


FLOOR = {"limits": [{"type": "Container", "min": {"cpu": "1"}}]}
INJECTED = workload("StatefulSet", "web", containers=[{"name": "other", "image": "app"}])
LEFT_ALONE = {
    "Guaranteed": [member("web-0", "n0", limits={"cpu": "3", "memory": "1Gi"})],
    "DaemonSet": [member("web-0", "n0", kind="DaemonSet")],
    "Job": [member("web-0", "n0", kind="Job")],
    "rollout": [member("web-0", "n0", **revision("1")), member("web-1", "n1", **revision("2"))],
    "differ": [member("web-0", "n0"), member("web-1", "n1", "2")],
    "whole pod": [member("web-0", "n0", resources={"requests": {"cpu": "3"}})],
    "refuse": [member("web-0", "n0"), manifest("v1", "LimitRange", "floor", spec=FLOOR)],
    "webhook": [member("web-0", "n0"), INJECTED],
}


@pytest.mark.parametrize("word", LEFT_ALONE)
def test_left_alone(word):
    result = ask([*NODES, *LEFT_ALONE[word]])
    assert result.workloads == []
    assert word in result.left_alone[0].why


def test_a_container_that_has_restarted_keeps_its_memory():
    for restarts, changed in ((0, {"cpu", "memory"}), (2, {"cpu"})):
        status = {"containerStatuses": [{"name": "main", "restartCount": restarts}]}
        result = ask([*NODES, member("web-0", "n0", memory="4Gi", status=status)])
        assert changes(result).keys() == changed


def test_a_workload_that_the_input_lacks_is_not_judged():
    result = ask([*NODES, member("web-0", "n0")])
    assert (result.ok, result.doubtful, len(result.workloads)) == (False, True, 1)
    assert "cannot judge default/StatefulSet/web: the input lacks its update" in result.verdict


@pytest.mark.parametrize(
    ("rule", "more", "why"),
    [
        (apart("web"), [], "the old revision's pods fill every node"),
        ({}, [what_if.quota(pods=2)], "the ResourceQuota limit has no room"),
    ],
)
def test_advice_whose_rollout_would_stall_is_withdrawn(rule, more, why):
    cluster = what_if.running(*NODES[:2], what_if.workload("web", 2, **rule), *more)
    # Samples of a pod that has only just started do not count.
    result = ask(
        [m | {"status": {"phase": "Running"}} if m["kind"] == "Pod" else m for m in cluster]
    )
    [left] = result.left_alone
    assert (result.workloads, left.reason) == ([], "stalls")
    assert f"its rollout would stall: {why}" in left.why


def test_only_workloads_that_have_an_hpa_are_named_for_it():
    scaler = what_if.hpa("web", 1, 9, "StatefulSet")
    result = ask([*OVERSIZED, member("db-0", "n3", "1"), scaler])
    assert result.notes[0].startswith("Adjust the HPA targets of default/web with the patch.")
    assert {each.workload: each.cautions for each in result.workloads} == {
        "default/StatefulSet/web": ["the HPA web scales it: adjust its target with the patch"],
        "default/StatefulSet/db": [],
    }
