"""Node plans that buy from the autoscalers' pools, and by a list of instance types."""

import pytest

from scheduler_core.analysis.capacity import pool_offers
from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.analysis.capacity.offers import NodesQuestion
from scheduler_core.model.karpenter import CAPACITY_TYPE, NODE_POOL
from scheduler_core.model.node import ARCHITECTURE, INSTANCE_TYPE
from tests.support.build import ZONE, node
from tests.support.builders.autoscalers import (
    SIZES,
    instance_type,
    instance_types,
    node_claim,
    node_pool,
    pool_node,
    rule,
)
from tests.support.builders.capacity import (
    DATA,
    apart,
    rehearsed,
    replica,
    shape,
    shapes,
    trials_of,
    workload,
)
from tests.support.builders.node_groups import full, group, pending, said, status
from tests.support.builders.what_if import member
from tests.support.manifests import manifest

TYPES = instance_types()
IN_A = rule(ZONE, "a")
GPU = {"key": "gpu", "effect": "NoSchedule"}
FULL = pool_node("old", labels={ARCHITECTURE: "amd64"}), replica("hog-1", "old", "4")
pytestmark = pytest.mark.usefixtures("short_proofs")


def plan(*manifests, question=None, steps=()):
    return plan_nodes(trials_of(*manifests, steps=steps), question or NodesQuestion())


def rows(result):
    return [(p.shape, p.zone, p.variant, p.count, p.price) for p in result.nodes]


