"""`spare` with zones, prices and autoscalers."""

from random import Random

import pytest

from scheduler_core import InputError
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess
from scheduler_core.analysis.capacity.spare import SpareQuestion, find_spare
from scheduler_core.disruption.check import SCALE_DOWN_DISABLED
from tests.support.build import ZONE, node, pod
from tests.support.builders.autoscalers import instance_type, instance_types, node_pool, pool_node
from tests.support.builders.capacity import DATA, apart, even, replica, trials_of
from tests.support.builders.node_groups import group, group_node, status
from tests.support.builders.scale_down import SCRATCH, with_annotation
from tests.support.builders.what_if import disk

HOME = node("home", cpu="16", memory="64Gi"), pod("anchor", on="home")


def spare(*manifests, steps=(), **question):
    return find_spare(trials_of(*manifests, steps=steps), SpareQuestion(**question))


def names(result):
    return [each.node for each in result.spare]


def zoned(*nodes):
    return [node(name, zone=name[0]) for name in nodes]


def test_the_cluster_stays_able_to_lose_a_zone_unless_told_otherwise():
    cluster = *zoned("a1", "b1", "c1"), *(replica(f"web-{n}", n) for n in ("a1", "b1", "c1"))
    result = spare(*cluster)
    assert (names(result), result.zones) == (["a1"], ["a", "b", "c"])
    assert (result.kept[0].reason, result.kept[0].why) == (
        "zone",
        "losing the zone c would then strand 3 pods of default/web: no node is left",
    )
    assert len(spare(*cluster, ignore_zones=True).spare) == 2


@pytest.mark.parametrize(
    "rule",
    [even("db"), {"kind": "StatefulSet", "nodeSelector": {ZONE: "a"}}],
    ids=["spread", "tied"],
)
def test_pods_that_a_zones_loss_strands_anyway_keep_no_other_node(rule):
    nodes = [zone + number for zone in "abc" for number in "12"]
    homes = nodes[:2] if "kind" in rule else nodes
    pods = (replica(f"db-{i}", name, **rule) for i, name in enumerate(homes))
    assert len(spare(*zoned(*nodes), *pods).spare) == (5 if "kind" in rule else 3)


def test_the_odd_pod_of_a_spread_may_move_to_another_zone():
    homes = "a1", "a2", "b1", "c1"
    pods = [replica(f"web-{name}", name, **even("web")) for name in homes]
    full = (
        pod(f"anchor-{n}", on=n, requests={"cpu": "3" if n == "a1" else "0"})
        for n in homes
        if n != "a2"
    )
    [free] = spare(*zoned(*homes), *pods, *full).spare
    assert (free.node, free.moves[0].to[0] in "bc") == ("a2", True)


def test_placeholders_may_give_way_when_a_zone_is_lost():
    pods = (replica(f"placeholder-{n}", n, "3", priority=-1) for n in ("a1", "b1"))
    assert names(spare(*zoned("a1", "b1", "c1"), *pods)) == ["c1"]


def test_a_pending_pod_that_has_room_does_not_pass_for_a_weakness():
    cluster = *zoned("a1", "b1", "b2"), replica("web-1", nodeSelector={ZONE: "a"})
    assert names(spare(*cluster)) == ["b1", "b2"]


def test_resilience_agrees_once_the_spare_nodes_are_gone():
    def stranded(manifests, steps=()):
        found = assess(trials_of(*manifests, steps=steps), ResilienceQuestion(zones_only=True))
        return {
            failure.name: (failure.stranded - spread, spread)
            for failure in found.failures
            for spread in [sum(len(h.pods) for h in failure.harms if h.name == "default/app3")]
        }

    freed = 0
    for seed in range(4):
        random, nodes = Random(seed), [zone + number for zone in "abc" for number in "123"]
        cluster = zoned(*nodes) + [
            replica(f"app{size}-{name}", name, f"{size}00m", "1Mi", **rule)
            for name in nodes
            for size in random.sample((3, 5, 9, 13), random.randint(1, 2))
            for rule in [{5: apart("app5"), 3: even("app3")}.get(size, {})]
        ]
        gone, before = names(spare(*cluster)), stranded(cluster)
        after = stranded(cluster, [{"drain": gone}, {"removeNodes": gone}] if gone else [])
        for zone, (others, spread) in after.items():
            assert others <= before[zone][0], seed
            assert spread <= max(each[1] for each in before.values()), seed
        freed += len(gone)
    assert freed > 4


