from scheduler_core.model.node import BETA_ZONE
from tests.support.build import ZONE, node
from tests.support.builders.plugins import ask, blockers_on, bound, cases, mounting, web

WEB = web(volumes=mounting("data"))
LABELLED = "the volume pv-data of claim data is labelled"

ZONES = {
    "another zone": ({ZONE: "b"}, {ZONE: "a"}, "b", f"{ZONE}=b, and the node is in a"),
    "two others": ({ZONE: "b__c"}, {ZONE: "a"}, "b or c", f"{ZONE}=b or c, and the node is in a"),
    "the beta label": ({BETA_ZONE: "b"}, {ZONE: "a"}, "b", f"{BETA_ZONE}=b, and the node is in a"),
    "a node with only the beta label": (
        {ZONE: "a"},
        {BETA_ZONE: "a"},
        "a",
        f"{ZONE}=a, and the node has no such label",
    ),
}


@cases(("on_volume", "on_node", "places", "detail"), ZONES)
def test_blockers(on_volume, on_node, places, detail):
    assert blockers_on(ask(node("n1", labels=on_node), WEB, *bound(labels=on_volume))) == [
        (f"no access to the volume of claim data (in {places})", f"{LABELLED} {detail}")
    ]


@cases("zone", {"one of the volume's zones": "c", "a node with no zone at all": None})
def test_nodes_that_pass(zone):
    assert blockers_on(ask(node("n1", zone=zone), WEB, *bound(labels={ZONE: "b__c"}))) == []


def test_a_missing_volume_is_named():
    assert blockers_on(ask(node("n1"), WEB, bound()[0]))[0][0] == (
        "the claim data names the PersistentVolume pv-data, which does not exist"
    )
