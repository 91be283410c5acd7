"""What Karpenter launches for Pending pods, and why it refuses others."""

import pytest

from scheduler_core import build_engine
from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers import scale_up
from scheduler_core.model.karpenter import CAPACITY_TYPE, NODE_POOL
from scheduler_core.model.node import ARCHITECTURE, INSTANCE_TYPE
from tests.support.build import HOSTNAME, NOW, ZONE, node, state_of
from tests.support.builders.autoscalers import (
    SIZES,
    forecast_of,
    instance_type,
    instance_types,
    node_claim,
    node_pool,
    pool_node,
    rule,
)
from tests.support.builders.plugins import bound
from tests.support.builders.what_if import EVERYTHING, apart, app, daemon, disk, member, workload
from tests.support.manifests import container, node_affinity, spread

POOL, TYPES = node_pool(), instance_types()
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
STARTUP = {"key": "cni.example.com/starting", "effect": "NoSchedule"}
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
CPUS = "karpenter.k8s.aws/instance-cpu"


def waiting(count=1, cpu="1", name="web", **spec):
    return [member(f"{name}-{number}", None, cpu, **spec) for number in range(count)]


def plan(*objects, closed=()):
    api = ApiServer(state_of(*objects), build_engine(), NOW)
    api.closed_zones.update(closed)
    return scale_up(api, list(api.state.waiting.values()))


def launched(*objects, by="instance_type"):
    found = plan(*objects)
    assert not found.refused
    return sorted(getattr(each, by) for each in found.launches)


def refusal(*objects, **options):
    (obstacles,) = plan(*objects, **options).refused.values()
    return [(each.kind, each.why) for each in obstacles]


def over_zones(**fields):
    return {
        "topologySpreadConstraints": [spread(topologyKey=ZONE, labelSelector=app("web"), **fields)]
    }


def liking(key, value):
    term = {"weight": 1, "preference": {"matchExpressions": [rule(key, value)]}}
    return {
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}
    }


@pytest.mark.parametrize(
    ("pods", "types"), [(2, ["small"]), (3, ["medium"]), (8, ["large"]), (9, ["large", "small"])]
)
def test_it_fills_a_node_and_then_takes_the_cheapest_type_that_holds_its_pods(pods, types):
    assert launched(POOL, TYPES, *waiting(pods)) == types


def test_daemonsets_count_only_where_they_would_run():
    agent = workload("agent", kind="DaemonSet")
    assert launched(POOL, TYPES, agent, *waiting(2)) == ["medium"]
    tainted, pods = node_pool(template={"taints": [TAINT]}), waiting(2, tolerations=EVERYTHING)
    assert launched(tainted, TYPES, agent, *pods) == ["small"]
    elsewhere = workload("agent", kind="DaemonSet", nodeSelector={"team": "other"})
    assert launched(POOL, TYPES, elsewhere, *waiting(2)) == ["small"]


def test_a_daemonset_that_the_input_lacks_is_known_by_its_pods():
    full = [pool_node("n1"), daemon("n1"), member("old-1", "n1", "3")]
    assert launched(POOL, TYPES, *full, *waiting(2)) == ["medium"]


@pytest.mark.parametrize(
    ("weights", "chosen"),
    [({"a": 2, "b": 1}, "a"), ({"a": 1, "b": 2}, "b"), ({"a": 0, "b": 0}, "b")],
)
def test_the_heaviest_pool_comes_first_and_then_the_last_by_name(weights, chosen):
    pools = [node_pool(name, weight=weight) for name, weight in weights.items()]
    assert launched(*pools, TYPES, *waiting(), by="pool") == [chosen]


def test_a_pool_at_its_limit_leaves_the_rest_to_the_next():
    pools = node_pool("first", weight=2, limits={"cpu": "8"}), node_pool("second", weight=1)
    assert launched(*pools, TYPES, *waiting(3, "3"), by="pool") == ["first", "second"]


