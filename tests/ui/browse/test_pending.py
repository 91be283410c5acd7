from django.template.loader import render_to_string

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.snapshots.store import import_snapshot
from scheduler_core.analysis.never_created import never_created
from scheduler_core.analysis.pending import autoscaler_events
from scheduler_core.demo.world import DemoWorld
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.model.pod import Pod
from tests.support.build import NOW, node, pod
from tests.support.builders.events import event
from tests.support.dashboard.pages import stored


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
        assert sum(bool(autoscaler_events(at.state, [p])) for p in at.state.waiting.values()) == 2
        markup = render_to_string("browse/never_created.html", {"never_created": never_created(at)})
    assert "<strong>settlement</strong>" in markup
    assert "Exceeded quota: compute" in markup
