"""What keeps pages quick however large the cluster and its history are."""

import gc

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from kscheduler_ui.clusters.background import BackgroundJobs
from kscheduler_ui.clusters.models import Checkpoint
from tests.support.build import node, owned_by, pod
from tests.support.builders.stalls import BY_ZONE, ZONES, replica_set, surging
from tests.support.dashboard.pages import row_names, stored, text
from tests.support.dashboard.running import Running
from tests.support.dashboard.runs import work

AT = "/clusters/demo"
OF_THE_STATE = [
    f"{AT}/{path}"
    for path in (
        *("", "pods/", "pods/?sort=cpu", "nodes/", "nodes/n0/", "pods/default/web-0/"),
        *("pods/default/big-0/", "decisions/", "decisions/?workload=web-0&disagreed=1"),
        *("decisions/1/?details", "schedulers/", "history/", "compare/?with=demo@1", "gangs/"),
        *("tenants/", "usage/", "scenario/", "capacity/", "pools/"),
    )
]
OTHERS = [
    *(f"{AT}/{path}/" for path in ("decisions/1", "live", "queue", "runs", "replay", "rebalance")),
    *("/clusters/", "/snapshots/", "/metrics"),
    *(f"/api/v1/{name}" for name in ("clusters", "snapshots", "runs", "decisions")),
    "/api/v1/decisions?cluster=demo&outcome=bound&namespace=default",
]


def grow(running, numbers):
    for n in numbers:
        running.put(node(f"n{n}"), pod(f"web-{n}", meta=owned_by("StatefulSet", f"web-{n}")))
        running.observe(f"web-{n}", f"n{n}")
        running.put(pod(f"web-{n}", on=f"n{n}"), pod(f"big-{n}", requests={"cpu": "64"}))
        running.observe(f"big-{n}")
        running.recorder.flush()


@pytest.fixture
def running():
    running = Running(node("first"))
    grow(running, [0])
    return running


@pytest.fixture
def admin(signed_in):
    return signed_in("admin")


class Background:
    """Stands in for the threads, whose work is done when the test says so."""

    def __init__(self):
        self.jobs, self.loads = [], 0

    def finish(self):
        while self.jobs:
            self.jobs.pop(0)()

    def page(self, client, address):
        """As a browser asks for it."""
        for _ in range(4):
            before = self.loads
            response = client.get(address)
            assert self.loads == before, f"{address} loaded a snapshot"
            if response.status_code != 202:
                return response
            self.finish()
        pytest.fail(f"{address} never opens")


@pytest.fixture
def later(cache):
    """Every cluster counts as large."""
    later, load = Background(), cache.load

    def counting(checkpoint):
        later.loads += 1
        return load(checkpoint)

    cache.load, cache.max_small_objects = counting, 0
    cache.jobs = BackgroundJobs(later.jobs.append, wait_seconds=0)
    yield later
    gc.unfreeze()


def test_the_number_of_queries_does_not_grow_with_the_data(admin, running):
    def queries(address):
        assert admin.get(address).status_code == 200, address
        with CaptureQueriesContext(connection) as made:
            admin.get(address)
        return len(made)

    def add_others(numbers):
        for n in numbers:
            stored(node("n1"), name=f"other-{n}")
            asked = {"cluster": "demo", "kind": "fixes", "request": {"pod": f"default/big-{n}"}}
            admin.post("/api/v1/runs", asked, content_type="application/json")
        work()

    grow(running, [1])
    add_others([0])
    few = {address: queries(address) for address in OF_THE_STATE + OTHERS}
    grow(running, range(2, 6))
    add_others([1, 2])
    assert {address: queries(address) for address in few} == few


def test_no_page_loads_a_snapshot_and_one_load_serves_them_all(admin, running, later):
    for address in OTHERS:
        assert admin.get(address).status_code == 200, address
    for address in OF_THE_STATE:
        assert admin.get(address).status_code == 202, address
    assert later.loads == 0
    later.finish()
    grow(running, [1])
    for address in [*OF_THE_STATE, f"{AT}@3/pods/"]:
        assert later.page(admin, address).status_code == 200, address
    assert later.loads == 1


def test_the_loading_page_says_what_it_waits_for_and_asks_again(viewer, running, later):
    response = viewer.get(f"{AT}/pods/")
    assert f"Opening {running.cluster.name}…" in text(response, 202)
    assert response["Refresh"] == response["Retry-After"] == "1"
    assert "Opening this moment of" in text(viewer.get(f"{AT}@2/pods/"), 202)


def test_a_snapshot_that_cannot_be_loaded_is_told_of(viewer, running, later):
    Checkpoint.objects.update(data=b"{")
    assert later.page(viewer, f"{AT}/").status_code == 409


def test_a_view_that_is_far_behind_says_so_until_it_has_caught_up(viewer, running, later, cache):
    cache.max_request_changes = 2
    later.page(viewer, f"{AT}/pods/")
    grow(running, [1])
    behind = viewer.get(f"{AT}/pods/")
    assert "Catching up" in text(behind)
    assert len(row_names(behind)) == 2
    cache.refresh()
    current = viewer.get(f"{AT}/pods/")
    assert "Catching up" not in text(current)
    assert len(row_names(current)) == 4


def test_a_moment_reached_from_a_fork_is_that_moment(viewer, running, later, cache):
    cache.changes_per_fork = 3
    cache.max_request_changes = 4
    later.page(viewer, f"{AT}/pods/")
    expected = {}
    for n in range(1, 5):
        grow(running, [n])
        cache.refresh()
        expected[running.cluster.revision] = 2 * n + 2
    assert {r: len(row_names(viewer.get(f"{AT}@{r}/pods/"))) for r in expected} == expected
    assert not later.jobs


def test_a_stall_is_found_in_the_background_and_goes_when_the_rollout_ends(viewer, later):
    running = Running(*ZONES, *surging(**BY_ZONE))
    pages = f"{AT}/", f"{AT}/pods/default/web-new/"
    for address in pages:
        assert "Checking for stalled rollouts" in text(later.page(viewer, address))
        later.finish()
        shown = text(viewer.get(address))
        assert ("pods fill every zone" in shown, "Checking for" in shown) == (True, False)
    running.put(replica_set("v1", 0, "1", **BY_ZONE))
    running.recorder.flush()
    assert not any("stalled" in text(viewer.get(address)) for address in pages)
