import base64
import re
import subprocess
from contextlib import ExitStack

import pytest
import urllib3
import yaml

from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.rbac import missing_eviction_permissions, missing_permissions
from scheduler_core.cluster.target import Target
from scheduler_core.versions import __version__
from tests.chart.release import CHART, NAMESPACE, Release, helm, rendered
from tests.support.build import node, pod
from tests.support.cli import run
from tests.support.cluster.control_plane import binary, free_port
from tests.support.cluster.objects import node_of
from tests.support.cluster.rbac import shipped
from tests.support.cluster.replica import QUICK_LEASE, replica
from tests.support.dashboard.stack import Stack
from tests.support.dashboard.visitor import Visitor
from tests.support.manifests import manifest
from tests.support.waiting import eventually

ON = {"enabled": True}
ROLES = {"roles": {"existingSecret": "services"}}
EVERYTHING = ROLES | {
    "live": ON | {"schedulerName": "ours"},
    "eviction": ON,
    "webhook": ON,
    "ingress": ON | {"host": "tools.example", "pathPrefix": "/kscheduler", "tlsSecret": "tls"},
    "oidc": {
        "issuer": "https://sso.example",
        "clientId": "k",
        "existingSecret": "sso",
        "adminGroups": ["a b"],
    },
    "mirroredConfig": {"percentageOfNodesToScore": 100},
    "env": {"KSCHEDULER_CACHED_OBJECTS": 2_000_000},
}


@pytest.fixture
def release(api, tmp_path):
    restricted = {
        "pod-security.kubernetes.io/enforce": "restricted",
        "kscheduler/route": "enabled",
    }
    api.create(manifest("v1", "Namespace", NAMESPACE, {"labels": restricted}))
    return Release(api, tmp_path)


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_lint(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)


def test_the_chart_agrees_with_the_rest_of_the_project():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__
    for mode in ("observe", "live", "evict"):
        [role] = [obj for obj in shipped(mode) if obj["kind"] == "ClusterRole"]
        assert yaml.safe_load((CHART / "rules" / f"{mode}.yaml").read_text()) == role["rules"]


def test_only_the_pods_that_call_the_api_server_get_a_token():
    objects = rendered(EVERYTHING)
    pods = {
        o["metadata"]["name"]: o["spec"]["template"]["spec"]
        for o in objects
        if o["kind"] == "Deployment"
    }
    without = [
        name for name, pod in pods.items() if pod.get("automountServiceAccountToken") is False
    ]
    assert [name.rpartition("-")[2] for name in sorted(without)] == ["beat", "worker"]


def test_servers_listen_on_ipv6_too_and_group_names_may_have_commas():
    oidc = {"issuer": "https://sso.example", "clientId": "a", "existingSecret": "b"}
    for more in ({}, {"roles": {"existingSecret": ""}}):
        objects = rendered(EVERYTHING | more | {"oidc": oidc | {"adminGroups": ["CN=a,DC=b"]}})
        assert re.findall(r"--host=([\d.:]+)", str(objects)) == ["::", "::"]
        assert '["CN=a,DC=b"]' in str(objects)


def test_the_version_and_the_gates_reach_the_command_that_registers_the_cluster():
    values = {"kubernetesVersion": "1.30", "featureGates": {"ImageVolume": False}}
    for shape in ({}, {"roles": {"existingSecret": "shared"}}):
        flags = re.findall(
            r"--(?:kubernetes-version|feature-gates)[^']+", str(rendered(values | shape))
        )
        assert set(flags) == {"--kubernetes-version=1.30", "--feature-gates=ImageVolume=false"}
    # YAML would read it as 1.3.
    assert "string" in helm("template", CHART, values={"kubernetesVersion": 1.30}, check=False)


def test_by_default_it_may_only_read():
    rules = [rule for obj in rendered({}) for rule in obj.get("rules", ())]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"list", "watch"}
    private = [rule for rule in rules if {"secrets", "configmaps", "*"} & set(rule["resources"])]
    assert [(rule["resources"], rule["resourceNames"]) for rule in private] == [
        (["configmaps"], ["cluster-autoscaler-status"])
    ]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"webhook": ON}, "needs live.enabled"),
        ({"live": {"enable": True}}, "enable"),
        ({"live": {"enabled": "false"}}, "boolean"),
        ({"ingress": ON}, "needs ingress.host"),
        ({"oidc": {"issuer": "https://sso.example"}}, "oidc.issuer needs"),
        ({"live": {"config": {"profiles": [{"schedulerName": "x"}]}}}, "live.schedulerName"),
    ],
)
def test_bad_values_are_named(values, said):
    assert said in helm("template", CHART, values=values, check=False)


