from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from scheduler_core.cluster.interfaces import EvictionResponse, Health
from scheduler_core.cluster.rate_limit import unguarded
from scheduler_core.demo.shop import catalogue as apps
from scheduler_core.live.evict import Pace, Summary
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import ContainerStatus, Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.rebalance.policy import policy_from
from scheduler_core.rebalance.presets import PRESETS
from tests.support.builders.evictions import PACE, Stage, policy_document

EXPORTER, _, _, GRAFANA, _ = apps.MONITORING
KAFKA = apps.DATABASES[2]


@pytest.fixture
def stage():
    return Stage()


@pytest.fixture
def catalog(stage):
    stage.plan_restarting(apps.CATALOG)
    return stage


def states(summary):
    return [each.state for each in summary.progress]


def answering(stage, *answers):
    """The first evictions get these answers. Returns the list of times at which any is asked."""
    answers, asked, evict = list(answers), [], stage.link.evictor.evict

    def scripted(*request):
        asked.append(stage.clock())
        return answers.pop(0) if answers else evict(*request)

    stage.link.evictor.evict = scripted
    return asked


def test_the_demo_is_evened_out(stage):
    entries = stage.plan(policy_from(PRESETS["even-load"].document))
    summary = stage.apply()
    assert summary.finished
    moved = [(e, p) for e, p in zip(entries, summary.progress, strict=True) if p.actual]
    assert moved
    assert all(progress.actual != entry.source for entry, progress in moved)
    assert list(stage.progress.values()) == summary.progress
    assert msgspec.json.decode(msgspec.json.encode(summary), type=Summary) == summary


@pytest.mark.parametrize("app", [apps.CATALOG, KAFKA, EXPORTER, apps.REINDEX], ids=lambda a: a.key)
def test_each_kind_of_controller_has_its_replacement_found(stage, app):
    stage.plan_restarting(app)
    count, nodes = len(stage.cluster.pods(app)), set(stage.cluster.state.nodes.names)
    summary = stage.apply(replace(PACE, pause_seconds=20))
    assert states(summary) == ["done", "done"]
    assert stage.untouched() == [False, False]
    # Meanwhile Karpenter adds nodes, which get DaemonSet pods of their own.
    assert sum(pod.spec.node_name in nodes for pod in stage.cluster.pods(app)) == count
    for progress in summary.progress:
        new = stage.cluster.of(Pod)[progress.replacement]
        assert (new.spec.node_name, new.status.phase) == (progress.actual, "Running")
        assert new.metadata.creation_timestamp >= progress.evicted_at
        assert (progress.replacement == progress.pod) == (app is KAFKA)
    first, second = summary.progress
    assert second.began_at - first.ended_at >= timedelta(seconds=20)
    assert [note.state for note in stage.notes[:4]] == ["evicting", *["replacing"] * 2, "done"]


def test_finished_pods_are_deleted_with_no_replacement_and_no_pause(stage):
    stage.plan_restarting(apps.SALES_REPORT, states=["Succeeded"])
    first, second = stage.apply(replace(PACE, pause_seconds=100)).progress
    assert (first.state, first.text, first.replacement) == ("done", "Deleted.", None)
    assert second.began_at == first.ended_at
    assert len(stage.cluster.pods(apps.SALES_REPORT)) == 1


def test_a_workload_that_has_shrunk_is_not_waited_for(stage):
    stage.plan_restarting(GRAFANA, most=1)
    stage.on["replacing"] = lambda: stage.cluster.scale(GRAFANA, 0)
    [progress] = stage.apply().progress
    assert (progress.state, progress.actual) == ("done", None)
    assert "has shrunk" in progress.text


def test_a_landing_elsewhere_is_recorded_as_a_miss(stage):
    stage.plan_restarting(GRAFANA, most=1)
    stage.on["replacing"] = lambda: [stage.cluster.cordon(n) for n in stage.notes[0].tied]
    summary = stage.apply()
    [progress] = summary.progress
    assert progress.as_predicted is False
    assert f"not on the predicted {progress.predicted}" in progress.text
    assert summary.verdict == "Evicted 1 of 1 pod. 0 of 1 replacement landed as predicted."


def test_the_grace_period_is_the_policy_s(catalog):
    document = policy_document("PodLifeTime", maxPodLifeTimeSeconds=1) | {"gracePeriodSeconds": 7}
    catalog.policy, periods = policy_from(document), []
    catalog.link.evictor.evict = lambda pod, grace, *_: (
        periods.append(grace) or EvictionResponse("gone")
    )
    catalog.apply()
    assert periods == [7, 7]


def test_the_demo_honours_its_budgets(catalog):
    def tighten():
        budget = catalog.cluster.of(PodDisruptionBudget)[apps.CATALOG.key]
        catalog.cluster.put(replace(budget, spec=replace(budget.spec, max_unavailable=0)))

    catalog.on["claim"] = tighten
    summary = catalog.apply()
    assert states(summary) == ["refused", "skipped"]
    assert "catalog needs 6 healthy pods and has 6" in summary.progress[0].text
    assert catalog.untouched() == [True, True]


