"""Samples of measured use on pages and in history."""

from datetime import timedelta

import pytest
from django.urls import reverse

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.models import Checkpoint
from kscheduler_ui.clusters.timeline import spans_of
from kscheduler_ui.replay.ranges import HistoryRange
from scheduler_core.analysis.diff.cluster import Difference, objects_of
from scheduler_core.analysis.replay.recording import Recording
from scheduler_core.analysis.replay.script import Script
from scheduler_core.model.metrics import NodeMetrics
from scheduler_core.model.pod import Pod
from tests.support.build import node, pod
from tests.support.builders.metrics import node_use, pod_use
from tests.support.dashboard.running import Running

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def running():
    return Running(node("n1"), node("n2"), pod("web", on="n1", requests={"cpu": "1"}))


def sample(running, cpu="3", age=0):
    now = running.now
    running.put(node_use("n1", cpu, age=age, now=now), pod_use("web", "250m", age=age, now=now))
    running.recorder.flush()


@pytest.mark.parametrize(("age", "shown"), [(0, True), (1000, False)])
def test_pages_show_only_fresh_samples(running, viewer, age, shown):
    sample(running, age=age)

    def page(route, *args):
        return viewer.get(reverse(route, args=[running.cluster.slug, *args])).text

    assert page("nodes").count("3 of 4 in use") == shown
    assert ("3 of 4 in use" in page("node", "n1")) == shown
    assert ("too long ago" in page("node", "n1")) != shown
    assert "in use" not in page("node", "n2").lower()
    assert ("0.25 CPU, 25% of its request" in page("pod", "default/web")) == shown


def test_samples_are_kept_but_are_no_changes(running):
    before = objects_of(running.state)
    sample(running)
    assert "Nothing" in Difference(before, objects_of(running.state)).summary
    running.put(pod("late"))
    sample(running, "1")
    cluster = running.cluster
    [span] = spans_of(cluster)
    assert (span.last - span.first, span.changes, cluster.samples) == (5, 1, 4)
    assert [history.count_changes(cluster, after, 5) for after in (1, 2, 3, 4)] == [1, 1, 1, 0]
    with open_cluster(cluster, 3) as at:
        assert at.state.objects.get(NodeMetrics, "n1").used("cpu") == 3000

    end = running.now + timedelta(seconds=1)
    start, journal = HistoryRange(cluster, span.start, end, 3, span.last).read()
    assert [change.kind for _, change in journal] == [Pod]
    script = Script(Recording(start.objects, journal, span.start, end))
    assert not script.state.objects.of(NodeMetrics)


def test_samples_hasten_checkpoints_less_than_changes(running):
    running.recorder.checkpoint_changes = 3
    for expected in [1] * 7 + [2]:
        sample(running)
        assert Checkpoint.objects.count() == expected


def test_a_page_skips_the_samples_that_piled_up_unseen(running, cache):
    running.recorder.checkpoint_changes = 3
    cache.min_reload_changes = 5
    with open_cluster(running.cluster) as at:
        first = at.checkpoint.revision
    for cpu in range(9):
        sample(running, str(cpu))
    with open_cluster(running.cluster) as at:
        assert at.checkpoint.revision > first
        assert at.state.objects.get(NodeMetrics, "n1").used("cpu") == 8000
