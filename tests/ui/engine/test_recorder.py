import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.models import ENGINE_TIMEOUT, Checkpoint, EngineState, JournalChunk
from kscheduler_ui.decisions.models import NodeList, StoredDecision
from kscheduler_ui.decisions.store import detailed
from kscheduler_ui.engine import recorder, retention
from kscheduler_ui.engine.leadership import Leadership, LeadershipLostError
from tests.support.build import node, pod, snapshot_of
from tests.support.dashboard.running import AtOnce, Running

# The recorder closes its connection, which on PostgreSQL would end a test's own transaction.
pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def running():
    return Running(node("n1"), node("n2"))


@contextmanager
def database_down():
    def refuse(*_):
        raise OperationalError("disk I/O error")

    with connection.execute_wrapper(refuse):
        yield


def churn(running, names):
    for name in names:
        running.put(pod(name))
        running.observe(name, "n1")
        running.put(pod(name, on="n1"))
        running.recorder.flush()


def pods_now(running):
    with open_cluster(running.cluster) as at:
        return "".join(row.pod.name for row in at.pods.rows)


def recorded():
    return [(row.number, row.name) for row in StoredDecision.objects.order_by("number")]


def test_decisions_are_numbered_and_share_their_node_list(running):
    churn(running, "ab")
    assert recorded() == [(1, "a"), (2, "b")]
    assert NodeList.objects.count() == 1
    assert pods_now(running) == "ab"


def test_a_repeated_failure_raises_a_counter(running):
    running.put(pod("big", requests={"cpu": "9"}))
    for flush in (False, True, True):
        running.observe("big")
        if flush:
            running.recorder.flush()
    running.put(node("n3"))
    running.observe("big")
    running.recorder.flush()
    assert list(StoredDecision.objects.values_list("attempts", "node_count")) == [(3, 2), (1, 3)]


def test_a_short_outage_loses_nothing(running):
    with database_down():
        churn(running, "ab")
    churn(running, "c")
    assert recorded() == [(1, "a"), (2, "b"), (3, "c")]
    assert pods_now(running) == "abc"
    assert Checkpoint.objects.count() == 1


def test_a_long_outage_leaves_a_gap_and_a_true_present(running):
    running.recorder.inbox.max_changes = 3
    churn(running, "a")
    with database_down():
        churn(running, "bcd")
    churn(running, "e")
    assert recorded() == [(1, "a"), (2, "e")]
    assert pods_now(running) == "abcde"
    assert len({checkpoint.epoch for checkpoint in Checkpoint.objects.all()}) == 2


def test_a_database_that_hangs_leaves_a_gap_and_a_bounded_inbox():
    running = Running(node("n1"), pod("x", on="n1"))
    running.recorder.inbox.max_changes = 4
    churn(running, "a")
    running.delete("x")
    for _ in range(50):
        running.put(pod("b", on="n1"), pod("c", on="n1"))
    inbox = running.recorder.inbox
    assert len(inbox._changes) + len(inbox._skipped.last) <= 7
    running.recorder.flush()
    running.recorder.flush()
    churn(running, "d")
    assert recorded() == [(1, "a"), (2, "d")]
    assert (pods_now(running), running.cluster.revision) == ("abcd", running.state.revision)
    assert len({checkpoint.epoch for checkpoint in Checkpoint.objects.all()}) == 2


def test_a_commit_whose_answer_was_lost_is_not_written_again(running, caplog):
    def hang_up():
        raise OperationalError("server closed the connection unexpectedly")

    def hang_up_after_the_commit(execute, sql, *rest):
        if sql.startswith('INSERT INTO "clusters_journalchunk"'):
            transaction.on_commit(hang_up)
        return execute(sql, *rest)

    with connection.execute_wrapper(hang_up_after_the_commit):
        churn(running, "a")
    assert "history cannot be written" in caplog.text
    churn(running, "b")
    assert recorded() == [(1, "a"), (2, "b")]
    assert list(JournalChunk.objects.order_by("until").values_list("after", "until")) == [
        (1, 3),
        (3, 5),
    ]


def test_a_second_engine_stands_by_and_then_shuts_the_first_out(running):
    second = Leadership(running.cluster.pk)
    assert not second.claim()
    EngineState.objects.update(seen=timezone.now() - ENGINE_TIMEOUT - timedelta(seconds=1))
    assert second.claim()
    with pytest.raises(LeadershipLostError):
        churn(running, "a")
    assert not JournalChunk.objects.exists()


def test_retention_by_size_keeps_what_each_kept_decision_needs(running, settings):
    settings.RETENTION_BYTES = 20_000
    churn(running, "a")
    Checkpoint.objects.update(name="mine")
    for number in range(60):
        churn(running, [f"p{number}"])
        running.delete(f"p{number}")
    running.recorder.flush()
    kept = StoredDecision.objects.order_by("number")
    assert 3 < kept.count() < 20
    assert kept.last().name == "p59"
    for row in kept:
        with detailed(row) as details:
            assert details.problem == ""
    assert Checkpoint.objects.filter(name="mine").exists()
    assert pods_now(running) == "a"


def test_retention_by_age(running):
    running.recorder.checkpoint_changes = 1
    churn(running, "abc")
    old = Checkpoint.objects.order_by("revision")[:2]
    Checkpoint.objects.filter(pk__in=old).update(time=timezone.now() - timedelta(days=40))
    retention.prune(running.cluster)
    assert recorded() == [(2, "b"), (3, "c")]
    JournalChunk.objects.filter(until__lte=5).update(last_time=timezone.now() - timedelta(days=40))
    retention.prune(running.cluster)
    assert recorded() == [(3, "c")]
    assert pods_now(running) == "abc"


def test_an_engine_that_died_on_this_machine_is_not_waited_for(running):
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    host, _, token = EngineState.objects.get().holder.split()
    EngineState.objects.update(holder=f"elsewhere {ended.pid} {token}")
    assert not Leadership(running.cluster.pk).claim()
    EngineState.objects.update(holder=f"{host} {ended.pid} {token}")
    assert Leadership(running.cluster.pk).claim()


def test_retention_keeps_quiet_time_that_is_young_enough(running):
    running.recorder.set_heard_at(timezone.now())
    running.recorder.flush()
    Checkpoint.objects.update(time=timezone.now() - timedelta(days=40))
    restarted = recorder.Recorder(running.following, running.leadership, AtOnce())
    restarted.begin(replace(snapshot_of(node("n1")), taken_at=timezone.now()), 2)
    restarted.flush()
    assert Checkpoint.objects.count() == 2
