import pytest

from tests.core.rebalance.selecting import (
    PREFERRED,
    REQUIRED,
    TWO,
    objection,
    replica,
    selection,
)
from tests.support.build import node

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
    reasons = [one.reason for one in chosen.candidates] + [one.why for one in chosen.spared]
    assert reasons == ([why] if why else [])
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
