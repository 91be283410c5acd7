import pytest

from scheduler_core.analysis.autoscale import forecast_of
from scheduler_core.analysis.pools import pools_report
from scheduler_core.analysis.view import ClusterView
from scheduler_core.model.karpenter import CAPACITY_TYPE, NODE_POOL
from tests.support.build import node, pod, snapshot_of
from tests.support.builders.autoscalers import (
    instance_type,
    instance_types,
    node_claim,
    node_pool,
    pool_node,
)
from tests.support.builders.node_groups import group, group_node, status

TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


def view_of(*manifests):
    return ClusterView(snapshot_of(*manifests))


def report_of(*manifests):
    view = view_of(*manifests)
    return pools_report(view, forecast_of(view))


def big(name, cpu="3", **fields):
    return pod(name, requests={"cpu": cpu}, **fields)


def answers(report):
    """By pod: its pool and its outcome. It fails if a pod is listed twice."""
    places = [(None, report.other_pending), *((p.name, p.pending) for p in report.pools)]
    found = [
        (key.partition("/")[2], (name, each.outcome))
        for name, groups in places
        for each in groups
        for key in each.pods
    ]
    assert len(dict(found)) == len(found)
    return dict(found)


def troubles(report):
    return {p.name: [(t.kind, t.severity) for t in p.troubles] for p in report.pools}


def test_a_limit_counts_nodes_on_their_way_and_requests_do_not():
    report = report_of(
        *(instance_types(), node_pool(limits={"cpu": "20"}), pool_node("n1"), node_claim("c1")),
        *(big("on", on="n1"), big("next")),
    )
    [pool] = report.pools
    assert [(each.resource, each.used, each.limit) for each in pool.limits] == [
        ("cpu", 8000, 20_000)
    ]
    assert (pool.requests[0].requested, pool.requests[0].allocatable) == (3000, 4000)
    assert (pool.nodes, [each.name for each in pool.incoming]) == (["n1"], ["c1"])
    assert (report.verdict, report.tone) == ("1 node is on its way.", "neutral")


def test_each_pending_pod_is_under_the_pool_that_it_is_for_or_comes_nearest_to():
    report = report_of(
        instance_types(),
        node_pool("open"),
        node_pool("full", limits={"cpu": "4"}, labels={"team": "a"}),
        node_pool("tainted", template={"taints": [TAINT]}, weight=10),
        *(pool_node("f1", "full", labels={"team": "a"}), big("on-f1", on="f1")),
        *(
            node("s1", cpu="2", labels={"pool": "static"}),
            node("s2", labels={"pool": "tiny"}, cpu="1"),
        ),
        big("launched"),
        big("held", nodeSelector={"team": "a"}),
        big("huge", "64"),
        big("intolerant", nodeSelector={NODE_POOL: "tainted"}),
        big("pinned", nodeSelector={"pool": "static"}),
        big("gated", schedulingGates=[{"name": "wait"}]),
    )
    assert answers(report) == {
        "launched": ("open", "launch"),
        "held": ("full", "refused"),
        "huge": ("open", "refused"),
        "intolerant": ("tainted", "refused"),
        "pinned": ("static", "refused"),
        "gated": (None, "ignored"),
    }
    assert report.pools[0].troubles[0].why == (
        "It has reached its limit of 4 CPUs, which holds back 1 pod."
    )
    assert report.verdict == (
        "The pool full is at its limit, 1 node will be launched, and no node will come for 4 "
        "Pending pods."
    )


