"""Steps in their order, what a drain loses, and replacing a pool."""

import pytest

from scheduler_core import InputError
from tests.support.build import ZONE, node
from tests.support.builders.what_if import (
    TWO,
    apart,
    budget,
    fates,
    member,
    outcome,
    pods_after,
    rehearsal,
    rehearsed,
    running,
    workload,
)

ARCH, TYPE = "kubernetes.io/arch", "node.kubernetes.io/instance-type"
POOL = [node(f"n{zone}", zone=zone, labels={"pool": "p", ARCH: "amd64"}) for zone in "abc"]
ARM = node("arm", cpu="8", labels={"pool": "other", ARCH: "arm64", TYPE: "m7g"}, unschedulable=True)
ADD = {"addNodes": {"pool": "p", "count": 3}}


def replacing(**fields):
    return {"replacePool": {"pool": "p"} | fields}


def test_a_drain_that_stalls_ends_the_scenario():
    cluster = [*POOL, member("web-1", "na"), budget("web", minAvailable=1)]
    found = rehearsal(cluster, ADD, {"drain": "na"}, {"removeNodes": "na"})
    assert found.verdict.startswith("The drain would stall on 1 pod of web")
    assert "na" in found.simulation.state.nodes.row
    assert found.outcome.notes[0].endswith("the next steps are not taken: remove na.")


@pytest.mark.parametrize("nodes", [{"pool": "p"}, {"selector": f"pool=p,{ZONE} in (a,b,c)"}])
def test_a_selection_means_the_old_nodes(nodes):
    after = pods_after(
        [*POOL, member("web-1", "na")], ADD, {"drain": nodes}, {"removeNodes": nodes}
    )
    assert [name[:6] for name in after.values()] == ["new-p-"]


def test_a_drain_names_the_local_data_that_it_loses():
    cache = member("web-1", "n1", volumes=[{"name": "cache", "emptyDir": {}}])
    found = rehearsal([*TWO, cache], {"drain": "n1"})
    assert found.verdict.endswith("It would lose the local data of 1 pod of web.")
    assert (found.outcome.ok, found.outcome.losses[0].what) == (True, "the emptyDir cache")


def test_a_drain_waits_for_ever_for_a_pod_that_never_stops():
    stuck = member("web-1", "n1", meta={"deletionTimestamp": "2025-05-01T00:00:00Z"})
    assert "long been terminating" in outcome([*TWO, stuck], {"drain": "n1"}).blocked[0].cause
    dead = node("n1", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    result = outcome([dead, TWO[1], member("web-1", "n1")], {"drain": "n1"})
    assert "its node is not Ready" in result.blocked[0].cause


def test_a_pod_that_is_terminating_on_a_dead_node_keeps_its_zone():
    lone = member("web-1", "n1", affinity=apart("web", ZONE))
    result = outcome([TWO[0], node("n2", zone="a"), lone], {"loseNodes": "n1"})
    assert "only once the dead node is deleted" in result.not_judged[0].why
    assert outcome([*TWO, lone], {"loseNodes": "n1"}).ok


FULL = running(*POOL, workload("web", 3, "3"), budget("web", maxUnavailable=1))


@pytest.mark.parametrize("surge", [0, 1, 2, 9])
def test_a_pool_is_replaced_zone_for_zone(surge):
    found = rehearsal(FULL, replacing(surge=surge))
    assert found.verdict == "All 3 nodes of the pool p can be replaced: 3 pods would move."
    nodes = found.simulation.state.nodes.objects
    assert [(each.name, each.zone) for each in nodes] == [
        (f"new-p-{number}", zone) for number, zone in enumerate("abc", 1)
    ]


def test_it_says_at_which_node_it_stalls_and_why():
    found = rehearsal(FULL, replacing(allocatable={"cpu": "2"}))
    (pool,) = found.outcome.pool_replacements
    assert (pool.outcome, pool.node, pool.replaced, found.outcome.fails) == (
        "stalls",
        "nb",
        1,
        True,
    )
    assert found.verdict.startswith("Replacing the pool p would stall at nb, after 1 of 3 nodes")
    assert "needs 2 healthy and has 2" in pool.why
    assert "not enough free CPU (needs 3)" in found.verdict


def test_without_a_pdb_it_says_where_the_first_pod_is_stranded():
    cluster = [
        *POOL,
        member("web-1", "nb", "3"),
        member("etl-1", "na", "2"),
        member("etl-2", "nc", "2"),
    ]
    (pool,) = outcome(cluster, replacing(allocatable={"cpu": "2"})).pool_replacements
    assert (pool.outcome, pool.replaced) == ("stalls", 3)
    assert pool.why.startswith("default/web-1 is left with no node")


def test_another_instance_type_is_taken_from_a_node_that_has_it():
    new = rehearsed([*POOL, ARM], replacing(instanceType="m7g")).state.nodes.objects[-1]
    assert (new.pool, new.metadata.labels[ARCH], str(new.status.allocatable["cpu"])) == (
        "p",
        "arm64",
        "8",
    )
    with pytest.raises(InputError, match=r"replacePool\.allocatable: needs cpu and memory"):
        rehearsed(POOL, replacing(instanceType="m7g"))


def test_another_architecture_strands_pods_that_name_theirs_and_doubts_images():
    tied = member("web-1", "na", nodeSelector={ARCH: "amd64"})
    assert fates([*POOL, tied], replacing(architecture="arm64")) == {"web-1": "na > unschedulable"}
    cluster = [*POOL, member("web-1", "na")]
    assert "can run on arm64" in outcome(cluster, replacing(architecture="arm64")).not_judged[0].why
    assert outcome(cluster, replacing(architecture="arm64", multiArch=True)).ok
    assert outcome([*cluster, ARM, member("web-2", "arm")], replacing(architecture="arm64")).ok


def test_an_unseen_instance_type_has_nothing_of_the_old_one():
    family = "karpenter.k8s.aws/instance-family"
    old = node("gpu", labels={"pool": "p", ARCH: "amd64", family: "g5"}, extra={"a.io/gpu": "1"})
    step = replacing(instanceType="m7g.large", allocatable={"cpu": "2", "memory": "8Gi"})
    [new] = rehearsed([old], step).state.nodes.objects
    assert set(new.status.allocatable) == {"cpu", "memory", "pods"}
    assert (new.metadata.labels[ARCH], family in new.metadata.labels) == ("arm64", False)


def test_moving_to_added_nodes_of_another_architecture_is_doubted_too():
    cluster = [POOL[0], member("web-1", "na")]
    steps = {"addNodes": {"like": "na", "labels": {ARCH: "arm64"}}}, {"drain": "na"}
    assert "can run on arm64" in rehearsal(cluster, *steps).outcome.not_judged[0].why
    assert rehearsal(cluster, *steps, ignoreKinds=["Image"]).outcome.ok


def test_a_pod_that_has_long_been_pending_may_take_a_new_node_first():
    cluster = [POOL[0], member("etl-1", None, "3"), member("web-1", "na", "3")]
    assert fates(cluster, replacing(surge=0)) == {
        "etl-1": "pending > new-p-1",
        "web-1": "na > unschedulable",
    }
