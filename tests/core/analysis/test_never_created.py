import pytest

from scheduler_core.analysis.never_created import never_created
from scheduler_core.analysis.view import ClusterView
from scheduler_core.cluster.reader import read_cluster
from scheduler_core.cluster.target import Target
from tests.support.build import node, owned_by, snapshot_of
from tests.support.builders.events import event, member, workload
from tests.support.manifests import manifest
from tests.support.waiting import eventually

NO_PODS = {"pods": "0"}


def lacking(*manifests):
    return never_created(ClusterView(snapshot_of(*manifests)))


REFUSED = {
    "a ReplicaSet, as its Deployment": (
        [workload("ReplicaSet", "web", owned_by("Deployment", "shop"), replicas=3)],
        [member("ReplicaSet", "web"), member("ReplicaSet", "web", 40, "Failed")],
        [("Deployment", "shop", 2)],
    ),
    "one that has its pods by now": (
        [workload("ReplicaSet", "web", replicas=1)],
        [member("ReplicaSet", "web")],
        [],
    ),
    "one that was scaled to zero": ([workload("StatefulSet", "web", replicas=0)], [], []),
    "a later one of the same name": ([workload("ReplicaSet", "web", {"uid": "u2"})], [], []),
    "a Job with work left": (
        [workload("Job", "web", parallelism=3, completions=3)],
        [member("Job", "web", phase="Succeeded")],
        [("Job", "web", 2)],
    ),
    "a Job that is done": ([workload("Job", "web")], [member("Job", "web", 30, "Succeeded")], []),
    "a DaemonSet": (
        [workload("DaemonSet", "web")],
        [member("DaemonSet", "web")],
        [("DaemonSet", "web", None)],
    ),
    "a DaemonSet that has made a pod since": (
        [workload("DaemonSet", "web")],
        [member("DaemonSet", "web", ago=1)],
        [],
    ),
}


@pytest.mark.parametrize(("owners", "pods", "expected"), REFUSED.values(), ids=REFUSED)
def test_refused(owners, pods, expected):
    refusal = event("FailedCreate", owners[0]["kind"], ago=5, uid="u1")
    found = lacking(node("n1"), *owners, *pods, refusal)
    assert [(each.kind, each.name, each.missing) for each in found] == expected


def test_a_deleted_workload_or_a_job_that_gave_up_is_left_out():
    gone, old = event("FailedCreate", "ReplicaSet"), event("FailedCreate", "Job", "old", ago=50)
    assert lacking(node("n1"), workload("Job", "old"), gone, old) == []


def test_what_the_real_controllers_say(api):
    kinds = ("Deployment", "StatefulSet", "Job")
    quota = manifest("v1", "ResourceQuota", "none", spec={"hard": NO_PODS})
    quotas = "/api/v1/namespaces/default/resourcequotas"
    api.call("POST", quotas, quota)
    api.call("PATCH", f"{quotas}/none/status", {"status": {"hard": NO_PODS, "used": NO_PODS}})
    owners = [workload(kind, kind.lower(), {"uid": None}) for kind in kinds]
    del owners[2]["spec"]["selector"]
    owners[2]["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    api.create_all(owners)

    def refused():
        events = api.call("GET", "/api/v1/events?fieldSelector=reason=FailedCreate")["items"]
        return len({each["involvedObject"]["kind"] for each in events}) == len(kinds)

    with api.controller_manager(*(f"{k.lower()}-controller" for k in (*kinds, "ReplicaSet"))):
        eventually(refused)
    snapshot = read_cluster(Target(str(api.kubeconfig())), lambda report: None)
    found = never_created(ClusterView(snapshot))
    assert {(each.kind, each.name, each.missing) for each in found} == {
        (kind, kind.lower(), 1) for kind in kinds
    }
    assert all(each.cause.startswith("exceeded quota: none") for each in found)