def test_a_limit_is_used_up_by_what_is_launched_and_not_by_what_could_be():
    pods = waiting(4, affinity=apart("web"))
    assert launched(node_pool(limits={"cpu": "8"}), TYPES, *pods) == ["small"] * 4


def test_a_limit_holds_through_many_rounds():
    pods = waiting(9, affinity=apart("web"))
    found = plan(
        node_pool(limits={"cpu": "16"}), instance_types(*SIZES, instance_type("huge", 14, 1)), *pods
    )
    assert (len(found.launches), len(found.refused)) == (8, 1)


def test_spot_is_taken_unless_the_pod_or_the_pool_rules_it_out():
    types, firm = instance_types(instance_type("small", 2, 0.1, spot=0.03)), "on-demand"
    assert launched(POOL, types, *waiting(), by="price") == [0.03]
    assert launched(POOL, types, *waiting(nodeSelector={CAPACITY_TYPE: firm}), by="price") == [0.1]
    assert launched(node_pool("p", rule(CAPACITY_TYPE, firm)), types, *waiting(), by="price") == [
        0.1
    ]


@pytest.mark.parametrize(("operator", "chosen"), [("Gt", "8"), ("Gte", "4"), ("Lte", "2")])
def test_a_pool_may_bound_a_number(operator, chosen):
    types = [instance_type(str(n), n, n, labels={CPUS: str(n)}) for n in (2, 4, 8)]
    pool = node_pool("p", rule(CPUS, "4", operator=operator))
    assert launched(pool, instance_types(*types), *waiting()) == [chosen]


def test_a_preference_is_a_rule_until_it_cannot_be_met():
    assert launched(POOL, TYPES, *waiting(**liking(INSTANCE_TYPE, "large"))) == ["large"]
    assert launched(POOL, TYPES, *waiting(**liking(INSTANCE_TYPE, "none"))) == ["small"]


def test_the_terms_of_a_node_affinity_are_tried_in_turn():
    terms = ({"matchExpressions": [rule(ZONE, zone)]} for zone in "xcb")
    assert launched(POOL, TYPES, *waiting(affinity=node_affinity(*terms)), by="zone") == ["c"]


def test_a_soft_taint_only_puts_a_pool_last():
    soft = node_pool(
        "soft", weight=9, template={"taints": [TAINT | {"effect": "PreferNoSchedule"}]}
    )
    assert launched(soft, POOL, TYPES, *waiting(), by="pool") == ["general"]
    assert launched(soft, TYPES, *waiting(), by="pool") == ["soft"]


def test_an_affinity_rule_knows_only_the_zones_of_pools_whose_every_taint_is_tolerated():
    soft = node_pool(template={"taints": [TAINT | {"effect": "PreferNoSchedule"}]})
    ((kind, why),) = refusal(soft, TYPES, *waiting(affinity=apart("web", ZONE)))
    assert (kind, why.endswith("tolerates no pool's taints")) == ("topology", True)


def test_relaxing_a_pod_makes_it_forget_the_pods_that_it_has_spread():
    pods, types = waiting(6, **over_zones(minDomains=4)), instance_types(SIZES[0])
    soft = node_pool("soft", template={"taints": [TAINT | {"effect": "PreferNoSchedule"}]})
    assert len(plan(POOL, types, *pods).refused) == 3
    assert not plan(POOL, soft, types, *pods).refused
    outcomes = [each.outcome for each in forecast_of(POOL, soft, types, *pods).pods]
    assert outcomes.count("launch") == 3


def test_rules_about_other_pods_hold_across_nodes_that_do_not_exist_yet():
    assert launched(POOL, TYPES, *waiting(3, **over_zones()), by="zone") == ["a", "b", "c"]
    assert launched(POOL, TYPES, *waiting(3, affinity=apart("web"))) == ["small"] * 3
    apart_by_zone = plan(POOL, TYPES, *waiting(4, affinity=apart("web", ZONE)))
    assert sorted(each.zone for each in apart_by_zone.launches) == ["a", "b", "c"]
    assert len(apart_by_zone.refused) == 1


