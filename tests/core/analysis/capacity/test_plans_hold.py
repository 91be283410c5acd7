"""A node plan holds however ties fall, in orders that its own proof has not tried."""

from random import Random

import pytest
from msgspec.structs import replace

from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.analysis.capacity.offers import NodesQuestion
from scheduler_core.simulate import simulate
from scheduler_core.simulate.new_nodes import add_nodes
from scheduler_core.simulate.scenario import scenario_from
from scheduler_core.simulate.steps import apply_steps
from tests.support.build import NOW, node
from tests.support.builders.capacity import ENGINE, replica, shape, shapes, small_case, trials_of
from tests.support.manifests import priority_class

TINY = node("old", cpu="100m")


def stranded(trials, scenario, seed):
    """Within a step the nodes join singly or together, and the pods are tried in any order."""
    random, sandbox = Random(seed), trials.sandbox(trials.state, order=seed)
    steps = [[]]
    for step in (each.add_nodes for each in scenario.steps):
        steps += [[]] * step.wait
        steps[-1] += [replace(step, count=1)] * step.count
    for nodes in steps:
        random.shuffle(nodes)
        for index, step in enumerate(nodes, 1):
            add_nodes(sandbox, step)
            if seed % 2 or index == len(nodes):
                pods = list(sandbox.state.waiting.values())
                sandbox.requeue(random.sample(pods, len(pods)))
                sandbox.run()
        sandbox.run()
    return list(sandbox.state.waiting)


def contested(empty=0, count=15, **spec):
    """Three pools of nodes that hold one pod. Nine pods can use any, and six select a pool."""
    nodes = [node(f"n{i}", labels={"pool": f"p{i % 3}"}) for i in range(3 + empty)]
    pods = [replica(f"full-{i}", f"n{i}", "4") for i in range(3)]
    for i in range(count):
        pool = {"nodeSelector": {"pool": f"p{i % 3}"}} if i % 5 in (1, 3) else {}
        pods.append(replica(f"app{i:02}-0", cpu=f"{2100 + 50 * i}m", **pool, **spec))
    return *nodes, *pods


@pytest.mark.parametrize("case", [12, 16, 22])
def test_a_saved_plan_holds_in_other_orders(case):
    trials, question = small_case(case)
    scenario = scenario_from(plan_nodes(trials, question).scenario)
    for seed in range(10_000, 10_020):
        assert not simulate(trials.state, ENGINE, NOW, scenario, seed=seed).unschedulable
        assert not stranded(trials, scenario, seed)


def test_a_plan_does_not_count_on_the_large_pod_being_first_in_the_queue():
    pods = replica("a-large", cpu="4"), replica("b-1", cpu="2"), replica("b-2", cpu="2")
    assert plan_nodes(trials_of(TINY, *pods), shapes(shape("m", 1, 4))).cost == 3


def test_a_plan_does_not_count_on_the_nodes_joining_together():
    """While only the ssd node is there, either pod may take it."""
    offered = shapes(shape("plain", 1, 64), shape("ssd", 2, 4, labels={"disk": "ssd"}))
    pods = replica("any-1", cpu="3"), replica("picky-1", cpu="3", nodeSelector={"disk": "ssd"})
    assert [(p.shape, p.count) for p in plan_nodes(trials_of(TINY, *pods), offered).nodes] == [
        ("ssd", 2)
    ]


@pytest.mark.parametrize("empty", [0, 3])
def test_two_steps_keep_a_pools_nodes_for_the_pods_that_select_it(empty):
    told = []
    trials = trials_of(*contested(empty), so_far=told.append)
    result = plan_nodes(trials, NodesQuestion())
    nodes, scenario = sum(each.count for each in result.nodes), scenario_from(result.scenario)
    assert 15 - empty <= nodes <= 15 - empty + bool(empty)
    assert (result.ok, result.certain, result.simulations) == (True, not empty, 1)
    assert "Add them in two steps" in result.verdict
    assert told[0].startswith("A first plan adds 12 nodes") == bool(empty)
    assert told[-1:] == [
        f"Adding {nodes} nodes at a cost of {5 * nodes} size units in two steps works in the "
        "orders tried."
    ]
    for seed in range(10_000, 10_006):
        assert not simulate(trials.state, ENGINE, NOW, scenario, seed=seed).unschedulable
        assert not stranded(trials, scenario, seed)
    hasty = [replace(s, add_nodes=replace(s.add_nodes, wait=False)) for s in scenario.steps]
    assert any(stranded(trials, replace(scenario, steps=tuple(hasty)), seed) for seed in range(6))


def test_steps_allow_for_any_queue_if_the_pods_that_have_room_were_tried_before():
    tried = {"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}}
    cluster = [each | tried if "app" in each["metadata"]["name"] else each for each in contested(3)]
    trials = trials_of(*cluster)
    result = plan_nodes(trials, NodesQuestion())
    assert "ask again once it is taken" in result.verdict
    for seed in range(10_000, 10_020):
        sandbox, pods = trials.sandbox(trials.state, order=seed), trials.state.waiting.values()
        sandbox.requeue(Random(seed).sample(list(pods), len(pods)))
        apply_steps(sandbox, scenario_from(result.scenario))
        assert not sandbox.state.waiting


@pytest.mark.usefixtures("short_proofs")
def test_pods_that_would_preempt_while_they_wait_get_no_steps():
    assert plan_nodes(trials_of(*contested(count=5)), NodesQuestion()).has_steps
    urgent = trials_of(priority_class("high", 9), *contested(count=5, priorityClassName="high"))
    result = plan_nodes(urgent, NodesQuestion())
    assert (result.ok, result.has_steps) == (True, False)
    assert not simulate(urgent.state, ENGINE, NOW, scenario_from(result.scenario)).evictions


def test_a_cheaper_plan_that_needs_luck_is_told_with_what_went_wrong():
    pods = replica("a-large", cpu="4"), replica("b-1", cpu="2"), replica("b-2", cpu="2")
    assert plan_nodes(trials_of(TINY, *pods), shapes(shape("m", 1, 4))).notes == [
        "With luck, 2 nodes at a cost of 2 would do: 2 m. In another order of events, that left "
        "default/a-large without a node."
    ]
