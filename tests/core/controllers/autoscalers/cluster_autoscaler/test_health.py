"""Nodes on their way, groups in trouble, and what only cluster-autoscaler's events tell."""

from datetime import timedelta

import pytest

from scheduler_core import build_engine
from scheduler_core.model.decoding import convert
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.simulation import simulate
from tests.support.build import NOW, state_of
from tests.support.builders.autoscalers import forecast_of
from tests.support.builders.node_groups import (
    ago,
    full,
    group,
    group_node,
    outcomes,
    pending,
    plan_of,
    reasons,
    said,
    status,
)
from tests.support.manifests import container

NOT_READY = {"conditions": [{"type": "Ready", "status": "False"}]}
STARTUP = {"key": "startup-taint.cluster-autoscaler.kubernetes.io/cni", "effect": "NoSchedule"}
GPU = {"containers": [container({"cpu": "1"}, {"nvidia.com/gpu": "1"})]}
GPU_LABEL = {"k8s.amazonaws.com/accelerator": "t4"}
NO_SCALE_UP = "NotTriggerScaleUp"
ONE = status(group()), *full("n1")


def young(minutes=2, **fields):
    return group_node("n2", meta={"creationTimestamp": ago(minutes)}, **fields)


def after(objects, *steps):
    scenario = convert({"steps": list(steps)}, Scenario)
    return simulate(state_of(*objects), build_engine(), NOW, scenario).sandbox


def test_nodes_that_were_asked_for_take_pods_before_more_are_launched():
    answer = forecast_of(status(group(target=2, minutes=3)), *full("n1"), *pending(3, "2"))
    [node] = answer.incoming
    assert (node.since, node.stuck, len(node.pods)) == (NOW - timedelta(minutes=3), "", 2)
    assert (len(answer.launches), answer.later, answer.ok) == (1, [], True)


def test_they_count_towards_the_maximum_and_come_only_once():
    objects = status(group(target=2, most=2, minutes=3)), *full("n1"), *pending(3, "4")
    assert outcomes(*objects) == {"incoming": 1, "refused": 2}


@pytest.mark.parametrize(
    ("fields", "stuck"),
    [
        ({"minutes": 20}, "no node has joined after 20 min"),
        ({"lost": 1}, "its machine has not joined in time"),
        ({"error": ("OutOfResource", "sold out")}, "its group is backed off"),
    ],
)
def test_a_node_that_does_not_join_is_stuck(fields, stuck):
    [pod] = forecast_of(status(group(target=2, most=2, **fields)), *full("n1"), *pending()).pods
    assert (pod.outcome, stuck in pod.why.lower()) == ("stuck", True)


def test_another_group_is_tried_instead_of_a_stuck_node():
    groups = status(group(target=2, error=("Quota", "")), group("spare"))
    [launch] = plan_of(groups, *full("n1"), *full("n2", "spare"), *pending()).launches
    assert launch.pool == "spare"


@pytest.mark.parametrize(
    ("node", "outcome", "words"),
    [
        (young(status=NOT_READY, taints=[STARTUP]), "incoming", "it has joined, but is not Ready"),
        (young(taints=[STARTUP]), "incoming", f"still has the taint {STARTUP['key']}"),
        (young(40, taints=[STARTUP]), "stuck", "after 40 min"),
        (young(40, status=NOT_READY, taints=[STARTUP]), "refused", "maximum"),
    ],
)
def test_a_registered_node_has_15_minutes_to_start(node, outcome, words):
    [pod] = forecast_of(status(group(nodes=2, most=2)), *full("n1"), node, *pending()).pods
    assert (pod.outcome, words.lower() in pod.why.lower()) == (outcome, True)


def test_a_gpu_node_is_awaited_until_it_offers_its_gpus():
    old = full("n1", labels=GPU_LABEL, extra={"nvidia.com/gpu": "2"})
    objects = status(group(nodes=2)), *old, young(labels=GPU_LABEL), *pending(3, **GPU)
    assert outcomes(*objects) == {"incoming": 2, "launch": 1}


def test_an_event_shows_which_pods_the_first_node_of_a_group_is_for():
    groups = status(group(), group("gpu", 0, target=1, minutes=2))
    event = said("web-0", "TriggeredScaleUp", "pod triggered scale-up: [{gpu 0->1 (max: 10)}]")
    objects = groups, *full("n1"), *pending(nodeSelector={"gpu": "t4"}, **GPU)
    assert outcomes(*objects, event) == {"incoming": 1}
    assert outcomes(*objects) == {"not judged": 1}


