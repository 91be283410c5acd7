"""`kscheduler schedule` with the shipped profiles, CRDs and rights, on the real API server."""

import json
from collections import Counter
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pytest
import yaml

from tests.support.builders.gangs import (
    LABEL,
    gpu_node,
    group,
    members,
    profile,
    quota,
    worker,
)
from tests.support.builders.plugins import late_class
from tests.support.cli import as_json
from tests.support.cluster.add_ons import define_add_ons
from tests.support.cluster.kubelet import PROVISIONER, kubelets, provisioner
from tests.support.cluster.objects import events_of, message_of, patch
from tests.support.cluster.rbac import allow, shipped
from tests.support.cluster.replica import QUICK_LEASE, replica
from tests.support.manifests import manifest, priority_class
from tests.support.waiting import eventually, throughout

OURS = {"schedulerName": "kscheduler"}
SIX = [gpu_node("n1", 4), gpu_node("n2", 2)]


@pytest.fixture(scope="module", autouse=True)
def _definitions(module_api):
    define_add_ons(module_api)


@contextmanager
def scheduling(api, kubeconfig, name, *flags):
    profiles = yaml.safe_load(Path(profile(name)).read_text())["profiles"]
    with replica(api, kubeconfig, *flags, profiles=profiles, leaderElection=QUICK_LEASE) as one:
        one.reach("scheduling")
        yield one


def holding(api):
    """How many pods hold a node, by the letter that their names begin with."""
    pods = api.call("GET", "/api/v1/pods")["items"]
    alive = [p for p in pods if p["spec"].get("nodeName") and p["status"]["phase"] != "Succeeded"]
    return dict(Counter(each["metadata"]["name"][0] for each in alive))


def test_two_gangs_of_four_compete_for_six_gpus(plane, live_kubeconfig, tmp_path):
    a, b = members("a", 4, **OURS), members("b", 4, **OURS)
    plane.create_all([*SIX, group("a", 4), group("b", 4)])
    for each in chain(*zip(a, b, strict=True)):
        plane.create(each)
    config = yaml.safe_load(Path(profile("gangs")).read_text())
    config["profiles"][0] |= OURS
    (tmp_path / "config.json").write_text(json.dumps(config))
    simulated = as_json(
        "simulate", f"--kubeconfig={live_kubeconfig}", f"--config={tmp_path}/config.json"
    )
    assert Counter(each["pod"][8] for each in simulated["placements"]) == {"a": 4}

    with scheduling(plane, live_kubeconfig, "gangs"):
        eventually(lambda: holding(plane) == {"a": 4})
        [event, *_] = eventually(lambda: events_of(plane, b[3], "FailedScheduling"))
        assert "2 of 4 fit; the other two need 1 GPU each" in json.dumps(event)
        throughout(lambda: holding(plane) == {"a": 4}, 1)
        for each in a:
            plane.call(
                "PATCH",
                f"/api/v1/namespaces/default/pods/{each['metadata']['name']}/status",
                {"status": {"phase": "Succeeded"}},
            )
        eventually(lambda: holding(plane) == {"b": 4})


def test_a_leader_that_is_killed_within_a_gang_leaves_none_half_placed(plane, live_kubeconfig):
    plane.create_all([*SIX, group("b", 5), *members("b", 4, **OURS), group("a", 4)])
    slowly = "--kube-api-qps=0.5", "--kube-api-burst=1"
    with scheduling(plane, live_kubeconfig, "gangs", *slowly) as first:
        plane.create_all(members("a", 4, **OURS))
        eventually(lambda: holding(plane))
        first.process.kill()
        first.process.wait()
    assert holding(plane)["a"] <= 2
    # The older gang could now start too, in the room that the other still needs.
    patch(plane, group("b", 4), spec={"minMember": 4})
    with scheduling(plane, live_kubeconfig, "gangs"):
        eventually(lambda: holding(plane) == {"a": 4})


@contextmanager
def half_a_gang(plane, kubeconfig, args, *others):
    """Two of four members run, and the room for the rest has gone. Yields one that waits."""
    half = members("a", 4, on=["n2", "n2"], owned=True, **OURS)
    for each in half:
        each["metadata"]["ownerReferences"][0] |= {"uid": "set", "kind": "ReplicaSet"}
    gang = group("a", 4, scheduleTimeoutSeconds=1)
    plane.create_all([*SIX, worker("other", 4, on="n1"), gang, *half, *others])
    [entry] = yaml.safe_load(Path(profile("gangs")).read_text())["profiles"]
    entry["pluginConfig"] = [{"name": "Coscheduling", "args": args}]
    with kubelets(plane), replica(plane, kubeconfig, profiles=[entry], leaderElection=QUICK_LEASE):
        eventually(lambda: events_of(plane, half[-1], "FailedScheduling"))
        yield half[-1]


