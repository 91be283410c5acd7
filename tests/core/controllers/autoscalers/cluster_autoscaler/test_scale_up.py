"""Which groups cluster-autoscaler grows for Pending pods, and why it leaves the others."""

from collections import Counter

import pytest

from scheduler_core import build_engine
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.sandbox import Sandbox
from tests.support.build import HOSTNAME, NOW, ZONE, state_of
from tests.support.builders import devices
from tests.support.builders.autoscalers import (
    forecast_of,
    instance_type,
    instance_types,
    node_pool,
)
from tests.support.builders.node_groups import (
    DATA,
    ago,
    full,
    group,
    group_node,
    outcomes,
    pending,
    plan_of,
    reasons,
    status,
    zoned,
)
from tests.support.builders.what_if import apart, app, daemon, disk, member, workload
from tests.support.manifests import container, spread

ONE = status(group()), *full("n1")
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
OVER_ZONES = {"topologySpreadConstraints": [spread(topologyKey=ZONE, labelSelector=app("web"))]}
EKS = "eks-{}-7ac6c1f2-11aa-22bb-33cc-0123456789ab"


def launched(*objects, by="pool", **options):
    return Counter(getattr(each, by) for each in plan_of(*objects, **options).launches)


def test_it_launches_copies_of_a_node_at_the_catalogs_price():
    answer = forecast_of(*ONE, instance_types(), *pending(5, "2"))
    assert answer.verdict == (
        "For 5 pods, the autoscaler will launch 3 new nodes (medium), at a price of 0.6."
    )
    assert [len(each.pods) for each in answer.launches] == [2, 2, 1]


def test_the_largest_pods_are_packed_first():
    launches = plan_of(*ONE, *pending(3, "1", "a"), *pending(3, "3", "b")).launches
    assert [each.estimated.endswith("may then ask for more") for each in launches] == [True] * 3


def test_the_maximum_counts_the_nodes_that_it_launches():
    objects = status(group(most=3)), *full("n1"), *pending(3, "4")
    assert outcomes(*objects) == {"launch": 2, "refused": 1}
    assert reasons(*objects) == [
        ("limit", "it is at its maximum of 3 nodes, with 2 that it launches for other pods")
    ]


def test_another_group_takes_what_a_maximum_leaves():
    groups = status(group(most=2), group("large")), *full("n1"), *full("n2", "large", cpu="16")
    assert launched(*groups, *pending(2, "4")) == {"general": 1, "large": 1}


@pytest.mark.parametrize(("count", "pool"), [(1, "general"), (4, "large")])
def test_the_group_that_wastes_least_is_taken_as_an_estimate(count, pool):
    large = full("n2", "large", cpu="12", memory="24Gi")
    plan = plan_of(status(group(), group("large")), *full("n1"), *large, *pending(count, "3"))
    [launch] = plan.launches
    assert (launch.pool, launch.estimated) == (
        pool,
        "cluster-autoscaler's expander chooses among general and large",
    )


def test_other_orders_try_other_expanders():
    state = state_of(status(group(), group("big")), *full("a"), *full("b", "big"), *pending())
    chosen = set()
    for seed in range(8):
        start_autoscalers(sandbox := Sandbox(state, build_engine(), NOW, seed, shuffled=True))
        sandbox.run()
        chosen.add(sandbox.scale_ups[0].launches[0].pool)
    assert chosen == {"general", "big"}


@pytest.mark.parametrize(
    "key",
    [
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
        "node.kubernetes.io/memory-pressure",
        "cloud.google.com/impending-node-termination",
        "NodeWithImpairedVolumes",
        "status-taint.cluster-autoscaler.kubernetes.io/busy",
    ],
)
def test_a_template_lacks_the_taints_of_one_nodes_state(key):
    tainted = full("n1", taints=[{"key": key, "effect": "NoSchedule"}], unschedulable=True)
    assert outcomes(status(group()), *tainted, *pending()) == {"launch": 1}


def test_the_template_is_a_node_of_the_usual_kind():
    nodes = *full("a", taints=[TAINT]), *full("b"), *full("c")
    assert outcomes(status(group(nodes=3)), *nodes, *pending()) == {"launch": 1}


