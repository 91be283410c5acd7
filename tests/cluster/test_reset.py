"""What one test leaves in the shared control plane, the next does not find."""

import pytest

from tests.support.build import node, pod
from tests.support.builders.what_if import workload
from tests.support.cluster.add_ons import define_add_ons
from tests.support.cluster.api import ApiError
from tests.support.cluster.objects import LEASE, patch
from tests.support.cluster.rbac import allow, may
from tests.support.cluster.webhooks import refuse_new
from tests.support.manifests import manifest
from tests.support.waiting import eventually, throughout

DEFAULT = manifest("v1", "Namespace", "default")
POD_GROUPS = "/apis/scheduling.x-k8s.io/v1alpha1/podgroups"


def status_of(api, *call):
    try:
        api.call(*call)
    except ApiError as error:
        return error.status
    return 200


def test_what_was_made_changed_or_deleted_is_put_back(api):
    held = pod("held", meta={"namespace": "shop", "finalizers": ["example.com/hold"]})
    made = [manifest("v1", "Namespace", "shop"), held, LEASE]
    kept = api.create(node("kept"))
    with api.scratch():
        api.create_all(made)
        patch(api, DEFAULT, metadata={"labels": {"team": "a"}})
        api.remove(kept)
    for obj in made:
        with pytest.raises(ApiError, match="404"):
            api.get(obj)
    assert "team" not in api.get(DEFAULT)["metadata"]["labels"]
    assert api.get(kept)["metadata"]["uid"] == kept["metadata"]["uid"]


def test_crds_rbac_and_admission_policies_lose_their_effect(api):
    new_pod = "POST", "/api/v1/namespaces/default/pods?dryRun=All", pod("web")
    with api.scratch():
        define_add_ons(api)
        allow(api, ["pods"], ["list"])
        refuse_new(api, "", "pods", lambda: status_of(api, *new_pod) == 422)
        assert status_of(api, "GET", POD_GROUPS) == 200
    assert status_of(api, "GET", POD_GROUPS) == 404
    assert not may(api, "limited", verb="list", resource="pods")
    assert status_of(api, *new_pod) == 200


def test_a_scheduler_that_was_left_running_is_stopped(api):
    with api.scratch():
        unclosed = api.scheduler()
        process = unclosed.__enter__()
    assert process.poll() is not None


@pytest.mark.parametrize("attempt", range(3))
def test_the_last_writes_of_a_busy_controller_are_undone_too(api, attempt):
    def pods():
        return api.call("GET", "/api/v1/pods")["items"]

    flags = "--kube-api-qps=1000", "--kube-api-burst=1000"
    with api.scratch(), api.controller_manager("replicaset-controller", flags=flags):
        api.create(workload("web", 400, kind="ReplicaSet"))
        eventually(lambda: len(pods()) > 20)
    throughout(lambda: not pods(), 0.5)
