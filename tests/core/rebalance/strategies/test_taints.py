import pytest

from tests.core.rebalance.selecting import (
    objection,
    replica,
    selection,
    taint,
)
from tests.support.build import node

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
