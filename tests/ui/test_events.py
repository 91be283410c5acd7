from datetime import timedelta

import pytest
from django.template.loader import render_to_string

from kscheduler_ui.browse.events import never_created
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.snapshots.importing import import_snapshot
from scheduler_core.analysis.pending import autoscaler_events
from scheduler_core.cluster.reader import read_cluster
from scheduler_core.cluster.target import Target
from scheduler_core.demo.world import DemoWorld
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.model.pod import Pod
from tests.support.build import NOW, node, pod
from tests.support.dashboard.pages import owned_by, stored
from tests.support.manifests import container, manifest
from tests.support.waiting import eventually

QUOTA = 'Error creating: pods "web-1-x" is forbidden: exceeded quota: <b>compute</b>'
NO_PODS = {"pods": "0"}


def stamp(minutes_ago):
    return (NOW - timedelta(minutes=minutes_ago)).isoformat()


def event(reason, kind="Pod", name="web", *, ago=0, uid="", by="", **fields):
    about = {"kind": kind, "namespace": "default", "name": name, "uid": uid}
    fields = {"lastTimestamp": stamp(ago), "source": {"component": by}, "message": QUOTA} | fields
    title = f"{name}.{reason.lower()}.{ago}"
    return manifest("v1", "Event", title, involvedObject=about, reason=reason, **fields)


def workload(kind, name, meta=None, **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container()]}}
    spec |= {"selector": {"matchLabels": labels}, "template": template}
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return manifest(version, kind, name, {"uid": "u1"} | (meta or {}), spec=spec)


def member(kind, name, ago=30, phase="Running"):
    meta = owned_by(kind, name) | {"creationTimestamp": stamp(ago)}
    return pod(f"{name}-{ago}", on="n1", meta=meta, status={"phase": phase})


def said(*manifests):
    with open_cluster(stored(node("n1"), *manifests).cluster) as at:
        return autoscaler_events(at.state, at.state.objects.get(Pod, "default/web"))


def lacking(checkpoint):
    with open_cluster(checkpoint.cluster) as at:
        return never_created(at)


def test_karpenter_is_told_from_the_scheduler_by_its_source():
    found = said(
        pod("web"),
        event("FailedScheduling", by="default-scheduler"),
        event("FailedScheduling", ago=3, by="karpenter", count=7),
        event("FailedScheduling", ago=9, by="karpenter"),
        event("Nominated", ago=1, reportingComponent="eks-auto-mode/compute"),
        event("TriggeredScaleUp", ago=2, by="cluster-autoscaler", uid="an-earlier-pod"),
    )
    assert [(each.event.reason, each.event.times) for each in found] == [
        ("Nominated", 1),
        ("FailedScheduling", 7),
    ]
    markup = render_to_string("browse/pod_events.html", {"pod_events": found})
    assert "7 times" in markup
    assert "&lt;b&gt;compute" in markup


def test_a_placed_pod_needs_no_autoscaler():
    assert said(pod("web", on="n1"), event("NotTriggerScaleUp")) == []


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
    found = lacking(stored(node("n1"), *owners, *pods, refusal))
    assert [(each.kind, each.name, each.missing) for each in found] == expected


def test_a_deleted_workload_or_a_job_that_gave_up_is_left_out():
    gone, old = event("FailedCreate", "ReplicaSet"), event("FailedCreate", "Job", "old", ago=50)
    assert lacking(stored(node("n1"), workload("Job", "old"), gone, old)) == []


def test_the_demo_shows_both():
    checkpoint = import_snapshot(DemoWorld(NOW).past.snapshot, "demo", "", SchedulerConfig())
    with open_cluster(checkpoint.cluster) as at:
        assert sum(bool(autoscaler_events(at.state, p)) for p in at.state.waiting.values()) == 2
        markup = render_to_string("browse/never_created.html", {"never_created": never_created(at)})
    assert "<strong>settlement</strong>" in markup
    assert "Exceeded quota: compute" in markup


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
    found = lacking(import_snapshot(snapshot, "real", "", SchedulerConfig()))
    assert {(each.kind, each.name, each.missing) for each in found} == {
        (kind, kind.lower(), 1) for kind in kinds
    }
    assert all(each.cause.startswith("exceeded quota: none") for each in found)