def test_half_a_gang_is_kept_unless_its_release_is_asked_for(plane, live_kubeconfig):
    with half_a_gang(plane, live_kubeconfig, {}):
        throughout(lambda: holding(plane) == {"o": 1, "a": 2}, 3)


def test_half_a_gang_is_released_through_the_eviction_api(plane):
    allow(plane, ["*"], ["list", "watch", "get", "create", "update", "patch"])
    with half_a_gang(plane, plane.kubeconfig("limited"), {"releasePartialGangs": True}):
        eventually(lambda: holding(plane) == {"o": 1}, 20)


def test_half_a_gang_is_not_released_against_its_pdb(plane):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {LABEL: "a"}}}
    status = {"currentHealthy": 2, "desiredHealthy": 1, "expectedPods": 4, "disruptionsAllowed": 1}
    one_may_go = manifest("policy/v1", "PodDisruptionBudget", "a", spec=spec, status=status)
    running = {"releasePartialGangs": True}
    with half_a_gang(plane, plane.kubeconfig(), running, one_may_go) as waiting:
        eventually(lambda: "keeping its placed pods" in message_of(plane, waiting), 20)
        assert holding(plane) == {"o": 1, "a": 2}


def test_the_rest_of_a_preempted_gang_goes_only_by_the_eviction_api(plane, live_kubeconfig):
    whole = members("a", 4, on=["n1"] * 4, terminationGracePeriodSeconds=0, **OURS)
    urgent = members("u", 1, priorityClassName="high", **OURS)[0]
    del urgent["metadata"]["labels"]
    plane.create_all([SIX[0], priority_class("high", 9), group("a", 4), *whole, urgent])
    # Live mode's rights include deleting, and not evicting.
    with scheduling(plane, live_kubeconfig, "gangs"):
        eventually(lambda: holding(plane) == {"a": 3, "u": 1})
        throughout(lambda: holding(plane) == {"a": 3, "u": 1}, 1)


def test_a_tenant_borrows_and_the_owner_takes_its_guarantee_back(plane, live_kubeconfig):
    plane.create_all([manifest("v1", "Namespace", name) for name in "ab"])
    plane.create_all([gpu_node("n1", 4), gpu_node("n2", 4), quota("a", 4, 7), quota("b", 4, 8)])
    with kubelets(plane, 0.3), scheduling(plane, live_kubeconfig, "tenants"):
        plane.create_all([worker(f"a{i}", namespace="a", **OURS) for i in range(7)])
        eventually(lambda: holding(plane) == {"a": 7})
        plane.create_all([worker(f"b{i}", namespace="b", **OURS) for i in range(6)])
        eventually(lambda: holding(plane) == {"a": 4, "b": 4})
        throughout(lambda: holding(plane) == {"a": 4, "b": 4}, 1.5)


def test_a_stateful_set_preempts_a_whole_job(plane, live_kubeconfig):
    def template(name, **spec):
        model = members(name, 1, **OURS, **spec)[0]
        return {"metadata": {"labels": model["metadata"]["labels"]}, "spec": model["spec"]}

    batch = {"parallelism": 4, "completions": 4, "completionMode": "Indexed", "backoffLimit": 20}
    batch |= {"template": template("a", restartPolicy="Never")}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"metadata": {"name": "data"}, "spec": claim | {"storageClassName": "made"}}
    urgent = {"replicas": 3, "podManagementPolicy": "Parallel", "volumeClaimTemplates": [claim]}
    urgent |= {"selector": {"matchLabels": {LABEL: "b"}}}
    urgent |= {"template": template("b", priorityClassName="high")}
    plane.create_all([*SIX, group("a", 4), group("b", 3), priority_class("high", 9)])
    plane.create_all([late_class("made", PROVISIONER), *shipped("evict")])
    with (
        plane.controller_manager("job-controller", "statefulset-controller"),
        kubelets(plane, 0.3),
        provisioner(plane),
        scheduling(plane, live_kubeconfig, "gangs"),
    ):
        plane.create(manifest("batch/v1", "Job", "a", spec=batch))
        eventually(lambda: holding(plane) == {"a": 4})
        plane.create(manifest("apps/v1", "StatefulSet", "b", spec=urgent))
        eventually(lambda: holding(plane) == {"b": 3})
        throughout(lambda: holding(plane) == {"b": 3}, 1)
