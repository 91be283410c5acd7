from tests.support.build import ZONE, node, pod
from tests.support.builders.plugins import (
    PREFERRED,
    ask,
    away_from,
    blockers_on,
    cases,
    configured,
    near,
    refusal,
    scores_of,
    term,
    web,
)

PLUGIN = "InterPodAffinity"
NODES = [node("n1", zone="a"), node("n2", zone="a"), node("n3", zone="b")]
DB, WEB = {"app": "db"}, {"app": "web"}

BLOCKERS = {
    "no companion anywhere": (
        [pod("db", on="n1", labels=DB, meta={"namespace": "other"})],
        near(term(**DB)),
        "no pod with app=db on the same node",
        "needs a pod with app=db on this node; namespace default has no such pod",
    ),
    "a companion in another zone": (
        [pod("db", on="n3", labels=DB)],
        near(term(ZONE, **DB)),
        "no pod with app=db in the same zone",
        "needs a pod with app=db in zone a; namespace default has 1 such pod elsewhere",
    ),
    "no companion in any namespace": (
        [],
        near(term(ZONE, {"namespaceSelector": {}}, **DB)),
        "no pod with app=db in the same zone",
        "needs a pod with app=db in zone a; the cluster has no such pod",
    ),
    "a node without the label": (
        [pod("db", on="n1", labels=DB)],
        near(term("rack", **DB)),
        "no pod with app=db in the same rack",
        "has no rack label, which the pod's affinity term needs",
    ),
    "a pod to avoid": (
        [pod("db", on="n2", labels=DB)],
        away_from(term(ZONE, **DB)),
        "anti-affinity to a pod with app=db in the same zone",
        "the pod must avoid pods with app=db, and finds default/db in zone a",
    ),
    "many pods to avoid": (
        [pod(f"db-{i}", on="n1", labels=DB) for i in range(5)],
        away_from(term(**DB)),
        "anti-affinity to a pod with app=db on the same node",
        "the pod must avoid pods with app=db, and finds default/db-0, default/db-1 and 3 more "
        "on this node",
    ),
    "another pod's objection": (
        [pod("db", on="n2", affinity=away_from(term(ZONE, **WEB)))],
        {},
        "another pod's anti-affinity to app=web in the same zone",
        "the anti-affinity of default/db in zone a keeps out pods with app=web",
    ),
}


@cases(("others", "affinity", "caption", "detail"), BLOCKERS)
def test_blockers(others, affinity, caption, detail):
    answer = ask(*NODES, *others, web(labels=WEB, affinity=affinity))
    assert blockers_on(answer) == [(caption, detail)]


def test_the_first_of_a_group_that_wants_its_own_kind_is_let_in():
    assert ask(*NODES, web(labels=WEB, affinity=near(term(**WEB)))).decision.feasible.all()


def test_the_score_shows_each_pull_and_push():
    prefers = {"podAffinity": {PREFERRED: [{"weight": 10, "podAffinityTerm": term(ZONE, **DB)}]}}
    avoids = {"podAntiAffinity": {PREFERRED: [{"weight": 5, "podAffinityTerm": term(**WEB)}]}}
    others = pod("db-0", on="n1", labels=DB, affinity=avoids), pod("db-1", on="n2", labels=DB)
    answer = ask(*NODES, *others, web(labels=WEB, affinity=prefers))
    pull, span = "2 pods with app=db in zone a (+10 each)", "where the nodes range from 0 to 20"
    push = "1 pod on this node with anti-affinity to this pod (-5 each)"
    assert scores_of(answer, PLUGIN) == {
        "n1": (75, f"{pull} and {push}: 15 in all, {span}"),
        "n2": (100, f"{pull}: 20 in all, {span}"),
        "n3": (0, f"no pod nearby that it prefers or avoids: 0 in all, {span}"),
    }


HARD_WEIGHTS = {
    "the default": ({}, "(+1 each)"),
    "a configured weight": ({"hardPodAffinityWeight": 7}, "(+7 each)"),
    "a weight of 0": ({"hardPodAffinityWeight": 0}, None),
    "ignored": ({"ignorePreferredTermsOfExistingPods": True}, None),
}


@cases(("args", "pull"), HARD_WEIGHTS)
def test_a_placed_pods_required_affinity_attracts(args, pull):
    fan = pod("fan", on="n1", affinity=near(term(**WEB)))
    scores = scores_of(ask(*NODES, fan, web(labels=WEB), engine=configured(PLUGIN, args)), PLUGIN)
    assert pull in scores["n1"][1] if pull else scores == {}


def test_a_weight_above_100_is_refused():
    assert refusal(PLUGIN, {"hardPodAffinityWeight": 101}).startswith("hardPodAffinityWeight: ")
