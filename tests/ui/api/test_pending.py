"""The overview, the API and `explain --pending` tell of the same troubles."""

import json

import pytest

from tests.support.build import node, owned_by, pod
from tests.support.builders.events import event, member, workload
from tests.support.cli import as_json, run
from tests.support.dashboard.pages import stored, text
from tests.support.manifests import listing

NO_SCALE_UP = "pod didn't trigger scale-up: 1 max node group size reached"
QUOTA = 'Error creating: pods "cart-x" is forbidden: exceeded quota: compute'
HUGE = {"cpu": "64"}
CLUSTER = [
    node("n1"),
    *(pod(f"web-{n}", requests=HUGE, meta=owned_by("StatefulSet", "web")) for n in range(3)),
    event("NotTriggerScaleUp", name="web-1", by="cluster-autoscaler", message=NO_SCALE_UP),
    pod("lone", meta={"namespace": "shop"}),
    workload("ReplicaSet", "cart", replicas=3),
    member("ReplicaSet", "cart", phase="Pending"),
    event("FailedCreate", "ReplicaSet", "cart", message=QUOTA),
]


@pytest.fixture
def dump(tmp_path):
    stored(*CLUSTER)
    (path := tmp_path / "dump.json").write_text(json.dumps(listing(*CLUSTER)))
    return str(path)


def pending(client, **query):
    response = client.get("/api/v1/pending", {"cluster": "prod"} | query)
    assert response.status_code == 200
    return response.json()


def test_the_api_and_the_command_give_the_same_json(viewer, dump):
    served, printed = pending(viewer), as_json("explain", "--pending", "-f", dump)
    for field in ("pending", "neverCreated", "notStarted", "notJudged"):
        assert served[field] == printed[field]
    web, lone = served["pending"]
    assert (web["pods"], web["outcome"]) == (["web-0", "web-1", "web-2"], "unschedulable")
    assert [said["message"] for said in web["autoscaler"]] == [NO_SCALE_UP]
    assert (lone["name"], lone["outcome"], served["pendingPods"]) == (None, "fits", 4)
    assert [(each["name"], each["missing"]) for each in served["neverCreated"]] == [("cart", 2)]
    assert [each["pods"] for each in served["notStarted"]] == [["cart-30"]]


def test_the_overview_and_the_terminal_say_the_same(viewer, dump):
    page = text(viewer.get("/clusters/prod/"))
    terminal = " ".join(run("explain", "--pending", "-f", dump).stdout.split())
    for words in (
        "4 pods are waiting for a node",
        "cluster-autoscaler: It will not add a node",
        "1 workload cannot create its pods",
        "xceeded quota: compute",
        "kubelet has not reported on it yet",
    ):
        assert words in page
        assert words in terminal
    assert NO_SCALE_UP in " ".join(run("explain", "web-1", "-f", dump).stdout.split())


def test_a_namespace_narrows_every_list(viewer, dump):
    for found in (
        pending(viewer, namespace="shop"),
        as_json("explain", "--pending", "-n", "shop", "-f", dump),
    ):
        assert [each["pods"] for each in found["pending"]] == [["lone"]]
        assert found["neverCreated"] == found["notStarted"] == []


def test_it_is_paged_by_workload(viewer, dump):
    first = pending(viewer, limit=1)
    second = pending(viewer, limit=1, cursor=first["next"])
    assert first["pending"] + second["pending"] == pending(viewer)["pending"]
    assert (second["next"], second["pendingPods"]) == (None, 4)


@pytest.mark.parametrize(("query", "status"), [({}, 400), ({"cluster": "other"}, 404)])
def test_it_needs_a_cluster(viewer, query, status):
    assert viewer.get("/api/v1/pending", query).status_code == status
