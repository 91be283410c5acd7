"""PodLifeTime, RemoveFailedPods and RemovePodsHavingTooManyRestarts."""

import pytest

from tests.core.rebalance.selecting import TWO, ago, finding, names, replica, selection

INIT = {"includingInitContainers": True}
HOUR = {"maxPodLifeTimeSeconds": 3600}
KILLED = [{"state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]
LOOPING = [{"restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
UNREADY = {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": ago(60)}]}
FAILED = {"phase": "Failed"}


def aged(name, seconds, **fields):
    return replica(name, meta={"creationTimestamp": ago(seconds)}, **fields)


def unready(seconds):
    wanted = {"type": "Ready", "status": "False", "minTimeSinceLastTransitionSeconds": seconds}
    return {"conditions": [wanted]}


# The arguments, the pod's age and status, and whether it is selected.
LIFETIME = {
    "older": (HOUR, 3601, {}, True),
    "exactly as old": (HOUR, 3600, {}, False),
    "old, in another phase": (HOUR | {"states": ["Pending"]}, 9999, {"phase": "Running"}, False),
    "finished": ({"states": ["Succeeded"]}, 0, {"phase": "Succeeded"}, True),
    "the pod's reason": ({"states": ["NodeLost"]}, 0, {"reason": "NodeLost"}, True),
    "a container's": ({"states": ["OOMKilled"]}, 0, {"containerStatuses": KILLED}, True),
    "an init container's": ({"states": ["OOMKilled"]}, 0, {"initContainerStatuses": KILLED}, False),
    "if asked": ({"exitCodes": [137]} | INIT, 0, {"initContainerStatuses": KILLED}, True),
    "an ephemeral container's": (
        {"states": ["OOMKilled"], "includingEphemeralContainers": True},
        0,
        {"ephemeralContainerStatuses": KILLED},
        True,
    ),
    "another exit code": ({"exitCodes": [1]}, 0, {"containerStatuses": KILLED}, False),
    "long unready": (unready(60), 99, UNREADY, True),
    "briefly unready": (unready(61), 99, UNREADY, False),
    "another owner": (HOUR | {"ownerKinds": {"include": ["Job"]}}, 9999, {}, False),
}
FAILURES = {
    "an hour old": ({}, 3600, FAILED, True),
    "younger": ({}, 3599, FAILED, False),
    "any age": ({"minPodLifetimeSeconds": 0}, 0, FAILED, True),
    "succeeded": ({}, 9999, {"phase": "Succeeded"}, False),
    "an excluded owner": ({"excludeOwnerKinds": ["ReplicaSet"]}, 9999, FAILED, False),
    "the reason": ({"reasons": ["OOMKilled"]}, 9999, FAILED | {"containerStatuses": KILLED}, True),
    "another reason": (
        {"reasons": ["Evicted"]},
        9999,
        FAILED | {"containerStatuses": KILLED},
        False,
    ),
    "the exit code": (
        {"exitCodes": [137]} | INIT,
        9999,
        FAILED | {"initContainerStatuses": KILLED},
        True,
    ),
    "no exit code": ({"exitCodes": [137]}, 9999, FAILED | {"initContainerStatuses": KILLED}, False),
}
SIX = {"podRestartThreshold": 6}
MIXED = {"containerStatuses": LOOPING, "initContainerStatuses": LOOPING}
RESTARTS = {
    "containers add up": (SIX, 0, {"containerStatuses": LOOPING * 2}, True),
    "init containers do not": (SIX, 0, MIXED, False),
    "unless asked": (SIX | INIT, 0, MIXED, True),
    "finished": (SIX | INIT, 0, MIXED | FAILED, True),
    "in the state": (SIX | INIT | {"states": ["CrashLoopBackOff"]}, 0, MIXED, True),
    "in another": (SIX | INIT | {"states": ["Running"]}, 0, MIXED, False),
}
TABLES = {
    "PodLifeTime": LIFETIME,
    "RemoveFailedPods": FAILURES,
    "RemovePodsHavingTooManyRestarts": RESTARTS,
}
CASES = {f"{s}: {name}": (s, *case) for s, table in TABLES.items() for name, case in table.items()}


@pytest.mark.parametrize(("strategy", "args", "age", "status", "taken"), CASES.values(), ids=CASES)
def test_what_is_deleted(strategy, args, age, status, taken):
    chosen = selection([*TWO, aged("web", age, status=status)], **{strategy: args})
    assert bool(chosen.candidates) == taken


def test_the_oldest_go_first():
    cluster = [*TWO, aged("a", 7200), aged("b", 10800, on="n2")]
    assert names(selection(cluster, PodLifeTime=HOUR)) == ["b", "a"]
    assert finding(selection(cluster, PodLifeTime={"maxPodLifeTimeSeconds": 14400})) == (
        "No pod is older than 4 h: the oldest, default/b, is 3 h old."
    )


def test_the_most_restarted_go_first():
    pods = [replica(f"web-{n}", status={"containerStatuses": LOOPING * n}) for n in (2, 3)]
    assert names(selection([*TWO, *pods], RemovePodsHavingTooManyRestarts=SIX)) == [
        "web-3",
        "web-2",
    ]
    chosen = selection([*TWO, *pods], RemovePodsHavingTooManyRestarts={"podRestartThreshold": 10})
    assert (
        finding(chosen) == "No pod has restarted 10 times or more: the most is 9, by default/web-3."
    )
