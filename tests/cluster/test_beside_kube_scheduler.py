"""Both schedulers run at once, each on a node of its own, and must write the same things."""

import json
import re
from contextlib import ExitStack

import pytest

from tests.support.build import node, pod
from tests.support.cluster.api import url_of
from tests.support.cluster.kubelet import HOSTNAME, PROVISIONER, kubelets, provisioner
from tests.support.cluster.objects import (
    condition_of,
    events_of,
    gpu_claim,
    gpu_class,
    gpus,
    local_volume,
    mounting,
    node_of,
    patch,
    waiting_class,
)
from tests.support.cluster.replica import replica
from tests.support.manifests import claim, priority_class
from tests.support.waiting import eventually, throughout

SCHEDULERS = ("default-scheduler", "kscheduler")
UID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"


@pytest.fixture(scope="module")
def cluster(module_api, live_kubeconfig):
    api = module_api
    classes = [waiting_class("local"), waiting_class("made", PROVISIONER), gpu_class()]
    api.create_all([*map(node, SCHEDULERS), *map(gpus, SCHEDULERS), *classes])
    api.create_all([priority_class("high", 9)])
    with ExitStack() as running:
        running.enter_context(api.scheduler())
        running.enter_context(api.controller_manager("persistentvolume-binder-controller"))
        running.enter_context(provisioner(api))
        running.enter_context(kubelets(api))
        ours = running.enter_context(replica(api, live_kubeconfig))
        ours.reach("scheduling")
        yield api
        assert [entry for entry in ours.entries() if entry["level"] == "error"] == []


def pod_for(scheduler, name, **spec):
    pinned = {"schedulerName": scheduler, "nodeSelector": {HOSTNAME: scheduler}}
    return pod(f"{name}-{scheduler}", **pinned | spec)


def plain(value):
    """Without versions and bookkeeping, which differ between any two objects."""
    if isinstance(value, dict):
        unlike = ("managedFields", "resourceVersion")
        return {key: plain(each) for key, each in value.items() if key not in unlike}
    return [plain(each) for each in value] if isinstance(value, list | tuple) else value


def written_alike(story):
    """Runs `story` for each scheduler, and returns what it gave for ours."""
    told = []
    for scheduler in SCHEDULERS:
        text = json.dumps(plain(story(scheduler))).replace(scheduler, "S")
        told.append(json.loads(re.sub(TIME, "time", re.sub(UID, "uid", text))))
    assert told[1] == told[0]
    return told[1]


def event(api, obj, reason):
    found = eventually(lambda: events_of(api, obj, reason))[0]
    found["metadata"]["name"] = found["metadata"]["name"].rpartition(".")[0]
    return found


def test_a_binding(cluster):
    def story(scheduler):
        made = cluster.create(pod_for(scheduler, "web"))
        return event(cluster, made, "Scheduled"), condition_of(cluster, made)

    assert written_alike(story)[0]["note"] == "Successfully assigned default/web-S to S"


def test_a_failure(cluster):
    def story(scheduler):
        made = cluster.create(pod_for(scheduler, "huge", requests={"cpu": "64"}))
        condition = eventually(lambda: condition_of(cluster, made))
        return event(cluster, made, "FailedScheduling"), condition

    assert written_alike(story)[1]["message"].startswith("0/2 nodes are available: 1 Insufficient")


def test_other_schedulers_pods_and_gated_ones_are_left_alone(cluster):
    foreign = cluster.create(pod("foreign", schedulerName="another"))
    gated = cluster.create(pod_for("kscheduler", "gated", schedulingGates=[{"name": "wait"}]))
    throughout(
        lambda: (
            [cluster.get(each)["status"] for each in (foreign, gated)]
            == [foreign["status"], gated["status"]]
        ),
        0.5,
    )
    patch(cluster, gated, spec={"schedulingGates": None})
    eventually(lambda: node_of(cluster, gated))
    assert not node_of(cluster, foreign)


def test_a_preemption(cluster):
    def story(scheduler):
        most, held = {"cpu": "3"}, {"finalizers": ["test/hold"]}
        victim = cluster.create(pod_for(scheduler, "victim", requests=most, meta=held))
        eventually(lambda: cluster.get(victim)["status"]["phase"] == "Running")
        urgent = pod_for(scheduler, "urgent", requests=most, priorityClassName="high")
        cluster.create(urgent)
        told = event(cluster, victim, "Preempted")
        eventually(lambda: cluster.get(urgent)["status"].get("nominatedNodeName"))
        marked = condition_of(cluster, victim, "DisruptionTarget")
        assert not node_of(cluster, urgent)
        cluster.call("PATCH", url_of(victim), {"metadata": {"finalizers": None}})
        place = eventually(lambda: node_of(cluster, urgent))
        return told, marked, place, cluster.get(urgent)["status"]["nominatedNodeName"]

    assert written_alike(story)[1]["reason"] == "PreemptionByScheduler"


@pytest.mark.parametrize("class_name", ["local", "made"])
def test_a_claim_that_waits_for_its_first_consumer(cluster, class_name):
    def story(scheduler):
        name = f"{class_name}-{scheduler}"
        if class_name == "local":
            volume = cluster.create(local_volume(name, scheduler, class_name))
            eventually(lambda: cluster.get(volume)["status"]["phase"] == "Available")
        wanted = cluster.create(claim(name, storageClassName=class_name))
        user = cluster.create(pod_for(scheduler, class_name, volumes=mounting(name)))
        eventually(lambda: node_of(cluster, user))
        bound = cluster.get(wanted)
        volume = cluster.call("GET", f"/api/v1/persistentvolumes/{bound['spec']['volumeName']}")
        selected = bound["metadata"]["annotations"].get("volume.kubernetes.io/selected-node")
        return selected, volume["metadata"], volume["spec"]

    selected, _, volume = written_alike(story)
    assert selected == ("S" if class_name == "made" else None)
    assert volume["claimRef"]["name"] == f"{class_name}-S"


def test_a_device_claim_that_two_pods_share(cluster):
    def story(scheduler):
        wanted = cluster.create(gpu_claim(scheduler))
        uses = [{"name": "gpu", "resourceClaimName": scheduler}]
        # We join a claim that kube-scheduler allocated, and it joins one of ours.
        other = next(name for name in SCHEDULERS if name != scheduler)
        for name, by in (("first", scheduler), ("second", scheduler), ("third", other)):
            user = cluster.create(pod_for(scheduler, name, resourceClaims=uses, schedulerName=by))
            eventually(lambda user=user: node_of(cluster, user))
        return cluster.get(wanted)

    status = written_alike(story)["status"]
    assert [each["name"] for each in status["reservedFor"]] == ["first-S", "second-S", "third-S"]
    assert status["allocation"]["devices"]["results"][0]["device"] == "gpu-0"