def test_the_costly_node_goes_and_the_verdict_says_what_it_costs():
    cluster = [pool_node("cheap", kind="small"), pool_node("dear", kind="large")]
    cluster += replica("web-1", "cheap"), replica("web-2", "dear", "2")
    assert names(spare(*cluster)) == ["cheap"]
    result = spare(*cluster, instance_types())
    assert (names(result), result.saving, result.cost) == (["dear"], 0.4, 0.5)
    assert result.verdict.endswith("That would save 0.4 of the 0.5 that all nodes cost.")
    assert names(spare(*cluster, instance_types(), prices={"small": 3})) == ["cheap"]


def test_two_small_nodes_go_rather_than_a_large_one_that_costs_less_than_both():
    types = instance_types(instance_type("small", 2, 0.3), instance_type("large", 4, 0.4))
    cluster = [pool_node(name, kind="small", cpu="2") for name in "ab"]
    cluster += pool_node("c", kind="large"), replica("web-1", "a", "2"), replica("web-2", "c", "2")
    assert names(spare(*cluster, types)) == ["a", "b"]


def test_a_node_without_a_price_is_named_and_prices_for_none_are_an_error():
    cluster = pool_node("a"), pool_node("b", kind="odd")
    assert spare(*cluster, instance_types()).verdict.endswith(
        "save 0.2 of the 0.2 that the nodes with a price cost. No price is known for b."
    )
    with pytest.raises(InputError, match="whose pools are general"):
        spare(*cluster, prices={"genral": 1})


@pytest.mark.parametrize(
    "pool",
    [
        [*map(group_node, "abc"), status(group(nodes=3, least=2))],
        [*map(pool_node, "abc"), node_pool(replicas=2)],
    ],
    ids=["group", "static pool"],
)
def test_a_pool_gives_up_only_what_it_has_above_its_minimum(pool):
    result = spare(*pool)
    assert (names(result), [kept.reason for kept in result.kept]) == (["a"], ["minimum"] * 2)


def test_what_keeps_a_node_depends_on_its_autoscaler():
    cache = replica("cache-1", "n", volumes=SCRATCH)
    assert spare(*HOME, group_node("n"), status(group()), cache).kept[1].reason == "local data"
    result = spare(*HOME, pool_node("n"), node_pool(), cache)
    assert result.spare[0].losses == ["default/cache-1 would lose its data in the emptyDir scratch"]
    assert result.verdict.endswith("1 pod would lose data or work, as the autoscaler allows.")
    careful = node_pool(disruption={"consolidationPolicy": "WhenEmpty"})
    assert spare(*HOME, pool_node("n"), careful, cache).kept[1].reason == "local data"


def test_an_opt_out_is_heeded_even_if_the_autoscaler_does_not_heed_it():
    [kept] = spare(with_annotation(pool_node("n"), SCALE_DOWN_DISABLED), node_pool()).kept
    assert (kept.reason, kept.scale_down.outcome) == ("annotation", "removed")
    assert "Karpenter should remove it" in kept.autoscaler_adds


def test_a_spare_node_says_why_its_autoscaler_has_not_removed_it():
    result = spare(*HOME, group_node("n"), status(group()), replica("web-1", "n", "3"))
    assert "75% of its CPU is requested" in result.spare[0].scale_down.verdict
    frozen = node_pool(disruption={"budgets": [{"nodes": "0"}]})
    assert spare(pool_node("n"), frozen).kept[0].reason == "disruption budget"


def test_no_node_is_spare_because_another_could_be_launched():
    cluster = pool_node("n"), node_pool(), instance_types(), replica("web-1", "n")
    [kept] = spare(*cluster).kept
    assert (kept.reason, kept.scale_down.outcome) == ("no room", "replaced")
    after = spare(*cluster, steps=[{"drain": "n"}])
    assert (names(after), [each.reason for each in after.kept]) == (["n"], ["new"])


def test_a_pending_pod_that_would_be_stuck_on_a_spare_node_is_listed_with_it():
    holder = pod("holder", on="a1", volumes=DATA)
    second = pod("second", volumes=DATA, nodeSelector={"disk": "ssd"})
    nodes = node("a1", zone="a"), node("a2", zone="a", labels={"disk": "ssd"})
    [found] = spare(*nodes, *disk("a"), holder, second).spare
    assert [(move.pod, move.to) for move in found.moves] == [("default/second", None)]
