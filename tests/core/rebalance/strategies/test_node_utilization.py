import pytest

from tests.core.rebalance.selecting import (
    LOCAL,
    RELUCTANT,
    THREE,
    TWO,
    finding,
    names,
    objection,
    replica,
    replicas,
    selection,
    spared,
    taint,
)
from tests.support.build import node
from tests.support.manifests import container

LOW = {"thresholds": {"cpu": 25}, "targetThresholds": {"cpu": 50}}
DEVIATION = {
    "useDeviationThresholds": True,
    "thresholds": {"cpu": 10},
    "targetThresholds": {"cpu": 10},
}
HIGH = {"thresholds": {"cpu": 25}}
SOFT = [taint("a", "PreferNoSchedule"), taint("b", "PreferNoSchedule")]
ANY = {"operator": "Exists"}


def web(*counts, **fields):
    """Each pod takes a quarter of a node."""
    return replicas("web", counts, cpu="1", **fields)


# The arguments, the cluster, the pods selected, and the start of the finding.
LOW_CASES = {
    "down to the target": (
        LOW,
        [*TWO, *web(4)],
        ["web-1", "web-2"],
        "1 node is overused and 1 underused; 2 pods are selected.",
    ),
    "until the budget is spent, by the fullest node": (
        LOW,
        [*THREE, *web(3, 4, 1)],
        ["web-4"],
        "2 nodes are overused and 1 underused; 1 pod is selected and 6 spared.",
    ),
    "at the target is not over it": (
        LOW,
        [*TWO, *web(2)],
        [],
        "No node is overused: the nearest, n1, has 50% of its CPU requested",
    ),
    "nowhere to go": (
        LOW,
        [*TWO, *web(4), replica("db", "n2", cpu="1004m")],
        [],
        "No node is underused: the nearest, n2, has 25.1% of its CPU requested",
    ),
    "a cordoned node is no destination": (
        LOW,
        [node("n1"), node("n2", unschedulable=True), *web(4)],
        [],
        "No uncordoned node is underused",
    ),
    "numberOfNodes": (LOW | {"numberOfNodes": 1}, [*TWO, *web(4)], [], "1 node is underused, and"),
    "a limit": (LOW | {"evictionLimits": {"node": 1}}, [*TWO, *web(4)], ["web-1"], "1 node"),
    "an excluded namespace": (
        LOW | {"evictableNamespaces": {"exclude": ["default"]}},
        [*TWO, *web(4)],
        [],
        "1 node is overused and 1 underused; no pod is selected and 4 spared, each because the",
    ),
    "around the mean": (DEVIATION, [*THREE, *web(3, 2, 1)], ["web-1"], "1 node is overused and 1"),
    "one toleration for two taints": (
        LOW,
        [node("n1"), node("n2", taints=SOFT), *web(3, tolerations=[ANY])],
        [],
        "1 node is overused",
    ),
    "two for two": (
        LOW,
        [node("n1"), node("n2", taints=SOFT), *web(3, tolerations=[ANY, ANY])],
        ["web-1"],
        "1 node is overused",
    ),
}
HIGH_CASES = {
    "the emptiest node first": (
        HIGH,
        [*THREE, *web(2, 1), replica("db", "n3", cpu="100m")],
        ["db", "web-3"],
        "2 nodes are underused; 2 pods are selected.",
    ),
    "no room": (
        HIGH,
        [*TWO, *web(4, 1)],
        [],
        "1 node is underused; no pod is selected and 1 spared, because the fuller nodes",
    ),
    "all underused": (
        HIGH,
        [*TWO, *web(1)],
        [],
        "Every node is underused, so there is none to fill",
    ),
    "none underused": (
        HIGH,
        [*TWO, *web(3, 2)],
        [],
        "No node is underused: the nearest, n2, has 50%",
    ),
    "a cordoned source": (
        HIGH,
        [node("n1"), node("n2", unschedulable=True), *web(2, 1)],
        ["web-3"],
        "1 node is underused",
    ),
    "a cordoned destination": (
        HIGH,
        [node("n1", unschedulable=True), node("n2"), *web(2, 1)],
        [],
        "1 node is underused, but every fuller node is cordoned.",
    ),
    "only pods that ask for the resource": (
        HIGH | {"evictionModes": ["OnlyThresholdingResources"]},
        [*TWO, *web(2, 1), replica("db", "n2")],
        ["web-3"],
        "1 node is underused; 1 pod is selected and 1 spared.",
    ),
}


