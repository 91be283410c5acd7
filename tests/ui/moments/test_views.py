from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.models import Checkpoint, Cluster, JournalChunk
from kscheduler_ui.clusters.timeline import spans_of
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.snapshot import loads
from scheduler_core.state import Put
from tests.support.build import NOW, node, object_of, pod, snapshot_of
from tests.support.dashboard.pages import stored, text

MARKUP = "<img src=x>"


def at(minute):
    return NOW + timedelta(minutes=minute)


def checkpoint(cluster, revision, time, *manifests):
    configuration = history.store_configuration(cluster, SchedulerConfig())
    snapshot = replace(snapshot_of(node("n1"), *manifests), taken_at=time)
    history.add_checkpoint(cluster, history.pack(snapshot), configuration, revision)


def happen(cluster, *timed):
    history.add_changes(cluster, cluster.revision, [(t, Put(object_of(m))) for t, m in timed])


@pytest.fixture
def cluster():
    """Watched from 12:00 to 12:30, and from 13:00 to 13:10."""
    cluster = history.create_cluster("prod", Cluster.Source.LIVE)
    checkpoint(cluster, 0, at(0))
    happen(cluster, (at(10), pod("a")), (at(20), pod("b")))
    checkpoint(cluster, 2, at(25), pod("a"), pod("b"))
    happen(cluster, (at(30), node("n1", unschedulable=True)))
    checkpoint(cluster, 4, at(60), pod("a"))
    happen(cluster, (at(70), pod("c")))
    return cluster


def extents(cluster):
    return [(span.first, span.last, span.start, span.end) for span in spans_of(cluster)]


def test_a_new_epoch_is_a_gap(viewer, cluster):
    assert extents(cluster) == [(0, 3, at(0), at(30)), (4, 5, at(60), at(70))]
    page = text(viewer.get("/clusters/prod/history/"))
    assert "13:10:00 UTC 10m 1 Gap" in page
    assert "30m unknown Stored 2025-06-01 12:00:00 UTC" in page


def test_a_snapshot_that_outlived_its_journal_stands_alone(cluster):
    JournalChunk.objects.filter(until__lte=2).delete()
    assert extents(cluster)[:2] == [(0, 0, at(0), at(0)), (2, 3, at(25), at(30))]


@pytest.mark.parametrize(
    ("time", "revision"),
    [
        ("2025-06-01T12:00", 0),
        ("2025-06-01T12:09:59", 0),
        ("2025-06-01 12:10:00 UTC", 1),
        ("2025-06-01T14:22+02:00", 2),
        ("2025-06-01T12:30", 3),
        ("2025-06-01T13:05", 4),
        ("2025-06-01T13:10", 5),
    ],
)
def test_a_time_opens_its_revision(viewer, cluster, time, revision):
    response = viewer.get("/clusters/prod/history/", {"at": time}, follow=True)
    assert response.redirect_chain == [(f"/clusters/prod@{revision}/", 302)]
    assert response.status_code == 200


@pytest.mark.parametrize(
    ("time", "words"),
    [
        ("2025-06-01T12:45", "in a gap. Nearest: 2025-06-01 12:30:00 UTC and 2025-06-01 13:00:00"),
        ("2025-05-01T00:00", "begins later"),
        ("1h", "ends earlier"),
        ("2025-13-01T00:00", "is not a time"),
        ("0001-01-01T00:00+05:00", "is not a time"),
        (MARKUP, f"“{MARKUP}” is not a time"),
    ],
)
@pytest.mark.parametrize("page", ["history", "compare"])
def test_a_time_that_is_not_stored(viewer, cluster, page, time, words):
    assert words in text(viewer.get(f"/clusters/prod/{page}/", {"at": time}))


def test_only_stored_times_are_offered(viewer):
    cluster, now = history.create_cluster("prod", Cluster.Source.LIVE), timezone.now()
    checkpoint(cluster, 0, now - timedelta(hours=2))
    happen(cluster, (now - timedelta(minutes=30), pod("a")), (now, pod("b")))
    page = text(viewer.get("/clusters/prod/history/"))
    assert "An hour ago" in page
    assert "Yesterday" not in page
    assert viewer.get("/clusters/prod/history/?at=5m").url == "/clusters/prod@1/"
    response = viewer.get("/clusters/prod/compare/?at=1h&pod=default/b")
    assert response.url == "/clusters/prod/compare/?with=prod@0&pod=default/b"