def test_a_replacement_with_no_node_stops_the_run(catalog):
    nodes = list(catalog.cluster.of(Node))
    catalog.on["claim"] = lambda: [catalog.cluster.cordon(name) for name in nodes]
    summary = catalog.apply()
    assert (states(summary), summary.finished) == (["stranded", "stopped"], False)
    assert "is still Pending after 5 s: 0/" in summary.verdict
    assert catalog.untouched() == [False, True]


def test_a_replacement_that_never_starts_stops_the_run(catalog):
    image = catalog.cluster.pods(apps.CATALOG)[0].spec.containers[0].image
    catalog.cluster.kubelets.missing_images.add(image)
    summary = catalog.apply()
    assert states(summary) == ["stranded", "stopped"]
    assert "is not Ready after 10 s: ImagePullBackOff." in summary.verdict
    assert catalog.untouched() == [False, True]


def test_a_pod_that_has_restarted_often_but_serves_is_waited_for_like_any(stage):
    for pod in stage.cluster.pods(apps.CATALOG):
        statuses = (ContainerStatus(name="main", restart_count=500),)
        stage.cluster.put(replace(pod, status=replace(pod.status, container_statuses=statuses)))
    document = policy_document("RemovePodsHavingTooManyRestarts", podRestartThreshold=500)
    del stage.plan(policy_from(document))[2:]
    stage.cluster.kubelets.missing_images.add(pod.spec.containers[0].image)
    assert states(stage.apply()) == ["stranded", "stopped"]


def test_a_pod_that_was_not_ready_needs_only_a_node_for_its_replacement(stage):
    stage.plan_restarting(apps.INVOICES, most=1)
    [progress] = stage.apply().progress
    assert progress.state == "done"
    assert stage.cluster.of(Pod)[progress.replacement].status.phase == "Pending"


@pytest.mark.parametrize(
    ("moment", "untouched"),
    [("claim", [True, True]), ("evicting", [True, True]), ("replacing", [False, True])],
)
@pytest.mark.parametrize("how", ["told", "ledger fails", "lock is lost"])
def test_nothing_is_evicted_once_there_is_a_reason_to_stop(catalog, moment, untouched, how):
    def fail():
        raise OSError("disk full")

    catalog.on[moment], why = {
        "told": (lambda: catalog.stop("Alice said so."), "Alice said so."),
        "ledger fails": (fail, "cannot be kept: disk full."),
        "lock is lost": (catalog.link.lock.release, "Another plan"),
    }[how]
    summary = catalog.apply()
    assert (states(summary), summary.finished) == (["stopped", "stopped"], False)
    assert why in summary.verdict
    assert catalog.untouched() == untouched
    assert [each.evicted_at is None for each in summary.progress] == untouched


def test_a_run_that_comes_again_evicts_nothing_and_keeps_the_record(catalog):
    catalog.claim(catalog.entries[1])
    assert states(catalog.apply()) == ["done", "skipped"]
    assert states(catalog.apply()) == ["skipped", "skipped"]
    assert catalog.untouched() == [False, True]
    assert [each.state for each in catalog.progress.values()] == ["done"]


def test_the_demo_takes_one_run_at_a_time(catalog):
    other = catalog.demo.eviction_link().lock
    assert other.acquire(unguarded) == ""
    assert catalog.apply().verdict.startswith("Nothing was evicted. Another plan")
    assert (catalog.notes, other.why_not_held()) == ([], "")
    other.release()
    assert catalog.apply().finished


def test_retry_after_is_respected_and_the_move_is_checked_again(catalog):
    later = EvictionResponse("later", "Busy.", 30)
    asked = answering(catalog, later)
    assert states(catalog.apply()) == ["done", "done"]
    assert asked[1] - asked[0] >= timedelta(seconds=30)

    catalog.plan_restarting(GRAFANA, most=1)
    asked = answering(catalog, later)
    catalog.on["claim"] = lambda: catalog.cluster.scale(GRAFANA, 0)
    assert (states(catalog.apply()), len(asked)) == (["skipped"], 1)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([EvictionResponse("later", "Busy.", 1)] * 5, ["refused", "done"]),
        ([EvictionResponse("later", "Busy.", 3600)], ["refused", "done"]),
        ([EvictionResponse("gone")], ["skipped", "done"]),
        ([EvictionResponse("failed", "Forbidden.")], ["stopped", "stopped"]),
        ([EvictionResponse("unknown", "No answer.")], ["stopped", "stopped"]),
    ],
)
def test_only_some_answers_let_the_run_go_on(catalog, answers, expected):
    answering(catalog, *answers)
    assert states(catalog.apply()) == expected
    assert catalog.untouched() == [True, expected[1] != "done"]


def test_nothing_is_decided_while_the_cluster_is_out_of_sight(catalog):
    informers = catalog.link.informers
    catalog.on["done"] = lambda: setattr(informers, "health", lambda: Health(problem="It is down."))
    summary = catalog.apply()
    assert states(summary) == ["done", "stopped"]
    assert "out of sight for too long. It is down." in summary.verdict
    assert catalog.untouched() == [False, True]


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_a_pace_must_be_a_time(seconds):
    with pytest.raises(InputError, match="pause between moves must be from 0 to 86,400 seconds"):
        Pace(seconds)