@pytest.mark.parametrize(("args", "cluster", "taken", "text"), LOW_CASES.values(), ids=LOW_CASES)
def test_low(args, cluster, taken, text):
    chosen = selection(cluster, LowNodeUtilization=args)
    assert names(chosen) == taken
    assert finding(chosen).startswith(text)


@pytest.mark.parametrize(("args", "cluster", "taken", "text"), HIGH_CASES.values(), ids=HIGH_CASES)
def test_high(args, cluster, taken, text):
    chosen = selection(cluster, HighNodeUtilization=args)
    assert names(chosen) == taken
    assert finding(chosen).startswith(text)


def test_pods_go_by_priority_then_quality_then_annotation():
    exact = {"cpu": "10m", "memory": "1Mi"}
    pods = [
        replica("a", priority=1),
        replica("b", containers=[container(exact, exact)]),
        replica("c", cpu="10m", meta=RELUCTANT),
        replica("d", cpu="10m"),
        replica("e"),
        replica("f", cpu="3", volumes=LOCAL),
    ]
    chosen = selection([*TWO, *pods], LowNodeUtilization=LOW)
    assert names(chosen) == list("edcba")
    assert spared(chosen) == {"f": "it has local storage (emptyDir or hostPath)"}
    reason = "n1 is overused: 76% of its CPU requested, against a target of 50%"
    assert chosen.candidates[0].reason == reason


def test_the_mean_leaves_out_nodes_without_the_resource():
    gpu = "nvidia.com/gpu"
    nodes = [node("n1", extra={gpu: "4"}), node("n2", extra={gpu: "4"}), node("n3")]
    args = DEVIATION | {"thresholds": {gpu: 0}, "targetThresholds": {gpu: 0}}
    chosen = selection([*nodes, *replicas("ml", [4], requests={gpu: "1"})], LowNodeUtilization=args)
    assert names(chosen) == ["ml-1", "ml-2"]


# The strategy, the cluster, and the objection to moving web-1 to n2.
GOALS = {
    "relief": ({"LowNodeUtilization": LOW}, [*TWO, *web(3, 1)], ""),
    "solved": ({"LowNodeUtilization": LOW}, [*TWO, *web(2)], "n1 is no longer overused"),
    "the problem moves": (
        {"LowNodeUtilization": LOW},
        [*TWO, *web(4, 2)],
        "n2 would be overused, with 75% of its CPU requested, against a target of 50%",
    ),
    "it frees nothing": (
        {"LowNodeUtilization": LOW},
        [*TWO, replica("web-1"), replica("db", cpu="3")],
        "it requests no CPU, so n1 would stay overused",
    ),
    "packing": ({"HighNodeUtilization": HIGH}, [*TWO, *web(1, 2)], ""),
    "filled since": (
        {"HighNodeUtilization": HIGH},
        [*TWO, *web(2, 2)],
        "n1 is no longer underused",
    ),
    "to be emptied too": (
        {"HighNodeUtilization": HIGH},
        [*TWO, *web(1)],
        "n2 is underused too, with 0% of its CPU requested, against a threshold of 25%",
    ),
}


@pytest.mark.parametrize(("strategy", "cluster", "why"), GOALS.values(), ids=GOALS)
def test_goals(strategy, cluster, why):
    assert objection(cluster, "web-1", "n2", **strategy) == why
