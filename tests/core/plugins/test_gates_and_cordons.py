from scheduler_core import build_engine
from tests.support.build import NOW, node, object_of, state_of
from tests.support.builders.plugins import ask, blockers_on, cases, web

GATES = {
    "one": (["a.test/quota"], "the scheduling gate a.test/quota must be removed first"),
    "two": (["a.test/x", "b"], "the scheduling gates a.test/x and b must be removed first"),
}


@cases(("gates", "caption"), GATES)
def test_gates_are_named(gates, caption):
    answer = ask(node("n1"), web(schedulingGates=[{"name": name} for name in gates]))
    assert answer.decision.outcome == "gated"
    assert blockers_on(answer) == [(caption, caption)]


def test_a_cordon_bars_a_pod_unless_it_is_tolerated():
    cordoned = node("n1", unschedulable=True)
    assert blockers_on(ask(cordoned, web())) == [
        ("scheduling disabled (cordon)", "the node is cordoned (spec.unschedulable is true)")
    ]
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    assert ask(cordoned, web(tolerations=[toleration])).decision.node == "n1"


def test_a_pod_that_names_its_node_goes_nowhere_else():
    state = state_of(node("n1"), node("n2"))
    decision = build_engine().decide(state, object_of(web(on="n2")), NOW)
    assert decision.node == "n2"
    assert [b.caption for b in decision.blockers] == ["no match for spec.nodeName n2"]
