import pytest
from django.utils import timezone

from kscheduler_ui.clusters.following import follow_demo
from kscheduler_ui.clusters.models import JournalChunk
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.decisions.store import detailed, explanation_of
from kscheduler_ui.engine.process import store_past
from scheduler_core.demo.world import DemoWorld
from tests.support.dashboard.pages import text


@pytest.fixture(scope="module")
def past():
    return DemoWorld(timezone.now()).past


@pytest.fixture(autouse=True)
def _demo(db, past):
    store_past(follow_demo(), past)


def address(stored):
    return f"/clusters/demo/decisions/{stored.number}/"


def test_a_page_draws_the_stored_columns_and_then_loads_details(viewer):
    stored = StoredDecision.objects.filter(name__startswith="redis-", node="").last()
    plain = viewer.get(address(stored))
    assert "Recorded" in text(plain)
    assert f'hx-get="{address(stored)}?details"'.encode() in plain.content
    assert "shop/redis-0" not in text(plain)
    assert "shop/redis-0" in text(viewer.get(f"{address(stored)}?details"))
    assert stored.message in text(viewer.get(f"/clusters/demo/pods/{stored.pod}/"))


def test_details_never_change_what_was_stored():
    for stored in StoredDecision.objects.all()[::7]:
        plain = explanation_of(stored)
        with detailed(stored) as details:
            full = details.explanation
            assert (details.problem, details.pod.key) == ("", stored.pod)
            assert (full.decision.message, full.funnel) == (plain.decision.message, plain.funnel)
            assert full.decision.totals.tolist() == plain.decision.totals.tolist()
            assert all(column.detail for column in full.decision.scores)


def test_without_its_moment_a_decision_still_opens(viewer):
    JournalChunk.objects.all().delete()
    page = text(viewer.get(f"{address(StoredDecision.objects.exclude(node='').first())}?details"))
    assert "Only the stored trace is shown" in page
    assert "This pod is on" in page


def test_a_deleted_pod_keeps_its_attempts(viewer):
    listed = {
        row.key for row in viewer.get("/clusters/demo/pods/").context["page"].paginator.object_list
    }
    gone = next(stored for stored in StoredDecision.objects.all() if stored.pod not in listed)
    page = text(viewer.get(f"/clusters/demo/pods/{gone.pod}/"))
    assert "Deleted" in page
    assert "Attempts" in page


def test_a_retry_that_fails_the_same_way_adds_no_row():
    repeated = StoredDecision.objects.filter(attempts__gt=1).first()
    assert repeated.last_time > repeated.time
    assert not repeated.node
