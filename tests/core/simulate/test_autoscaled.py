"""What-ifs on a cluster that has an autoscaler."""

import pytest

from scheduler_core.explain import Explanation
from scheduler_core.model.node import ARCHITECTURE
from scheduler_core.simulate import rehearsal as orders
from tests.support.build import ZONE
from tests.support.builders.autoscalers import (
    SIZES,
    instance_type,
    instance_types,
    node_claim,
    node_pool,
    pool_node,
    rule,
)
from tests.support.builders.node_groups import group, group_node, status, zoned
from tests.support.builders.upgrades import upgrade
from tests.support.builders.versions import kubernetes
from tests.support.builders.what_if import (
    TWO,
    app,
    applying,
    budget,
    disk,
    hpa,
    member,
    rehearsal,
    running,
    scale,
    workload,
)
from tests.support.manifests import container, manifest, priority_class, spread

NODES = [pool_node("n1"), pool_node("n2", zone="b")]
FULL = [*NODES, member("web-1", "n1", "3"), member("web-2", "n2", "3")]
TYPES, POOL = instance_types(), node_pool()
AT_LIMIT = node_pool(limits={"cpu": "8"})
UNHEALTHY = {"conditions": [{"type": "NodeRegistrationHealthy", "status": "False"}]}
DRAIN = {"drain": "n1"}
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


@pytest.fixture(autouse=True)
def _few_orders(monkeypatch):
    monkeypatch.setattr(orders, "MAX_ORDERS", 6)


def launched(found):
    return [each.instance_type for each in found.outcome.autoscaling.launches]


def test_without_an_autoscaler_nothing_is_said_of_one():
    found = rehearsal([*TWO, member("web-1", "n1")], DRAIN)
    assert (found.verdict, found.outcome.autoscaling) == (
        "n1 can be drained: 1 pod would move.",
        None,
    )


def test_it_fits_now():
    found = rehearsal([*NODES, member("web-1", "n1"), TYPES, POOL], DRAIN)
    assert found.outcome.fits == "now"
    assert found.verdict.endswith("It needs no node from the autoscaler.")


def test_it_fits_once_a_node_has_come():
    found = rehearsal([*FULL, TYPES, POOL], DRAIN, traced=True)
    assert (found.outcome.fits, found.outcome.ok) == ("withNewNodes", True)
    assert found.verdict == (
        "n1 can be drained: 1 pod would move. That needs 1 new node (medium), at a price of 0.2. "
        "While nodes start, 1 pod of default/web would be down."
    )
    simulation = found.simulation
    trace = Explanation(simulation.decision("default/web-1"), simulation.context("default/web-1"))
    assert "the autoscaler planned that node" in trace.verdict


@pytest.mark.parametrize(
    ("more", "step", "words"),
    [
        ([AT_LIMIT], DRAIN, "general: it is at its limit of 8 CPUs; n1 counts until it is deleted"),
        (
            [POOL, *disk("a"), member("db-1", "n1", volumes=DATA)],
            {"loseZone": "a"},
            "general: the pod needs a node in a, which is lost",
        ),
        ([node_pool("general", rule(ZONE, "a"))], {"drain": {"zone": "a"}}, "which is lost"),
    ],
)
def test_it_never_fits_and_the_pool_says_why(more, step, words):
    found = rehearsal([*FULL, TYPES, *more], step)
    assert found.outcome.fits == "never"
    assert words in found.verdict


def test_the_verdict_leaves_out_pools_that_are_not_meant_for_the_pod():
    gpu = node_pool("gpu", template={"taints": [{"key": "gpu", "effect": "NoSchedule"}]})
    found = rehearsal([*FULL, TYPES, AT_LIMIT, gpu], DRAIN)
    assert "gpu" not in found.verdict
    assert [each.pool for each in found.outcome.autoscaling.refused[0].pools] == ["general", "gpu"]


def test_a_group_at_its_maximum_helps_once_its_status_is_applied_with_a_higher_one():
    cluster = [group_node("n1"), FULL[2], status(group(most=1))]
    assert "maximum of 1 node; n1 counts until" in rehearsal(cluster, DRAIN).verdict
    assert rehearsal(cluster, applying(status(text="")), DRAIN).outcome.fails
    found = rehearsal(cluster, applying(status(group(most=2))), DRAIN)
    assert (found.outcome.fits, launched(found)) == ("withNewNodes", ["medium"])


