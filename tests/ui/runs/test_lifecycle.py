"""A run's life, whatever its kind."""

import pytest

from kscheduler_ui.runs import lifecycle, worker
from kscheduler_ui.runs.models import Run, RunResult
from scheduler_core import InputError
from scheduler_core.analysis.spreadsheet import to_csv
from tests.support.build import node
from tests.support.dashboard.pages import stored, text
from tests.support.dashboard.runs import work
from tests.support.dashboard.sums import Sum, start, time_passes

pytestmark = pytest.mark.usefixtures("sums")


def page(client, run):
    return text(client.get(f"/clusters/prod/runs/{run.pk}/"))


def die(ctx):
    raise SystemExit


def test_a_message_that_comes_twice_is_worked_on_once(viewer):
    run = start()
    assert "Waiting for a worker" in page(viewer, run)
    worker.perform(run.pk)
    worker.perform(run.pk)
    assert "Added." in page(viewer, run)
    assert Run.objects.get().tries == 1


def test_parts_are_merged_in_order():
    run = start(numbers=[3, 1, 2])
    worker.perform(run.pk)
    for part in run.parts.order_by("-pk"):
        worker.perform(part.pk)
    work()
    assert lifecycle.result_of(Run.objects.get()) == [3, 1, 2]


def test_a_run_whose_worker_dies_is_retried_and_then_fails(viewer, monkeypatch):
    monkeypatch.setattr(Sum, "meanwhile", staticmethod(die))
    run = start()
    for expected in ("as the first one died", "The run failed. Its worker died, 2 times"):
        with pytest.raises(SystemExit):
            work()
        assert "Loading the cluster" in page(viewer, run)
        time_passes(1)
        assert expected in page(viewer, run)


def test_a_worker_that_was_given_up_on_writes_nothing(monkeypatch):
    run = start()
    with monkeypatch.context() as patch:
        patch.setattr(Sum, "meanwhile", lambda self, ctx: (time_passes(1), lifecycle.rescue()))
        worker.perform(run.pk)
    assert not RunResult.objects.exists()
    work()
    assert (Run.objects.get().state, Run.objects.get().tries) == ("done", 2)


def test_with_no_worker_a_run_fails_in_the_end(viewer):
    run = start()
    time_passes(1)
    assert "Waiting for a worker" in page(viewer, run)
    time_passes(4)
    assert "No worker took it up" in page(viewer, run)


def test_a_run_waits_for_as_long_as_the_workers_are_busy(viewer):
    run = start()
    time_passes(10)
    Run.objects.filter(pk=start().pk).update(state="running", tries=1)
    assert "Waiting for a worker" in page(viewer, run)


@pytest.mark.parametrize(
    ("error", "said"),
    [(InputError("there is no node n9"), "There is no node n9"), (KeyError("x"), "of its own")],
)
def test_a_part_that_fails_ends_the_whole(viewer, monkeypatch, error, said):
    def fail(self, ctx):
        raise error

    monkeypatch.setattr(Sum, "meanwhile", fail)
    run = start(numbers=[1, 2])
    work()
    assert said in page(viewer, run)
    assert {run.state for run in Run.objects.all()} == {"failed"}


def test_cancelling(operator, viewer, monkeypatch):
    run = start()
    address = f"/clusters/prod/runs/{run.pk}/cancel/"
    assert (viewer.post(address).status_code, operator.get(address).status_code) == (403, 405)
    monkeypatch.setattr(Sum, "meanwhile", lambda self, ctx: operator.post(address))
    work()
    assert "The run was cancelled" in page(viewer, run)
    assert not RunResult.objects.exists()


def test_running_again_takes_the_newest_snapshot_and_deleting_asks(operator, viewer):
    run = start()
    stored(node("n2"))
    home = f"/clusters/prod/runs/{run.pk}/"
    assert {viewer.post(home + path).status_code for path in ("again/", "delete/")} == {403}
    operator.post(f"{home}again/")
    assert "Delete run" in text(operator.get(f"{home}delete/"))
    operator.post(f"{home}delete/")
    assert [run.revision for run in Run.objects.all()] == [2]


def test_a_result_of_a_later_version_is_refused(viewer):
    run = start()
    work()
    RunResult.objects.update(version=2)
    assert "upgrade kscheduler" in text(viewer.get(f"/clusters/prod/runs/{run.pk}/"), 409)


def test_a_csv_holds_no_formula():
    assert to_csv([["=1+1", " @a", "a,b", -3]]) == "'=1+1,' @a,\"a,b\",-3\r\n"
