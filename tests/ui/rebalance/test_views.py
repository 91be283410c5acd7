import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.clusters.models import Cluster, EngineState
from kscheduler_ui.engine.applier import Applier, DatabaseProgressStore
from kscheduler_ui.engine.leadership import Leadership
from kscheduler_ui.rebalance import approving, periodic, run_types
from kscheduler_ui.rebalance.models import Application, Schedule
from kscheduler_ui.runs.models import Run
from scheduler_core.live.evict import Progress
from tests.support.build import node
from tests.support.builders.rebalance import EVEN, LOPSIDED
from tests.support.builders.what_if import member
from tests.support.dashboard.pages import stored, text
from tests.support.dashboard.running import Running
from tests.support.dashboard.runs import finished, work

HOME = "/clusters/demo/rebalance/"
OWN = {"choice": "own", "text": json.dumps(EVEN)}
GO = {"pause_seconds": 0}


@pytest.fixture
def admin(signed_in):
    return signed_in("admin")


@pytest.fixture
def running():
    return Running(*LOPSIDED)


@pytest.fixture
def plan(running, operator):
    return finished(operator, operator.post(HOME, OWN)).request["PATH_INFO"]


def audit():
    return [str(entry) for entry in AuditEntry.objects.order_by("pk")]


def test_a_dump_gets_a_plan_but_cannot_apply_it(admin):
    stored(*LOPSIDED)
    wrapped = {"kind": "ConfigMap", "data": {"policy.yaml": json.dumps(EVEN), "key": "hunter2"}}
    file = SimpleUploadedFile("p.json", json.dumps(wrapped).encode("utf-16"))
    page = finished(admin, admin.post("/clusters/prod/rebalance/", {"choice": "own", "file": file}))
    assert "Move 2 pods" in text(page)
    assert "n1 −2 podsCPU 90 → 45%" in text(page)
    assert "hunter2" not in str(Run.objects.get().request)
    assert admin.post(page.request["PATH_INFO"] + "apply/", GO).status_code == 404
    assert admin.get(page.request["PATH_INFO"] + "export.csv").content.count(b",move,") == 2


def test_a_bad_policy_is_named_and_kept(running, operator):
    typed = json.dumps(EVEN | {"nodeSelektor": "a"})
    page = text(operator.post(HOME, {"choice": "own", "text": typed}), 400)
    assert ("nodeSelector" in page, typed in page, Run.objects.count()) == (True, True, 0)
    assert operator.post(HOME, {"choice": "nonsense"}).status_code == 400


def test_who_may_do_what(plan, viewer, operator, admin):
    assert "Apply…" not in text(operator.get(plan))
    assert "Move 2 pods" in text(viewer.get(HOME))
    for path in (HOME, f"{plan}untick/", f"{HOME}1/stop/"):
        assert viewer.post(path, OWN).status_code == 403
    for path in (f"{plan}apply/", f"{HOME}schedule/"):
        assert operator.post(path, OWN | GO | {"minutes": 5}).status_code == 403
        assert admin.put(path).status_code == 405
    assert admin.get(f"{plan}apply/").status_code == 200
    assert Application.objects.count() == Schedule.objects.count() == 0


def test_unticking_plans_again(plan, operator):
    page = finished(operator, operator.post(f"{plan}untick/", {"shown": [1, 2], "ticked": [2]}))
    assert "Move 1 pod, which takes the nodes' CPU use from 0–90% to 22–67%" in text(page)
    assert len({run.revision for run in Run.objects.all()}) == 1


def test_ticks_go_along_to_another_page(plan, admin, monkeypatch):
    monkeypatch.setattr(run_types, "ROWS", 1)
    second = admin.post(f"{plan}untick/", {"shown": [1], "page": 2}, follow=True)
    assert "1 unticked on other pages · 2–2 of 2" in text(second)
    assert b'name="shown" value="1"' in second.content
    assert (second.content.count(b" checked>"), Run.objects.count()) == (1, 1)
    assert b" checked>" not in admin.get(plan, {"without": 1}).content


def test_only_the_ticked_are_approved_and_only_once(plan, admin):
    asked = admin.post(f"{plan}untick/", {"shown": [1, 2], "ticked": [2], "apply": ""})["Location"]
    assert "Evict 1 pod in demo?" in text(admin.get(asked))
    under_way = admin.post(asked, GO)["Location"]
    assert admin.post(asked, GO)["Location"] == under_way  # A double click.
    assert "has been applied already" in text(admin.get(asked))
    second = approving.evictions_of(Run.objects.get())[1]
    assert [step.pod for step in Application.objects.get().steps.all()] == [second.pod]
    other = finished(admin, admin.post(HOME, OWN)).request["PATH_INFO"]
    refused = admin.post(f"{other}apply/", GO)
    assert "Another plan is being applied" in text(refused, 409)
    assert f'href="{under_way}"' in refused.content.decode()
    assert audit() == [f"admin approved 1 eviction of the plan in run {Run.objects.first().pk}"]


def test_the_approver_reads_the_plans_notes(admin):
    pods = [member(f"job{i}-1", "n1", kind="Job") for i in range(4)]
    for each in pods:
        each["metadata"]["annotations"] = {"descheduler.alpha.kubernetes.io/evict": ""}
    Running(node("n1"), node("n2"), *pods)
    plan = finished(admin, admin.post(HOME, OWN)).request["PATH_INFO"]
    assert "2 pods of a Job, which loses the work" in text(admin.get(f"{plan}apply/"))


