from scheduler_core import build_engine
from tests.support.build import NOW, node, object_of, state_of
from tests.support.builders.plugins import web


def test_a_pod_that_names_its_node_goes_nowhere_else():
    state = state_of(node("n1"), node("n2"))
    decision = build_engine().decide(state, object_of(web(on="n2")), NOW)
    assert decision.node == "n2"
    assert [b.caption for b in decision.blockers] == ["no match for spec.nodeName n2"]
