import pytest

from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.analysis.capacity.offers import NodesQuestion
from scheduler_core.analysis.capacity.replicas import ReplicasQuestion, count_replicas
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess
from scheduler_core.analysis.capacity.spare import SpareQuestion, find_spare
from tests.support.build import ZONE, node, pod
from tests.support.builders.capacity import trials_of
from tests.support.builders.what_if import (
    TWO,
    apart,
    applying,
    budget,
    member,
    quota,
    rehearsal,
    rolling,
    running,
    scale,
    workload,
)
from tests.support.manifests import manifest, priority_class

LOSE_B = {"loseZone": "b"}
ONE_BY_ONE = rolling(maxSurge=1, maxUnavailable=0)
pytestmark = pytest.mark.usefixtures("short_proofs")


def count(cluster, *steps, **options):
    return count_replicas(trials_of(*cluster, steps=steps, **options), ReplicasQuestion("web"))


def plan(cluster, *steps):
    return plan_nodes(trials_of(*cluster, steps=steps), NodesQuestion())


def passes(cluster, steps):
    return rehearsal(cluster, *steps).outcome.ok


def test_replicas_are_counted_once_the_displaced_pods_have_moved():
    result = count([*TWO, member("web-1", "n2")], LOSE_B)
    assert (result.fit, result.ok, result.after.steps) == (3, True, ["lose b"])


def test_a_scenario_that_fails_or_is_not_judged_takes_the_answer_with_it():
    cluster = [*TWO, member("web-1", "n1"), pod("bare", on="n2")]
    result = count(cluster, LOSE_B)
    assert (result.fit, result.ok, result.doubtful) == (3, False, False)
    assert "The scenario itself fails. b can go, except the pod bare" in result.verdict
    database = applying(manifest("db.test/v1", "Cluster", "main", spec={"instances": 3}))
    result = count(cluster, database)
    assert (result.ok, result.doubtful) == (False, True)
    assert "cannot judge default/Cluster/main" in result.verdict
    assert count(cluster, database, ignore=["Cluster"]).ok


def test_spare_nodes_and_failures_see_the_pods_that_the_scenario_made():
    cluster = running(*TWO, node("n3", zone="b"), workload("web", 1, "3"))
    anyhow = SpareQuestion(ignore_zones=True)
    assert len(find_spare(trials_of(*cluster), anyhow).spare) == 2
    trials = trials_of(*cluster, steps=[scale("web", 2)])
    result = find_spare(trials, anyhow)
    assert (len(result.spare), result.scenario["steps"][0]) == (1, scale("web", 2))
    assert assess(trials_of(*cluster), ResilienceQuestion()).ok
    assert assess(trials, ResilienceQuestion()).failures[0].stranded == 1


def test_a_pod_that_the_scenario_moved_counts_on_its_new_node():
    cluster = [*TWO, member("web-1", "n2"), budget("web", maxUnavailable=1)]
    trials = trials_of(*cluster, steps=[{"drain": "n2"}])
    worst = assess(trials, ResilienceQuestion(zones_only=True)).failures[0]
    assert (worst.name, worst.stranded) == ("a", 1)
    assert [each.node for each in find_spare(trials).spare] == ["n2"]


@pytest.mark.parametrize(("kind", "needed"), [("Deployment", 7), ("StatefulSet", 6)])
def test_nodes_are_bought_for_the_whole_rollout_and_no_more(kind, needed):
    spec = ONE_BY_ONE if kind == "Deployment" else {}
    cluster = running(*TWO, workload("web", 8, "1", kind, spec))
    step = applying(workload("web", 8, "4", kind, spec))
    assert rehearsal(cluster, step).outcome.rollouts[0].pending == 1
    result = plan(cluster, step)
    *adding, last = result.scenario["steps"]
    assert (result.ok, last) == (True, step)
    assert sum(each.count for each in result.nodes) >= needed
    assert passes(cluster, [*adding, step])
    fewer = sum(each.count for each in result.nodes) - 1
    assert not passes(cluster, [{"addNodes": {"like": "n1", "count": fewer}}, step])


def test_no_node_helps_against_anti_affinity_by_zone():
    rule = {"affinity": apart("web", ZONE)}
    cluster = running(*TWO, workload("web", 2, **rule))
    result = plan(cluster, applying(workload("web", 2, "2", **rule)))
    assert (result.ok, result.nodes) == (False, [])
    assert result.verdict.startswith("No new node would make the scenario pass. The rollout of")
    assert "fill every zone" in result.verdict


def test_nodes_are_bought_only_for_the_pods_that_a_quota_admits():
    cluster = running(*TWO, workload("web", 2, "4"), quota(pods=3))
    result = plan(cluster, scale("web", 9))
    assert (result.ok, sum(each.count for each in result.nodes)) == (False, 1)
    assert "but the scenario still fails" in result.verdict
    assert "the ResourceQuota limit has no room" in result.verdict


@pytest.mark.parametrize("step", [LOSE_B, {"drain": {"zone": "b"}}])
def test_no_node_is_bought_in_a_zone_that_is_taken_away(step):
    cluster = [node("n1", cpu="8", zone="a"), TWO[1], member("a-1", "n1", "8"), member("b-1", "n2")]
    result = plan(cluster, step)
    assert (result.ok, [each.zone for each in result.nodes]) == (True, ["a"])


def test_a_drain_that_its_pdb_holds_gets_room_for_all_its_pods():
    large = node("large", cpu="16", labels={"pool": "large"})
    cluster = running(large, workload("web", 4, "4"), budget("web", maxUnavailable=1))
    cluster.append(node("small", labels={"pool": "small"}))
    result = plan(cluster, {"drain": "large"})
    assert (result.ok, result.cost) == (True, 15)


def test_a_victim_that_nothing_replaces_is_saved_by_a_node():
    cluster = [TWO[0], priority_class("high", 9), pod("bare", on="n1", requests={"cpu": "4"})]
    result = plan(cluster, applying(workload("web", 1, priorityClassName="high")))
    assert (result.ok, len(result.nodes)) == (True, 1)


def test_pods_that_were_pending_anyway_get_no_node_and_fail_nothing():
    cluster = [*TWO, member("huge-1", None, "99")]
    result = plan(cluster, applying(workload("web", 2)))
    assert (result.ok, result.nodes) == (True, [])
    assert result.verdict.startswith("No node is needed")
