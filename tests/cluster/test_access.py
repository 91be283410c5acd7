"""Credentials and rights."""

import json
import sys
import time

import pytest

from scheduler_core.cluster import kubeconfig
from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.kubeconfig import list_contexts
from scheduler_core.cluster.rbac import RbacPermission, missing_permissions, required_permissions
from scheduler_core.cluster.target import Target
from scheduler_core.model.cluster_autoscaler import STATUS_NAME, ConfigMap
from scheduler_core.model.control_plane import ControlPlane, choose
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.model.kinds import CONTROLLERS_ONLY, KINDS, WATCHED
from scheduler_core.model.openshift import Scheduler
from scheduler_core.model.snapshot import Unread
from scheduler_core.versions.kubernetes import KubernetesVersion
from tests.support.cluster.rbac import USER, kubeconfig_for, kubeconfig_with, new_token, shipped
from tests.support.waiting import eventually

PLUGIN = """
import json, pathlib, sys
folder = pathlib.Path(sys.argv[1])
with (folder / "runs").open("a") as runs:
    runs.write(".")
status = json.loads((folder / "status").read_text())
version = "client.authentication.k8s.io/v1"
print(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))
"""


@pytest.fixture
def plugin(module_api, tmp_path):
    """A kubeconfig whose exec plugin prints what is in the file `status`."""
    (tmp_path / "plugin.py").write_text(PLUGIN)
    run = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": [str(tmp_path / "plugin.py"), str(tmp_path)],
    }
    return str(kubeconfig_with(module_api, {"exec": run}))


def issue(tmp_path, token, **more):
    (tmp_path / "status").write_text(json.dumps({"token": token, **more}))


def who(connection):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    answer = json.loads(connection.request("POST", path, body=b"{}"))
    return answer["status"]["userInfo"]["username"]


def test_an_expired_exec_token_is_renewed_but_not_for_each_request(module_api, plugin, tmp_path):
    issue(tmp_path, module_api.tokens["limited"], expirationTimestamp="2020-01-01T00:00:00Z")
    connection = Connection(Target(plugin))
    assert [who(connection) for _ in range(3)] == ["limited"] * 3
    assert (tmp_path / "runs").read_text() == "."

    issue(tmp_path, module_api.tokens["admin"], expirationTimestamp="2999-01-01T00:00:00Z")
    eventually(lambda: who(connection) == "admin", period_seconds=0.5)
    assert [who(connection) for _ in range(3)] == ["admin"] * 3
    assert (tmp_path / "runs").read_text() == ".."


def test_the_plugin_is_run_again_when_the_server_refuses(plane, plugin, tmp_path):
    issue(tmp_path, "revoked")
    connection = Connection(Target(plugin))
    with pytest.raises(ApiError, match="401"):
        who(connection)
    issue(tmp_path, plane.tokens["admin"])
    time.sleep(1.1)
    assert who(connection) == "admin"


def test_a_plugin_that_failed_is_run_again_later(plane, plugin, tmp_path):
    connection = Connection(Target(plugin))
    with pytest.raises(ClusterError, match="failed with exit code 1"):
        who(connection)
    issue(tmp_path, plane.tokens["admin"])
    time.sleep(1.1)
    assert who(connection) == "admin"


def test_a_token_that_stays_wrong_is_an_error(plugin, tmp_path):
    issue(tmp_path, "revoked")
    with pytest.raises(ApiError, match="401"):
        who(Connection(Target(plugin)))
    assert (tmp_path / "runs").read_text() == ".."


def test_a_rotated_in_cluster_token_is_read_again(plane, tmp_path, monkeypatch):
    token, namespace = tmp_path / "token", tmp_path / "namespace"
    token.write_text("expired")
    namespace.write_text("kscheduler\n")
    (tmp_path / "ca.crt").write_bytes(plane.certificate.read_bytes())
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    connection = Connection()
    token.write_text(new_token(plane))
    assert who(connection) == USER
    assert (connection.context, connection.namespace) == ("", "kscheduler")


def test_listing_contexts_runs_no_plugin(module_api, plugin, tmp_path):
    assert list_contexts(plugin) == {"local": module_api.url}
    assert list_contexts(str(tmp_path / "absent")) == {}
    assert not (tmp_path / "runs").exists()
    assert Connection(Target(str(module_api.kubeconfig()))).context == "local"


BINDING = "update resourceclaims.resource.k8s.io/binding"
FROM_1_36 = {BINDING, *(f"{verb} resourceclaims.resource.k8s.io" for verb in ("create", "delete"))}


def granted(mode):
    return {
        RbacPermission(verb, group, resource, role["metadata"].get("namespace", ""), name)
        for role in shipped(mode)
        for rule in role.get("rules", ())
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }


def test_deploy_grants_what_is_checked_and_no_more():
    # A cluster need not have the add-ons, so the rights to read them are not checked. Nor are
    # those that only simulations need. A followed cluster does not read OpenShift's Scheduler.
    add_ons = {
        RbacPermission(
            verb,
            kind.api_version.rpartition("/")[0],
            kind.plural,
            name=STATUS_NAME * (kind is ConfigMap),
        )
        for kind in KINDS.values()
        if (kind.add_on and kind not in (Unread, ControlPlane, InstanceTypes, Scheduler))
        or kind in CONTROLLERS_ONLY
        for verb in (("list", "watch") if kind in WATCHED else ("list",))
    }
    needed = set(required_permissions("kube-system", "kscheduler", KubernetesVersion("1.36.3")))
    assert granted("observe") | granted("live") == needed | add_ons
    assert {right.verb for right in granted("observe")} == {"list", "watch"}


def test_missing_rights_are_named(api, live_kubeconfig):
    connection = Connection(Target(live_kubeconfig))
    assert missing_permissions(connection, "kube-system", "kscheduler") == []
    assert missing_permissions(connection, "kube-system", "other", elect=False) == [
        "get leases.coordination.k8s.io named other in kube-system"
    ]
    observing = Connection(Target(str(kubeconfig_for(api, "observe"))))
    missing = missing_permissions(observing, "kube-system", "kscheduler")
    assert missing[0] == "create pods/binding"
    assert set(map(str, granted("live"))) - set(missing) == FROM_1_36
    gated = choose("", "DRAExtendedResource=true")
    more = missing_permissions(observing, "kube-system", "kscheduler", choice=gated)
    assert set(more) - set(missing) == FROM_1_36 - {BINDING}


def test_rights_to_devices_are_needed_only_where_they_exist():
    def needed(release):
        rights = required_permissions("kube-system", "kscheduler", KubernetesVersion(release))
        return {str(right) for right in rights if right.group == "resource.k8s.io"}

    assert needed("1.33.4") == set()
    assert needed("1.36.3") - needed("1.35.7") == FROM_1_36


def test_rights_that_cannot_be_checked_are_an_error(connection, relay):
    relay.blocked = True
    with pytest.raises(ClusterError):
        missing_permissions(connection, "kube-system", "kscheduler")
