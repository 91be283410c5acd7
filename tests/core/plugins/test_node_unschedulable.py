from tests.support.build import node
from tests.support.builders.plugins import ask, blockers_on, web


def test_a_cordon_bars_a_pod_unless_it_is_tolerated():
    cordoned = node("n1", unschedulable=True)
    assert blockers_on(ask(cordoned, web())) == [
        ("scheduling disabled (cordon)", "the node is cordoned (spec.unschedulable is true)")
    ]
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    assert ask(cordoned, web(tolerations=[toleration])).decision.node == "n1"
