"""Admission of the pods that controllers make: quotas, LimitRanges and classes."""

import pytest

from scheduler_core.controllers.quota import quota_quantity
from scheduler_core.model.decoding import to_manifest
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.snapshot import Unread
from tests.support.build import node, pod
from tests.support.builders.plugins import late_class
from tests.support.builders.what_if import (
    N1,
    N2,
    applying,
    ending,
    fates,
    outcome,
    quota,
    rehearsal,
    rehearsed,
    rolling,
    running,
    scale,
    served,
    workload,
)
from tests.support.manifests import claim, container, manifest, priority_class, without_kind

BIG = node("big", cpu="64", memory="64Gi", extra={"nvidia.com/gpu": "8"})
HIGH = priority_class("high", 9)
IN_HIGH = [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]
NO_REQUESTS = {"containers": [container()]}


def sized(requests=None, limits=None):
    return {"containers": [container(requests, limits)]}


def limit_range(**item):
    return manifest("v1", "LimitRange", "range", spec={"limits": [{"type": "Container"} | item]})


# What the namespace has, the pods' fields, how many of three are admitted, and why not the rest.
ADMISSION = {
    "pods": ([quota(pods=2)], {}, 2, "limit has no room (pods: 2 of 2 used"),
    "CPU": ([quota(cpu="2500m")], {}, 2, "cpu: 2 of 2500m used, needs 1"),
    "limits": ([quota(limits_memory="1Gi")], sized(None, {"memory": "512Mi"}), 2, "needs 512Mi"),
    "GPUs": (
        [quota(**{"requests_nvidia_com/gpu": 1})],
        sized(None, {"nvidia.com/gpu": "1"}),
        1,
        "requests.nvidia.com/gpu: 1 of 1",
    ),
    "an unset request": ([quota(requests_memory="9Gi")], {}, 0, "must specify requests.memory for"),
    "which a LimitRange sets": (
        [quota(requests_memory="2Gi"), limit_range(defaultRequest={"memory": "1Gi"})],
        {},
        2,
        "requests.memory: 2Gi of 2Gi",
    ),
    "a LimitRange's maximum": ([limit_range(max={"cpu": "500m"})], {}, 0, "refuses its pods"),
    "another QoS class": ([quota(scopes=["BestEffort"], pods=0)], {}, 3, ""),
    "its own": ([quota(scopes=["BestEffort"], pods=1)], NO_REQUESTS, 1, "no room"),
    "no deadline": ([quota(scopes=["NotTerminating"], pods=1)], {}, 1, "no room"),
    "a quota for deadlines": ([quota(scopes=["Terminating"], pods=0)], {}, 3, ""),
    "another PriorityClass": ([HIGH, quota(selector=IN_HIGH, pods=1)], {}, 3, ""),
    "its PriorityClass": (
        [HIGH, quota(selector=IN_HIGH, pods=1)],
        {"priorityClassName": "high"},
        1,
        "no room",
    ),
    "no such PriorityClass": ([HIGH], {"priorityClassName": "hihg"}, 0, "no PriorityClass with"),
    "no such RuntimeClass": ([HIGH], {"runtimeClassName": "kata"}, 0, '"kata" not found'),
    "ReplicaSets": (
        [quota(**{"count/replicasets_apps": 0})],
        {},
        0,
        "count/replicasets.apps: 0",
    ),
    "Deployments": ([quota(**{"count/deployments_apps": 0})], {}, 0, "refuses the manifest"),
}


@pytest.mark.parametrize("name", ADMISSION)
def test_admission(name):
    policies, fields, admitted, words = ADMISSION[name]
    (rollout,) = outcome([BIG, *policies], applying(workload("web", 3, **fields))).rollouts
    assert (rollout.updated, rollout.pending, rollout.fails) == (admitted, 0, admitted < 3)
    assert words in rollout.why


def test_a_class_that_may_only_be_missing_from_the_input_is_not_judged():
    result = outcome([BIG], applying(workload("web", 1, priorityClassName="high")))
    assert (result.fails, result.not_judged[0].why) == (
        False,
        "the input lacks its PriorityClass high",
    )


def test_a_full_quota_has_no_room_for_the_surge():
    cluster = running(BIG, quota(pods=2), workload("web", 2))
    changed = workload("web", 2, "2")
    assert ending(cluster, applying(changed)) == ("stalls", 0, 2, 0)
    assert ending(cluster, applying(quota(pods=3), changed)) == ("completes", 2, 0, 0)
    in_turn = workload("web", 2, "2", spec=rolling(maxSurge=0, maxUnavailable=1))
    assert ending(cluster, applying(in_turn)) == ("completes", 2, 0, 0)


