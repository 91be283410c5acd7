import pytest

from kscheduler_ui.clusters.cache import open_cluster
from tests.support.build import node, pod
from tests.support.dashboard.pages import stored, text

PAGE = "/clusters/prod/pods/default/web/"
TAINT = {"key": "team", "value": "ml", "effect": "NoSchedule"}


@pytest.fixture
def cluster():
    return [
        node("busy"),
        node("idle"),
        node("small", cpu="1", taints=[TAINT]),
        pod("old", on="busy", requests={"cpu": "1500m", "memory": "3Gi"}),
    ]


def test_a_placed_pod(viewer, cluster):
    stored(*cluster, pod("web", on="idle", requests={"cpu": "2", "memory": "4Gi"}))
    response = viewer.get(PAGE)
    assert "This pod is on idle" in text(response)
    assert "NodeResourcesFit decided it" in text(response)
    chart = response.context["page"].chart
    assert [bar.report.name for bar in chart.bars] == ["idle", "busy"]
    assert ("TaintToleration", 300) in chart.equal
    for bar in chart.bars:
        drawn = sum(segment.points for segment in bar.segments)
        assert drawn + sum(points for _, points in chart.equal) == bar.report.total


def test_a_pending_pod(viewer, cluster):
    stored(*cluster, pod("web", requests={"cpu": "5"}))
    page = text(viewer.get(PAGE))
    assert "From 3 nodes to none" in page
    assert "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu" in page
    assert "team=ml:NoSchedule" in page


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("small", "small cannot take the pod"),
        ("busy", "busy fits, but ranks 2 of 2"),
        (" IDL ", "idle is the chosen node"),
        ("smoll", "No node here is called smoll. Did you mean one of these? small"),
    ],
)
def test_why_not(viewer, cluster, asked, answer):
    stored(*cluster, pod("web", requests={"cpu": "2", "memory": "4Gi"}))
    assert answer in text(viewer.get(PAGE, {"node": asked}))


def test_preemption_shows_each_candidate(viewer):
    stored(
        node("n1"),
        node("n2"),
        pod("batch", on="n1", requests={"cpu": "4"}, priority=1),
        pod("cache", on="n2", requests={"cpu": "4"}, priority=5),
        pod("web", requests={"cpu": "4"}, priority=10),
    )
    page = text(viewer.get(PAGE))
    assert "Preemption chooses n1" in page
    assert "n1 default/batch priority 1 Chosen n2 default/cache priority 5 Lost on" in page


def test_the_permanent_link_outlives_a_newer_snapshot(viewer):
    stored(node("then"), pod("web"))
    link = viewer.get(PAGE).context["permalink"]
    stored(node("now"), pod("web"))
    assert "fits on then" in text(viewer.get(link))
    assert "fits on now" in text(viewer.get(PAGE))


def test_pages_stay_small_at_5000_nodes(viewer):
    nodes = [
        node(f"node-{n:04}", cpu=str(1 + n % 8), zone=f"z{n % 3}", taints=[TAINT] * (n % 2))
        for n in range(5000)
    ]
    pods = pod("web", requests={"cpu": "4"}), pod("big", requests={"cpu": "99"})
    # A page would load it on a thread, which cannot see into this test's transaction.
    with open_cluster(stored(*nodes, *pods).cluster):
        pass
    for path in ("", "nodes/", "pods/default/web/", "pods/default/big/?node=node-4999"):
        page = viewer.get(f"/clusters/prod/{path}")
        assert (page.status_code, len(page.content) < 100_000) == (200, True)
    first = viewer.get("/clusters/prod/pods/default/big/").context["page"].groups[0]
    last = viewer.get("/clusters/prod/pods/default/big/", {"group": first.id, "page": 500})
    assert "4,991–5,000 of 5,000" in text(last)


@pytest.mark.parametrize(
    ("others", "on", "heading"),
    [
        ([node("twin")], None, "2 nodes tie for the top score"),
        ([], "busy", "NodeResourcesFit puts idle ahead"),
    ],
)
def test_no_plugin_is_said_to_decide_what_it_did_not(viewer, cluster, others, on, heading):
    stored(*cluster, *others, pod("web", on=on, requests={"cpu": "2", "memory": "4Gi"}))
    page = text(viewer.get(PAGE))
    assert heading in page
    assert "decided it" not in page
