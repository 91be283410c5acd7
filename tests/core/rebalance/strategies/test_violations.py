"""The strategies for taints, node affinity and anti-affinity."""

import pytest

from tests.core.build import ZONE, node
from tests.core.rebalance.selecting import (
    LOCAL,
    PREFERRED,
    REQUIRED,
    TWO,
    finding,
    names,
    objection,
    replica,
    replicas,
    selection,
    shunning,
    spared,
    taint,
)

SOFT = {"includePreferNoSchedule": True}
TAINTS = {
    "NoSchedule": ({}, taint("a"), True),
    "tolerated": ({}, taint("fine"), False),
    "NoExecute": ({}, taint("a", "NoExecute"), False),
    "PreferNoSchedule": ({}, taint("a", "PreferNoSchedule"), False),
    "PreferNoSchedule, if asked": (SOFT, taint("a", "PreferNoSchedule"), True),
    "excluded by key": ({"excludedTaints": ["a"]}, taint("a", value="1"), False),
    "excluded by another value": ({"excludedTaints": ["a=2"]}, taint("a", value="1"), True),
    "included": ({"includedTaints": ["a=1"]}, taint("a", value="1"), True),
    "not included": ({"includedTaints": ["b"]}, taint("a"), False),
    "another namespace": ({"namespaces": {"include": ["b"]}}, taint("a"), False),
    "other labels": ({"labelSelector": {"matchLabels": {"app": "db"}}}, taint("a"), False),
}


@pytest.mark.parametrize(("args", "one", "taken"), TAINTS.values(), ids=TAINTS)
def test_taints(args, one, taken):
    pod = replica("web", tolerations=[{"key": "fine", "operator": "Exists"}])
    chosen = selection(
        [node("n1", taints=[one]), node("n2"), pod], RemovePodsViolatingNodeTaints=args
    )
    assert bool(chosen.candidates) == taken


@pytest.mark.parametrize(
    ("here", "there", "why"),
    [
        (["PreferNoSchedule"], [], ""),
        (["NoSchedule"], ["PreferNoSchedule"], "it does not tolerate a:PreferNoSchedule on n2"),
        ([], [], "no taint of n1 is in its way any more"),
    ],
)
def test_the_goal_for_taints(here, there, why):
    nodes = [
        node(n, taints=[taint("a", e) for e in all_]) for n, all_ in (("n1", here), ("n2", there))
    ]
    assert (
        objection([*nodes, replica("web")], "web", "n2", RemovePodsViolatingNodeTaints=SOFT) == why
    )


SSD = {"matchExpressions": [{"key": "ssd", "operator": "Exists"}]}
NEEDS = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [SSD]}}}
LIKES = {"nodeAffinity": {PREFERRED: [{"weight": 5, "preference": SSD}]}}
FAST = {"labels": {"ssd": ""}}
# The type, the pod's fields, n2's fields, and why the pod is selected or spared.
AFFINITIES = {
    "unmet": (
        REQUIRED,
        {"affinity": NEEDS},
        FAST,
        "n1 does not meet its required node affinity (ssd)",
    ),
    "unmet everywhere": (REQUIRED, {"affinity": NEEDS}, {}, "it fits no other node"),
    "met": (REQUIRED, {"affinity": NEEDS, "on": "n2"}, FAST, None),
    "a nodeSelector alone": (REQUIRED, {"nodeSelector": {"ssd": ""}}, FAST, None),
    "another type": (REQUIRED, {"affinity": LIKES}, FAST, None),
    "a better node": (
        PREFERRED,
        {"affinity": LIKES},
        FAST,
        "its node affinity prefers n2 to n1, by 5 to 0",
    ),
    "a better node that is closed": (
        PREFERRED,
        {"affinity": LIKES},
        FAST | {"unschedulable": True},
        "its node affinity prefers n2 to n1, by 5 to 0",
    ),
    "no better node": (PREFERRED, {"affinity": LIKES}, {}, None),
}


@pytest.mark.parametrize(("kind", "fields", "n2", "why"), AFFINITIES.values(), ids=AFFINITIES)
def test_node_affinity(kind, fields, n2, why):
    cluster = [node("n1"), node("n2", **n2), replica("web", **fields)]
    chosen = selection(cluster, RemovePodsViolatingNodeAffinity={"nodeAffinityType": [kind]})
    assert [one.reason for one in chosen.candidates + chosen.spared] == ([why] if why else [])
    assert bool(chosen.spared) == (why == "it fits no other node")


@pytest.mark.parametrize(
    ("affinity", "on", "to", "why"),
    [
        (NEEDS, "n1", "n3", ""),
        (NEEDS, "n3", "n4", "n3 meets its node affinity now"),
        (LIKES, "n1", "n3", ""),
        (LIKES, "n1", "n2", "it does not prefer n2 to n1"),
    ],
)
def test_the_goal_for_node_affinity(affinity, on, to, why):
    cluster = [*TWO, node("n3", **FAST), node("n4", **FAST), replica("web", on, affinity=affinity)]
    args = {"nodeAffinityType": [REQUIRED, PREFERRED]}
    assert objection(cluster, "web", to, RemovePodsViolatingNodeAffinity=args) == why


ANTI = {"RemovePodsViolatingInterPodAntiAffinity": {}}
ZONES = [node("n1", zone="a"), node("n2", zone="a"), node("n3", zone="b")]
AWAY = replica("web", affinity=shunning("db", ZONE))
ELSEWHERE = replica("db", meta={"namespace": "other"})
CONFLICTS = {
    "the last one stays": (replicas("web", [3], affinity=shunning("web")), ["web-1", "web-2"]),
    "the carrier goes": ([AWAY, replica("db", "n2", volumes=LOCAL)], ["web"]),
    "another zone": ([AWAY, replica("db", "n3")], []),
    "a finished pod": ([AWAY, replica("db", status={"phase": "Succeeded"})], []),
    "another namespace": ([AWAY, ELSEWHERE], []),
    "a listed one": (
        [replica("web", affinity=shunning("db", namespaces=["other"])), ELSEWHERE],
        ["web"],
    ),
    "no such label": (replicas("web", [2], affinity=shunning("web", "rack")), []),
}


@pytest.mark.parametrize(("pods", "taken"), CONFLICTS.values(), ids=CONFLICTS)
def test_anti_affinity(pods, taken):
    assert names(selection([*ZONES, *pods], **ANTI)) == taken


def test_a_protected_pod_stays_and_its_partner_goes():
    rule = {"affinity": shunning("web")}
    chosen = selection(
        [*TWO, replica("web-1", volumes=LOCAL, **rule), replica("web-2", **rule)], **ANTI
    )
    assert (names(chosen), list(spared(chosen))) == (["web-2"], ["web-1"])
    assert finding(chosen) == (
        "Of 2 pods with a required anti-affinity, 2 pods break it; 1 pod is selected and 1 spared."
    )


@pytest.mark.parametrize(
    ("pods", "to", "why"),
    [
        ([AWAY, replica("db")], "n3", ""),
        ([AWAY, replica("db")], "n2", "it would break its anti-affinity on n2 too"),
        (
            [replica("web", affinity=shunning("web"))],
            "n3",
            "its anti-affinity holds on n1 as things stand",
        ),
    ],
)
def test_the_goal_for_anti_affinity(pods, to, why):
    assert objection([*ZONES, *pods], "web", to, **ANTI) == why
