"""percentageOfNodesToScore."""

import pytest

from scheduler_core.framework.filtering import num_nodes_to_find
from tests.core.framework.config_cases import off, plugins
from tests.support.build import NOW, engine_of, node, object_of, pod, state_of
from tests.support.rig import Rig

NODES = [node(f"n{number:03}") for number in range(250)]


def scored(nodes=NODES, **fields):
    rig = Rig(*nodes, *map(pod, "abc"), engine=engine_of(**fields)).run()
    return [result.decision.scored.tolist() for result in rig.results]


@pytest.mark.parametrize(
    ("nodes", "percentage", "wanted"),
    [(99, 1, 99), (100, 1, 100), (500, 30, 150), (500, 0, 230), (5000, 0, 500), (9000, 0, 450)],
)
def test_how_many_nodes_are_looked_for(nodes, percentage, wanted):
    assert num_nodes_to_find(nodes, percentage) == wanted


def test_each_search_goes_on_where_the_last_one_stopped():
    wrapped = [*range(50), *range(200, 250)]
    assert scored(percentageOfNodesToScore=10) == [[*range(100)], [*range(100, 200)], wrapped]


def test_rejected_nodes_are_passed_over():
    nodes = [node(f"n{number:03}", unschedulable=number % 2 == 1) for number in range(250)]
    first, second, _ = scored(nodes, percentageOfNodesToScore=10)
    assert first == [*range(0, 200, 2)]
    assert second == [*range(0, 150, 2), *range(200, 250, 2)]


def test_zones_take_turns():
    nodes = [node(f"n{number:03}", zone="a" if number < 200 else "b") for number in range(250)]
    assert scored(nodes, percentageOfNodesToScore=10)[0] == [*range(50), *range(200, 250)]


def test_every_node_is_scored_unless_the_config_says_otherwise():
    assert len(scored()[0]) == 250
    own = [{"percentageOfNodesToScore": 60}]
    assert len(scored(percentageOfNodesToScore=10, profiles=own)[0]) == 150


def test_an_explanation_never_samples():
    engine = engine_of(percentageOfNodesToScore=10)
    assert len(engine.decide(state_of(*NODES), object_of(pod("a")), NOW).scored) == 250


def test_with_nothing_to_score_the_first_feasible_node_wins():
    engine = engine_of(percentageOfNodesToScore=10, **plugins(score=off("*")))
    rig = Rig(*NODES, *map(pod, "ab"), engine=engine).run()
    assert [result.decision.node for result in rig.results] == ["n000", "n001"]