def test_each_value_grants_its_own_rights_and_every_pod_is_restricted(release):
    def may(name="kscheduler"):
        with Connection(Target(str(release.kubeconfig("kscheduler")))) as connection:
            binding = not missing_permissions(connection, "kube-system", name)
            return binding, not missing_eviction_permissions(connection)

    for values, name, rights in (
        ({}, "kscheduler", (False, False)),
        ({"eviction": ON}, "kscheduler", (False, True)),
        (EVERYTHING, "ours", (True, True)),
        ({"live": ON}, "kscheduler", (True, False)),
    ):
        release.apply(values)
        eventually(lambda name=name, rights=rights: may(name) == rights)
        for template in release.templates().values():
            for container in template["spec"]["containers"]:
                assert {"requests", "limits"} <= container["resources"].keys()
                assert "readinessProbe" in container
            spec = template["spec"]
            if not any(volume["name"] == "data" for volume in spec["volumes"]):
                spec["volumes"].append({"name": "data", "emptyDir": {}})  # the StatefulSet's claim
            trial = manifest("v1", "Pod", "trial", spec=spec)
            release.api.call("POST", f"/api/v1/namespaces/{NAMESPACE}/pods?dryRun=All", trial)
        if values is EVERYTHING:
            settings = release.get("configmaps", "kscheduler-settings")["data"]
            assert settings["KSCHEDULER_CACHED_OBJECTS"] == "2000000"
    release.helm("uninstall", "kscheduler")
    assert release.templates() == {}


def reach_on_loopback(release, name):
    """There is no kube-proxy. The API server still checks the certificate by the Service's name."""
    service = release.get("services", name)
    release.api.remove(service)
    spec = {"type": "ExternalName", "externalName": "localhost"}
    release.api.create(manifest("v1", "Service", name, {"namespace": NAMESPACE}, spec=spec))


def signed_in(server):
    eventually(lambda: server.process.poll() is not None or server.link, 120)
    return Visitor(server.url, server.link)


def test_the_webhook_routes_only_while_live_mode_is_on_and_well(release):
    api, port = release.api, free_port()
    live = ON | {"config": {"leaderElection": QUICK_LEASE | {"retryPeriod": "1s"}}}
    values = {"clusterName": "prod", "live": live, "webhook": ON | {"port": port}}
    release.apply(values)
    certificate = release.get("secrets", "kscheduler-webhook")["data"]
    release.apply(values)
    assert release.get("secrets", "kscheduler-webhook")["data"] == certificate
    reach_on_loopback(release, "kscheduler-webhook")
    opted_in = manifest("v1", "Namespace", "shop", {"labels": {"kscheduler/route": "enabled"}})
    api.create_all([opted_in, node("n1")])

    def scheduler_of(namespace="shop", **fields):
        trial = pod("trial", meta={"namespace": namespace}, **fields)
        address = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
        return api.call("POST", address, trial)["spec"]["schedulerName"]

    def comes_to(scheduler, reason=""):
        eventually(lambda: scheduler_of() == scheduler)
        eventually(lambda: reason in webhook.output.rpartition('"message"')[2])

    with release.container("kscheduler") as server:
        with release.container("kscheduler-webhook") as webhook:
            visitor = signed_in(server)
            comes_to("default-scheduler", "live mode is off")
            visitor.go_live("prod")
            comes_to("kscheduler")
            routed = api.create(pod("web", meta={"namespace": "shop"}, labels={"app": "web"}))
            assert routed["metadata"]["labels"] == {"app": "web", "kscheduler/routed": "true"}
            assert eventually(lambda: node_of(api, routed)) == "n1"
            assert scheduler_of("default") == "default-scheduler"
            assert scheduler_of(labels={"kscheduler/route": "disabled"}) == "default-scheduler"
            assert scheduler_of(on="n1") == "default-scheduler"
            assert scheduler_of(schedulerName="another") == "another"

            for action, scheduler in (("off", "default-scheduler"), ("on", "kscheduler")):
                assert run("live", action, "--kubeconfig", str(api.kubeconfig())).exit_code == 0
                comes_to(scheduler)
            visitor.post("/clusters/prod/live/off/")
            comes_to("default-scheduler", "live mode is off")
            visitor.go_live("prod")
            comes_to("kscheduler")
        assert scheduler_of() == "default-scheduler"  # It fails open.