def volume_in(zone):
    terms = [{"matchExpressions": [rule(ZONE, zone)]}]
    room, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
    volume = {"capacity": room, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = {"volumeName": "disk", "resources": {"requests": room}}
    return (
        manifest("v1", "PersistentVolume", "disk", spec=volume | modes),
        manifest("v1", "PersistentVolumeClaim", "data", bound, spec=claim | modes),
        replica("db-0", volumes=DATA),
    )


def test_a_pool_without_nodes_gives_its_labels_and_taints_and_pays_for_daemonsets():
    pool = node_pool("ml", IN_A, labels={"team": "ml"}, template={"taints": [GPU]})
    agent = workload("DaemonSet", "agent", "500m", tolerations=[{"operator": "Exists"}])
    pods = pending(1, "2", nodeSelector={"team": "ml"}, tolerations=[GPU])
    trials = trials_of(node("other"), TYPES, pool, agent, *pods, *pending(1, "5", "plain"))
    result = plan_nodes(trials, NodesQuestion())
    assert rows(result) == [("ml/medium", "a", "on-demand", 1, 0.2)]
    assert result.verdict.startswith("Add 1 node, at a cost of 0.2, to place 1 of 2 Pending pods.")
    [left] = result.unhelped
    assert left.cause.endswith("ml: the pod does not tolerate its taint gpu:NoSchedule")
    assert result.scenario["noAutoscaling"]
    assert rehearsed(trials, result.scenario).placements["default/web-0"] == "new-ml-1"


def test_it_says_when_the_autoscaler_needs_no_plan():
    result = plan(*FULL, TYPES, node_pool("general", IN_A), *pending(1, "3"))
    assert result.by_itself
    assert result.verdict.endswith(
        "The autoscaler would do it by itself, with 1 new node (medium), at a price of 0.2."
    )


@pytest.mark.parametrize("autoscaler", [[], [node_pool("general", IN_A)]])
def test_spot_and_on_demand_are_rows_of_their_own_with_their_prices(autoscaler):
    types = instance_types(instance_type("medium", 4, 0.2, spot=0.07))
    cheap = pool_node("cheap", labels={CAPACITY_TYPE: "spot"}), replica("hog-2", "cheap", "4")
    pods = [replica(f"{k}-0", nodeSelector={CAPACITY_TYPE: k}) for k in ("spot", "on-demand")]
    cluster = *FULL, *cheap, *autoscaler, *pods
    both = [("general/medium", "a", "on-demand", 1, 0.2), ("general/medium", "a", "spot", 1, 0.07)]
    assert rows(plan(*cluster, types)) == both
    prices = NodesQuestion(prices={"medium": 0.2, "general/spot": 0.07})
    assert rows(plan(*cluster, question=prices)) == both
    alike = plan(*cluster, question=NodesQuestion(prices={"medium": 0.2}))
    assert "give one for general/medium/spot" in alike.notes[-1]


def test_a_pools_own_price_is_not_that_of_every_type_that_it_could_launch():
    cluster = *FULL, TYPES, node_pool("general", IN_A), *pending(2, "4")
    result = plan(*cluster, question=NodesQuestion(prices={"general": 1}))
    assert rows(result) == [("general/medium", "a", "on-demand", 2, 1)]


def test_a_node_without_a_price_is_a_last_resort_and_is_never_added_to_money():
    nodes = [*full("n1"), *full("n2", "odd", kind="rare", cpu="16")]
    assert rows(plan(*nodes, TYPES, *pending(2, "4"))) == [("general/medium", "a", "", 2, 0.2)]
    picky = pending(1, "16", "picky", nodeSelector={"pool": "odd"})
    mine = pending(1, "4", nodeSelector={"pool": "general"})
    result = plan(*nodes, TYPES, *mine, *picky)
    assert (result.cost, [each.price for each in result.nodes]) == (0.2, [0.2, None])
    assert result.verdict.startswith(
        "Add 2 nodes, at a cost of 0.2 and that of 1 node without a price, to place"
    )


def test_rows_of_one_shape_say_what_tells_them_apart():
    pool = node_pool("general", IN_A, rule("team", "red", "blue"))
    pods = [replica(f"{team}-0", nodeSelector={"team": team}) for team in ("red", "blue")]
    assert sorted(each.traits for each in plan(TYPES, pool, *pods).nodes) == [
        "team=blue",
        "team=red",
    ]


@pytest.mark.parametrize(
    ("more", "question"),
    [
        ([], None),
        ([node("b1", zone="b", labels={"pool": "other"}, taints=[GPU])], None),
        ([node_pool("general"), TYPES], None),
        ([node_pool("general")], None),
        ([], shapes(shape("s", 1, 2))),
    ],
)
def test_a_node_is_bought_in_the_zone_of_a_volume_although_none_is_there(more, question):
    result = plan(pool_node("old"), *more, *volume_in("b"), question=question)
    assert (result.ok, [(each.zone, each.count) for each in result.nodes]) == (True, [("b", 1)])


def test_no_node_is_bought_in_a_zone_that_its_pool_rules_out_or_that_may_be_a_typo():
    result = plan(pool_node("old"), node_pool("general", IN_A), *volume_in("b"))
    assert (result.nodes, result.ok, result.doubtful) == ([], False, False)
    assert "the pool allows only a" in result.unhelped[0].cause
    assert not plan(pool_node("old"), *pending(nodeSelector={ZONE: "bb"})).nodes


def test_an_unknown_type_is_described_and_not_judged():
    cluster = *FULL, node_pool("big", rule(INSTANCE_TYPE, "huge")), *pending(2, "20")
    result = plan(*cluster)
    assert result.verdict == (
        "A new node in the pool big would help 2 pods of default/web, if it has at least 20 CPUs, "
        "of the type huge. kscheduler knows of no such node, so it cannot plan one."
    )
    assert (result.doubtful, result.unhelped) == (True, [])
    described = plan(*cluster, question=shapes(shape("huge", 3, 48, pool="big")))
    assert [(p.pool, p.count) for p in described.nodes] == [("big", 1)]


def test_an_unknown_type_leaves_a_scenario_unjudged_too():
    web = workload("Deployment", "web", "20")
    result = plan(*FULL, node_pool(), steps=[{"apply": [web]}])
    assert (result.ok, result.doubtful) == (False, True)
    assert result.verdict.startswith("A new node in the pool general would help 1 pod of")


def test_a_dearer_pool_is_used_before_a_limit_is_exceeded():
    types = instance_types(instance_type("cheap", 4, 0.1), instance_type("dear", 4, 0.3))
    limited = node_pool("cheap", IN_A, rule(INSTANCE_TYPE, "cheap"), limits={"cpu": "8"})
    other = node_pool("dear", IN_A, rule(INSTANCE_TYPE, "dear"))
    result = plan(types, limited, other, *pending(3, "4"))
    assert ([(p.pool, p.count) for p in result.nodes], result.limits) == (
        [("cheap", 2), ("dear", 1)],
        [],
    )


@pytest.mark.parametrize(("price", "told"), [(0.3, True), (0.05, False)])
def test_a_plan_that_goes_round_a_limit_says_what_the_limit_costs(price, told):
    types = instance_types(instance_type("cheap", 4, 0.1), instance_type("fixed", 4, price))
    limited = node_pool("general", IN_A, rule(INSTANCE_TYPE, "cheap"), limits={"cpu": "4"})
    result = plan(types, limited, *full("n1", "system", kind="fixed"), *pending(3, "4"))
    advice = "Higher limits for general would be cheaper: 3 new nodes (cheap), at a price of 0.3."
    assert (advice in result.verdict) == told


def test_launches_that_may_not_be_enough_are_not_called_cheaper():
    result = plan(status(group(most=2), group("big", 0)), *full("n1"), *pending(3, "4"))
    assert sum(each.count for each in result.nodes) == 3
    assert not [note for note in result.notes if "would cost less" in note]


@pytest.mark.parametrize(
    ("spec", "setting"),
    [
        ({"limits": {"cpu": "6"}}, "limits.cpu of the NodePool general from 6 to 12"),
        ({"limits": {"memory": "9Gi"}}, "limits.memory of the NodePool general from 9Gi to 24Gi"),
        ({"limits": {"nodes": "2"}}, "limits.nodes of the NodePool general from 2 to 3"),
        ({"replicas": 1}, "replicas of the NodePool general from 1 to 3"),
    ],
)
def test_a_limit_in_the_way_is_named_with_what_it_must_be(spec, setting):
    types = instance_types(SIZES[1])
    result = plan(*FULL, types, node_pool("general", IN_A, **spec), *pending(2, "4"))
    assert (result.ok, result.by_itself) == (True, False)
    assert f"First raise {setting}." in result.verdict


def test_a_group_at_its_maximum_gives_way_to_one_that_is_not():
    nodes = *full("n1"), *full("n2", "spare", kind="large", cpu="8")
    result = plan(status(group(most=1), group("spare")), *nodes, *pending(1, "4"))
    assert ([each.pool for each in result.nodes], result.by_itself) == (["spare"], True)
    result = plan(status(group(most=2)), *full("n1"), *pending(3, "4"))
    assert "First raise the maximum of the node group general from 2 to 4." in result.verdict


def test_an_empty_group_takes_after_its_sibling_or_is_described():
    groups = status(group("general-eu-west-1a"), group("general-eu-west-1b", 0))
    [purchase] = plan(groups, *full("n1", zone="eu-west-1a"), *volume_in("eu-west-1b")).nodes
    assert (purchase.pool, purchase.zone) == ("general-eu-west-1b", "eu-west-1b")
    result = plan(status(group(), group("gpu", 0)), *full("n1"), *pending(1, "30"))
    assert (result.doubtful, result.needed[0].pools) == (True, ["gpu"])


@pytest.mark.parametrize(
    "coming",
    [
        [*FULL, node_pool("general", IN_A), node_claim("soon")],
        [status(group(target=2, minutes=1)), *full("n1")],
    ],
)
def test_nodes_on_their_way_are_counted(coming):
    result = plan(*coming, *pending(1, "4"))
    assert result.verdict == (
        "No node is needed: there is room for 1 Pending pod once the node that is on its way has "
        "come."
    )
    trials = trials_of(*coming, *pending(2, "4"))
    result = plan_nodes(trials, NodesQuestion())
    assert [each.count for each in result.nodes] == [1]
    assert sorted((p.new, p.incoming) for p in result.placements) == [(False, True), (True, False)]
    assert not rehearsed(trials, result.scenario).unschedulable


def test_a_stuck_node_is_not_counted_and_casts_doubt_on_its_pool():
    result = plan(*FULL, node_pool("general", IN_A), node_claim("x", minutes=60), *pending(1, "4"))
    assert ([each.count for each in result.nodes], result.doubtful) == ([1], True)
    assert result.not_judged[0].object == "NodePool/general"


def test_nodes_are_planned_ahead_of_a_change_that_the_autoscaler_would_see_through():
    steps = [{"loseZone": "a"}]
    result = plan(*FULL, pool_node("b1", zone="b", cpu="1"), TYPES, node_pool(), steps=steps)
    assert (result.ok, result.by_itself, result.cost) == (True, True, 0.2)
    assert result.nodes[0].zone != "a"


def test_of_many_types_a_few_are_simulated_and_the_plan_is_no_dearer_than_karpenters():
    types = [
        instance_type(f"f{family}.{cpu}", cpu, round(cpu * (0.04 + family / 1000), 4))
        for family in range(20)
        for cpu in (2, 4, 8, 16, 32)
    ]
    pods = *pending(6, "3"), *(replica(f"db-{n}", **apart("db")) for n in range(2))
    result = plan(instance_types(*types), node_pool(), *pods)
    assert result.ok
    assert result.offers < pool_offers.MAX_SHORTLIST
    assert result.cost <= sum(each.price for each in result.launches)


def test_a_pool_that_is_not_ready_is_not_bought_from():
    broken = {"conditions": [{"type": "Ready", "status": "False", "reason": "NodeClassNotFound"}]}
    pods = pending(nodeSelector={NODE_POOL: "general"})
    result = plan(*FULL, TYPES, node_pool(status=broken), *pods)
    assert result.unhelped[0].cause.endswith("general: it is not Ready (NodeClassNotFound)")


def test_a_limit_that_only_an_event_shows_is_passed_on():
    event = said("web-0", "NotTriggerScaleUp", "no scale-up: 1 max node group size reached")
    [note] = plan(*full("n1"), *pending(), event).notes
    assert note.startswith("cluster-autoscaler says that a node group is at its maximum.")


def test_a_pod_that_is_not_judged_is_not_among_those_that_no_node_helps():
    foreign = replica("old-0", "n1", "0", schedulerName="volcano")
    pods = *pending(schedulerName="volcano"), *pending(1, "99", "huge")
    result = plan(*full("n1"), foreign, *pods)
    assert [each.name for each in result.unhelped] == ["default/huge"]
    assert [each.object for each in result.not_judged] == ["default/Deployment/web"]
    assert result.verdict.startswith("No new node would help 1 pod of default/huge. kscheduler")


def test_the_autoscaler_is_not_said_to_help_pods_that_the_plan_does_not():
    result = plan(*FULL, instance_types(), node_pool(), *pending(1, "4"), *pending(1, "99", "huge"))
    assert "The autoscaler would help the same pods as the plan by itself" in result.verdict


def test_a_plan_is_in_doubt_while_its_autoscaler_is_not_ready():
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    own = member("karpenter-1", "n1", "0") | unready
    result = plan(*FULL, own, instance_types(), node_pool(), *pending(1, "4"))
    assert result.doubtful
    assert "Karpenter itself has no Ready pod" in result.verdict
