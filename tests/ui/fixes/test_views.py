"""The fixes on a Pending pod's page, and their run."""

import pytest

from kscheduler_ui.fixes.run_types import FixesRun
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.models import Run
from scheduler_core import InputError
from tests.support.build import node, pod
from tests.support.builders.fixes import TAINT, web
from tests.support.dashboard.pages import stored, text
from tests.support.dashboard.runs import finished, work
from tests.support.manifests import SERVED

PANEL, FIND = (f"/clusters/prod/{route}/default/web/" for route in ("fixes", "find-fixes"))
HTMX = {"HX-Request": "true"}
FIX = "Tolerate dedicated=batch:NoSchedule"


@pytest.fixture
def first():
    return stored(node("a", taints=[TAINT]), web(requests={"memory": "400m"}), pod("x", on="a"))


def panel(client, address=PANEL):
    return client.get(address, headers=HTMX)


def test_only_a_pending_pods_page_loads_the_panel(first, viewer):
    assert f'hx-get="{PANEL}"' in viewer.get("/clusters/prod/pods/default/web/").text
    assert "/fixes/" not in viewer.get("/clusters/prod/pods/default/x/").text


def test_one_click_shows_progress_and_then_the_fixes(first, operator):
    assert "Find fixes" in text(panel(operator))
    started = operator.post(FIND, headers=HTMX)
    assert "Waiting for a worker" in text(started)
    assert 'hx-trigger="every' in started.text
    work()
    done = panel(operator)
    for words in (FIX, "Goes to a", "kubectl patch deployment/web", "Did you mean 400Mi?"):
        assert words in text(done)
    assert 'hx-trigger="every' not in done.text
    assert "<html" not in done.text


def test_a_viewer_sees_the_last_result_but_cannot_search(first, operator, viewer):
    assert "needs the operator role" in text(panel(viewer))
    assert viewer.post(FIND).status_code == 403
    assert operator.get(FIND).status_code == 405
    assert not Run.objects.exists()
    finished(operator, operator.post(FIND))
    assert FIX in text(panel(viewer))
    assert "s ago" in text(panel(viewer))
    assert "<form" not in panel(viewer).text


def test_without_scripts_the_run_has_a_page_and_exports(first, operator):
    started = operator.post(FIND)
    assert "One fix works: tolerate dedicated" in text(finished(operator, started))
    assert FIX in operator.get(started["Location"] + "export.csv").text
    assert '"sideEffects"' in operator.get(started["Location"] + "export.json").text
    assert FIX in text(operator.get(PANEL))


def test_a_cancelled_search_leaves_the_earlier_result(first, operator):
    finished(operator, operator.post(FIND))
    operator.post(FIND)
    lifecycle.cancel(Run.objects.latest("pk"))
    shown = text(panel(operator))
    assert "The last search was cancelled." in shown
    assert FIX in shown


def test_the_past_shows_no_later_result(first, operator):
    stored(node("a", taints=[TAINT]), web())
    finished(operator, operator.post(FIND))
    assert FIX not in text(panel(operator, PANEL.replace("prod", f"prod@{first.revision}")))


def test_a_pod_that_has_gone_fails_the_search(operator):
    stored(node("a"))
    operator.post(FIND, headers=HTMX)
    work()
    assert "The last search failed. There is no pod default/web" in text(panel(operator))


def test_a_refused_start_is_shown_in_place(first, operator):
    response = operator.post("/clusters/prod/find-fixes/web/", headers=HTMX)
    assert "must be namespace/name" in text(response)


@pytest.mark.parametrize("asked", [{}, {"pod": 5}, {"pod": "a/"}, {"pod": "a/b", "node": "c"}])
def test_a_bad_request_is_refused(asked):
    with pytest.raises(InputError):
        FixesRun().title(asked)


def test_markup_stays_text(operator):
    markup = '"><img src=x>'
    tainted = node("a", taints=[TAINT | {"value": markup}])
    tainted["metadata"] |= SERVED
    stored(tainted, web())
    for response in finished(operator, operator.post(FIND)), panel(operator):
        assert markup in text(response)
        assert "<img src=x" not in response.text
