import random

import pytest

from scheduler_core.model.pod import Pod
from scheduler_core.rebalance.policy import policy_from
from scheduler_core.rebalance.presets import PRESETS
from scheduler_core.rebalance.selection import goal_of, select
from scheduler_core.state import Delete, Put
from scheduler_core.state.cluster import on_node
from tests.core.rebalance.selecting import (
    THREE,
    TWO,
    document,
    finding,
    names,
    objection,
    profile,
    replica,
    replicas,
    selection,
    spared,
    spreading,
    taint,
)
from tests.support.build import NOW, ZONE, node, state_of

TAINTED = [node(name, taints=[taint("old")]) for name in ("n1", "n2")]
TAINTS = {"RemovePodsViolatingNodeTaints": {}}
DOWN = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
LOW = {"thresholds": {"cpu": 30}, "targetThresholds": {"cpu": 50}}

LIMITS = {
    "a node": ({"maxNoOfPodsToEvictPerNode": 1}, ["web-1", "web-3"], "1 eviction a node"),
    "a namespace": (
        {"maxNoOfPodsToEvictPerNamespace": 1},
        ["web-1", "db"],
        "1 eviction a namespace",
    ),
    "in all": ({"maxNoOfPodsToEvictTotal": 3}, ["web-1", "web-2", "web-3"], "3 evictions in all"),
    "zero": ({"maxNoOfPodsToEvictTotal": 0}, [], "0 evictions in all"),
}


@pytest.mark.parametrize(("limit", "taken", "why"), LIMITS.values(), ids=LIMITS)
def test_limits(limit, taken, why):
    cluster = [*TAINTED, *replicas("web", [2, 1]), replica("db", "n2", meta={"namespace": "z"})]
    chosen = selection(cluster, limit, **TAINTS)
    assert names(chosen) == taken
    assert list(spared(chosen).values()) == [f"the policy allows {why}"] * (4 - len(taken))


def test_only_ready_and_selected_nodes_take_part():
    cluster = [
        *TAINTED,
        node("n3", taints=[taint("old")], status=DOWN),
        *replicas("web", [1, 1, 1]),
    ]
    chosen = selection(cluster, **TAINTS)
    assert names(chosen) == ["web-1", "web-2"]
    assert finding(chosen).endswith("2 pods are selected (2 of 3 nodes take part).")
    chosen = selection(cluster, {"nodeSelector": "kubernetes.io/hostname!=n2"}, **TAINTS)
    assert not chosen.candidates
    assert finding(chosen).startswith(
        "Only one node is Ready and matches kubernetes.io/hostname!=n2"
    )


def test_deschedule_runs_first_and_a_pod_is_selected_once():
    policy = document(
        profile("careful", RemoveDuplicates={}, **TAINTS, DefaultEvictor={"minReplicas": 9}),
        profile("bold", RemoveDuplicates={}),
        profile("last", **TAINTS),
    )
    state = state_of(TAINTED[0], node("n2"), node("n3"), *replicas("web", [2]))
    chosen = select(policy_from(policy), state, NOW)
    assert [(c.pod.name, c.profile) for c in chosen.candidates] == [
        ("web-1", "last"),
        ("web-2", "last"),
    ]
    assert not chosen.spared
    assert chosen.findings[0].text == (
        "2 pods are on a node with an untolerated taint; no pod is selected and 2 spared, "
        "each because its owner has fewer than 9 pods (minReplicas) (profile careful)."
    )


def test_a_deletion_has_no_goal():
    assert (
        goal_of(
            policy_from(document(profile(RemoveFailedPods={}))), "main", "RemoveFailedPods", NOW
        )
        is None
    )


def test_a_goal_follows_the_state():
    state = state_of(*TWO, *replicas("web", [2]))
    goal = goal_of(
        policy_from(document(profile(RemoveDuplicates={}))), "main", "RemoveDuplicates", NOW
    )
    pod, before = state.objects.get(Pod, "default/web-1"), state.fork()
    assert not goal.objection(state, pod, "n2")
    state.apply(Delete(Pod, "default/web-2"))
    assert goal.objection(state, pod, "n2") == "n1 has no more than its share of 1 such pod"
    assert not goal.objection(before, pod, "n2")
    assert goal.objection(before, pod, "n9") == "n9 is gone"


def test_a_move_that_another_strategy_would_undo_does_not_help():
    cluster = [*THREE, *replicas("web", [1, 1], cpu="500m"), replica("db", cpu="3")]
    assert not objection(cluster, "web-1", "n2", LowNodeUtilization=LOW)
    both = {"LowNodeUtilization": LOW, "RemoveDuplicates": {}}
    assert "against a share of 1" in objection(cluster, "web-1", "n2", **both)
    assert not objection(cluster, "web-1", "n3", **both)


def preset(name, *cluster):
    return names(select(policy_from(PRESETS[name].document), state_of(*cluster), NOW))


def test_even_load_relieves_one_hot_node_among_many():
    nodes = [node(f"n{number}") for number in range(1, 31)]
    assert preset("even-load", *nodes, *replicas("web", [3] + [1] * 29, cpu="1")) == [
        "web-1",
        "web-2",
    ]
    assert preset("even-load", *nodes, *replicas("web", [1] * 30, cpu="1")) == []


def test_pack_works_where_every_node_is_under_half_full():
    assert preset("pack", *TWO, *replicas("web", [3, 1], cpu="500m")) == ["web-4"]


def test_repair_spread_needs_no_constraints():
    assert preset("repair-spread", *TWO, *replicas("web", [2])) == ["web-1"]


def random_cluster(rng):
    cluster = [node(f"n{i}", cpu=rng.choice("48"), zone=f"z{i % 3}") for i in range(1, 7)]
    for app in "abcde":
        rules = [spreading(app, ZONE, "ScheduleAnyway")] if rng.random() < 0.5 else []
        requests = {
            "cpu": f"{rng.choice([100, 300, 600])}m",
            "memory": f"{rng.choice([200, 900])}Mi",
        }
        counts = [rng.choice([0, 0, 1, most]) for most in (4, 4, 3, 1, 1, 0)]
        cluster += replicas(app, counts, requests=requests, topologySpreadConstraints=rules)
    return cluster


MIXED = document(
    profile(
        RemoveDuplicates={},
        RemovePodsViolatingTopologySpreadConstraint={"constraints": ["ScheduleAnyway"]},
        LowNodeUtilization=LOW,
        HighNodeUtilization={"thresholds": {"cpu": 20}},
    )
)
POLICIES = {name: one.document for name, one in PRESETS.items()} | {"mixed": MIXED}


@pytest.mark.parametrize("written", POLICIES.values(), ids=POLICIES)
def test_moves_that_goals_allow_come_to_an_end(written):
    policy, total = policy_from(written), 0
    for seed in range(8):
        rng = random.Random(seed)
        cluster = random_cluster(rng)
        state, moves = state_of(*cluster), 0
        chosen = select(policy, state, NOW)
        assert chosen == select(policy, state_of(*reversed(cluster)), NOW)
        for _ in range(10):
            moves = 0
            for one in select(policy, state, NOW).candidates:
                goal = goal_of(policy, one.profile, one.strategy, NOW)
                if nodes := [n for n in state.nodes.names if not goal.objection(state, one.pod, n)]:
                    state.apply(Put(on_node(one.pod, rng.choice(nodes))))
                    moves += 1
            total += moves
            if not moves:
                break
        assert not moves, f"seed {seed} never settles"
    assert total
