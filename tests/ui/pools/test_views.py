import re
from html import unescape

import pytest

from tests.support.build import node, pod
from tests.support.builders.autoscalers import instance_types, node_claim, node_pool, pool_node
from tests.support.builders.node_groups import group, group_node, status
from tests.support.dashboard.pages import row_names, stored, text

PAGE = "/clusters/prod/pools/"
HOSTILE = '<img src=x onerror="a()">&pool=#{0}%s/'
FULL = [
    *(instance_types(), node_pool(limits={"cpu": "8"}), pool_node("n1"), node_claim("c1")),
    *(pod(f"web-{n}", requests={"cpu": "3"}, on="n1" * (n == 0)) for n in range(4)),
    node("s1", cpu="1", labels={"pool": "static"}),
]


def link(response, words):
    [address] = re.findall(rf'<a href="([^"]*)">{words}</a>', response.content.decode())
    return unescape(address)


def test_a_pool_at_its_limit(viewer):
    stored(*FULL)
    page = text(viewer.get(PAGE))
    for words in (
        "The pool general is at its limit, 1 node is on its way, and no node will come for 2",
        "Capacity against limits CPU8 of 8",
        "Requested of allocatable CPU3 of 4",
        "c1medium · a Its machine is starting.",
        "Yes. A node is on its way. 1",
        "No. It is at its limit of 8 CPUs. 2",
        "The nodes cost at least 0.2: 1 node has no price.",
        "Pools that nothing scales",
    ):
        assert words in page


def test_the_api_says_the_same_a_page_at_a_time(viewer):
    stored(*FULL)
    first = viewer.get("/api/v1/pools", {"cluster": "prod", "limit": 1}).json()
    [pool] = first["items"]
    assert first["verdict"] in text(viewer.get(PAGE))
    assert pool["limits"] == [{"resource": "cpu", "used": 8000, "limit": 8000, "minimum": None}]
    assert [(g["outcome"], len(g["pods"])) for g in pool["pending"]] == [
        ("refused", 2),
        ("incoming", 1),
    ]
    assert (pool["cost"]["price"], first["cost"]["price"]) == (0.2, None)
    second = viewer.get("/api/v1/pools", {"cluster": "prod", "cursor": first["next"]}).json()
    assert ([each["name"] for each in second["items"]], second["next"]) == (["static"], None)


def test_without_an_autoscaler_it_lists_the_pools_and_says_what_to_fetch(viewer):
    stored(node("a1", labels={"pool": "a"}), node("bare"))
    page = text(viewer.get(PAGE))
    assert "No autoscaler is known to scale the 2 nodes in 2 pools." in page
    assert "No pool label" in page
    assert "kubectl get nodepools.karpenter.sh,nodeclaims.karpenter.sh" in page


def test_a_past_revision_shows_its_own_pools_and_keeps_to_it(viewer):
    old = stored(node_pool("old"), pool_node("n1", "old"))
    stored(node_pool("new"), pool_node("n1", "new"))
    past = viewer.get(f"/clusters/prod@{old.revision}/pools/")
    assert link(past, "1 node") == f"/clusters/prod@{old.revision}/nodes/?pool=old"
    assert link(viewer.get(PAGE), "1 node") == "/clusters/prod/nodes/?pool=new"


def test_a_group_links_to_its_own_nodes_and_a_node_to_its_group(viewer):
    nodes = [group_node(f"{zone}{n}", "web", zone=zone) for zone, n in ("a1", "b1", "b2")]
    stored(status(group("web-a", 1), group("web-b", 2)), *nodes)
    assert row_names(viewer.get(link(viewer.get(PAGE), "2 nodes"))) == ["b1", "b2"]
    assert "1 of 2 pools" in text(viewer.get(link(viewer.get("/clusters/prod/nodes/a1/"), "web")))
    assert "2 of 2 pools" in text(viewer.get(PAGE, {"pool": "web"}))


def test_many_pools_are_paged_and_searched(viewer):
    stored(*(node_pool(f"p{n:02}") for n in range(30)), node("n1"))
    assert "1–25 of 31 pools" in text(viewer.get(PAGE))
    assert "10 of 31 pools" in text(viewer.get(PAGE, {"q": "P1"}))
    assert "No pool matches" in text(viewer.get(PAGE, {"pool": "p"}))


@pytest.mark.parametrize(
    "cluster",
    [
        [node_pool(HOSTILE), pool_node("n1", HOSTILE, HOSTILE), node_claim(HOSTILE, HOSTILE)],
        [status(group(HOSTILE, 1, error=(HOSTILE, HOSTILE))), group_node("n1", HOSTILE)],
        [node("n1", labels={"pool": HOSTILE})],
    ],
    ids=["Karpenter", "cluster-autoscaler", "static"],
)
def test_a_hostile_name_stays_text(viewer, cluster):
    stored(*cluster, pod(HOSTILE, requests={"cpu": "99"}))
    response = viewer.get(PAGE)
    assert HOSTILE in text(response)
    assert b"<img src=x" not in response.content
    assert row_names(viewer.get(link(response, "1 node"))) == ["n1"]
