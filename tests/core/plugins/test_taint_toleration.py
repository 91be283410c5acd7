from tests.support.build import node
from tests.support.builders.plugins import ask, blockers_on, cases, scores_of, web

GPU = {"key": "team", "value": "ml", "effect": "NoSchedule"}
DOWN = {"key": "down", "effect": "NoExecute"}
CAPTION, HAS = "untolerated taint team=ml:NoSchedule", "has the taint team=ml:NoSchedule"

BLOCKERS = {
    "no toleration": ([GPU], [], [(CAPTION, f"{HAS}, which the pod does not tolerate")]),
    "a toleration of another value": (
        [GPU],
        [{"key": "team", "value": "web", "effect": "NoSchedule"}],
        [(CAPTION, f"{HAS}, but the pod tolerates only team=web:NoSchedule")],
    ),
    "only the untolerated one of two": (
        [GPU, DOWN],
        [{"key": "down", "operator": "Exists"}],
        [(CAPTION, f"{HAS}, which the pod does not tolerate")],
    ),
    "a toleration of everything": ([GPU, DOWN], [{"operator": "Exists"}], []),
    "a mere preference": ([GPU | {"effect": "PreferNoSchedule"}], [], []),
}


@cases(("taints", "tolerations", "expected"), BLOCKERS)
def test_blockers(taints, tolerations, expected):
    assert blockers_on(ask(node("n1", taints=taints), web(tolerations=tolerations))) == expected


def test_every_taint_is_a_blocker_though_the_message_counts_the_node_once():
    answer = ask(node("n1", taints=[GPU, DOWN]), web())
    assert {caption for caption, _ in blockers_on(answer)} == {
        CAPTION,
        "untolerated taint down:NoExecute",
    }
    assert ": 1 node(s) had untolerated taint(s)." in answer.decision.message


def test_the_score_names_the_soft_taints():
    a, b = ({"key": key, "effect": "PreferNoSchedule"} for key in "ab")
    answer = ask(node("n1"), node("n2", taints=[a]), node("n3", taints=[a, b]), web())
    scores = scores_of(answer, "TaintToleration")
    assert scores["n1"] == (100, "no untolerated PreferNoSchedule taint")
    assert scores["n2"] == (
        50,
        "the pod does not tolerate a:PreferNoSchedule; the worst node has 2 such taints",
    )
    assert scores["n3"][0] == 0
