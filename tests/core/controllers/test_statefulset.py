import pytest

from tests.support.build import node
from tests.support.builders.plugins import late_class
from tests.support.builders.what_if import (
    N1,
    TWO,
    applying,
    ending,
    fates,
    outcome,
    pods_after,
    rehearsal,
    rehearsed,
    rolling,
    running,
    served,
    workload,
)
from tests.support.manifests import claim, without_kind

PARALLEL = {"podManagementPolicy": "Parallel"}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}


def db(cpu="1", replicas=3, **spec):
    return workload("db", replicas, cpu, "StatefulSet", spec)


@pytest.mark.parametrize(
    ("spec", "cpu", "expected"),
    [
        ({}, "1100m", ("completes", 3, 0, 0)),
        ({}, "2", ("stalls", 1, 1, 1)),
        (rolling("updateStrategy", partition=2), "2", ("completes", 1, 2, 0)),
        (ON_DELETE, "5", ("completes", 0, 3, 0)),
    ],
)
def test_pods_are_replaced_from_the_highest_ordinal(spec, cpu, expected):
    assert ending(running(N1, db(**spec)), applying(db(cpu, **spec))) == expected


@pytest.mark.parametrize(("spec", "pending"), [({}, 1), (PARALLEL, 3)])
def test_an_ordered_one_waits_for_each_pod(spec, pending):
    assert ending([N1], applying(db("3", 4, **spec))) == ("stalls", 1, 0, pending)


def test_only_a_deletion_cures_a_stale_pending_pod():
    stuck = running(N1, db("64"))
    (rollout,) = outcome(stuck, applying(db())).rollouts
    assert (rollout.fails, rollout.pending) == (True, 1)
    assert rollout.why.startswith("db-0 is Pending with an older template")
    fixed = served(rehearsed(stuck, applying(db())))
    without = [each for each in fixed if each["metadata"]["name"] != "db-0"]
    assert ending(without, applying(db())) == ("completes", 3, 0, 0)


def test_a_parallel_one_replaces_its_stale_pods():
    stuck = running(N1, db("64", **PARALLEL))
    assert ending(stuck, applying(db(**PARALLEL))) == ("completes", 3, 0, 0)


def test_an_evicted_pod_comes_back_with_the_revision_for_its_ordinal():
    def drained(spec):
        cluster = running(node("n1", cpu="2"), db(replicas=1, **spec))
        changed = served(rehearsed(cluster, applying(db("5", 1, **spec))))
        return fates([*changed, node("n2")], {"drain": "n1"})

    assert drained(ON_DELETE) == {"db-0": "n1 > unschedulable"}
    assert drained(rolling("updateStrategy", partition=1)) == {"db-0": "n1 > n2"}


def test_ordinals_start_where_they_are_told_to():
    assert pods_after([N1], applying(db(replicas=2, ordinals={"start": 5}))).keys() == {
        "db-5",
        "db-6",
    }


def test_a_new_volume_ties_its_pod_to_a_zone_for_later_steps():
    own = db(replicas=1, volumeClaimTemplates=[without_kind(claim(storageClassName="late"))])
    steps = {"cordon": "n2"}, applying(own), {"uncordon": "n2"}, {"drain": "n1"}
    assert fates([*TWO, late_class()], *steps) == {"db-0": "new > unschedulable"}


def test_a_pod_on_a_dead_node_comes_back_only_by_force():
    cluster = [*running(N1, db(replicas=1), workload("web", 1)), node("n2", zone="b")]
    result = rehearsal(cluster, {"loseZone": "a"}).outcome
    assert (result.fails, len(result.placements)) == (False, 2)
    assert [each.object for each in result.not_judged] == ["default/StatefulSet/db"]
    assert rehearsal(cluster, {"loseZone": "a"}, ignoreKinds=["statefulset"]).outcome.ok
    assert rehearsal(cluster, {"removeNodes": "n1"}).outcome.ok
