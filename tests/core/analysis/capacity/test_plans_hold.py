"""A node plan holds however ties fall, in orders that its own proof has not tried."""

from random import Random

import pytest
from msgspec.structs import replace

from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.simulate import simulate
from scheduler_core.simulate.new_nodes import add_nodes
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import NOW, node
from tests.support.builders.capacity import ENGINE, replica, shape, shapes, small_case, trials_of

TINY = node("old", cpu="100m")


def stranded(trials, scenario, seed):
    """The nodes join singly or together, and the pods are tried again in any order."""
    random, sandbox = Random(seed), trials.sandbox(trials.state, order=seed)
    steps = [step.add_nodes for step in scenario.steps]
    nodes = [replace(step, count=1) for step in steps for _ in range(step.count)]
    random.shuffle(nodes)
    for index, step in enumerate(nodes, 1):
        add_nodes(sandbox, step)
        if seed % 2 or index == len(nodes):
            pods = list(sandbox.state.waiting.values())
            sandbox.requeue(random.sample(pods, len(pods)))
            sandbox.run()
    return list(sandbox.state.waiting)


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
