import pytest

from tests.core.rebalance.selecting import (
    BARRED,
    LOCAL,
    THREE,
    TWO,
    finding,
    names,
    objection,
    replica,
    replicas,
    selection,
    spared,
)
from tests.support.build import node

DUPLICATES = {
    "each node keeps its share": ({}, [*THREE, *replicas("web", [4])], ["web-1", "web-2"]),
    "a fair share": ({}, [*THREE, *replicas("web", [2, 2])], []),
    "a tainted node is no target": ({}, [*TWO, BARRED, *replicas("web", [3])], ["web-1"]),
    "a cordoned node is": (
        {},
        [*TWO, node("n3", unschedulable=True), *replicas("web", [3])],
        ["web-1", "web-2"],
    ),
    "one target": ({}, [node("n1"), BARRED, *replicas("web", [3])], []),
    "other images": (
        {},
        [*TWO, replica("web-1"), replica("web-2", containers=[{"image": "b"}])],
        [],
    ),
    "an excluded kind": ({"excludeOwnerKinds": ["ReplicaSet"]}, [*TWO, *replicas("web", [2])], []),
    "protected pods do not count": (
        {},
        [*TWO, replica("web-1"), replica("web-2", volumes=LOCAL)],
        [],
    ),
}


@pytest.mark.parametrize(("args", "cluster", "taken"), DUPLICATES.values(), ids=DUPLICATES)
def test_duplicates(args, cluster, taken):
    assert names(selection(cluster, RemoveDuplicates=args)) == taken


def test_protected_duplicates_are_explained():
    chosen = selection([*TWO, *replicas("web", [2], volumes=LOCAL)], RemoveDuplicates={})
    assert list(spared(chosen)) == ["web-1", "web-2"]
    assert finding(chosen).startswith(
        "1 owner has pods that share a node, and for 1 a node has more"
    )


@pytest.mark.parametrize(
    ("counts", "why"),
    [
        ([3, 1, 0], ""),
        ([3, 2, 0], "n2 would have 3 such pods, where n1 has 3"),
        ([2, 0, 2], "n1 has no more than its share of 2 such pods"),
    ],
)
def test_the_goal_for_duplicates(counts, why):
    assert objection([*THREE, *replicas("web", counts)], "web-1", "n2", RemoveDuplicates={}) == why
