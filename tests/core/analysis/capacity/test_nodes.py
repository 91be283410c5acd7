import pytest

from scheduler_core import InputError
from scheduler_core.analysis.capacity import search
from scheduler_core.analysis.capacity.market import Market
from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.analysis.capacity.offers import (
    NodesQuestion,
    prices_from,
    shapes_from,
)
from scheduler_core.simulate.scenario import Scenario, scenario_from
from tests.support.build import HOSTNAME, ZONE, node
from tests.support.builders.capacity import (
    apart,
    cheapest_by_brute_force,
    even,
    rehearsed,
    replica,
    shape,
    shapes,
    small_case,
    stranded_by_seed,
    trials_of,
    workload,
)
from tests.support.builders.devices import (
    DRIVER,
    ask,
    claim,
    device,
    device_class,
    device_slice,
    held,
    user,
)
from tests.support.builders.what_if import quota
from tests.support.manifests import priority_class

TINY = node("old", cpu="100m")
GPU_TAINT = [{"key": "gpu", "effect": "NoSchedule"}]
POOLS = [
    node("small-a", zone="a", labels={"pool": "small"}),
    node("small-b", zone="b", labels={"pool": "small"}),
    node("large-a", cpu="16", memory="32Gi", zone="a", labels={"pool": "large"}),
    node("head", cpu="64", labels={"node-role.kubernetes.io/control-plane": ""}, taints=GPU_TAINT),
    *(replica(f"full-{n}", n, cpu) for n, cpu in (("small-a", 4), ("small-b", 4), ("large-a", 16))),
]
pytestmark = pytest.mark.usefixtures("short_proofs")


def pending(count, app="web", **fields):
    return [replica(f"{app}-{number}", **fields) for number in range(count)]


def plan(*manifests, question=None):
    return plan_nodes(trials_of(*manifests), question or NodesQuestion())


def bought(result):
    return {(purchase.shape, purchase.zone): purchase.count for purchase in result.nodes}


def test_pools_are_priced_by_size_and_each_zone_is_apart():
    result = plan(*POOLS, *pending(3, cpu="2", nodeSelector={ZONE: "b"}))
    assert bought(result) == {("small/4cpu-8Gi", "b"): 2}
    assert result.verdict == (
        "Add 2 nodes, at a cost of 10 size units, to place all 3 Pending pods. "
        "That is the cheapest plan found, not a proven optimum."
    )
    assert (result.offers, result.ok) == (3, True)


def test_a_price_list_decides_and_an_unpriced_pool_is_left_out():
    cluster = [*POOLS, *pending(3, cpu="3")]
    result = plan(*cluster, question=NodesQuestion(prices={"small": 1, "large": 2.5}))
    assert (bought(result), result.cost) == ({("large/16cpu-32Gi", "a"): 1}, 2.5)
    result = plan(*cluster, question=NodesQuestion(prices={"small": 1}))
    assert result.cost == 3
    assert result.notes == ["Not considered, as they have no price: large/16cpu-32Gi."]
    with pytest.raises(InputError, match="no price for any of the cluster's nodes: large/16cpu"):
        plan(*cluster, question=NodesQuestion(prices={"tiny": 1}))


def test_a_node_is_copied_for_the_label_that_a_pod_selects():
    nodes = node("a"), node("b", labels={"disk": "ssd"})
    result = plan(*nodes, *pending(2, cpu="4", nodeSelector={"disk": "ssd"}))
    assert [(purchase.count, purchase.like) for purchase in result.nodes] == [(1, "b")]


def test_a_node_is_copied_for_the_devices_that_a_pod_selects():
    models = {"b": "t4", "c": "h100", "d": "h100"}
    result = plan(
        *map(node, "abcd"),
        *(device_slice(n, [device("gpu-0", model=m, serial=n)]) for n, m in models.items()),
        *(held(n, "gpu-0", name=n) for n in "cd"),
        device_class(),
        claim(ask(1, f'device.attributes["{DRIVER}"].model == "h100"')),
        user(),
    )
    assert bought(result) == {("4cpu-8Gi with devices like c's", ""): 1}
    assert result.offers == 3


def test_a_pod_of_a_scheduler_that_has_answered_is_not_judged():
    placed = replica("old", "a", schedulerName="volcano")
    result = plan(node("a"), placed, *pending(1, schedulerName="volcano"))
    assert result.verdict == (
        "kscheduler cannot judge default/web: its scheduler volcano has no profile here."
    )


