from datetime import timedelta

import pytest
from django.db import connection

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.models import Checkpoint, Cluster, JournalChunk
from kscheduler_ui.common.http import MissingError
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.model.pod import Pod
from scheduler_core.state import Delete, Put
from tests.support.build import NOW, node, object_of, pod, snapshot_of


@pytest.fixture
def cluster():
    cluster = history.create_cluster("prod", Cluster.Source.DEMO)
    checkpoint(cluster, 0)
    return cluster


def checkpoint(cluster, revision, *pods):
    configuration = history.store_configuration(cluster, SchedulerConfig())
    packed = history.pack(snapshot_of(node("n1"), *map(pod, pods)))
    history.add_checkpoint(cluster, packed, configuration, revision)


def happen(cluster, *names):
    """Creates each pod, or with a leading minus deletes it."""
    changes = [
        Delete(Pod, f"default/{name[1:]}") if name[0] == "-" else Put(object_of(pod(name)))
        for name in names
    ]
    entries = [(NOW + timedelta(seconds=cluster.revision), change) for change in changes]
    history.add_changes(cluster, cluster.revision, entries)


def pods_at(cluster, revision=None):
    with open_cluster(cluster, revision) as at:
        return "".join(row.pod.name for row in at.pods.rows)


def test_every_revision_can_be_opened(cluster):
    happen(cluster, "b", "a")
    happen(cluster, "-b", "c")
    assert [pods_at(cluster, revision) for revision in (3, 0, 4, 1, 2)] == [
        *("a", "", "ac", "b", "ab")
    ]


def test_the_present_follows_the_journal_without_loading_again(cluster):
    happen(cluster, "b")
    with open_cluster(cluster) as first:
        assert len(first.pods.rows) == 1
    checkpoint(cluster, 1, "b")
    happen(cluster, "a", "-b", "c")
    with open_cluster(cluster) as second:
        assert second is first
        assert second.pods.statuses["pending"] == 2
    assert pods_at(cluster) == "ac"


def test_the_present_starts_afresh_after_a_gap(cluster):
    happen(cluster, "a")
    assert pods_at(cluster) == "a"
    checkpoint(cluster, 2, "x")
    happen(cluster, "y")
    assert pods_at(cluster) == "xy"


def test_lost_changes_are_never_skipped(cluster):
    assert pods_at(cluster) == ""
    happen(cluster, "a")
    happen(cluster, "b")
    checkpoint(cluster, 2, "a", "b")
    happen(cluster, "c")
    JournalChunk.objects.filter(until=1).delete()
    assert pods_at(cluster) == "abc"
    with pytest.raises(MissingError):
        pods_at(cluster, 1)


def test_the_cache_is_bounded(cluster, settings):
    settings.CACHED_OBJECTS = 1
    checkpoint(cluster, 5, "x")
    opened = []
    for revision in (0, 0, 5, 0):
        with open_cluster(cluster, revision) as at:
            opened.append(at)
    assert opened[0] is opened[1] is not opened[3]


def test_a_checkpoints_other_columns_are_read_without_its_data():
    with connection.cursor() as cursor:
        columns = connection.introspection.get_table_description(cursor, Checkpoint._meta.db_table)
    assert columns[-1].name == "data"