@pytest.mark.parametrize(
    ("replicas", "spec", "expected", "words"),
    [
        (1, {}, ("completes", 1, 0, 0), ""),
        (2, {}, ("completes", 2, 0, 0), "may pause for up to 17 minutes"),
        (4, {}, ("stalls", 2, 1, 0), "past its progress deadline"),
        (4, {"progressDeadlineSeconds": 1800}, ("completes", 4, 0, 0), "may pause"),
        (4, rolling(maxSurge=0, maxUnavailable=1), ("completes", 4, 0, 0), ""),
    ],
)
def test_a_replica_set_that_is_refused_again_and_again_backs_off(replicas, spec, expected, words):
    spec = rolling(maxSurge=1, maxUnavailable=1) | spec
    cluster = running(BIG, quota(pods=replicas), workload("web", replicas, spec=spec))
    step = applying(workload("web", replicas, "2", spec=spec))
    why = outcome(cluster, step).rollouts[0].why
    assert (ending(cluster, step), words in why, bool(why)) == (expected, True, bool(words))


def test_a_higher_quota_lets_a_stalled_rollout_go_on():
    cluster = running(BIG, quota(pods=2), workload("web", 2))
    stalled = served(rehearsed(cluster, applying(workload("web", 2, "2"))))
    assert rehearsed(stalled, applying(quota(pods=3))).state.pods.requested("cpu").tolist() == [
        4000
    ]


def test_the_status_counts_pods_that_the_input_lacks():
    reported = quota(pods=5) | {"status": {"used": {"pods": "4"}}}
    assert ending([BIG, reported], applying(workload("web", 2))) == ("stalls", 1, 0, 0)


def test_a_drain_loses_the_pods_that_a_lowered_quota_no_longer_admits():
    cluster = [*running(N1, workload("web", 2)), N2]
    assert sorted(fates([*cluster, quota(pods=2)], {"drain": "n1"}).values()) == ["n1 > n2"] * 2
    (stranded,) = outcome([*cluster, quota(pods=1)], {"drain": "n1"}).casualties
    assert "the ResourceQuota limit has no room" in stranded.cause


def test_a_drain_loses_a_pod_that_asks_for_more_than_a_newer_default_limit():
    cluster = [*running(N1, workload("web", 1)), N2, limit_range(default={"cpu": "300m"})]
    (stranded,) = outcome(cluster, {"drain": "n1"}).casualties
    assert stranded.cause.endswith("defaults, requests.cpu 1 is above the limit of 300m")


def test_a_stateful_set_needs_quota_for_its_pvcs():
    claims = {"volumeClaimTemplates": [without_kind(claim(storageClassName="late"))]}
    cluster = [BIG, late_class(), quota(persistentvolumeclaims=1)]
    assert ending(cluster, applying(workload("db", 2, "1", "StatefulSet", claims))) == (
        "stalls",
        1,
        0,
        0,
    )


def test_a_bare_pod_is_refused():
    (refused,) = outcome([BIG, quota(pods=0)], applying(pod("one"))).casualties
    assert refused.cause.startswith("the ResourceQuota limit has no room")


def test_the_verdict_counts_the_bare_pods_that_fit():
    pods = applying(*(pod(name) for name in "abc"))
    assert rehearsal([BIG, quota(pods=1)], pods).verdict.startswith(
        "Only 1 of 3 new pods would fit"
    )


def test_unread_quotas_leave_more_pods_unjudged_but_not_replacements():
    marker = Unread(ObjectMeta("ResourceQuota"), "ResourceQuota", "it may not list them")
    cluster = [*running(N1, workload("web", 1)), N2, to_manifest(marker)]
    assert [each.object for each in outcome(cluster, scale("web", 2)).not_judged] == [
        "ResourceQuota"
    ]
    assert outcome(cluster, {"drain": "n1"}).ok


@pytest.mark.parametrize(
    ("name", "milli", "text"),
    [
        ("requests.cpu", 1500, "1500m"),
        ("limits.memory", 2**31 * 1000, "2Gi"),
        ("memory", 3 * 2**29 * 1000, "1536Mi"),
        ("requests.storage", 10**12, "1000000000"),
        ("pods", 0, "0"),
    ],
)
def test_amounts_are_exact(name, milli, text):
    assert quota_quantity(name, milli) == text