def test_daemonsets_take_their_share_and_rule_out_a_node_too_small_for_them():
    offered = shapes(shape("xs", 0.1, "500m"), shape("s", 1, 2), shape("m", 1.5, 3))
    assert bought(plan(TINY, *pending(1, cpu="2"), question=offered)) == {("s", ""): 1}
    result = plan(TINY, workload("DaemonSet", "agent"), *pending(1, cpu="2"), question=offered)
    assert bought(result) == {("m", ""): 1}
    assert "xs is not considered, as it cannot take the DaemonSet default/agent" in result.notes[0]


def test_rules_between_the_pods_shape_the_plan():
    offered = shapes(shape("s", 1, 2), shape("l", 1.5, 64))
    assert plan(TINY, *pending(5, **apart("web")), question=offered).cost == 5
    zones = [node(zone, cpu="100m", zone=zone) for zone in "abc"]
    result = plan(*zones, *pending(12, **even("web")), question=offered)
    assert bought(result) == {("l", zone): 1 for zone in "abc"}


def test_a_plan_is_what_the_scheduler_needs_and_not_what_would_pack():
    """It spreads the small pods over both nodes, and leaves no room for a large one."""
    trials = trials_of(TINY, *pending(2, "small", cpu="2"), *pending(1, "large", cpu="4"))
    result = plan_nodes(trials, shapes(shape("m", 1, 4)))
    assert result.cost == 3
    assert "Packed tightly, these pods would fit on nodes that cost 2." in result.notes[-1]
    assert not rehearsed(trials, result.scenario).unschedulable


def test_pods_that_no_node_helps_are_listed_with_why():
    result = plan(
        *POOLS,
        node("gpu", labels={"pool": "gpu"}, taints=GPU_TAINT),
        *pending(1),
        *pending(2, "huge", cpu="40"),
        *pending(1, "typo", nodeSelector={"pool": "smal"}),
        *pending(1, "train", nodeSelector={"pool": "gpu"}),
        *pending(1, "held", schedulingGates=[{"name": "x/y"}]),
        *pending(1, "foreign", schedulerName="volcano"),
    )
    assert {group.name.removeprefix("default/"): group.cause for group in result.unhelped} == {
        "huge": "on every new node: too little CPU even if empty (needs 40)",
        "typo": "on every new node: no match for nodeSelector pool=smal",
        "train": "on a new gpu/4cpu-8Gi, which comes nearest: untolerated taint gpu:NoSchedule",
        "held": "the scheduling gate x/y must be removed first",
        "foreign": "its scheduler, volcano, has no profile here",
    }
    assert (result.ok, result.cost, [p.pod for p in result.placements]) == (
        False,
        5,
        ["default/web-0"],
    )


def test_a_node_is_bought_instead_of_preempting():
    urgent = pending(1, priorityClassName="high")
    assert plan(*POOLS, priority_class("high", 9), *urgent).cost == 5


@pytest.mark.parametrize(
    ("pods", "verdict"),
    [
        ([], "No pod is Pending, so no node is needed."),
        (pending(2), "No node is needed: there is room already for all 2 Pending pods."),
        (pending(2, cpu="9"), "No new node would help 2 pods of default/web."),
    ],
)
def test_with_nothing_to_buy(pods, verdict):
    result = plan(node("a"), *pods)
    assert (result.verdict, result.scenario) == (verdict, None)


def test_a_shape_is_tied_to_its_zone_as_volumes_name_it():
    key = "topology.ebs.csi.aws.com/zone"
    zones = [node(zone, cpu="100m", zone=zone, labels={key: zone}) for zone in "ab"]
    result = plan(*zones, *pending(1, nodeSelector={key: "b"}), question=shapes(shape("s", 1, 2)))
    assert bought(result) == {("s", "b"): 1}


def test_a_search_that_is_cut_short_says_so_and_its_plan_works(monkeypatch):
    monkeypatch.setattr(search, "MAX_ATTEMPTS", 0)
    zones = [node(zone, cpu="100m", zone=zone) for zone in "abc"]
    result = plan(*zones, *pending(3, **even("web")), question=shapes(shape("m", 1, 4)))
    assert (result.ok, result.cost) == (True, 3)
    assert "stopped at its limit" in result.notes[-1]