def test_a_node_comes_when_the_others_have_all_the_pods_that_they_may():
    crowded = pool_node("n2", extra={"pods": "1"})
    cluster = [NODES[0], crowded, member("web-1", "n1"), member("web-2", "n2"), TYPES, POOL]
    assert launched(rehearsal(cluster, DRAIN)) == ["small"]


def test_a_lost_zone_still_counts_for_a_spread_rule():
    even = {"topologySpreadConstraints": [spread(topologyKey=ZONE, labelSelector=app("web"))]}
    pods = [member(f"web-{n}", n, "3", **even) for n in ("n1", "n2")]
    pool = node_pool("general", rule(ZONE, "a", "b"))
    found = rehearsal([*NODES, *pods, TYPES, pool], {"loseZone": "a"})
    assert "which is lost, as its spread rule allows no other zone" in found.verdict


def test_a_node_that_is_removed_frees_its_share_of_the_limit():
    assert rehearsal([*FULL, TYPES, AT_LIMIT], DRAIN, {"removeNodes": "n1"}).outcome.ok


def test_the_switch_also_holds_for_the_cluster_without_the_change():
    """The victim has no node either way, unless one side alone may launch one."""
    pods = member("low-1", "n1", "4"), member("urgent-1", None, "4", priority=9)
    label = {"label": {"nodes": ["n1"], "set": {"a": "b"}}}
    assert rehearsal([NODES[0], *pods, TYPES, POOL], label, noAutoscaling=True).outcome.ok
    found = rehearsal([*FULL, TYPES, POOL], DRAIN, noAutoscaling=True)
    assert found.verdict.endswith("That is with the autoscaler switched off.")


def test_no_node_is_launched_in_a_zone_that_is_down_already():
    silent = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    taints = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]
    dead = [pool_node(f"c{i}", zone="c", status=silent, taints=taints) for i in (1, 2)]
    cheap = instance_types(*SIZES, instance_type("cheap", 4, 0.01, zones="c"))
    assert launched(rehearsal([*FULL, *dead, cheap, POOL], DRAIN)) == ["medium"]
    assert launched(rehearsal([*FULL, dead[0], cheap, POOL], DRAIN)) == ["cheap"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ([node_pool("general", rule(ARCHITECTURE, "arm64"))], "at least 3 CPUs, arm64"),
        ([TYPES, POOL, node_claim("c", minutes=60)], "the node c, which may never start"),
        ([TYPES, node_pool(status=UNHEALTHY)], "its new nodes may never start"),
    ],
)
def test_what_turns_on_the_unknown_is_not_judged(more, words):
    found = rehearsal([*FULL, *more], DRAIN)
    assert found.outcome.fits == "notJudged"
    assert words in found.verdict


def test_a_static_pool_would_replace_its_node():
    found = rehearsal([*FULL, TYPES, node_pool(replicas=2)], {"removeNodes": "n1"})
    assert found.outcome.fits == "notJudged"
    assert rehearsal([*FULL, TYPES, node_pool(replicas=2)], DRAIN).outcome.fails


def test_a_drain_and_a_rollout_that_wait_for_an_unknown_type_are_not_judged():
    cluster = running(*NODES, workload("web", 4, "2"), budget("web", maxUnavailable=1))
    arm = node_pool("general", rule(ARCHITECTURE, "arm64"))
    assert rehearsal([*cluster, arm], DRAIN).outcome.fits == "notJudged"
    found = rehearsal([*cluster, POOL], applying(workload("web", 4, "20")))
    assert found.outcome.fits == "notJudged"
    assert "as before" not in found.verdict


@pytest.mark.parametrize("more", [[POOL], [TYPES, node_pool(status=UNHEALTHY)]])
def test_doubts_about_a_pod_that_was_pending_leave_the_change_alone(more):
    cluster = [*NODES, member("web-1", "n1"), member("big-1", None, "7"), *more]
    assert rehearsal(cluster, scale("web", 0)).outcome.fits == "now"
    assert rehearsal(cluster).outcome.fits == "notJudged"


@pytest.mark.parametrize(
    ("pending_cpu", "types", "price", "words"),
    [
        ("7", ["medium"], 0.2, "1 new node (medium), at a price of 0.2."),
        ("5", [], 0, "a node that is launched anyway"),
        ("2", ["large"], 0.3, "0.4, of which 0.1 would go to Pending pods anyway"),
    ],
)
def test_what_pending_pods_get_anyway_is_not_the_price(pending_cpu, types, price, words):
    found = rehearsal([*FULL, TYPES, POOL, member("big-1", None, pending_cpu)], DRAIN)
    assert (launched(found), found.outcome.autoscaling.price) == (types, price)
    assert words in found.verdict


