from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from kscheduler_ui.clusters import usage
from kscheduler_ui.clusters.models import Checkpoint, UsageRollup
from kscheduler_ui.engine import retention
from kscheduler_ui.engine.recorder import Recorder
from kscheduler_ui.engine.usage_recorder import UsageRecorder
from kscheduler_ui.runs.models import Run
from scheduler_core.analysis.usage.rollup import DAY_SECONDS, decode_rollup
from tests.support.build import node, snapshot_of
from tests.support.builders.usage import (
    OVERSIZED,
    ago,
    member,
    moment,
    node_sample,
    pod_sample,
    profiles_of,
)
from tests.support.dashboard.pages import row_names, stored, text
from tests.support.dashboard.running import AtOnce, Running
from tests.support.dashboard.runs import finished
from tests.ui.capacity.test_views import csv_of, rehearse

PAGE = "/clusters/prod/usage/"
ASK = f"{PAGE}ask/"
SIZING = {
    "question": "right-size",
    "percentile": 95,
    "cpu_headroom": 15,
    "memory_headroom": 25,
    "min_hours": 24,
}
BATCH = {"question": "colocation", "cpu": "500m", "memory": "50Mi", "margin": 10}


def test_without_metrics_it_says_how_to_get_them(operator):
    stored(*OVERSIZED)
    page = text(operator.get(PAGE))
    assert "prod has no measured use of pods." in page
    assert "pods.metrics.k8s.io" in page
    assert "Right-size the requests" not in page


def test_one_dump_is_shown_but_not_judged(operator):
    markup = "<img src=x>"
    stored(*moment([*OVERSIZED, member(f"{markup}-0", "n3", meta={"resourceVersion": "1"})]))
    for page in (operator.get(PAGE), finished(operator, operator.post(ASK, SIZING))):
        assert "one instant, which is too little to size by" in text(page)
        assert markup in text(page)
        assert markup.encode() not in page.content
    assert "requests 3 p50 0.5 · p95 0.5 · max 0.5" in text(operator.get(PAGE))


def test_a_day_of_dumps_leads_to_patches_and_a_rehearsal(operator):
    for hour in reversed(range(24)):
        stored(*moment(OVERSIZED, hour))
    page = text(operator.get(PAGE))
    assert "1 requests too much. When busy, they use 1.5 of the 9 CPUs" in page
    assert "72 samples from 24 hours" in page
    assert row_names(operator.get(PAGE, {"q": "WEB", "finding": "over"})) == ["default/web"]
    assert row_names(operator.get(PAGE, {"finding": "under"})) == []
    assert "from 5 hours, which is too little" in text(operator.get("/clusters/prod@5/usage/"))

    result = finished(operator, operator.post(ASK, SIZING))
    assert "would free 2 more nodes" in text(result)
    assert "kubectl patch statefulset/web" in text(result)
    assert "Today already" in text(operator.get(result.request["PATH_INFO"], {"show": "nodes"}))
    assert csv_of(operator, result)[1].startswith(
        "default/StatefulSet/web,3,main,cpu,3000,500,580,72,24,"
    )
    rehearse(operator, result)
    assert Run.objects.get(kind="scenario").ok

    Checkpoint.objects.get(revision=1).delete()
    assert "from 23 hours" in text(operator.get(PAGE))


def test_colocation(operator):
    stored(*OVERSIZED, node_sample("n0", "600m", "100Mi"))
    result = finished(operator, operator.post(ASK, BATCH))
    assert "2 batch pods of 500m CPU and 50Mi memory would fit" in text(result)
    closed = operator.get(result.request["PATH_INFO"], {"show": "closed"})
    assert row_names(closed) == ["n1", "n2", "n3"]
    assert csv_of(operator, result)[1].startswith("n0,,,2,4000,3000,600,600,2000,1000,")


def test_what_is_refused(operator, viewer):
    stored(*moment(OVERSIZED))
    assert "Right-size the requests" not in text(viewer.get(PAGE))
    assert viewer.post(ASK, SIZING).status_code == 403
    assert operator.get(ASK).status_code == 405
    assert operator.post(ASK, {"question": "nonsense"}).status_code == 404
    assert operator.post(ASK, SIZING | {"min_hours": 1}).status_code == 400
    assert "is not a quantity" in text(operator.post(ASK, BATCH | {"cpu": "lots"}), 400)
    assert "at least 1Mi" in text(operator.post(ASK, BATCH | {"memory": "1"}), 400)
    assert not Run.objects.exists()


def samples_stored():
    return sum(decode_rollup(bytes(r.data)).samples().sum() for r in UsageRollup.objects.all())


@pytest.mark.django_db(transaction=True)
def test_the_recorder_counts_each_sample_once(monkeypatch):
    monkeypatch.setattr(UsageRecorder, "write_seconds", 0)
    first, second = (pod_sample("web-0", at=ago(timezone.now(), minutes=m)) for m in (5, 0))
    cluster = node("n0"), member("web-0", "n0")
    running = Running(*cluster, first)
    assert samples_stored() == 1
    running.put(second, second, pod_sample("gone-0", at=ago(running.now)))
    running.delete("web-0")
    running.recorder.flush()
    assert samples_stored() == 2

    restarted = Recorder(running.following, running.leadership, AtOnce())
    restarted.begin(replace(snapshot_of(*cluster, second), taken_at=running.now), 9)
    assert restarted.flush()
    assert samples_stored() == 2


@pytest.mark.django_db(transaction=True)
def test_rollups_follow_retention(settings):
    cluster = Running(node("n0")).cluster
    cluster.source = "live"
    cluster.save()
    today, rollup = int(timezone.now().timestamp()) // DAY_SECONDS, profiles_of(OVERSIZED).rollup
    usage.add_days(cluster, {today - back: rollup for back in range(6)})
    days = UsageRollup.objects.order_by("-day").values_list("day", flat=True)

    settings.RETENTION_AGE = timedelta(days=3)
    retention.prune(cluster)
    assert list(days.all()) == [today - back for back in range(4)]
    settings.RETENTION_BYTES = 8 * 2 * UsageRollup.objects.first().size_bytes
    retention.prune(cluster)
    assert list(days.all()) == [today, today - 1]
    retention.purge(cluster)
    assert not days.exists()