@pytest.mark.parametrize("seed", range(8))
def test_small_plans_are_as_cheap_as_brute_force_and_work_when_rehearsed(seed):
    trials, question = small_case(seed)
    result = plan_nodes(trials, question)
    assert result.cost == cheapest_by_brute_force(trials, question, result.cost)
    placed = rehearsed(trials, result.scenario or {}).placements
    assert placed == {placement.pod: placement.to for placement in result.placements}


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        ([], "must be a list of shapes"),
        (shape("s", 1, 2), "must be a list of shapes"),
        ([{"price": 1}], "shape number 1: name: "),
        ([shape("s", "$1", 2)], "shape s: price: must be a number above 0"),
        ([shape("s", float("nan"), 2)], "shape s: price: "),
        ([shape("s", 0, 2)], "shape s: price: "),
        ([shape("s", 1, "two")], "shape s: allocatable.cpu: "),
        ([shape("s", 1, 2, 16)], "shape s: allocatable.memory: 16 is less than 64Mi"),
        ([{"name": "s", "price": 1, "cpu": 2}], "shape s: cpu: belongs under allocatable"),
        ([{"name": "s", "price": 1}], "shape s: allocatable: needs cpu and memory"),
        ([shape("s", 1, 2, zone="a")], "shape s: .*zones"),
        ([shape("s", 1, 2, taints=["gpu"])], r"shape s: taints\[0\]: 'gpu' is not a taint"),
        ([shape("s", 1, 2, labels={"a": "b c"})], "shape s: labels"),
        ({"shapes": [shape("s", 1, 2)] * 2}, "shape s: name: is used twice"),
    ],
)
def test_bad_shapes(document, problem):
    with pytest.raises(InputError, match=f"^shapes.yaml: {problem}"):
        shapes_from([document], "shapes.yaml")


def test_a_shape_takes_after_its_pool_and_may_have_any_name():
    offered = shapes(shape("Big one (spot)", 1, 32, pool="small"))
    result = plan(*POOLS, *pending(1, cpu="30", nodeSelector={"pool": "small"}), question=offered)
    assert result.ok
    with pytest.raises(InputError, match="shape s: pool: no node is in the pool smal"):
        plan(*POOLS, question=shapes(shape("s", 1, 2, pool="smal")))


def test_price_lists():
    assert prices_from([{"prices": {"a": "0.5", "b": 2}}], "p").prices == {"a": 0.5, "b": 2}
    with pytest.raises(InputError, match="p: a: must be a number above 0"):
        prices_from([{"a": "0,5"}], "p")


def test_new_nodes_get_no_credit_for_pods_that_have_room():
    verdict = plan(node("a", labels={"pool": "main"}), *pending(2, cpu="3")).verdict
    assert "to place all 2 Pending pods, of which 1 has room already." in verdict


def test_a_plan_holds_however_ties_fall():
    """The first pod likes both new nodes as well, and the second can use only one of them."""
    offered = shapes(shape("plain", 1, 4), shape("ssd", 2, 4, labels={"disk": "ssd"}))
    picky = pending(1, "picky", cpu="3", nodeSelector={"disk": "ssd"})
    cluster = TINY, *pending(1, "any", cpu="3"), *picky
    offers = Market(trials := trials_of(*cluster), offered, trials.backlog).offers
    cheapest = Scenario(steps=tuple(offer.step(1) for offer in offers))
    stranded = list(stranded_by_seed(trials_of(*cluster), cheapest, 10))
    assert 0 < sum(stranded) < 10
    trials = trials_of(*cluster, seed=stranded.index(0))
    result = plan_nodes(trials, offered)
    assert (bought(result), result.ok, result.orders.failed) == ({("ssd", ""): 2}, True, 0)
    assert not any(stranded_by_seed(trials, scenario_from(result.scenario), 10))


def test_a_tie_that_no_node_cures_is_reported_with_how_often_it_goes_wrong():
    picky = pending(1, "picky", cpu="3", nodeSelector={HOSTNAME: "a"})
    cluster = node("a"), node("b"), *pending(1, "any", cpu="3"), *picky
    lucky = list(stranded_by_seed(trials_of(*cluster), Scenario(), 10)).index(0)
    result = plan_nodes(trials_of(*cluster, seed=lucky), NodesQuestion())
    assert (result.ok, [group.name for group in result.unhelped]) == (False, ["default/picky"])
    assert 0 < result.orders.failed < result.orders.tried
    assert f"{result.orders.failed} of {result.orders.tried} orders of events" in result.verdict


def test_no_node_is_bought_for_replicas_that_a_quota_refuses():
    web = workload("Deployment", "web")
    web["spec"]["replicas"] = 9
    result = plan(node("a"), web, quota(pods=0))
    assert (result.nodes, result.verdict) == (
        [],
        "No pod is Pending, so no node is needed. No node is planned for the missing replicas of "
        "default/web: the ResourceQuota limit has no room (pods: 0 of 0 used, "
        "needs 1).",
    )