def test_saving_a_moment_leaves_the_history_whole(operator, cluster):
    before = extents(cluster)
    response = operator.post("/clusters/prod@1/history/save/", {"name": "before"}, follow=True)
    assert "Saved the snapshot before." in text(response)
    saved = Checkpoint.objects.get(name="before")
    assert (saved.revision, saved.time) == (1, at(10))
    assert {obj.name for obj in loads(bytes(saved.data)).objects} == {"n1", "a"}
    assert extents(cluster) == before
    cluster.refresh_from_db()
    with open_cluster(cluster, 3) as later:
        assert (cluster.revision, len(later.pods.rows)) == (5, 2)


def test_a_checkpoint_is_named_once(operator, cluster):
    for name in ("first", "second"):
        response = operator.post("/clusters/prod@2/history/save/", {"name": name}, follow=True)
    assert "already saved, as first" in text(response)
    assert Checkpoint.objects.count() == 3


def test_who_may_save_and_how(viewer, operator, cluster):
    address = "/clusters/prod/history/save/"
    assert viewer.post(address, {"name": "x"}).status_code == 403
    assert address[-14:].encode() not in viewer.get("/clusters/prod/history/").content
    assert operator.get(address).status_code == 405
    for name in (" ", "x" * 201, "a\0b"):
        assert "needs a name" in text(operator.post(address, {"name": name}, follow=True))
    assert operator.post("/clusters/prod@99/history/save/", {"name": "x"}).status_code == 404
    assert not Checkpoint.objects.exclude(name="").exists()


def test_the_moments_of_dumps_are_their_snapshots(viewer):
    stored(node("n1"))
    stored(node("n1"), node("n2"))
    response = viewer.get("/clusters/prod/history/")
    assert "its moments are its snapshots" in text(response)
    assert b"/clusters/prod/compare/?with=prod@1" in response.content
    assert "1 node was added." in text(viewer.get("/clusters/prod/compare/?with=prod@1"))


@pytest.mark.parametrize("address", ["prod@3/compare/?with=prod@0", "prod@0/compare/?with=prod@3"])
def test_the_earlier_moment_is_then(viewer, cluster, address):
    page = text(viewer.get(f"/clusters/{address}&pod=b"))
    assert "default/b fitted on 1 node then, and on none now: n1 was cordoned." in page
    assert "Then 2025-06-01 12:00:00 UTC" in page
    assert "The pod did not exist." in page


def test_two_clusters_with_markup_in_them(viewer):
    tainted = node("n1", taints=[{"key": "k", "value": MARKUP, "effect": "NoSchedule"}])
    tainted["metadata"]["resourceVersion"] = "1"
    stored(node("n1"), name="staging")
    stored(tainted, pod("web"))
    response = viewer.get("/clusters/prod/compare/?with=staging&pod=default/web")
    assert f"taint k={MARKUP}:NoSchedule was added" in text(response)
    assert MARKUP.encode() not in response.content


def test_what_cannot_be_compared(viewer, cluster):
    address = "/clusters/prod/compare/"
    assert "There is no pod default/nobody" in text(viewer.get(f"{address}?with=prod@0&pod=nobody"))
    for other in ("prod@99", "prod@x", "elsewhere", "prod@" + "9" * 30):
        assert viewer.get(address, {"with": other}).status_code == 404
    assert viewer.post(address).status_code == 405


def test_the_page_stays_small_when_everything_differs(viewer):
    names = [f"n{number}" for number in range(300)]
    stored(*map(node, names))
    stored(*(node(name, labels={"id": name}, unschedulable=True) for name in names), pod("web"))
    response = viewer.get("/clusters/prod/compare/?with=prod@1&pod=web&nodes=2")
    assert "300 nodes fitted then, but not now" in text(response)
    assert "Page 2 of 12" in text(response)
    assert len(response.content) < 30_000