def test_running_pods_count_for_spread_and_repel():
    old = [pool_node(f"n{zone}", zone=zone) for zone in "ab"]
    old += [member(f"web-{zone}", f"n{zone}", "4") for zone in "ab"]
    assert launched(POOL, TYPES, *old, *waiting(**over_zones()), by="zone") == ["c"]
    hostile = [member(f"db-{zone}", f"n{zone}", "0", affinity=apart("api", ZONE)) for zone in "ab"]
    assert launched(POOL, TYPES, *old, *hostile, *waiting(name="api"), by="zone") == ["c"]


@pytest.mark.parametrize("key", [ZONE, "topology.ebs.csi.aws.com/zone"])
def test_a_volume_decides_the_zone_under_any_name(key):
    terms = [{"matchExpressions": [rule(key, "b")]}]
    volume = bound("data", nodeAffinity={"required": {"nodeSelectorTerms": terms}})
    found = forecast_of(POOL, TYPES, *volume, *waiting(volumes=DATA))
    assert ([each.zone for each in found.launches], found.ok) == (["b"], True)


def test_a_zone_id_is_read_through_the_nodes():
    zone_id = "topology.k8s.aws/zone-id"
    old = pool_node("n1", zone="c", labels={zone_id: "az3"}), member("old-1", "n1", "4")
    found = forecast_of(POOL, TYPES, *old, *waiting(nodeSelector={zone_id: "az3"}))
    assert ([each.zone for each in found.launches], found.ok) == (["c"], True)


