import json
import os

import pytest

from scheduler_core.analysis.view import ClusterView
from scheduler_core.cluster.connection import default_namespace
from scheduler_core.cluster.reader import read_cluster
from scheduler_core.cluster.target import Target
from scheduler_core.model.devices import ResourceSlice
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import Event
from scheduler_core.model.kinds import WATCHED
from scheduler_core.model.pod import Pod
from scheduler_core.snapshot import FETCH_COMMAND, load
from tests.support.builders.versions import openshift
from tests.support.cluster.control_plane import binary, control_plane, free_port, running
from tests.support.cluster.kubelet import unless
from tests.support.cluster.rbac import allow, kubeconfig_for
from tests.support.manifests import manifest, node, pod
from tests.support.waiting import eventually

POD_KEYS = [f"default/web-{number}" for number in range(5)]


@pytest.fixture(autouse=True)
def no_other_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture(scope="module")
def _web_pods(module_api):
    about = {"kind": "Pod", "namespace": "default", "name": "web-0"}
    events = [
        manifest("v1", "Event", reason.lower(), reason=reason, involvedObject=about)
        for reason in ("FailedScheduling", "Unhealthy")
    ]
    module_api.create_all([node(), *(pod(key.split("/")[1]) for key in POD_KEYS), *events])


@pytest.fixture
def cluster(_web_pods, api):
    return api


