"""What the short lane's worker does between two runs."""

import pytest

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.models import Checkpoint
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.standby import Standby
from tests.support.build import node, owned_by, pod
from tests.support.dashboard.pages import stored
from tests.support.dashboard.running import Running
from tests.support.dashboard.runs import work

WEB = pod("web", on="n1", meta=owned_by("ReplicaSet", "web"))


@pytest.fixture
def steps(cache, monkeypatch):
    """Each load of a checkpoint, and the key of each change that is applied."""
    cache.max_small_objects, taken = 0, []
    load, advance = cache.load, ClusterAt.advance

    def advancing(at, entries):
        taken.extend(change.key for _, change in entries)
        advance(at, entries)

    monkeypatch.setattr(cache, "load", lambda checkpoint: taken.append("load") or load(checkpoint))
    monkeypatch.setattr(ClusterAt, "advance", advancing)
    return taken


def click(slug):
    request = {"steps": [{"reschedule": {"pod": "default/web"}}]}
    return lifecycle.start(Scope.parse(slug), "scenario", request, "ada")


def answer(run):
    work()
    run.refresh_from_db()
    return run.verdict


def test_a_click_on_a_dump_loads_nothing(steps):
    stored(node("n1"), WEB)
    Standby().catch_up()
    assert steps == ["load"]
    assert "n1" in answer(click("prod"))
    assert steps == ["load"]


def test_a_click_on_a_changing_cluster_applies_only_the_latest_changes(steps):
    running, standby = Running(node("n1"), WEB), Standby()

    def add(name, cpu):
        running.put(node(name, cpu=cpu))
        running.recorder.flush()
        standby.catch_up()

    standby.catch_up()
    add("n2", "8")
    add("n3", "16")
    run = click("demo")
    add("n4", "32")
    add("n5", "64")
    assert steps == ["load", "n2"]
    assert "would now go to n3" in answer(run)
    assert steps == ["load", "n2", "n3"]


def test_a_cluster_that_does_not_fit_in_the_cache_is_left_alone(steps, settings):
    settings.CACHED_OBJECTS = 2
    stored(node("n1"), WEB)
    Standby().catch_up()
    assert steps == []


def test_a_damaged_checkpoint_is_tried_once(steps):
    stored(node("n1"), WEB)
    Checkpoint.objects.update(data=b"damaged")
    standby = Standby()
    for _ in range(3):
        standby.catch_up()
    assert steps == ["load"]
