import pytest

from tests.support.build import node
from tests.support.builders.what_if import (
    N1,
    N2,
    applying,
    ending,
    member,
    outcome,
    rehearsal,
    running,
    workload,
)
from tests.support.manifests import manifest

DRAIN = {"drain": "n1"}
IGNORING = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def job(cpu="1", **spec):
    return workload("etl", None, cpu, "Job", {"backoffLimit": 6} | spec)


def cron_job(name, cpu, **spec):
    template = {"jobTemplate": {"spec": job(cpu)["spec"]}}
    return manifest("batch/v1", "CronJob", name, spec=template | spec)


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (job("64", suspend=True), ("completes", 0, 0, 0)),
        (job(parallelism=9, completions=2), ("completes", 2, 0, 0)),
        (job(parallelism=2, completions=9), ("completes", 2, 0, 0)),
        (job("3", parallelism=2), ("stalls", 1, 0, 1)),
        (cron_job("report", "4"), ("completes", 1, 0, 0)),
        (cron_job("report", "5"), ("stalls", 0, 0, 1)),
        (cron_job("report", "5", suspend=True), ("completes", 0, 0, 0)),
    ],
)
def test_what_runs_at_once(manifest, expected):
    assert ending([N1], applying(manifest)) == expected


def test_a_suspended_job_starts_when_it_is_resumed():
    cluster = running(N1, job(suspend=True))
    assert ending(cluster, applying(job())) == ("completes", 0, 0, 0)
    assert ending(cluster, applying(job(suspend=False))) == ("completes", 1, 0, 0)


def test_cron_jobs_run_one_at_a_time_after_the_rest():
    crons = cron_job("a", "3"), cron_job("b", "3")
    assert outcome([N1], applying(*crons, workload("web", 1))).ok
    assert outcome([N1], applying(*crons, workload("web", 2))).fails


@pytest.mark.parametrize(
    ("spec", "lost"),
    [
        ({"backoffLimit": 2}, 0),
        ({"backoffLimit": 1}, 3),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORING}, 0),
    ],
)
def test_evictions_count_as_failures_and_a_failed_job_loses_every_pod(spec, lost):
    cluster = running(node("n1", cpu="2"), node("n3", cpu="1"), job(parallelism=3, **spec))
    result = outcome([*cluster, N2], DRAIN)
    assert (len(result.lost), result.fails) == (lost, bool(lost))
    assert all("would fail, as its backoffLimit is 1" in pod.cause for pod in result.lost)
    assert len(result.losses) == (0 if lost else 2)


def test_a_job_that_the_input_lacks_is_not_judged():
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "etl", "controller": True}
    pod = member("etl-1", "n1", kind="Job", meta={"ownerReferences": [owner]})
    assert "lacks its backoffLimit" in rehearsal([N1, N2, pod], DRAIN).verdict