def write_kubeconfig(path, server, name="here", namespace="", user=None, **cluster):
    config = {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": server, **cluster}}],
        "users": [{"name": name, "user": user or {"token": "hunter2"}}],
        "contexts": [
            {"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}
        ],
    }
    path.write_text(json.dumps(config))
    return str(path)


def closed_address():
    return f"https://127.0.0.1:{free_port()}"


def test_reads_every_kind_page_by_page(cluster):
    reports = []
    snapshot = read_cluster(Target(str(cluster.kubeconfig())), reports.append, page_size=2)

    assert [obj.key for obj in snapshot.of(Pod)] == POD_KEYS
    assert [event.reason for event in snapshot.of(Event)] == ["FailedScheduling"]
    assert snapshot.listed_kinds == {kind.__name__ for kind in WATCHED}
    assert snapshot.warnings == ()
    assert snapshot.server_version.startswith("v1.34")
    assert "Listing pods (4 so far)" in reports


@pytest.mark.parametrize(
    "command",
    [
        FETCH_COMMAND,
        "kubectl cluster-info dump -A > cluster.json",
        "kubectl cluster-info dump -A -o yaml > cluster.json",
        "kubectl cluster-info dump -A --output-directory cluster.json",
    ],
)
def test_what_kubectl_prints_loads_as_the_same_pods(cluster, tmp_path, command):
    path = os.pathsep.join([binary("kubectl").removesuffix("kubectl"), os.defpath])
    variables = {"KUBECONFIG": str(cluster.kubeconfig()), "HOME": str(tmp_path), "PATH": path}
    with running(["sh", "-c", command], cwd=tmp_path, env=variables) as process:
        assert process.wait() == 0

    live = read_cluster(Target(str(cluster.kubeconfig())))
    assert list(load([tmp_path / "cluster.json"]).of(Pod)) == list(live.of(Pod))


def test_forbidden_kinds_are_a_warning_unless_nothing_is_left(cluster):
    kubeconfig = str(cluster.kubeconfig("limited"))
    with pytest.raises(InputError, match="neither nodes nor"):
        read_cluster(Target(kubeconfig))

    allow(cluster, ["nodes", "pods"], ["list"])
    snapshot = read_cluster(Target(kubeconfig))

    not_served = {"DeviceTaintRule", "ElasticQuota", "NodeClaim", "NodePool", "PodGroup"}
    assert snapshot.listed_kinds == {"Node", "Pod", *not_served}
    assert snapshot.warnings[0].startswith("You may not list namespaces, priorityclasses")


def test_older_versions_are_read_and_unserved_kinds_are_a_warning(kube_binaries):
    served = "resource.k8s.io/v1=false,resource.k8s.io/v1beta1=true,node.k8s.io/v1=false"
    spec = {
        "driver": "gpu.test",
        "nodeName": "n1",
        "pool": {"name": "n1", "resourceSliceCount": 1},
        "devices": [{"name": "gpu-0", "basic": {"attributes": {"numa": {"int": 1}}}}],
    }
    flags = f"--runtime-config={served}", "--disable-admission-plugins=RuntimeClass"
    with control_plane(*flags) as api:
        api.create(manifest("resource.k8s.io/v1beta1", "ResourceSlice", "gpus", spec=spec))
        snapshot = read_cluster(Target(str(api.kubeconfig())))

    assert next(snapshot.of(ResourceSlice)).spec.devices[0].attributes["numa"].integer == 1
    assert snapshot.warnings == ("The cluster does not serve runtimeclasses.",)


def test_a_wrong_token_is_refused(cluster, tmp_path):
    trust = {"certificate-authority": str(cluster.certificate)}
    with pytest.raises(InputError, match=r"refused the request: Unauthorized \(HTTP 401\)"):
        read_cluster(Target(write_kubeconfig(tmp_path / "config", cluster.url, **trust)))


def test_a_token_file_may_end_in_a_newline(cluster, tmp_path):
    (tmp_path / "token").write_text(cluster.tokens["admin"] + "\n")
    trust = {"certificate-authority": str(cluster.certificate)}
    user = {"tokenFile": str(tmp_path / "token")}
    kubeconfig = write_kubeconfig(tmp_path / "config", cluster.url, user=user, **trust)
    assert [obj.key for obj in read_cluster(Target(kubeconfig)).of(Pod)] == POD_KEYS


def test_an_untrusted_certificate_is_refused(cluster, tmp_path):
    with pytest.raises(InputError, match="certificate verify failed"):
        read_cluster(Target(write_kubeconfig(tmp_path / "config", cluster.url)))


def test_an_unreachable_cluster_is_named(tmp_path):
    address = closed_address()
    with pytest.raises(InputError) as error:
        read_cluster(Target(write_kubeconfig(tmp_path / "config", address)))
    assert str(error.value) == f"Cannot reach the cluster at {address}: Connection refused"


def test_no_kubeconfig_suggests_a_dump():
    with pytest.raises(InputError, match=r"no such kubeconfig.*-f"):
        read_cluster(Target())


def test_an_unknown_context_lists_the_known_ones(tmp_path):
    with pytest.raises(InputError, match="has no context prod; --context can be here"):
        read_cluster(Target(write_kubeconfig(tmp_path / "config", closed_address()), "prod"))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hunter2",
        "users: [{token: hunter2",
        "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\n"
        "clusters: [{name: a, token: hunter2}]",
    ],
)
def test_a_broken_kubeconfig_is_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match="kubeconfig") as error:
        default_namespace(Target(str(tmp_path / "config")))
    assert "hunter2" not in str(error.value)


def test_the_first_file_chooses_the_context_as_in_kubectl(tmp_path, monkeypatch):
    paths = [write_kubeconfig(tmp_path / n, closed_address(), n, f"{n}-ns") for n in ("a", "b")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(paths))

    assert default_namespace(Target()) == "a-ns"
    assert default_namespace(Target(context="b")) == "b-ns"


def test_openshift_s_profile_is_read_if_it_may_be_and_is_not_missed_otherwise(api):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": "config.openshift.io", "scope": "Cluster", "versions": [served]}
    spec["names"] = {"plural": "schedulers", "kind": "Scheduler"}
    name = "schedulers.config.openshift.io"
    api.create(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec))

    def created():
        with unless(404):
            return api.call(
                "POST", "/apis/config.openshift.io/v1/schedulers", openshift("NoScoring")
            )

    eventually(created)
    found = [
        read_cluster(Target(str(k))) for k in (api.kubeconfig(), kubeconfig_for(api, "observe"))
    ]
    presets = [ClusterView(each).engine.config.kscheduler_preset for each in found]
    assert presets == ["openshift-no-scoring", ""]
    assert found[1].warnings == ()
