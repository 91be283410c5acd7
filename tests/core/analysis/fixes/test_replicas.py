"""A pod's fix is proven for all replicas, and for their rollout."""

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes import find_fixes, replicas
from tests.support.build import NOW, node, state_of
from tests.support.builders.fixes import TAINT
from tests.support.builders.stalls import BY_ZONE, ZONES, quota, running, served
from tests.support.builders.what_if import member, workload

NO_GAP = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0}}


def findings(*cluster):
    state = state_of(*cluster)
    pod = next(iter(state.waiting.values()))
    return find_fixes(pod, AnalysisContext(state, build_engine(), NOW))


def test_a_request_is_lowered_until_every_replica_fits():
    fix = findings(node("n1"), *running([None] * 5, "5")).fixes[0]
    milli = int(fix.title.removeprefix("Lower the CPU request from 5 to ").removesuffix("m"))
    assert 800 - 4000 / 64 <= milli <= 800
    assert replicas.STRONGER in fix.side_effects


def test_a_fix_whose_rollout_needs_a_surge_gets_max_unavailable_too():
    nodes = [node("n1"), node("n2"), node("n3", taints=[TAINT])]
    old = running(["n1", "n2", None], "3", spec={"strategy": NO_GAP})
    [fix] = (fix for fix in findings(*nodes, *old).fixes if fix.title.startswith("Tolerate"))
    assert [change.kind for change in fix.changes] == ["toleration", "maxUnavailable"]
    assert "maxUnavailable" in fix.commands[1]


def test_a_fix_whose_rollout_a_quota_would_refuse_says_what_ends_that():
    cluster = [node("n1", taints=[TAINT]), *running([None], spec={"strategy": NO_GAP})]
    fix = findings(*cluster, quota(pods="1")).fixes[0]
    assert [change.kind for change in fix.changes] == ["toleration", "maxUnavailable"]
    assert [change.kind for change in findings(*cluster).fixes[0].changes] == ["toleration"]


def test_a_fix_that_would_stall_is_left_out():
    cluster = [*ZONES[:2], node("n3", zone="c", taints=[TAINT])]
    found = findings(*cluster, *running(["n1", "n2", None, None], **BY_ZONE))
    assert not any(fix.title.startswith("Tolerate") for fix in found.fixes)
    assert "but for Deployment web it would stall" in found.notes[0]


def test_a_change_to_the_cluster_says_how_far_it_goes():
    fixes = findings(node("n1", unschedulable=True), *running([None] * 3, "3")).fixes
    fix = next(fix for fix in fixes if fix.title == "Uncordon n1")
    assert "That is not enough for Deployment web, which gets to 1 of 3 pods." in fix.side_effects


def test_a_jobs_pods_need_not_all_fit_at_once():
    job = served(workload("web", None, "3", "Job", {"parallelism": 2}))
    pods = [member(f"web-{number}", None, "3", "Job") for number in range(2)]
    for pod in pods:
        pod["metadata"]["ownerReferences"][0]["apiVersion"] = "batch/v1"
    fix = findings(node("n1", taints=[TAINT]), job, *pods).fixes[0]
    assert "That is not enough for Job web, which gets to 1 of 2 pods." in fix.side_effects


def test_a_rollout_beyond_the_limit_of_work_is_not_called_complete(monkeypatch):
    monkeypatch.setattr(replicas, "MAX_WORK", 30)
    [fix] = findings(node("n1", taints=[TAINT]), *running([None] * 40, "10m")).fixes
    assert "met its limit of work" in fix.side_effects[-1]