def test_nothing_is_approved_while_the_engine_is_down(plan, admin):
    EngineState.objects.update(seen=timezone.now() - timedelta(hours=1))
    assert "not connected" in text(admin.post(f"{plan}apply/", GO), 409)


def test_an_approval_lapses_and_its_record_outlives_the_plan(plan, admin):
    record = admin.post(f"{plan}apply/", GO)["Location"]
    Application.objects.update(created=timezone.now() - timedelta(minutes=3))
    admin.post(f"{plan}delete/")
    assert "No engine took it up in time" in text(admin.get(record))


def test_an_eviction_is_claimed_once_and_never_after_a_stop_or_a_takeover(plan, running, admin):
    record = admin.post(f"{plan}apply/", GO)["Location"]
    Application.objects.update(state="running")
    application, (first, second) = (
        Application.objects.get(),
        approving.evictions_of(Run.objects.get()),
    )
    ledger, twin = (DatabaseProgressStore(application, running.leadership) for _ in range(2))
    assert (ledger.claim(first), twin.claim(first)) == (True, False)
    assert not DatabaseProgressStore(application, Leadership(application.cluster_id)).claim(second)
    admin.post(f"{record}stop/")
    assert (ledger.claim(second), ledger.stop_reason()) == (False, "It was stopped by admin.")
    Applier(running.following, running.leadership, link=None).poll()
    page = text(admin.get(record))
    assert "The engine that was applying it stopped" in page
    assert "Its eviction may have been asked for" in page


@pytest.mark.parametrize("automatic", [False, True])
def test_a_schedule_plans_and_applies_only_if_told_to(running, admin, automatic):
    admin.post(
        f"{HOME}schedule/", OWN | {"minutes": 5} | ({"automatic": "on"} if automatic else {})
    )
    for _ in range(3):
        periodic.tick()
        periodic.tick()
        work()
    assert (Run.objects.count(), Application.objects.count()) == (1, automatic)
    assert ("applied automatically" in audit()[0]) == automatic
    Schedule.objects.update(due=timezone.now())
    periodic.tick()
    assert Run.objects.count() == 1 + (not automatic)
    admin.post(f"{HOME}schedule/", OWN | {"minutes": 0})
    assert not Schedule.objects.exists()
    assert not any(application.open for application in Application.objects.all())


def test_old_scheduled_plans_are_dropped(plan, admin, monkeypatch):
    monkeypatch.setattr(periodic, "KEPT_PLANS", 2)
    admin.post(f"{HOME}schedule/", {"choice": "pack", "minutes": 5})
    for _ in range(4):
        Schedule.objects.update(due=timezone.now())
        periodic.tick()
        work()
        periodic.tick()
    assert sorted(run.user for run in Run.objects.all()) == ["operator", *["the schedule"] * 2]


@pytest.mark.parametrize("how", ["done", "stranded", "stopped"])
def test_automatic_mode_does_not_carry_on_after_trouble(running, admin, operator, how):
    def take_a_turn():
        Schedule.objects.update(due=timezone.now())
        periodic.tick()
        work()
        periodic.tick()

    admin.post(f"{HOME}schedule/", OWN | {"minutes": 5, "automatic": "on"})
    take_a_turn()
    application = Application.objects.get()
    if how == "stopped":
        operator.post(f"{HOME}{application.pk}/stop/")
    else:
        progress = Progress(application.steps.first().pod, "", how)
        DatabaseProgressStore(application, running.leadership).save(progress)
        approving.end(Application.objects.all(), "It is over.")
    take_a_turn()
    assert (Run.objects.count(), Application.objects.count()) == (2, 1 + (how == "done"))
    assert any("switched automatic rebalancing off" in line for line in audit()) == (how != "done")


def test_the_live_page_tells_of_evictions(running, plan, admin):
    def said():
        return text(admin.get("/clusters/demo/live/"))

    assert "only reads this cluster" in said()
    admin.post(f"{plan}apply/", GO)
    assert "only reads" not in said()
    assert "Pods are being evicted now" in said()
    approving.stop(Application.objects.get(), "ada")
    periodic.set_schedule(running.cluster, Run.objects.get().request, 5, automatic=True, user="a")
    assert "only reads" not in said()
    assert "every 5 minutes it may evict pods" in said()


def test_removing_a_cluster_leaves_only_its_audit_entries(running, plan, admin):
    cluster = running.cluster
    admin.post(f"{plan}apply/", GO)
    periodic.set_schedule(cluster, Run.objects.get().request, 5, automatic=True, user="a")
    Cluster.objects.update(source=Cluster.Source.LIVE)
    admin.post("/clusters/demo/follow/")
    admin.post("/clusters/demo/remove/")
    models = [relation.related_model for relation in Cluster._meta.related_objects]
    assert [model for model in models if model.objects.exists()] == [AuditEntry]


def test_automatic_mode_ends_if_an_engine_died_within_a_move(running, plan, admin):
    admin.post(f"{plan}apply/", GO)
    periodic.set_schedule(running.cluster, Run.objects.get().request, 5, automatic=True, user="a")
    Application.objects.update(state=Application.State.RUNNING)
    Application.objects.get().steps.update(claimed=timezone.now())
    Applier(running.following, running.leadership, None).poll()
    assert not Schedule.objects.get().automatic
    assert not Application.objects.get().open
