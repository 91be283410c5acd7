from tests.support.build import explain, node, pod

SPOT = {"key": "spot", "effect": "NoSchedule"}


def pools(**spot):
    return [node("g1"), node("g2"), node("s1", labels={"pool": "spot"}, taints=[SPOT], **spot)]


def test_the_cause_is_what_stops_the_pod_where_it_wants_to_go():
    explanation = explain("web", *pools(), pod("web", nodeSelector={"pool": "spot"}))
    assert explanation.verdict == (
        "default/web is Pending: nodeSelector pool=spot ties it to s1, "
        "and there: untolerated taint spot:NoSchedule."
    )
    assert (
        explanation.cause
        == "untolerated taint spot:NoSchedule, where nodeSelector pool=spot ties it"
    )


def test_each_obstacle_is_counted_among_those_nodes():
    cordoned = node("s2", labels={"pool": "spot"}, unschedulable=True)
    explanation = explain("web", *pools(), cordoned, pod("web", nodeSelector={"pool": "spot"}))
    assert explanation.verdict == (
        "default/web is Pending: nodeSelector pool=spot ties it to 2 of 4 nodes, and there: "
        "untolerated taint spot:NoSchedule on 1 node; scheduling disabled (cordon) on 1 node."
    )


def test_a_selector_that_no_node_meets_is_the_cause_itself():
    explanation = explain("web", *pools(), pod("web", nodeSelector={"pool": "sopt"}))
    assert explanation.cause == "no match for nodeSelector pool=sopt"


def test_the_obstacles_lead_with_that_cause_on_a_node_that_the_pod_is_tied_to():
    tainted_elsewhere = node("a1", taints=[SPOT])
    explanation = explain(
        "web", tainted_elsewhere, *pools(), pod("web", nodeSelector={"pool": "spot"})
    )
    first, second = explanation.obstacles
    assert first.caption == "untolerated taint spot:NoSchedule"
    assert [explanation.decision.nodes[row] for row in first.rows] == ["s1", "a1"]
    assert second.caption == "no match for nodeSelector pool=spot"
