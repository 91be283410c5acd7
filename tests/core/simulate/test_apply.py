"""What an apply step makes of hooks and custom resources, and what fails a change."""

import pytest

from tests.support.build import node, owned_by, pod
from tests.support.builders.explain import filler
from tests.support.builders.what_if import (
    N1,
    applying,
    member,
    outcome,
    rehearsal,
    running,
    workload,
)
from tests.support.manifests import manifest, priority_class

WEB = workload("web", 1, "3")
HIGH = priority_class("high", 9)
URGENT = workload("urgent", 1, "4", priorityClassName="high")


def hook(events, cpu):
    job = workload("migrate", None, cpu, "Job")
    return job | {"metadata": {"name": "migrate", "annotations": {"helm.sh/hook": events}}}


@pytest.mark.parametrize(
    ("events", "cpu", "ok"),
    [
        ("test", "64", True),
        ("test-success", "64", True),
        ("pre-delete, post-delete", "64", True),
        ("pre-rollback", "64", True),
        ("pre-delete,pre-upgrade", "64", False),
        ("pre-install", "4", True),
        ("post-install", "1", True),
        ("post-upgrade", "2", False),
    ],
)
def test_a_hook_runs_in_its_turn_or_not_at_all(events, cpu, ok):
    assert outcome([N1], applying(hook(events, cpu), WEB)).ok == ok


def custom(kind, **spec):
    return manifest("example.com/v1", kind, "main", spec=spec)


OWNER = {"apiVersion": "example.com/v1", "kind": "Cache", "name": "old", "controller": True}
OWNED = workload("cache", 0, kind="StatefulSet")
OWNED["metadata"]["ownerReferences"] = [OWNER]

DOUBTS = {
    "replicas": (custom("Database", replicas=2), True),
    "resources": (custom("Database", resources={"requests": {"cpu": "1"}}), True),
    "deep inside": (custom("Search", nodeSets=[{"podTemplate": {}}]), True),
    "its kind owns pods": (custom("Cache", size="large"), True),
    "an installer": (manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "main", spec={}), True),
    "a ServiceMonitor": (custom("ServiceMonitor", endpoints=[{"port": "http"}]), False),
    "a policy": (custom("Policy", rules=[{"match": {"resources": {"kinds": ["Pod"]}}}]), False),
    "a CRD": (
        manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", spec={"replicas": {}}),
        False,
    ),
    "a Secret": (manifest("v1", "Secret", "main"), False),
}


@pytest.mark.parametrize("name", DOUBTS)
def test_a_custom_resource_that_may_make_pods_is_not_judged(name):
    resource, doubted = DOUBTS[name]
    cluster, step = [N1, OWNED], applying(resource)
    result = rehearsal(cluster, step).outcome
    assert [each.object for each in result.not_judged] == [
        f"default/{resource['kind']}/main"
    ] * doubted
    assert (result.fails, result.notes) == (False, [])
    assert rehearsal(cluster, step, ignoreKinds=[resource["kind"]]).outcome.ok


def test_pods_that_were_pending_anyway_fail_no_change():
    short = workload("etl", 2, "3")
    cluster = [*running(N1, short), filler("huge", None, "64")]
    found = rehearsal(cluster, applying(short, workload("web", 1)))
    assert found.outcome.ok
    assert found.verdict == "1 new pod would fit. default/etl would still lack pods, as before."
    assert rehearsal(cluster, applying(workload("etl", 3, "3"))).outcome.fails
    assert rehearsal(cluster).outcome.fails


@pytest.mark.parametrize(
    "victim", [member("etl-1", "n1"), pod("bare", on="n1", requests={"cpu": "1"})]
)
def test_a_victim_fails_the_change_that_preempts_it_and_no_other(victim):
    assert rehearsal([N1, HIGH, victim], applying(URGENT)).outcome.fails
    waiting = filler("urgent", None, priorityClassName="high")
    assert rehearsal([N1, HIGH, victim, waiting], applying(workload("web", 1, "0"))).outcome.ok


def test_a_namespace_hides_no_harm_elsewhere():
    victim = filler("etl", "n1", meta={"namespace": "batch"} | owned_by("ReplicaSet", "etl"))
    waiting = filler("huge", None, "64", meta={"namespace": "batch"})
    result = outcome([N1, node("n2", cpu="1"), HIGH, victim, waiting], applying(URGENT))
    narrowed = result.within("default", changed=True)
    assert ([each.pod for each in narrowed.unschedulable], narrowed.fails) == (["batch/etl"], True)