@pytest.mark.full
def test_the_webhook_gives_up_on_a_leader_that_cannot_bind_or_has_died(release):
    api = release.api
    lease = QUICK_LEASE | {"retryPeriod": "1s"}
    release.apply(
        {"live": ON | {"config": {"leaderElection": lease}}, "webhook": ON | {"port": free_port()}}
    )
    reach_on_loopback(release, "kscheduler-webhook")
    opted_in = manifest("v1", "Namespace", "shop", {"labels": {"kscheduler/route": "enabled"}})
    api.create_all([opted_in, node("n1")])
    binding = api.get(
        manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "kscheduler-live")
    )
    with (
        release.container("kscheduler-webhook") as webhook,
        replica(api, release.kubeconfig("kscheduler"), leaderElection=lease) as leader,
    ):

        def says(words):
            eventually(lambda: words in webhook.output.rpartition('"message"')[2])

        says('"routing"')
        api.remove(binding)
        with Connection(Target(str(release.kubeconfig("kscheduler")))) as connection:
            eventually(lambda: missing_permissions(connection, "kube-system", "kscheduler"))
        stuck = [api.create(pod(f"stuck-{n}", meta={"namespace": "shop"})) for n in range(3)]
        assert {each["spec"]["schedulerName"] for each in stuck} == {"kscheduler"}
        says("is not binding pods")
        api.create(binding | {"metadata": {"name": "kscheduler-live"}})
        says('"routing"')
        eventually(lambda: all(node_of(api, each) for each in stuck))

        leader.process.kill()
        stranded = [api.create(pod(name, meta={"namespace": "shop"})) for name in "ab"]
        says("not being renewed")
        assert (
            api.create(pod("c", meta={"namespace": "shop"}))["spec"]["schedulerName"]
            != "kscheduler"
        )

    # Both ways out that docs/webhook.md gives.
    selecting = [
        "-A",
        "-l",
        "kscheduler/routed",
        "--field-selector",
        "spec.nodeName=",
        "-o",
        "name",
    ]
    kubectl = [binary("kubectl"), "--kubeconfig", api.kubeconfig(), "--cache-dir", api.folder]
    assert subprocess.check_output([*kubectl, "get", "pods", *selecting]).split() == [
        b"pod/a",
        b"pod/b",
    ]
    with api.scheduler({"profiles": [{"schedulerName": "kscheduler"}]}):
        eventually(lambda: all(node_of(api, each) for each in stranded))


@pytest.mark.full
def test_the_roles_run_on_postgresql_and_redis(release, tmp_path):
    with ExitStack() as cleanup:
        (tmp_path / "stack").mkdir()
        stack = Stack(tmp_path / "stack", cleanup)
        stack.run("secrets")
        stack.start("postgres")
        stack.start("redis")
        stack.wait_for("postgres", "redis")
        keys = ("database-url", "redis-url", "secret-key")
        data = {
            k: base64.b64encode(stack.secret(f"kscheduler/{k}").encode()).decode() for k in keys
        }
        secret = manifest("v1", "Secret", "services", {"namespace": NAMESPACE}, data=data)
        release.api.create_all([secret, node("n1"), pod("web", on="n1")])
        release.apply(ROLES | {"clusterName": "prod"})
        with release.container("kscheduler-web", "initContainers") as migration:
            assert migration.process.wait(120) == 0
        link = migration.link
        web, *_ = (
            cleanup.enter_context(release.container(f"kscheduler-{role}"))
            for role in ("web", "engine", "worker", "beat")
        )
        eventually(lambda: "Serving" in web.output, 120)
        assert urllib3.request("GET", f"{web.url}/healthz", headers={"Host": "pod"}).status == 200
        visitor = Visitor(web.url, link.replace("http://127.0.0.1:8000", web.url))
        eventually(visitor.state, 120, 0.3)
        visitor.wait_for("/clusters/prod/", "1 node")
        assert visitor.result(visitor.start_run("prod", "spare", {}))["state"] == "done"
        visitor.post("/clusters/prod/follow/")
        with release.container("kscheduler-web", "initContainers") as migration:
            assert migration.process.wait(120) == 0
        assert visitor.api("clusters")["items"][0]["state"] == "paused"
