import pytest

from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess
from scheduler_core.framework.engine import Engine
from scheduler_core.simulate.scenario import to_document
from tests.support.build import ZONE, node, pod
from tests.support.builders.capacity import DATA, DISKS, apart, rehearsed, replica, trials_of
from tests.support.builders.explain import owned_by
from tests.support.builders.what_if import outcome_after, quota, workload
from tests.support.manifests import claim, priority_class

NODES = [node(name, zone=name[0]) for name in ("a1", "a2", "b1")]
CLUSTER = [
    *NODES,
    *(replica(f"web-{name}", name, **apart("web")) for name in ("a1", "a2", "b1")),
    replica("db-0", "a1", nodeSelector={ZONE: "a"}),
    replica("cron-0", "a2"),
    replica("agent-b1", "b1", kind="DaemonSet"),
    replica("huge-0", cpu="99"),
]


def report(*manifests, zones_only=False):
    return assess(trials_of(*manifests), ResilienceQuestion(zones_only))


def test_the_worst_comes_first_with_its_workloads():
    result = report(*CLUSTER)
    assert result.verdict == (
        "2 of 2 zones and 3 of 3 nodes cannot be lost without stranding pods. "
        "The worst is a: 3 pods, of default/db and default/web."
    )
    assert [(h.name, len(h.pods), h.replicas, h.left) for h in result.failures[0].harms] == [
        ("default/db", 1, 1, 0),
        ("default/web", 2, 3, 1),
    ]
    assert [(e.name, e.zones, e.nodes, e.worst) for e in result.workloads] == [
        ("default/db", 1, 0, "a"),
        ("default/web", 2, 3, "a"),
    ]
    assert (result.ok, result.interrupted) == (False, ["default/cron"])


def test_each_failure_is_what_its_rehearsal_finds():
    trials = trials_of(*CLUSTER, pod("bare", on="b1"))
    for failure in assess(trials, ResilienceQuestion()).failures:
        scenario = failure.scenario(trials.scenario)
        casualties = outcome_after(rehearsed(trials, to_document(scenario)), scenario).casualties
        assert {key for harm in failure.harms for key in harm.pods} == {c.pod for c in casualties}


def test_a_pending_pod_is_not_tied_to_the_node_that_it_would_get():
    assert report(*NODES, DISKS, claim(storageClassName="disk"), pod("db", volumes=DATA)).ok


def test_a_victim_of_preemption_counts():
    urgent = replica("urgent-1", "a1", "3", priorityClassName="high")
    result = report(*NODES[::2], priority_class("high", 9), urgent, replica("batch-1", "b1", "3"))
    failure = next(failure for failure in result.failures if failure.name == "a1")
    assert (failure.moved, failure.preempted, failure.stranded) == (1, 1, 1)
    assert failure.harms[0].cause.startswith("preempted, and then: not enough free CPU")


@pytest.mark.parametrize(
    ("nodes", "zones_only", "tried", "verdict"),
    [
        (NODES, False, 5, "Any one zone or node can be lost: every pod would find a new place."),
        (NODES, True, 2, "Any one zone can be lost: every pod would find a new place."),
        ([node("a1")], True, 0, "There is nothing to lose, as no ready node has a zone label."),
    ],
)
def test_verdicts(nodes, zones_only, tried, verdict):
    result = report(*nodes, replica("web-1", "a1"), zones_only=zones_only)
    assert (result.verdict, len(result.failures), result.ok) == (verdict, tried, bool(tried))


def test_a_pod_that_is_pending_anyway_is_tried_once(monkeypatch):
    tried, attempt = [], Engine.attempt

    def counting(engine, cycle, sampler=None):
        tried.append(cycle.pod.name)
        return attempt(engine, cycle, sampler)

    monkeypatch.setattr(Engine, "attempt", counting)
    report(*CLUSTER)
    assert tried.count("huge-0") == 1


def test_a_statefulset_is_a_doubt_that_does_not_bury_a_finding():
    members = [replica(f"{name}-0", "a1", kind="StatefulSet") for name in ("db", "queue")]
    result = report(*NODES, *members)
    assert (result.ok, result.doubtful) == (False, True)
    assert result.verdict.startswith(
        "There is room for the pods of any one zone or node. But kscheduler cannot judge "
        "default/StatefulSet/db: it gets its pods back only once the dead node is deleted"
    )
    assert result.verdict.endswith("The same goes for default/StatefulSet/queue.")
    assert {each.name for each in result.failures if each.not_judged} == {"a", "a1"}
    assert assess(trials_of(*NODES, *members, ignore=["StatefulSet"]), ResilienceQuestion()).ok
    result = report(*NODES, *members, pod("bare", on="b1"))
    assert (result.doubtful, len(result.not_judged)) == (False, 2)
    assert result.verdict.startswith("1 of 2 zones and 1 of 3 nodes cannot be lost")


@pytest.mark.parametrize(
    ("manifests", "cause"),
    [
        ([replica("web-1", "a1"), quota(pods=0)], "the ResourceQuota limit has no room"),
        (
            [
                replica("web-1", "a1", meta=owned_by("Job", "web", "batch/v1")),
                workload("web", kind="Job", spec={"backoffLimit": 0}),
            ],
            "the Job web would fail",
        ),
        (
            [
                replica("web-0", cpu="99", kind="StatefulSet"),
                replica("web-1", "a1", kind="StatefulSet"),
            ],
            "its StatefulSet waits until web-0 is Ready",
        ),
    ],
)
def test_a_pod_that_is_not_replaced_counts_although_there_is_room(manifests, cause):
    result = report(*NODES, *manifests)
    [harm] = result.failures[0].harms
    assert (result.ok, result.doubtful, harm.pods) == (False, False, ["default/web-1"])
    assert cause in harm.cause


def test_a_pod_that_was_terminating_anyway_is_not_stranded_by_a_loss():
    meta = {"deletionTimestamp": "2025-06-01T11:59:50Z"}
    leaving = replica("db-0", "a1", kind="StatefulSet", meta=meta, nodeSelector={ZONE: "a"})
    owner = workload("db", 1, kind="StatefulSet", nodeSelector={ZONE: "a"})
    result = report(*NODES, owner, leaving, zones_only=True)
    assert [failure.harms for failure in result.failures] == [[], []]
