"""Scaling, changing requests, applying manifests and rescheduling."""

import pytest

from scheduler_core.model.node import Node
from tests.support.build import HOSTNAME, node, pod
from tests.support.builders.explain import filler, mounting, owned_by
from tests.support.builders.plugins import late_class
from tests.support.builders.what_if import (
    LEAVING,
    N1,
    N2,
    TWO,
    UNREADY,
    apart,
    applying,
    daemon,
    disk,
    fates,
    member,
    pods_after,
    rehearsed,
    requesting,
    scale,
    stateful,
    static,
    workload,
)
from tests.support.manifests import (
    anti_affinity,
    claim,
    container,
    listing,
    manifest,
    priority_class,
    storage_class,
    without_kind,
)

WEB = [workload("web", 1), member("web-1", "n1")]
BIG = node("big", cpu="16")
CLAIMS = {"volumeClaimTemplates": [without_kind(claim(storageClassName="late"))]}
DB = workload("db", 1, kind="StatefulSet", spec=CLAIMS)
BY_VERSION = {"affinity": apart("web", matchLabelKeys=["pod-template-hash"])}
BY_JOB = anti_affinity(topologyKey=HOSTNAME, labelSelector={"matchLabels": {"job-name": "etl"}})


def job(**spec):
    return workload("etl", kind="Job", spec=spec)


FATES = {
    "more replicas, as far as they fit": (
        [N1, workload("web", 1, "2"), member("web-1", "n1", "2")],
        [scale("web", 3)],
        {"web-new-1": "new > n1", "web-new-2": "new > unschedulable"},
    ),
    "from none": ([N1, workload("web", 0)], [scale("default/web", 1)], {"web-new-1": "new > n1"}),
    "with no controller in the input": (
        [N1, member("web-1", "n1")],
        [scale("default/deployment/web", 2)],
        {"web-new-1": "new > n1"},
    ),
    "a real pod is the model, with what a webhook added": (
        [N1, workload("web", 1), member("web-1", "n1", "3")],
        [scale("web", 2)],
        {"web-new-1": "new > unschedulable"},
    ),
    "after a rollback, one of the template that is wanted": (
        [
            N1,
            *WEB,
            workload("web", kind="ReplicaSet") | {"metadata": {"name": "web-v1"}},
            member("web-2", "n1", "2", version="v2"),
        ],
        [scale("web", 1)],
        {},
    ),
    "a new replica takes no name that is or was in use": (
        [*TWO, *WEB, pod("web-new-1", on="n1"), pod("web-new-2", on="n2")],
        [{"removeNodes": "n2"}, scale("web", 2)],
        {"web-new-2": "n2 > lost", "web-new-3": "new > n1"},
    ),
    "a drain, then fewer replicas": (
        [*TWO, *WEB, member("web-2", "n1")],
        [{"drain": "n1"}, scale("web", 1)],
        {"web-1": "n1 > n2"},
    ),
    "a dead node, then no replicas": ([*TWO, *WEB], [{"loseZone": "a"}, scale("web", 0)], {}),
    "a drain, then more replicas": (
        [*TWO, *WEB],
        [{"drain": "n1"}, scale("web", 2)],
        {"web-1": "n1 > n2", "web-new-1": "new > n2"},
    ),
    "a member's old volume pins it": (
        [*TWO, DB, *disk("b", "data-db-1"), late_class(), filler("full", "n2")],
        [scale("db", 2)],
        {"db-0": "new > n1", "db-1": "new > unschedulable"},
    ),
    "a member's claim is its own, also with no template in the input": (
        [
            *TWO,
            late_class(),
            claim("data-db-0", storageClassName="late", volumeName="pv-data-db-0"),
            disk("a", "data-db-0")[1],
            stateful("db-0", "n1", "3", volumes=mounting("data-db-0")),
        ],
        [scale("db", 2)],
        {"db-1": "new > n2"},
    ),
    "a terminating member comes back under its name": (
        [N1, stateful("db-0", "n1"), stateful("db-1", "n1", meta=LEAVING)],
        [scale("db", 2)],
        {"db-1": "n1 > n1"},
    ),
    "higher requests": ([N1, BIG, *WEB], [requesting("web", cpu="9")], {"web-1": "n1 > big"}),
    "lower ones for a Pending pod": (
        [N1, filler("huge", None, "64")],
        [requesting("huge", cpu="1")],
        {"huge": "pending > n1"},
    ),
    "a drain, then other requests": (
        [*TWO, *WEB],
        [{"drain": "n1"}, requesting("web", cpu="5")],
        {"web-1": "n1 > n2", "web-new-1": "new > unschedulable"},
    ),
    "later replicas have the new requests": (
        [N1, workload("web", 0)],
        [requesting("web", cpu="5"), scale("web", 1)],
        {"web-new-1": "new > unschedulable"},
    ),
    "a changed daemon stays tied to its node": (
        [N1, BIG, daemon("n1")],
        [requesting("agent", cpu="5")],
        {"agent-n1": "n1 > unschedulable"},
    ),
    "a new Deployment, in a List": (
        [N1],
        [applying(listing(workload("web", 2, "3")))],
        {"web-new-1": "new > n1", "web-new-2": "new > unschedulable"},
    ),
    "an unchanged one": ([N1, *WEB], [applying(workload("web", 1))], {}),
    "a changed one, which keeps its replicas unless it sets them": (
        [N1, BIG, *WEB],
        [scale("web", 2), applying(workload("web", cpu="5"))],
        {"web-1": "n1 > big", "web-new-3": "new > big"},
    ),
    "also with no controller in the input": (
        [N1, member("web-1", "n1"), member("web-2", "n1")],
        [applying(workload("web"))],
        {"web-1": "n1 > n1", "web-2": "n1 > n1"},
    ),
    "matchLabelKeys tell a changed Deployment's pods from the old": (
        [N1, *WEB, member("web-0", "n1", meta=LEAVING)],
        [applying(workload("web", 1, **BY_VERSION))],
        {"web-1": "n1 > n1"},
    ),
    "a Deployment's ReplicaSet makes no pods of its own": (
        [N1, *WEB],
        [
            applying(
                workload("web", 1, kind="ReplicaSet")
                | {"metadata": {"name": "web-v1"} | owned_by("Deployment", "web")}
            )
        ],
        {},
    ),
    "a Job runs no more pods than it needs": (
        [N1],
        [applying(job(parallelism=3, completions=1))],
        {"etl-new-1": "new > n1"},
    ),
    "a Job's pods have its labels": (
        [N1],
        [applying(workload("etl", kind="Job", spec={"parallelism": 2}, affinity=BY_JOB))],
        {"etl-new-1": "new > n1", "etl-new-2": "new > unschedulable"},
    ),
    "a Job that has run does not run again": ([N1, job()], [applying(job())], {}),
    "a class counts wherever it stands": (
        [N1, member("batch-1", "n1", "4")],
        [applying(workload("web", priorityClassName="high"), priority_class("high", 9))],
        {"web-new-1": "new > n1", "batch-1": "n1 > unschedulable"},
    ),
    "a new claim is provisioned at once": (
        [N1, late_class()],
        [applying(pod("web", volumes=mounting("data")), claim(), storage_class("s", default=True))],
        {"web": "new > n1"},
    ),
    "but not by a class that does not exist": (
        [N1, late_class()],
        [applying(pod("web", volumes=mounting("data")), claim(storageClassName="typo"))],
        {"web": "new > unschedulable"},
    ),
    "a claim that exists stays bound": (
        [*TWO, *disk("b"), filler("full", "n2")],
        [applying(claim(), filler("web", None, volumes=mounting("data")))],
        {"web": "new > unschedulable"},
    ),
    "nodeName heeds no cordon, but needs room": (
        [node("n1", unschedulable=True), N2],
        [applying(filler("first", "n1"), filler("second", "n1", priority=0))],
        {"first": "new > n1", "second": "new > unschedulable"},
    ),
    "a generated name is a free one": (
        [N1, pod("run-00001", on="n1")],
        [applying(pod("", meta={"generateName": "run-"}))],
        {"run-00002": "new > n1"},
    ),
    "a lost pod is applied again": (
        [*TWO, pod("bare", on="n1")],
        [{"loseZone": "a"}, applying(pod("bare"))],
        {"bare": "n1 > n2"},
    ),
    "a rescheduled pod has no controller, and is not lost": (
        [node("n1", cpu="1"), BIG, filler("bare", "n1", "1")],
        [{"reschedule": {"pod": "bare"}}],
        {"bare": "n1 > big"},
    ),
    "a rescheduled node keeps its own pods": (
        [N1, *WEB, daemon("n1"), static("n1")],
        [{"reschedule": {"node": "n1"}}],
        {"web-1": "n1 > n1"},
    ),
    "a workload is rescheduled after a drain": (
        [*TWO, *WEB],
        [{"drain": "n1"}, {"reschedule": {"workload": "web"}}],
        {"web-1": "n1 > n2"},
    ),
}


