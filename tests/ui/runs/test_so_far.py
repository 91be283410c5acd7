"""A run's answer so far, on its page and in the API."""

import pytest

from kscheduler_ui.runs import lifecycle, worker
from tests.support.dashboard.pages import text
from tests.support.dashboard.runs import work
from tests.support.dashboard.sums import Sum, heartbeat, start

pytestmark = pytest.mark.usefixtures("sums")


def page(client, run):
    return text(client.get(f"/clusters/prod/runs/{run.pk}/"))


def in_the_api(client, run):
    return client.get(f"/api/v1/runs/{run.pk}").json()["soFar"]


@pytest.mark.parametrize("cancelled", [False, True])
def test_it_is_shown_until_the_verdict_takes_its_place(viewer, monkeypatch, cancelled):
    run, seen = start(), []

    def answers(self, ctx):
        ctx.progress(1, 4)
        ctx.so_far("At least <b>3</b>.")
        heartbeat(ctx)
        seen.extend([page(viewer, run), text(viewer.get("/clusters/prod/runs/"))])
        if cancelled:
            lifecycle.cancel(run)

    monkeypatch.setattr(Sum, "meanwhile", answers)
    work()
    assert "Running: 25% Answer so far, not final At least <b>3</b>." in seen[0]
    assert "So far, not final: At least <b>3</b>." in seen[1]
    assert ("when it stopped, not final At least" in page(viewer, run)) == cancelled
    assert in_the_api(viewer, run) == "At least <b>3</b>." * cancelled


def test_a_run_in_parts_has_one_answer(viewer, monkeypatch):
    run, seen = start(numbers=[3, 4, 5]), []

    def answers(self, ctx):
        ctx.progress(0, 1)
        ctx.so_far(f"One part has {ctx.request['number']}.")
        heartbeat(ctx)
        seen.append(in_the_api(viewer, run))

    monkeypatch.setattr(Sum, "meanwhile", answers)
    worker.perform(run.pk)
    for part in run.parts.order_by("pk"):
        worker.perform(part.pk)
    assert seen == ["One part has 3.", "At least 3.", "At least 7."]
    assert "Running: 100% Answer so far, not final At least 12." in page(viewer, run)
