"""The figures of a result, and its stored form."""

import msgspec
import pytest

from scheduler_core.simulate.measures import node_uses
from scheduler_core.simulate.outcome import Outcome, ZoneSpread
from tests.support.build import node, pod
from tests.support.builders.what_if import TWO, daemon, member, outcome, rehearsed
from tests.support.manifests import container

GPU = "nvidia.com/gpu"
CLUSTER = [*TWO, node("n3", zone="c", cpu="1"), member("web-1", "n1", "2"), daemon("n3")]


def test_measures_count_only_nodes_that_take_pods():
    result = outcome(CLUSTER, {"loseZone": "a"})
    before, after = result.before, result.after
    assert (before.nodes, before.nodes_in_use, after.nodes, after.nodes_in_use) == (3, 1, 2, 1)
    assert (before.allocatable["cpu"], after.percent("cpu"), after.percent("gpu")) == (9000, 60, 0)
    assert result.spread == [ZoneSpread("default", "Deployment/web", {"a": 1}, {"b": 1})]


def test_each_node_s_use():
    uses = node_uses(rehearsed(CLUSTER, {"loseZone": "a"}, {"cordon": "n3"}).state)
    found = [(use.status, use.requested["cpu"]) for use in uses]
    assert found == [("down", 0), ("ready", 2000), ("cordoned", 1000)]


def trainer(name, cpu):
    return pod(name, on="g", containers=[container({"cpu": cpu}, {GPU: "1"})])


# The pods on a node with 8 CPUs and 4 GPUs, and how many GPUs they strand.
STRANDED = {
    "no GPU pod shows what a GPU needs": ([pod("a", on="g", requests={"cpu": "8"})], 0),
    "enough CPU for all": ([trainer("a", "2")], 0),
    "enough for one of three": ([trainer("a", "4")], 2),
    "another pod took the CPU": ([trainer("a", "2"), pod("b", on="g", requests={"cpu": "5"})], 3),
    "no pod slot": ([pod(f"p{i}", on="g") for i in range(3)], 4),
}


@pytest.mark.parametrize("name", STRANDED)
def test_stranded_gpus(name):
    pods, stranded = STRANDED[name]
    machine = node("g", cpu="8", extra={GPU: "4", "pods": "3"})
    assert outcome([machine, *pods]).before.stranded_gpus == stranded


def test_an_outcome_survives_being_stored():
    result = outcome([*CLUSTER, pod("bare", on="n1"), member("big-1", "n1", "9")], {"drain": "n1"})
    assert [len(result.placements), len(result.unschedulable), len(result.lost)] == [1, 1, 1]
    assert msgspec.json.decode(msgspec.json.encode(result), type=Outcome) == result
