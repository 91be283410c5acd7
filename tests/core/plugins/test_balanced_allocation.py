from tests.support.build import node
from tests.support.builders.plugins import ask, cases, configured, refusal, scores_of, web

BALANCED = "NodeResourcesBalancedAllocation"
NODES = [node("n1"), node("n2", memory="4Gi"), node("n3", memory="0")]


def test_the_score_shows_how_full_each_resource_would_be():
    answer = ask(*NODES[:2], web(requests={"cpu": "2", "memory": "2Gi"}))
    assert scores_of(answer, BALANCED) == {
        "n1": (87, "requested with this pod: CPU 50% and memory 25%"),
        "n2": (100, "requested with this pod: CPU 50% and memory 50%"),
    }


def test_a_resource_that_the_node_lacks_is_left_out():
    answer = ask(*NODES, web(requests={"cpu": "2"}))
    assert scores_of(answer, BALANCED)["n3"] == (100, "requested with this pod: CPU 50%")


def test_a_pod_that_requests_none_of_the_resources_is_not_scored():
    engine = configured(BALANCED, {"resources": [{"name": "memory"}]})
    answer = ask(*NODES, web(requests={"cpu": "2"}), engine=engine)
    assert len(answer.decision.scored) == len(NODES)
    assert scores_of(answer, BALANCED) == {}


REFUSED = {
    "a weight": ([{"name": "cpu", "weight": 2}], "resources[0].weight: must be 1"),
    "a repeat": ([{"name": "cpu"}, {"name": "cpu"}], "resources[1]"),
}


@cases(("resources", "error"), REFUSED)
def test_bad_arguments(resources, error):
    assert refusal(BALANCED, {"resources": resources}).startswith(error)