def test_a_node_for_another_schedulers_pending_pod_is_not_the_price():
    refused = {
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    }
    other = member("big-1", None, "8", schedulerName="other", status=refused)
    found = rehearsal([*FULL, TYPES, POOL, other], DRAIN)
    assert (launched(found), found.outcome.autoscaling.price) == (["medium"], 0.2)


def test_deleting_a_node_is_not_advised_if_its_pool_would_still_refuse():
    found = rehearsal(
        [
            *FULL,
            TYPES,
            node_pool(
                "general",
                rule(ZONE, "b"),
                limits={"cpu": "8"},
                template={"taints": [{"key": "other", "effect": "NoSchedule"}]},
            ),
        ],
        DRAIN,
    )
    assert found.outcome.fits == "never"
    assert "deleted" not in found.verdict


@pytest.mark.parametrize(
    ("more", "fits"),
    [
        ([POOL], "notJudged"),
        ([node_pool("general", rule(ZONE, "a"))], "never"),
        ([POOL, TYPES], "withNewNodes"),
    ],
)
def test_nodes_in_one_zone_do_not_show_that_the_pool_has_no_other(more, fits):
    found = rehearsal([pool_node("n1"), member("web-1", "n1"), *more], {"loseZone": "a"})
    assert found.outcome.fits == fits
    assert ("capacity outside a" in found.verdict) == (fits == "notJudged")


def test_a_node_on_its_way_costs_nothing_more():
    found = rehearsal([*FULL, TYPES, POOL, node_claim("c")], DRAIN)
    assert "That needs 1 node that is on the way." in found.verdict
    lost = rehearsal([*FULL, TYPES, POOL, node_claim("c")], {"loseZone": "a"})
    assert (lost.outcome.ok, launched(lost)) == (True, ["medium"])


def test_a_surge_that_waits_takes_nothing_down_but_a_drain_can_take_all():
    cluster = [*running(*NODES, workload("web", 2, "3")), TYPES, POOL]
    [wait] = rehearsal(cluster, applying(workload("web", 2, "3500m"))).outcome.autoscaling.waits
    assert (wait.down, wait.left) == (0, 2)
    found = rehearsal(cluster, {"drain": ["n1", "n2"]})
    assert "2 pods would be down, and default/web would have none left" in found.verdict


def test_an_hpa_may_count_on_new_nodes_up_to_the_limit():
    def room(most):
        pool = node_pool(limits={"cpu": "16"})
        cluster = [*running(*NODES, workload("web", 2, "2")), hpa("web", 2, most), TYPES, pool]
        return rehearsal(cluster, scale("web", 3)).outcome.rollouts[0].autoscaling

    assert (room(8).max_fits, room(8).new_nodes) == (True, 1)
    assert (room(9).max_fits, room(9).fit) == (False, 8)
    assert "limit of 16 CPUs" in room(9).why


@pytest.mark.parametrize(
    ("own", "doubted"),
    [(("amd64", "amd64"), True), (("amd64", "arm64"), False), ((None, None), False)],
)
def test_only_a_launch_that_brings_a_new_architecture_is_doubted(own, doubted):
    labels = [{ARCHITECTURE: each} if each else {} for each in own]
    nodes = [pool_node(f"n{i}", labels=each) for i, each in enumerate(labels, 1)]
    arm = instance_types(*SIZES, instance_type("g", 4, 0.15, labels={ARCHITECTURE: "arm64"}))
    cluster = [*nodes, *FULL[2:], arm, POOL]
    found = rehearsal(cluster, DRAIN)
    assert (launched(found), found.outcome.ok) == (["g"], not doubted)
    assert rehearsal(cluster, DRAIN, ignoreKinds=["Image"]).outcome.ok


def test_nodes_added_by_hand_count_against_the_limit():
    found = rehearsal([*FULL, TYPES, AT_LIMIT], {"addNodes": {"pool": "general"}})
    assert "take general past the limit" in found.outcome.notes[0]


def test_a_pod_that_an_upgrade_leaves_no_room_for_gets_a_node():
    held = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}
    pods = member("shrinking-1", "n1", status=held), member("web-1", "n1", "2")
    cluster = [NODES[0], *pods, kubernetes("1.31"), TYPES, POOL]
    found = rehearsal(cluster, upgrade("1.34"))
    assert found.outcome.fits == "withNewNodes"
    assert "1 pod of web would have to wait for a new node" in found.verdict
    assert rehearsal(cluster, upgrade("1.34"), noAutoscaling=True).outcome.fails