@pytest.mark.parametrize(
    ("report", "why"),
    [
        (status(group(health="Unhealthy")), "it is unhealthy"),
        (status(group(error=("Quota", "no vCPUs"))), "failed scale-up (Quota: no vCPUs)"),
        (status(group(), health="Unhealthy"), "it has stopped, as too many nodes are not ready"),
    ],
)
def test_it_leaves_groups_in_trouble_alone(report, why):
    [(kind, found)] = reasons(report, *full("n1"), *pending())
    assert (kind, why in found) == ("pool", True)


@pytest.mark.parametrize(
    ("lost", "left", "others", "why"),
    [
        (3, 1, 0, None),
        (4, 5, 0, None),
        (4, 4, 0, "it stops, as 4 of 8 nodes are not ready"),
        (4, 4, 2, "it is unhealthy, as 4 of 8 of its nodes are not ready"),
    ],
)
def test_it_stops_when_over_three_nodes_and_45_percent_are_lost(lost, left, others, why):
    zones = "a" * lost + "b" * left
    nodes = [each for n, zone in enumerate(zones) for each in full(f"n{n}", zone=zone)]
    nodes += (each for n in range(others) for each in full(f"x{n}", "fixed", zone="b"))
    sandbox = after([status(group(nodes=len(zones), most=20)), *nodes], {"loseZone": "a"})
    plan = sandbox.scale_ups[0]
    assert next((each[0].why for each in plan.refused.values()), None) == why
    assert [each.zone for each in plan.launches] == ([] if why else ["b"] * lost)


def test_a_group_that_loses_its_last_node_remembers_its_template():
    sandbox = after([status(group(most=1)), *full("n1")], {"removeNodes": ["n1"]})
    assert [each.pods for plan in sandbox.scale_ups for each in plan.launches] != []
    assert not sandbox.state.waiting


def test_a_fresh_refusal_is_not_contradicted():
    message = "pod didn't trigger scale-up: 1 max cluster cpu limit reached"
    [(_, why)] = reasons(*ONE, *pending(), said("web-0", NO_SCALE_UP, message))
    assert why.endswith("refused the pod 2 min ago (1 max cluster cpu limit reached)")
    assert outcomes(*ONE, *pending(), said("web-0", NO_SCALE_UP, message, 40)) == {"launch": 1}


def test_a_refusal_settles_what_an_empty_group_leaves_open():
    event = said("web-0", NO_SCALE_UP, "pod didn't trigger scale-up: 2 Insufficient cpu")
    objects = status(group(), group("big", 0)), *full("n1"), *pending(1, "20"), event
    assert outcomes(*objects) == {"refused": 1}


def test_a_refusal_does_not_outlast_the_back_off_that_it_names():
    event = said("web-0", NO_SCALE_UP, "no: 1 in backoff after failed scale-up", 5)
    assert len(plan_of(status(group(minutes=1)), *full("n1"), *pending(), event).launches) == 1


def test_the_clusters_limit_holds_for_other_pods_too():
    event = said("web-0", NO_SCALE_UP, "no: max total nodes in cluster reached")
    assert outcomes(*ONE, *pending(2), event) == {"refused": 2}


def in_namespace(name, report):
    return report | {"metadata": report["metadata"] | {"namespace": name}}


@pytest.mark.parametrize("namespace", ["apps", "tenant"])
def test_a_stray_status_does_not_overrule_that_of_kube_system(namespace):
    stray = in_namespace(namespace, status(group(most=0), health="Unhealthy"))
    assert outcomes(status(group()), stray, *full("n1"), *pending()) == {"launch": 1}


def test_one_of_two_autoscalers_stops_only_its_own_groups():
    other = in_namespace("scaling", status(group("batch"), health="Unhealthy"))
    nodes = *full("n1"), *full("n2", "batch")
    found = reasons(status(group(most=1)), other, *nodes, *pending())
    assert found == [
        ("pool", "its cluster-autoscaler has stopped, as too many nodes are not ready"),
        ("limit", "it is at its maximum of 1 node"),
    ]


def test_the_nodes_on_their_way_are_bounded_over_all_groups():
    groups = (group(f"g{n}", 0, target=1_000, minutes=1) for n in range(50))
    assert len(forecast_of(status(*groups), *full("n1")).incoming) == 5_000
