from tests.support.build import node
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