@pytest.mark.parametrize("name", FATES)
def test_fates(name):
    cluster, steps, expected = FATES[name]
    assert fates(cluster, *steps) == expected


# The pods, of which the first is the one to go.
FIRST_TO_GO = {
    "one with no node": [member("web-1", None, "64"), member("web-2", "n1", status=UNREADY)],
    "an unready one": [member("web-1", "n1", status=UNREADY), member("web-2", "n1")],
    "a crowded one": [member("web-2", "n1"), member("web-1", "n1"), member("web-3", "n2")],
    "the last member": [stateful("web-10", None, "64"), stateful("web-9", "n1")],
}


@pytest.mark.parametrize("name", FIRST_TO_GO)
def test_scaling_down(name):
    pods = FIRST_TO_GO[name]
    left = pods_after([*TWO, *pods], scale("web", len(pods) - 1))
    assert left.keys() == {each["metadata"]["name"] for each in pods[1:]}


def test_a_daemon_set_is_applied_and_changed():
    first, second = (workload("agent", cpu=cpu, kind="DaemonSet") for cpu in "12")
    assert pods_after(TWO, applying(first)) == {"agent-n1": "n1", "agent-n2": "n2"}
    state = rehearsed([*TWO, first, daemon("n1")], applying(second)).state
    assert state.pods.requested("cpu").tolist() == [2000, 2000]


def test_a_node_that_is_applied_again_keeps_its_status():
    labelled = manifest("v1", "Node", "n1", {"labels": {"a": "b"}})
    after = rehearsed([N1], applying(labelled)).state.objects.get(Node, "n1")
    assert (after.metadata.labels, str(after.status.allocatable["cpu"])) == ({"a": "b"}, "4")


def test_requests_go_to_the_template_s_first_container_and_limits_follow():
    containers = [container({"cpu": "1"}, name="proxy"), container({"cpu": "1"}, {"cpu": "1"})]
    cluster = [N1, workload("web", 1), member("web-1", "n1", containers=containers)]
    run = rehearsed(cluster, requesting("web", **{"cpu": "2", "nvidia.com/gpu": "1"}))
    main, proxy = (c.resources for c in run.pod("default/web-new-1").spec.containers)
    assert str(proxy.requests["cpu"]) == "1"
    assert main.limits == main.requests
    assert [str(amount) for amount in main.requests.values()] == ["2", "1"]
    assert run.sandbox.notes[0] == "The cpu limit of web is raised to its new request."