@pytest.mark.parametrize(
    ("objects", "kind", "why"),
    [
        (
            [*full("n1", taints=[TAINT]), *pending()],
            "taint",
            "the pod does not tolerate its taint dedicated=ml:NoSchedule",
        ),
        (
            [*full("n1"), *pending(nodeSelector={"pool": "gpu"})],
            "requirement",
            "the pod needs pool=gpu, and its nodes have general",
        ),
        (
            [*full("n1"), *pending(nodeSelector={HOSTNAME: "n1"})],
            "requirement",
            f"the pod needs {HOSTNAME}=n1, and a new node has another name",
        ),
        (
            [*full("n1"), workload("agent", cpu="500m", kind="DaemonSet"), *pending(1, "3800m")],
            "size",
            "its nodes have 4 CPUs; the pod needs 3.8, and DaemonSets take 0.5",
        ),
        (
            [*full("n1"), *pending(containers=[container(limits={"nvidia.com/gpu": "1"})])],
            "size",
            "its nodes have no nvidia.com/gpu",
        ),
        (
            [*full("n1"), *disk("b"), *pending(volumes=DATA)],
            "volume",
            "on a new node in a, no access to the volume of claim data",
        ),
        (
            [*full("n1"), *pending(volumes=DATA)],
            "pod",
            "no node would do: there is no PersistentVolumeClaim data",
        ),
    ],
)
def test_a_group_says_what_is_in_the_way(objects, kind, why):
    [found] = reasons(status(group()), *objects)
    assert (found[0], found[1][: len(why)]) == (kind, why)


def test_daemonsets_that_the_input_lacks_are_counted_by_their_pods():
    agent = daemon("n1")
    assert launched(*ONE, agent, *pending(2, "2")) == {"general": 2}


@pytest.mark.parametrize(("priority", "outcome"), [(-10, "launch"), (-11, "refused")])
def test_an_expendable_pod_gets_no_node(priority, outcome):
    assert outcomes(*ONE, *pending(priority=priority)) == {outcome: 1}


def test_it_expects_a_pod_to_preempt_expendable_pods_even_if_it_never_will():
    nodes = status(group()), group_node("n1"), member("filler-1", "n1", "4", priority=-20)
    plan = plan_of(*nodes, *pending(preemptionPolicy="Never"))
    assert (plan.launches, plan.expected) == ([], {"default/web-0": "n1"})


def test_a_pod_that_preempts_gets_no_node_but_its_victim_does():
    [launch] = forecast_of(*ONE, *pending(priority=10)).launches
    assert launch.pods == ["default/hog-n1"]


@pytest.mark.parametrize(
    ("delay", "outcome"), [("2h", "refused"), ("30s", "launch"), ("x", "launch")]
)
def test_a_pod_may_ask_for_a_delay(delay, outcome):
    [pod] = pending()
    pod["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/pod-scale-up-delay": delay}
    pod["metadata"]["creationTimestamp"] = ago(1)
    assert outcomes(*ONE, pod) == {outcome: 1}


def test_anti_affinity_takes_a_node_for_each_pod():
    assert launched(*ONE, *pending(3, affinity=apart("web"))) == {"general": 3}


def test_a_spread_grows_each_zones_group_in_turn():
    objects = *zoned("abc"), *pending(6, "2", **OVER_ZONES)
    assert launched(*objects, by="zone") == {"a": 1, "b": 1, "c": 1}
    assert outcomes(*objects) == {"launch": 6}


def test_a_zone_at_its_maximum_holds_a_spread_back():
    groups = status(group("general-a"), group("general-b", most=1))
    objects = groups, *full("n1"), *full("n2", zone="b"), *pending(3, **OVER_ZONES)
    assert outcomes(*objects) == {"launch": 1, "refused": 2}
    assert [kind for kind, _ in reasons(*objects)] == ["topology", "limit"]


def test_a_group_over_several_zones_keeps_them_even():
    nodes = status(group(nodes=3)), *full("n1"), *full("n2"), *full("n3", zone="b")
    assert launched(*nodes, *pending(3, "4"), by="zone") == {"a": 1, "b": 2}


def test_such_a_group_may_first_launch_in_a_zone_that_the_pod_cannot_use():
    nodes = status(group(nodes=3)), *full("n1"), *full("n2"), *full("n3", zone="b")
    answer = forecast_of(*nodes, *pending(nodeSelector={ZONE: "a"}))
    assert [each.zone for each in answer.launches + answer.later] == ["b", "a"]
    assert answer.ok


def test_a_lost_zone_gets_no_node():
    assert launched(*zoned("ab"), *pending(), by="zone", closed="a") == {"b": 1}
    tied = pending(nodeSelector={ZONE: "a"})
    assert reasons(*zoned("a"), *tied, closed="a") == [
        ("capacity", "it launches in a, which is lost")
    ]


def test_one_node_does_not_show_whether_its_group_has_other_zones():
    assert reasons(*ONE, *pending(), closed="a") == [("unknown", "capacity outside a")]


def test_an_empty_group_is_like_its_sibling_in_another_zone():
    groups = status(group("general-eu-1a"), group("general-eu-1b", 0), group("other-eu-1b"))
    nodes = *full("n1", zone="eu-1a"), *full("n2", "other", zone="eu-1b", taints=[TAINT])
    [launch] = plan_of(groups, *nodes, *disk("eu-1b"), *pending(volumes=DATA)).launches
    assert (launch.pool, launch.zone, launch.instance_type) == ("general-eu-1b", "eu-1b", "medium")
    assert launch.estimated.endswith("has no node, so general-eu-1a's stands in")


