import pytest

from tests.support.build import node
from tests.support.builders.explain import TAINT, filler
from tests.support.builders.what_if import (
    applying,
    ending,
    outcome,
    rehearsed,
    rolling,
    running,
    served,
    workload,
)

NODES = [node(f"n{number}") for number in range(1, 5)]
TWO_ARE_FULL = [filler("full-2", "n2", "3"), filler("full-4", "n4", "3")]


def agent(cpu="1", **limits):
    spec = rolling("updateStrategy", **limits) if limits else {}
    return workload("agent", None, cpu, "DaemonSet", spec)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (agent("900m"), ("completes", 4, 0, 0)),
        (agent("2"), ("stalls", 1, 2, 1)),
        (agent("2", maxUnavailable="26%"), ("stalls", 2, 0, 2)),
        (agent("900m", maxSurge=1, maxUnavailable=0), ("stalls", 1, 3, 1)),
        (
            agent("2") | {"spec": agent("2")["spec"] | {"updateStrategy": {"type": "OnDelete"}}},
            ("completes", 0, 4, 0),
        ),
    ],
)
def test_a_rollout(changed, expected):
    assert ending([*running(*NODES, agent()), *TWO_ARE_FULL], applying(changed)) == expected


def test_every_node_is_accounted_for():
    cluster = [*running(*NODES, node("n5", taints=TAINT), agent()), *TWO_ARE_FULL]
    (rollout,) = outcome(cluster, applying(agent("2"))).rollouts
    assert rollout.why == "on n2, not enough free CPU (needs 2)"
    assert {(group.state, group.why): group.nodes for group in rollout.nodes} == {
        ("updated", ""): ["n1"],
        ("pending", "not enough free CPU (needs 2)"): ["n2"],
        ("old", "the new pod would fit"): ["n3"],
        ("old", "the new pod would not fit: not enough free CPU (needs 2)"): ["n4"],
        ("unwanted", "it has a taint that is not tolerated"): ["n5"],
    }


def test_a_dead_node_uses_up_max_unavailable():
    cluster = running(*NODES, agent())
    assert ending(cluster, {"loseNodes": "n1"}, applying(agent("2"))) == ("stalls", 0, 3, 0)
    assert ending(cluster, {"removeNodes": "n1"}, applying(agent("2"))) == ("completes", 3, 0, 0)


def test_the_pending_surge_of_an_abandoned_rollout_is_deleted():
    surge = {"maxSurge": 1, "maxUnavailable": 0}
    stalled = served(rehearsed(running(NODES[0], agent("3")), applying(agent("9", **surge))))
    assert ending(stalled, applying(agent("2", **surge))) == ("stalls", 0, 1, 1)


def test_a_new_one_counts_its_pods():
    assert [each.origin for each in outcome(NODES, applying(agent())).placements] == ["new"] * 4