def test_trouble_comes_first_and_so_does_a_stuck_node():
    unready = {"conditions": [{"type": "Ready", "status": "False", "reason": "NodeClassNotFound"}]}
    report = report_of(
        instance_types(),
        node_pool("a-fine", limits={"nvidia.com/gpu": "0"}),
        *(node_pool("b-full", limits={"cpu": "4"}), pool_node("n1", "b-full")),
        node_pool("c-broken", status=unready),
        *(node_pool("d-slow"), node_claim("new", "d-slow"), node_claim("old", "d-slow", 30)),
        node_claim("z-failed", "d-slow", 10, reached=()),
        pool_node("orphan", "e-gone"),
        node("s1", labels={"pool": "0-static"}),
    )
    assert list(troubles(report).items()) == [
        ("d-slow", [("stuck", "bad")]),
        ("c-broken", [("not ready", "bad")]),
        ("b-full", [("limit", "warn")]),
        ("e-gone", [("unknown", "warn")]),
        ("a-fine", []),
        ("0-static", []),
    ]
    assert [each.name for each in report.pools[0].incoming] == ["old", "z-failed", "new"]
    assert "NodeClassNotFound" in report.pools[1].troubles[0].why
    assert report.verdict.startswith("4 of 5 autoscaled pools are in trouble")


def test_the_groups_of_cluster_autoscaler():
    report = report_of(
        status(
            group("web", 1, least=1, most=1),
            group("batch", 1, most=1),
            group("gpu", 0, error=("OutOfResource", "no capacity")),
        ),
        *(group_node("w1", "web"), group_node("b1", "batch"), group_node("s1", "static")),
    )
    assert troubles(report) == {
        "gpu": [("backoff", "bad")],
        "batch": [("limit", "warn")],
        "web": [],
        "static": [],
    }
    [size] = report.pools[2].limits
    assert (size.resource, size.minimum, size.used, size.limit) == ("nodes", 1, 1, 1)
    assert [pool.nodes for pool in report.pools] == [[], ["b1"], ["w1"], ["s1"]]


@pytest.mark.parametrize(("kind", "price", "unpriced"), [("medium", 0.45, 0), ("odd", None, 1)])
def test_a_partial_sum_is_not_given_as_the_cost(kind, price, unpriced):
    report = report_of(
        *(instance_types(instance_type("medium", 4, 0.2, spot=0.05)), node_pool()),
        *(pool_node("n1"), pool_node("n2", kind=kind)),
        pool_node("n3", labels={CAPACITY_TYPE: "spot"}),
    )
    for cost in (report.cost, report.pools[0].cost):
        assert (cost.price, cost.unpriced, cost.at_least) == (price, unpriced, price or 0.25)
        assert [(part.capacity_type, part.nodes, part.price) for part in cost.parts] == [
            ("on-demand", 2, price and 0.4),
            ("spot", 1, 0.05),
        ]


def test_without_a_list_of_types_the_answer_is_not_guessed():
    report = report_of(node_pool(), pool_node("n1"), big("huge", "20"))
    assert answers(report) == {"huge": ("general", "not judged")}
    assert "at least 20 CPUs" in report.pools[0].pending[0].why
    assert (report.tone, report.cost.price) == ("warn", None)


def test_without_an_autoscaler_pods_are_still_sorted_by_pool():
    report = report_of(
        *(node("a1", labels={"pool": "a"}), node("b1", labels={"pool": "b"}), node("bare")),
        *(big("for-a", "99", nodeSelector={"pool": "a"}), big("for-any", "99")),
    )
    assert [pool.name for pool in report.pools] == ["a", "b", ""]
    assert answers(report) == {"for-a": ("a", "pending"), "for-any": (None, "pending")}
    assert report.verdict == "No autoscaler is known to scale the 3 nodes in 3 pools."


def test_a_forecast_of_an_earlier_moment_counts_only_the_pods_that_wait_now():
    cluster = instance_types(), node_pool(), pool_node("n1", cpu="1")
    earlier = forecast_of(view_of(*cluster, node_pool("gone", weight=9), big("old"), big("both")))
    report = pools_report(view_of(*cluster, big("both"), big("new")), earlier)
    assert answers(report) == {"both": ("general", "launch"), "new": ("general", "pending")}


def test_a_status_that_cannot_be_read_is_a_warning():
    [warning] = report_of(status(text="[}"), group_node("n1")).warnings
    assert warning.startswith("cluster-autoscaler's groups may be missing: its status cannot")
