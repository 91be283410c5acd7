"""Stalled rollouts on the overview and the pod's page, and their fixes."""

import pytest

from kscheduler_ui.fixes.run_types import FixesRun
from scheduler_core import InputError
from tests.support.builders.stalls import BY_ZONE, ZONES, quota, surging
from tests.support.dashboard.pages import stored, text
from tests.support.dashboard.runs import finished

WORKLOAD = "/clusters/prod/{}/default/Deployment/web/"


def test_the_overview_and_the_pods_page_name_what_holds_it(operator):
    stored(*ZONES, *surging(**BY_ZONE))
    assert "1 rollout is stalled" in text(operator.get("/clusters/prod/"))
    for page in ("", "pods/default/web-new/"):
        assert "pods fill every zone" in text(operator.get(f"/clusters/prod/{page}"))
    assert "stalled" not in text(operator.get("/clusters/prod/pods/default/web-0/"))
    result = text(finished(operator, operator.post("/clusters/prod/find-fixes/default/web-new/")))
    assert "Set maxUnavailable: 1 Ends the stall" in result


def test_a_workload_without_a_pending_pod_gets_its_fixes(operator, viewer):
    stored(*ZONES, *surging(pending=False), quota(pods="3"))
    overview = operator.get("/clusters/prod/")
    assert "No pod is waiting" not in text(overview)
    assert f'href="{WORKLOAD.format("fixes")}"' in overview.text
    assert viewer.post(WORKLOAD.format("find-fixes")).status_code == 403
    finished(operator, operator.post(WORKLOAD.format("find-fixes")))
    assert "kubectl patch resourcequota/team" in text(viewer.get(WORKLOAD.format("fixes")))


@pytest.mark.parametrize("asked", [{"workload": "a/b"}, {"workload": "a/Job/b", "pod": "a/b"}])
def test_a_bad_request_is_refused(asked):
    with pytest.raises(InputError, match="workload"):
        FixesRun().title(asked)
