"""Which lane a run takes, and when it changes lanes. tests/ui/process has real workers."""

import pytest

from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.process.workers import ServeWorkers
from kscheduler_ui.runs import lifecycle, worker
from kscheduler_ui.runs.lanes import Lane
from kscheduler_ui.runs.models import Run
from tests.support.dashboard.sums import Sum, heartbeat, start, time_passes

pytestmark = pytest.mark.usefixtures("sums")
RESCHEDULE = {"reschedule": {"node": "n1"}}


@pytest.fixture
def sent(monkeypatch):
    messages = []
    for module in lifecycle, worker:
        monkeypatch.setattr(module, "dispatch", lambda pk, lane=Lane.LONG: messages.append(lane))
    return messages


@pytest.mark.parametrize(
    ("kind", "asked", "lane"),
    [
        ("fixes", {"pod": "shop/web"}, Lane.SHORT),
        ("scenario", {"steps": [RESCHEDULE]}, Lane.SHORT),
        ("scenario", {"steps": [RESCHEDULE, {"drain": "n1"}]}, Lane.LONG),
        ("scenario", {}, Lane.LONG),
        ("resilience", {}, Lane.LONG),
    ],
)
def test_only_one_click_runs_take_the_short_lane(sent, kind, asked, lane):
    lifecycle.start(Scope.parse("prod"), kind, asked, "ada")
    assert sent == [lane]


@pytest.mark.parametrize(
    ("allowed_seconds", "another_waits", "state"),
    [(0, True, "queued"), (0, False, "done"), (600, True, "done")],
)
def test_a_short_run_that_turns_out_long_makes_way_for_another(
    monkeypatch, sent, allowed_seconds, another_waits, state
):
    def goes_on(self, ctx):
        ctx.progress(1, 3)
        heartbeat(ctx)
        ctx.progress(2, 3)

    monkeypatch.setattr(Sum, "meanwhile", goes_on)
    monkeypatch.setattr(worker, "SHORT_SECONDS", allowed_seconds)
    run = start(number=1, short=True)
    start(number=2, short=another_waits)
    time_passes(0.1)
    for _ in range(2):  # The second message must not bring it back to this lane.
        worker.perform_short(run.pk)
    run.refresh_from_db()
    assert (run.state, sent[2:]) == (state, [Lane.LONG] * (state == "queued"))
    worker.perform(run.pk)
    run.refresh_from_db()
    assert (run.state, run.tries) == ("done", 1)


@pytest.mark.parametrize("state", ["queued", "running"])
def test_a_short_run_whose_worker_is_gone_goes_to_both_lanes(sent, state):
    run = start(number=1, short=True)
    Run.objects.update(state=state)
    time_passes(1)
    lifecycle.rescue()
    assert sent[1:] == [Lane.SHORT, Lane.LONG]
    worker.perform(run.pk)
    assert Run.objects.get().state == "done"


def test_serve_starts_a_second_long_worker_when_it_is_needed_and_keeps_it():
    workers, counts = ServeWorkers(), []
    for short in (False, True, False):
        start(number=1, short=short)
        counts.append(len(workers.wanted()))
    Run.objects.all().delete()
    assert [*counts, len(workers.wanted())] == [2, 2, 3, 3]