def test_a_zone_without_any_node_is_told_from_a_siblings_name():
    groups = status(group("general-eu-1a"), group("general-eu-1b", 0))
    tied = *disk("eu-1b"), *pending(volumes=DATA)
    assert launched(groups, *full("n1", zone="eu-1a"), *tied, by="zone") == {"eu-1b": 1}


def test_of_another_empty_group_it_says_what_the_node_would_need():
    objects = status(group(), group("big", 0)), *full("n1")
    [pod] = forecast_of(*objects, *pending(1, "20", nodeSelector={"disk": "ssd"})).pods
    assert pod.outcome == "not judged"
    assert "at least 20 CPUs, disk=ssd, and no taint that the pod does not tolerate" in pod.why


@pytest.mark.parametrize(
    ("report", "spec", "kind"),
    [
        (
            group(EKS.format("gpu"), 0),
            {"nodeSelector": {"eks.amazonaws.com/nodegroup": "x"}},
            "requirement",
        ),
        (group("spot-m5-large", 0), {}, "size"),
        (group("big", 0, most=0), {}, "limit"),
    ],
)
def test_an_empty_groups_name_or_status_can_rule_it_out(report, spec, kind):
    types = instance_types(instance_type("m5.large", 2, 0.1))
    objects = status(report), *full("n1"), types, *pending(1, "3", **spec)
    assert [found for found, _ in reasons(*objects)] == [kind]


def test_an_unreadable_status_leaves_the_pod_not_judged():
    [pod] = forecast_of(status(text="{{"), *full("n1"), *pending()).pods
    assert pod.outcome == "not judged"
    assert "groups are not known, as its status cannot be read" in pod.why


def test_it_gets_the_pods_that_karpenter_refuses():
    pods = *pending(1, "1", "any"), *pending(1, "3", nodeSelector={"pool": "general"})
    objects = *ONE, node_pool("flex"), instance_types(), *pods
    assert launched(*objects) == {"flex": 1, "general": 1}
    refused = plan_of(*objects, *pending(1, "99", "huge")).refused
    assert [each.pool for each in refused["default/huge-0"]] == ["flex", "general"]


def test_a_reason_that_holds_in_every_zone_of_a_group_names_none():
    nodes = status(group(nodes=2)), *full("n1"), *full("n2", zone="b")
    [(_, why)] = reasons(*nodes, *disk("c"), *pending(volumes=DATA))
    assert why.startswith("on a new node in any of its zones, no access to the volume")


def test_a_zones_letter_is_not_looked_for_in_the_rest_of_a_siblings_name():
    groups = status(group("batch-a"), group("batch-b", 0))
    nodes = *full("n1", "batch"), *full("n2", "fixed", zone="b")
    assert launched(groups, *nodes, *pending(nodeSelector={ZONE: "b"})) == {"batch-b": 1}


def test_an_unknown_group_makes_the_choice_an_estimate():
    [launch] = plan_of(status(group(), group("big", 0)), *full("n1"), *pending()).launches
    assert launch.estimated.endswith("chooses among big and general")


def test_it_serves_a_pod_that_another_scheduler_has_refused():
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    refused = {"conditions": [condition]}
    assert launched(*ONE, *pending(2, "3", schedulerName="batch", status=refused)) == {"general": 2}


def test_a_new_node_has_its_templates_devices():
    cards = devices.device_class(), devices.device_slice("n1", devices.gpus(2), nodeName="n1")
    claims = [devices.claim(devices.ask(), name=f"c{n}") for n in range(3)]
    cpu = [container({"cpu": "100m"})]
    pods = [devices.user(f"c{n}", name=f"p{n}", containers=cpu) for n in range(3)]
    plan = plan_of(*ONE, *cards, *claims, *pods)
    assert [len(each.pods) for each in plan.launches] == [2, 1]
    assert plan.launches[0].doubt.endswith("only with --enable-dynamic-resource-allocation")


@pytest.mark.parametrize(
    ("spec", "kind"),
    [({"volumes": DATA}, "capacity"), ({"nodeSelector": {ZONE: "a"}}, "capacity"), ({}, "unknown")],
)
def test_an_unknown_group_cannot_help_a_pod_that_is_tied_to_a_lost_zone(spec, kind):
    nodes = *full("n1", "fixed"), *full("n2", "fixed", zone="b")
    objects = status(group("gpu", 0)), *nodes, *disk("a"), *pending(**spec)
    assert [found for found, _ in reasons(*objects, closed="a")] == [kind]
    assert [found for found, _ in reasons(*objects, closed="b")] == ["unknown"]


def test_the_expanders_rivals_are_named_once_for_all_rounds():
    groups = status(*(group(f"general-{zone}", most=2) for zone in "abc"))
    launches = plan_of(groups, *zoned("abc")[1:], *pending(2, "4")).launches
    assert len({each.pool for each in launches}) == 2
    assert len({each.estimated for each in launches}) == 1
