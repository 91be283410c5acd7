"""A drain is rehearsed on a snapshot, and then done for real."""

from collections import Counter

from scheduler_core import rehearse
from scheduler_core.cluster.reader import read_cluster
from scheduler_core.cluster.target import Target
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import node, pod
from tests.support.builders.what_if import apart, budget, workload
from tests.support.cluster.api import ApiError
from tests.support.cluster.kubelet import PROVISIONER, kubelets, provisioner
from tests.support.cluster.objects import patch, until_scheduler_says, waiting_class
from tests.support.manifests import claim, without_kind
from tests.support.waiting import eventually

CONTROLLERS = [
    f"{name}-controller"
    for name in ("deployment", "replicaset", "statefulset", "daemonset", "job", "disruption")
]
PODS = "/api/v1/namespaces/default/pods"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"

READY = {"conditions": [{"type": "Ready", "status": "True"}]}
DOOMED = node("n1", cpu="16", status=READY)
OTHER = node("n2", cpu="4", status=READY)
DISK = {"volumeClaimTemplates": [without_kind(claim(storageClassName="disks"))]}
SMALL = "100m"

# These all start on n1, which is the only node at first.
FIRST = [
    waiting_class("disks", PROVISIONER),
    workload("agent", cpu=SMALL, kind="DaemonSet"),
    pod("bare"),
    workload("db", 1, SMALL, "StatefulSet", DISK),
    workload("web", 3, SMALL),
    budget("web", maxUnavailable=1),
    workload("ledger", 2, SMALL),
    budget("ledger", minAvailable=2),
    # The first to be evicted fits nowhere, and so the budget holds the second.
    workload("heavy", 2, "5"),
    budget("heavy", maxUnavailable=1),
    workload("etl", cpu=SMALL, kind="Job", restartPolicy="Never"),
    budget("etl", maxUnavailable=1),
    workload("cache", 2, SMALL, affinity=apart("cache")),
]
POD_COUNT = 14


def pods_of(api):
    return api.call("GET", PODS)["items"]


def app_of(found):
    return found["metadata"].get("labels", {}).get("app", "bare")


def is_decided(found):
    """Whether it runs, or the scheduler has turned it down."""
    conditions = {(c["type"], c["status"]) for c in found["status"].get("conditions", ())}
    decided = conditions & {("Ready", "True"), ("PodScheduled", "False")}
    return bool(decided) and not found["metadata"].get("deletionTimestamp")


def is_settled(api, count):
    """Whether so many pods are decided, and the disruption controller has seen them."""
    pods = pods_of(api)
    running = Counter(app_of(each) for each in pods if each["spec"].get("nodeName"))
    statuses = {b["metadata"]["name"]: b["status"] for b in api.call("GET", BUDGETS)["items"]}
    # It cannot count a Job's pods at all, and says so.
    failed = [c["reason"] for c in statuses.pop("etl").get("conditions", ())] == ["SyncFailed"]
    counted = all(
        status["currentHealthy"] == running[name] and not status.get("disruptedPods")
        for name, status in statuses.items()
    )
    return len(pods) == count and all(map(is_decided, pods)) and failed and counted


def evicted(api, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    try:
        api.call("POST", f"{PODS}/{name}/eviction", eviction)
    except ApiError as error:
        if error.status != 429:
            raise
        return False
    return True


def drain(api):
    """As `kubectl drain --ignore-daemonsets --force`, but it gives up. Returns the pods left."""
    patch(api, DOOMED, spec={"unschedulable": True})
    until_scheduler_says(api, "were unschedulable")
    left = [p for p in pods_of(api) if p["spec"]["nodeName"] == "n1" and app_of(p) != "agent"]
    while True:
        refused = [each for each in left if not evicted(api, each["metadata"]["name"])]
        eventually(lambda: is_settled(api, POD_COUNT - 1))
        if len(refused) == len(left):
            return refused
        left = refused


def apps(results):
    return Counter(each.workload.partition("/")[2] for each in results)


def test_the_same_workloads_are_stranded_blocked_and_lost(api):
    with api.scheduler(), api.controller_manager(*CONTROLLERS), kubelets(api), provisioner(api):
        api.create_all([DOOMED, *FIRST])
        eventually(lambda: is_settled(api, POD_COUNT - 1))
        api.create(OTHER)
        eventually(lambda: sum(p["spec"].get("nodeName") == "n2" for p in pods_of(api)) == 2)
        eventually(lambda: is_settled(api, POD_COUNT))

        snapshot = read_cluster(Target(str(api.kubeconfig())))
        _, rehearsal = rehearse(snapshot, scenario_from({"steps": [{"drain": "n1"}]}))

        blocked = Counter(map(app_of, drain(api)))
        after = pods_of(api)

    old = {each.metadata.uid for each in snapshot.of(Pod)}
    new = [each for each in after if each["metadata"]["uid"] not in old]
    stranded = [each for each in new if not each["spec"].get("nodeName")]
    moved = Counter(app_of(each) for each in new if each["spec"].get("nodeName") == "n2")
    before = Counter(workload_of(each)[1] for each in snapshot.of(Pod))
    lost = before - Counter(map(app_of, after))

    assert apps(rehearsal.blocked) == blocked == {"ledger": 2, "heavy": 1, "etl": 1}
    assert apps(rehearsal.unschedulable) == Counter(map(app_of, stranded))
    assert apps(rehearsal.unschedulable) == {"db": 1, "cache": 1, "heavy": 1}
    assert apps(rehearsal.placements) == moved == {"web": 3}
    assert apps(rehearsal.lost) == lost == {"bare": 1}
    assert {each.message for each in rehearsal.unschedulable} == {
        each["status"]["conditions"][0]["message"] for each in stranded
    }
    assert sorted(p["spec"]["nodeName"] for p in after if app_of(p) == "agent") == ["n1", "n2"]