PORT = {"containers": [container({"cpu": "1"}, ports=[{"containerPort": 80, "hostPort": 80}])]}
NOT_READY = [{"type": "Ready", "status": "False", "reason": "NodeClassNotFound"}]
REFUSALS = {
    "taint": (
        [node_pool(template={"taints": [TAINT]}), *waiting()],
        ("taint", "the pod does not tolerate its taint dedicated=ml:NoSchedule"),
    ),
    "requirement": (
        [node_pool("p", rule(ZONE, "a", "b")), *waiting(nodeSelector={ZONE: "c"})],
        ("requirement", f"the pod needs {ZONE}=c, and the pool allows only a or b"),
    ),
    "own label": (
        [POOL, *waiting(nodeSelector={"team": "ml"})],
        ("requirement", "the pod needs team=ml, and the pool sets no such label"),
    ),
    "no such type": (
        [POOL, *waiting(nodeSelector={ARCHITECTURE: "arm64"})],
        ("requirement", f"none of its instance types is offered with {ARCHITECTURE}=arm64"),
    ),
    "volume": (
        [node_pool("p", rule(ZONE, "a")), *disk("b"), *waiting(volumes=DATA)],
        ("volume", f"the pod's volume needs {ZONE}=b, and the pool allows only a"),
    ),
    "daemons": (
        [POOL, workload("agent", cpu="500m", kind="DaemonSet"), *waiting(cpu="7800m")],
        (
            "size",
            "its largest type that suits the pod has 8 CPUs; the pod needs 7.8, and DaemonSets "
            "take 0.5",
        ),
    ),
    "minValues": (
        [node_pool("p", rule(INSTANCE_TYPE, operator="Exists", minValues=2)), *waiting(cpu="5")],
        (
            "size",
            f"the types that suit the pod have fewer than 2 values of {INSTANCE_TYPE} (minValues)",
        ),
    ),
    "port": (
        [POOL, workload("agent", kind="DaemonSet", **PORT), *waiting(**PORT)],
        ("ports", "a DaemonSet takes the pod's host port 80/TCP"),
    ),
    "limit": (
        [
            node_pool(limits={"cpu": "7"}),
            pool_node("n1"),
            member("old-1", "n1", "4"),
            *waiting(cpu="3"),
        ],
        ("limit", "its limit of 7 CPUs leaves 3, and a node for the pod takes at least 4"),
    ),
    "limit and minValues": (
        [
            node_pool(
                "p", rule(INSTANCE_TYPE, operator="Exists", minValues=2), limits={"cpu": "3"}
            ),
            *waiting(),
        ],
        ("limit", "its limit of 3 CPUs leaves too little for the choice of types that it needs"),
    ),
    "limit of nodes": (
        [node_pool(limits={"nodes": "1"}), *waiting(2, "5")],
        ("limit", "it is at its limit of 1 node"),
    ),
    "not ready": (
        [node_pool(status={"conditions": NOT_READY}), *waiting()],
        ("pool", "it is not Ready (NodeClassNotFound)"),
    ),
    "static": (
        [node_pool(replicas=2), *waiting()],
        ("pool", "it is static: it keeps 2 nodes, whatever is Pending"),
    ),
    "by name": (
        [POOL, *waiting(nodeSelector={HOSTNAME: "n1"})],
        ("pod", f"it ignores a pod that selects nodes by {HOSTNAME}"),
    ),
    "not its node": (
        [
            POOL,
            *waiting(
                affinity=node_affinity(
                    {"matchExpressions": [rule(NODE_POOL, operator="DoesNotExist")]}
                )
            ),
        ],
        ("pod", f"the pod asks for a node without the label {NODE_POOL}"),
    ),
    "no PVC": (
        [POOL, *waiting(volumes=DATA)],
        ("pod", "it ignores a pod whose PVC data does not exist"),
    ),
    "devices": (
        [POOL, *waiting(resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])],
        ("pod", "it launches no node for a pod with ResourceClaims"),
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_pool_says_why_it_refuses(name):
    objects, reason = REFUSALS[name]
    assert refusal(TYPES, *objects) == [reason]


def test_a_limit_is_not_blamed_for_a_pod_that_no_type_holds():
    assert [
        kind for kind, _ in refusal(node_pool(limits={"cpu": "0"}), TYPES, *waiting(cpu="9"))
    ] == ["size"]


def test_a_lost_zone_gives_no_node_but_still_counts_for_spread():
    found = plan(POOL, TYPES, *waiting(3, **over_zones()), closed="a")
    assert sorted(each.zone for each in found.launches) == ["b", "c"]
    assert refusal(POOL, TYPES, *disk("a"), *waiting(volumes=DATA), closed="a") == [
        ("capacity", "the pod needs a node in a, which is lost")
    ]
    assert len(found.refused) == 1


SEEN = [pool_node("n1"), member("old-1", "n1", "4")]


def test_without_a_list_it_launches_the_types_that_it_has_seen():
    (launch,) = plan(POOL, *SEEN, *waiting()).launches
    assert (launch.instance_type, launch.price, bool(launch.estimated)) == ("medium", None, True)


def test_a_type_that_is_not_known_is_described_and_not_guessed():
    pods = waiting(cpu="20", nodeSelector={ARCHITECTURE: "arm64"})
    assert refusal(POOL, *SEEN, *pods) == [("unknown", "at least 20 CPUs, arm64")]


def test_what_no_type_could_change_is_refused_although_types_are_unknown():
    pods = waiting(cpu="20")
    assert refusal(node_pool(limits={"cpu": "10"}), *SEEN, *pods)[0][0] == "limit"
    assert (
        refusal(node_pool("general", rule(INSTANCE_TYPE, "medium")), *SEEN, *pods)[0][0] == "size"
    )


def test_a_smaller_type_might_fit_under_the_limit():
    assert refusal(node_pool(limits={"cpu": "6"}), *SEEN, *waiting())[0][0] == "unknown"


def test_a_list_that_lacks_what_a_pool_asks_about_decides_nothing():
    pool = node_pool("p", rule("karpenter.k8s.aws/instance-category", "m"))
    assert refusal(pool, TYPES, *waiting())[0][0] == "unknown"
    assert (
        refusal(node_pool("p", rule(INSTANCE_TYPE, "other")), TYPES, *waiting())[0][0] == "unknown"
    )


@pytest.mark.parametrize(("estimated", "kind"), [(True, "unknown"), (False, "size")])
def test_an_estimated_type_may_have_branch_interfaces(estimated, kind):
    interface = {"vpc.amazonaws.com/pod-eni": "1"}
    pods = waiting(containers=[container(interface, interface)])
    assert refusal(POOL, instance_types(SIZES[0] | {"estimated": estimated}), *pods)[0][0] == kind


def test_a_node_on_its_way_is_filled_first_and_counts_against_the_limit():
    found = plan(node_pool(limits={"cpu": "4"}), TYPES, node_claim("c1"), *waiting(5))
    assert (len(found.incoming[0].pods), found.launches, len(found.refused)) == (4, [], 1)


def test_a_node_claim_that_is_not_launched_yet_counts_as_its_cheapest_type():
    claim = node_claim("c1", reached=(), resources={"requests": {"cpu": "3", "pods": "1"}})
    found = plan(node_pool(limits={"cpu": "4"}), TYPES, claim, *waiting(5))
    assert (len(found.incoming[0].pods), found.launches, len(found.refused)) == (4, [], 1)


FAILED = {"conditions": [{"type": "Launched", "status": "Unknown", "reason": "VCPULimitExceeded"}]}


@pytest.mark.parametrize(
    ("claim", "stuck"),
    [
        (node_claim("c1", minutes=14), ""),
        (node_claim("c1", minutes=16), "no node has joined after 16 min"),
        (node_claim("c1", minutes=4, reached=()), ""),
        (node_claim("c1", minutes=6, reached=()), "it is not launched after 6 min"),
        (node_claim("c1", reached=(), status=FAILED), "its launch failed (VCPULimitExceeded)"),
    ],
)
def test_a_node_claim_is_stuck_when_karpenter_would_give_it_up(claim, stuck):
    assert [each.stuck for each in plan(POOL, TYPES, claim).incoming] == [stuck]


@pytest.mark.parametrize(("minutes", "outcome"), [(2, "incoming"), (20, "stuck")])
def test_a_node_with_a_start_up_taint_is_on_its_way_for_a_while(minutes, outcome):
    claim = node_claim("c1", minutes=minutes, status={"nodeName": "n1"}, startupTaints=[STARTUP])
    joined = node("n1", zone="a", labels={NODE_POOL: "general"}, taints=[STARTUP])
    found = forecast_of(POOL, TYPES, claim, joined, *waiting())
    assert ([each.outcome for each in found.pods], found.launches) == ([outcome], [])
    assert STARTUP["key"] in found.incoming[0].stage


def test_a_start_up_taint_needs_no_toleration_but_something_to_remove_it():
    pool = node_pool(template={"startupTaints": [STARTUP]})
    agent = workload("cni", cpu="0", kind="DaemonSet", tolerations=EVERYTHING)
    assert launched(pool, TYPES, agent, *waiting(), by="doubt") == [""]
    assert STARTUP["key"] in launched(pool, TYPES, *waiting(), by="doubt")[0]


def test_it_launches_nothing_for_a_pod_that_it_wrongly_thinks_has_room():
    terms = [{"matchExpressions": [rule(HOSTNAME, "n1")]}]
    local = bound("data", nodeAffinity={"required": {"nodeSelectorTerms": terms}})
    found = forecast_of(POOL, TYPES, *SEEN, pool_node("n2"), *local, *waiting(volumes=DATA))
    assert ([each.outcome for each in found.pods], found.launches) == (["stranded"], [])
    in_vain = forecast_of(POOL, TYPES, *SEEN, *local, *waiting(volumes=DATA))
    assert (in_vain.pods[0].outcome, len(in_vain.launches), in_vain.later) == ("stranded", 1, [])
