from tests.support.build import ZONE, node, pod
from tests.support.builders.plugins import (
    LEAVING,
    ask,
    blockers_on,
    cases,
    refusal,
    scores_of,
    spread_by,
    web,
)
from tests.support.manifests import manifest

PLUGIN, WEB = "PodTopologySpread", {"app": "web"}
N1, N2 = node("n1", zone="a"), node("n2", zone="b")
SIBLING = pod("web-1", on="n1", labels=WEB)
UNEVEN = "too uneven a spread by zone (maxSkew 1)"
SKEW = "a would have 2 pods with app=web, a skew of 2 where maxSkew is 1"
TAINTED = node("n2", zone="b", taints=[{"key": "gpu", "effect": "NoSchedule"}])
CORDONED = node("n2", zone="b", unschedulable=True)

SKEWS = {
    "the count in each zone": ([N2], {}, f"{SKEW} (now b: 0, a: 1)"),
    "too few domains": (
        [N2, pod("web-2", on="n2", labels=WEB)],
        {"minDomains": 3},
        f"{SKEW} (now a: 1, b: 1); with 2 domains and minDomains 3, the skew is measured from 0",
    ),
    "a tainted zone": (
        [TAINTED],
        {},
        f"{SKEW} (now b: 0, a: 1); b is tainted but still counts as the emptiest, "
        "since nodeTaintsPolicy is not Honor",
    ),
    "a cordoned zone": (
        [CORDONED],
        {},
        f"{SKEW} (now b: 0, a: 1); b is cordoned but still counts as the emptiest",
    ),
    "many zones": (
        [node(f"m{i}", zone=f"z{i}") for i in range(7)],
        {},
        f"{SKEW} (now z0: 0, z1: 0, z2: 0, z3: 0, z4: 0, z5: 0, 2 more)",
    ),
    "a tainted zone, with taints honoured": ([TAINTED], {"nodeTaintsPolicy": "Honor"}, None),
}


@cases(("others", "fields", "detail"), SKEWS)
def test_skew(others, fields, detail):
    subject = web(labels=WEB, topologySpreadConstraints=spread_by(ZONE, **fields))
    answer = ask(N1, SIBLING, *others, subject)
    assert blockers_on(answer) == ([(UNEVEN, detail)] if detail else [])


def test_a_cordon_that_the_pod_tolerates_is_not_blamed():
    spec = {"topologySpreadConstraints": spread_by(ZONE), "tolerations": [{"operator": "Exists"}]}
    answer = ask(N1, SIBLING, CORDONED, web(labels=WEB, **spec))
    assert blockers_on(answer) == [(UNEVEN, f"{SKEW} (now b: 0, a: 1)")]


@cases("meta", {"terminating": LEAVING, "in another namespace": {"namespace": "other"}})
def test_pods_that_do_not_count(meta):
    subject = web(labels=WEB, topologySpreadConstraints=spread_by(ZONE))
    assert blockers_on(ask(N1, N2, pod("web-1", on="n1", labels=WEB, meta=meta), subject)) == []


def test_a_node_without_the_label():
    answer = ask(node("n1"), N2, web(labels=WEB, topologySpreadConstraints=spread_by("rack")))
    detail = "has no rack label, so the pod's DoNotSchedule spread constraint rules it out"
    assert blockers_on(answer) == [("no rack label to spread by", detail)]


def test_the_score_shows_the_count_in_the_nodes_domain():
    subject = web(labels=WEB, topologySpreadConstraints=spread_by(ZONE, "ScheduleAnyway"))
    span = "where the nodes range from 0 to 1"
    assert scores_of(ask(N1, N2, node("n3"), SIBLING, subject), PLUGIN) == {
        "n1": (0, f"pods with app=web: 1 in zone a; crowding 1, {span}"),
        "n2": (100, f"pods with app=web: 0 in zone b; crowding 0, {span}"),
        "n3": (0, f"has no {ZONE} label, which scores 0"),
    }


def test_default_spreading_says_that_it_is_the_default():
    service = manifest("v1", "Service", "web", spec={"selector": WEB})
    assert scores_of(ask(N1, N2, SIBLING, web(labels=WEB)), PLUGIN) == {}
    assert scores_of(ask(N1, N2, SIBLING, service, web(labels=WEB)), PLUGIN)["n1"] == (
        66,
        "default spreading of pods with app=web: 1 on this node and 1 in zone a; "
        "crowding 9, where the nodes range from 6 to 9",
    )


DEFAULT = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
REFUSED = {
    "constraints beside the system's": ("System", [DEFAULT], "defaultingType: must be List"),
    "a selector": ("List", spread_by(ZONE), "defaultConstraints[0].labelSelector: must be left"),
    "a repeat": ("List", [DEFAULT, DEFAULT], "defaultConstraints[1]: repeats an earlier"),
    "no skew": ("List", [DEFAULT | {"maxSkew": 0}], "defaultConstraints[0].maxSkew: "),
}


@cases(("kind", "constraints", "error"), REFUSED)
def test_bad_arguments(kind, constraints, error):
    args = {"defaultingType": kind, "defaultConstraints": constraints}
    assert refusal(PLUGIN, args).startswith(error)
