"""A change is rehearsed on a snapshot, and then sent to the real API server."""

import pytest

from scheduler_core import InputError, rehearse
from scheduler_core.cluster.reader import read_cluster
from scheduler_core.cluster.target import Target
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import node
from tests.support.builders.what_if import app, rolling, workload
from tests.support.cluster.api import ApiError, url_of
from tests.support.cluster.objects import waiting_class
from tests.support.manifests import claim, container, manifest, without_kind

LIMITS = {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "5Gi"}}]}


def disk(size="1Gi", **spec):
    return claim(resources={"requests": {"storage": size}}, **{"storageClassName": "disks"} | spec)


def db(size="1Gi", cpu="1", **spec):
    spec = {"volumeClaimTemplates": [without_kind(disk(size))]} | spec
    return workload("db", 0, cpu, "StatefulSet", spec)


def job(cpu="1", **spec):
    return workload("etl", None, cpu, "Job", spec, restartPolicy="Never")


def selecting(selector):
    web = workload("web", 0)
    return web | {"spec": web["spec"] | {"selector": selector}}


def agent(**limits):
    return workload("agent", None, "1", "DaemonSet", rolling("updateStrategy", **limits))


# What the cluster has, what is applied, and whether that is refused.
CHANGES = {
    "a larger claim template": ([db()], db("2Gi"), True),
    "the same one in other units": ([db()], db("1024Mi", cpu="2"), False),
    "another pod management policy": ([db()], db(podManagementPolicy="Parallel"), True),
    "the default one": ([db()], db(podManagementPolicy="OrderedReady"), False),
    "a Job's template": ([job()], job("2"), True),
    "its parallelism": ([job()], job(parallelism=2), False),
    "a selector of other pods": ([], selecting(app("api")), True),
    "no way to roll": ([], workload("web", 0, spec=rolling(maxSurge="0%", maxUnavailable=0)), True),
    "one way": ([], workload("web", 0, spec=rolling(maxSurge=0)), False),
    "Recreate with limits": (
        [],
        workload(
            "web", 0, spec={"strategy": {"type": "Recreate", "rollingUpdate": {"maxSurge": 1}}}
        ),
        True,
    ),
    "a DaemonSet with both ways": ([], agent(maxSurge=1, maxUnavailable=1), True),
    "and with one": ([], agent(maxSurge=1, maxUnavailable=0), False),
    "a PVC of another class": ([disk()], disk(storageClassName="fast"), True),
    "a smaller one": ([disk("2Gi")], disk(), True),
    "the same one": ([disk()], disk(), False),
    "one above a LimitRange": ([manifest("v1", "LimitRange", "l", spec=LIMITS)], disk("6Gi"), True),
    "one within it": ([manifest("v1", "LimitRange", "l", spec=LIMITS)], disk("5Gi"), False),
}


def is_refused_here(api, change):
    snapshot = read_cluster(Target(str(api.kubeconfig())))
    try:
        return rehearse(snapshot, scenario_from({"steps": [{"apply": [change]}]}))[1].fails
    except InputError:
        return True


def is_refused_there(send):
    try:
        send()
    except ApiError:
        return True
    return False


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_refused_as_it_really_is(api, name):
    existing, change, refused = CHANGES[name]
    api.create_all([node("n1"), waiting_class("disks", "csi.test"), *existing])
    assert is_refused_here(api, change) == refused
    known = change["kind"] in [each["kind"] for each in existing]
    send = (
        (lambda: api.call("PATCH", url_of(change), change)) if known else lambda: api.create(change)
    )
    assert is_refused_there(send) == refused


@pytest.mark.parametrize(
    ("fields", "refused"),
    [
        ({}, False),
        ({"hostNetwork": True}, True),
        ({"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}, True),
        ({"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}, True),
    ],
)
def test_pod_security_refuses_what_it_really_does(api, fields, refused):
    labels = {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}
    api.create_all([node("n1"), manifest("v1", "Namespace", "safe", labels)])
    web = workload("web", 1, **fields) | {"metadata": {"name": "web", "namespace": "safe"}}
    pod = manifest("v1", "Pod", "web", {"namespace": "safe"}, spec=web["spec"]["template"]["spec"])
    assert is_refused_here(api, web) == refused
    assert is_refused_there(lambda: api.create(pod)) == refused
