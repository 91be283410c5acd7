"""`rebalance --apply` beside the real controllers."""

from tests.support.build import node
from tests.support.cli import as_json, run
from tests.support.cluster.kubelet import kubelets
from tests.support.cluster.rbac import evicting_kubeconfig
from tests.support.cluster.rebalancing import is_serving, pods_of
from tests.support.cluster.replica import QUICK_LEASE, replica
from tests.support.manifests import container, manifest
from tests.support.waiting import eventually

EVEN_LOAD = "rebalance", "--preset", "even-load"


def crowd(api, version, kind, spec, **pod_spec):
    """Four pods on n1, and then an empty n2."""
    pod_spec |= {"containers": [container({"cpu": "900m"})]}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": pod_spec}
    made = manifest(version, kind, "a", spec=spec | {"template": template})
    api.create_all([node("n1"), made])
    eventually(lambda: sum(map(is_serving, pods_of(api))) == 4)
    api.create(node("n2"))
    return made


def test_a_running_job_survives(api):
    kubeconfig = str(evicting_kubeconfig(api))
    with api.scheduler(), api.controller_manager("job-controller"), kubelets(api):
        spec = {"parallelism": 4, "backoffLimit": 0}
        job = crowd(api, "batch/v1", "Job", spec, restartPolicy="Never")
        waits = "--pending-seconds=3", "--pause-seconds=0"
        plan = as_json(*EVEN_LOAD, "--apply", *waits, "--kubeconfig", kubeconfig)
        assert sum(map(is_serving, pods_of(api))) == 4
        assert "conditions" not in api.get(job)["status"]
        assert plan["protected"][0]["why"] == "the Job a would fail, as its backoffLimit is 0"


def test_pods_that_name_kscheduler_move_only_while_it_is_binding(api):
    kubeconfig, admin = str(evicting_kubeconfig(api)), str(api.kubeconfig())

    def moves():
        found = as_json(*EVEN_LOAD, "--kubeconfig", kubeconfig)["candidates"]
        return [entry for entry in found if entry["verdict"] == "move"]

    with (
        api.controller_manager("replicaset-controller"),
        kubelets(api),
        replica(api, admin, leaderElection=QUICK_LEASE),
    ):
        spec = {"replicas": 4, "selector": {"matchLabels": {"app": "a"}}}
        crowd(api, "apps/v1", "ReplicaSet", spec, schedulerName="kscheduler")
        eventually(moves)
        assert run("live", "off", "--kubeconfig", admin).exit_code == 0
        assert moves() == []
