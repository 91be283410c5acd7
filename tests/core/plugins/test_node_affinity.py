from tests.support.build import node
from tests.support.builders.plugins import (
    PREFERRED,
    REQUIRED,
    ask,
    blockers_on,
    cases,
    configured,
    node_terms,
    refusal,
    rule,
    scores_of,
    web,
)
from tests.support.manifests import node_affinity

NODE = node("n1", labels={"disk": "hdd", "cores": "8"})
SSD, BIG = rule("disk", "In", "ssd"), rule("cores", "Gt", "16")
UNPARSABLE = rule("cores", "Gt", "many")


def requiring(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: node_terms(*terms)}}}


def preferring(*pairs):
    terms = [{"weight": w, "preference": {"matchExpressions": [term]}} for term, w in pairs]
    return web(affinity={"nodeAffinity": {PREFERRED: terms}})


def named(*names):
    fields = [rule("metadata.name", "In", name) for name in names]
    return {"affinity": node_affinity({"matchFields": fields})}


BLOCKERS = {
    "a selector with another value": (
        {"nodeSelector": {"disk": "ssd"}},
        "no match for nodeSelector disk=ssd",
        "needs disk=ssd, has disk=hdd",
    ),
    "only the unmet part of a selector": (
        {"nodeSelector": {"disk": "hdd", "gpu": "yes"}},
        "no match for nodeSelector disk=hdd, gpu=yes",
        "needs gpu=yes, has no such label",
    ),
    "each of several terms": (
        requiring(SSD, BIG),
        "no match for node affinity disk=ssd or cores>16",
        "term 1: needs disk=ssd, has disk=hdd; term 2: needs cores>16, has cores=8",
    ),
    "an empty term": (
        {"affinity": node_affinity({})},
        "no match for node affinity an empty term",
        "an empty term matches no node",
    ),
    "an unparsable term": (
        requiring(UNPARSABLE),
        "no match for node affinity cores>many",
        "the term cannot be parsed (cores>many: Gt needs exactly one whole number), "
        "so it matches no node",
    ),
    "another node by name": (
        named("n2"),
        "no match for node affinity metadata.name=n2",
        "needs metadata.name=n2",
    ),
}


@cases(("spec", "caption", "detail"), BLOCKERS)
def test_blockers(spec, caption, detail):
    assert blockers_on(ask(NODE, web(**spec))) == [(caption, detail)]


def test_two_names_in_one_term_conflict():
    answer = ask(NODE, web(**named("n1", "n2")))
    assert "pod affinity terms conflict" in answer.decision.message
    assert blockers_on(answer)[0][0] == (
        "no node name can satisfy the node affinity metadata.name=n1, metadata.name=n2"
    )


def test_the_profiles_affinity_is_told_apart_from_the_pods():
    engine = configured("NodeAffinity", {"addedAffinity": {REQUIRED: node_terms(SSD)}})
    assert blockers_on(ask(NODE, web(), engine=engine)) == [
        ("no match for the profile's addedAffinity disk=ssd", "needs disk=ssd, has disk=hdd")
    ]


def test_the_score_names_the_terms_that_match():
    nodes = node("n2", labels={"disk": "ssd"}), node("n3", labels={"disk": "ssd", "cores": "32"})
    answer = ask(NODE, *nodes, preferring((SSD, 10), (BIG, 30)))
    best = "in all, where the best node has 40"
    assert scores_of(answer, "NodeAffinity") == {
        "n1": (0, "does not match disk=ssd or cores>16"),
        "n2": (25, f"matches disk=ssd (+10): 10 {best}"),
        "n3": (100, f"matches disk=ssd (+10) and cores>16 (+30): 40 {best}"),
    }


def test_an_unparsable_preference_fails_only_an_attempt_that_scores():
    pod = preferring((SSD, 1), (UNPARSABLE, 1))
    assert ask(NODE, pod).decision.node == "n1"
    decision = ask(NODE, node("n2"), pod).decision
    assert decision.failed
    assert '[1].matchExpressions[0].values[0]: Invalid value: "many"' in decision.message


def test_an_unparsable_added_affinity_is_refused():
    assert refusal("NodeAffinity", {"addedAffinity": {REQUIRED: node_terms(UNPARSABLE)}}) == (
        "addedAffinity: cores>many: Gt needs exactly one whole number"
    )