def test_a_higher_limit_or_a_new_pool_helps_a_pending_pod():
    cluster = [*FULL, TYPES, AT_LIMIT, member("big-1", None, "2")]
    for pool in (node_pool(limits={"cpu": "80"}), node_pool("other")):
        found = rehearsal(cluster, applying(pool))
        assert (found.outcome.fits, launched(found)) == ("withNewNodes", ["small"])


NO_DRIFT = {"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]}


@pytest.mark.parametrize(
    ("pool", "drifted"),
    [
        (node_pool("general", rule(ZONE, "a")), 1),
        (node_pool(labels={"team": "x"}), 2),
        (node_pool("general", rule(ZONE, "a", "b"), weight=5), 0),
        (node_pool(template={"expireAfter": "720h0m0s"}), 0),
        (node_pool(labels={"team": "x"}, disruption=NO_DRIFT), 0),
    ],
)
def test_drift_is_not_judged(pool, drifted):
    doubts = rehearsal([*FULL, TYPES, POOL], applying(pool)).outcome.not_judged
    assert [(each.kind, int(each.why[0])) for each in doubts] == [("NodePool", drifted)] * bool(
        drifted
    )


def test_applying_a_pool_does_not_make_it_ready():
    broken = node_pool(status={"conditions": [{"type": "Ready", "status": "False"}]})
    assert rehearsal([*FULL, TYPES, broken], applying(POOL), DRAIN).outcome.fails


def test_a_node_claim_becomes_a_node_ahead_of_the_change():
    spec = {"requirements": [rule(ZONE, "c")], "resources": {"requests": {"cpu": "5"}}}
    claim = manifest("karpenter.sh/v1", "NodeClaim", "ahead", spec=spec)
    found = rehearsal([*FULL, TYPES, AT_LIMIT], applying(claim), DRAIN, noAutoscaling=True)
    [node] = found.outcome.autoscaling.launches
    assert (node.node, node.instance_type, node.zone) == ("ahead", "large", "c")
    assert found.outcome.ok
    assert "down" not in found.verdict
    assert rehearsal([*FULL, POOL], applying(claim)).outcome.fits == "notJudged"


@pytest.mark.parametrize(
    ("name", "priority", "image", "gives_way"),
    [
        ("spare", -1, "registry.k8s.io/pause:3.10", True),
        ("overprovisioning", -5, "app", True),
        ("crunch", -5, "app", False),
        ("spare", 0, "registry.k8s.io/pause:3.10", False),
    ],
)
def test_placeholders_exist_to_be_preempted(name, priority, image, gives_way):
    own = {"containers": [container({"cpu": "2"}) | {"image": image}], "priority": priority}
    pods = [member(f"{name}-{n}", n, **own) for n in ("n1", "n2")]
    pods += [member(f"web-{n}", n, "2", priority=1) for n in ("n1", "n2")]
    found = rehearsal([*TWO, *pods], {"loseNodes": "n1"})
    assert found.outcome.ok == gives_way == ("placeholders held: 2 pods" in found.verdict)


def test_nodes_for_placeholders_have_a_price_but_nobody_waits():
    own = {"priorityClassName": "headroom"}
    pods = [member("web-1", "n1", "2"), member("spare-1", "n2", "4", **own)]
    found = rehearsal([*NODES, *pods, priority_class("headroom", -1), TYPES, POOL], DRAIN)
    assert (found.outcome.fits, launched(found)) == ("now", ["medium"])


@pytest.mark.parametrize(
    ("on", "cpu", "doubted"), [("n2", "1", False), ("n1", "1", False), ("n1", "2", True)]
)
def test_no_node_is_counted_on_once_the_autoscaler_has_no_place_itself(on, cpu, doubted):
    pods = member("web-1", "n1", "2"), member("web-2", "n2", "3"), member("karpenter-1", on, cpu)
    outcome = rehearsal([*NODES, *pods, TYPES, POOL], {"loseNodes": ["n1"]}).outcome
    assert outcome.ok != doubted
    told = [each.why.endswith("no Ready pod (default/karpenter)") for each in outcome.not_judged]
    assert told == [True] * doubted


def test_a_lost_zone_is_the_only_reason_that_a_verdict_gives():
    tied = member("db-1", "n-a", "0", volumes=DATA)
    outcome = rehearsal([*zoned("abc"), *disk("a"), tied], {"loseZone": "a"}).outcome
    [refusal] = outcome.autoscaling.refused
    assert refusal.why == "general-a: it launches in a, which is lost"
    assert len(refusal.pools) == 3
