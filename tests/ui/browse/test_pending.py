from django.template.loader import render_to_string

from kscheduler_ui.clusters.background import BackgroundJobs
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.snapshots.store import import_snapshot
from scheduler_core.analysis.autoscaler_events import autoscaler_events
from scheduler_core.analysis.never_created import never_created
from scheduler_core.demo.world import DemoWorld
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.model.pod import Pod
from tests.support.build import NOW, node, pod
from tests.support.builders.autoscalers import node_pool, pool_node
from tests.support.builders.events import event
from tests.support.builders.what_if import member
from tests.support.dashboard.pages import stored, text


def said(*manifests):
    with open_cluster(stored(node("n1"), *manifests).cluster) as at:
        return autoscaler_events(at.state, [at.state.objects.get(Pod, "default/web")])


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


def test_the_demo_shows_both():
    checkpoint = import_snapshot(DemoWorld(NOW).past.snapshot, "demo", "", SchedulerConfig())
    with open_cluster(checkpoint.cluster) as at:
        assert sum(bool(autoscaler_events(at.state, [p])) for p in at.state.waiting.values()) == 19
        markup = render_to_string("browse/never_created.html", {"never_created": never_created(at)})
    assert "<strong>settlement</strong>" in markup
    assert "Exceeded quota: compute" in markup


def autoscaled(replicas):
    """Its pool's limit has room for one of the replicas."""
    pods = [member(f"web-{number:02}", None, "3") for number in range(replicas)]
    filler = pod("filler", on="n1", requests={"cpu": "4"})
    return stored(pool_node("n1"), filler, node_pool("general", limits={"cpu": "8"}), *pods)


def test_the_overview_the_pod_and_the_api_say_whether_a_node_comes(signed_in):
    client, _ = signed_in("viewer"), autoscaled(3)
    overview = text(client.get("/clusters/prod/"))
    assert "For 1 of them: The pool general will launch a node, such as medium" in overview
    assert "For 2 of them: No pool will launch a node. general: it is at its limit" in overview
    page = text(client.get("/clusters/prod/pods/default/web-02/"))
    assert "Karpenter It is at its limit of 8 CPUs" in page
    (group,) = client.get("/api/v1/pending?cluster=prod").json()["pending"]
    assert [(each["outcome"], len(each["pods"])) for each in group["forecasts"]] == [
        ("launch", 1),
        ("refused", 2),
    ]


def test_pages_with_many_pending_pods_open_before_the_answer(signed_in, cache):
    cache.jobs = BackgroundJobs((jobs := []).append, wait_seconds=0)
    client, _ = signed_in("viewer"), autoscaled(60)
    addresses = "/clusters/prod/", "/clusters/prod/pods/default/web-59/"
    assert all("Working out what the autoscaler" in text(client.get(a)) for a in addresses)
    jobs.pop()()
    for page in (text(client.get(address)) for address in addresses):
        assert "No pool will launch a node" in page
        assert "Working out" not in page
