"""Fixes after which an autoscaler launches a node."""

import json
import shlex

import pytest

from scheduler_core.model.karpenter import CAPACITY_TYPE
from scheduler_core.model.node import ARCHITECTURE, INSTANCE_TYPE
from tests.support.build import ZONE, node, pod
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
from tests.support.builders.events import event
from tests.support.builders.fixes import TAINT, findings, fix_of, owner, web
from tests.support.builders.node_groups import group, group_node, status
from tests.support.kubectl import patched

ARM = instance_type("graviton", 16, 0.5, labels={ARCHITECTURE: "arm64"})
TYPES = instance_types(*SIZES, ARM, instance_type("cheap", 2, 0.1, spot=0.03))
FULL = [pool_node("n1"), pod("filler", on="n1", requests={"cpu": "4"}), TYPES]
WEB = pod("web", requests={"cpu": "3"})


def kinds(fix):
    return [change.kind for change in fix.changes]


def after(fix, pool):
    """The pool as the fix's commands leave it."""
    for words in map(shlex.split, fix.commands):
        assert words[:3] == ["kubectl", "patch", "nodepool/general"]
        pool = patched(pool, json.loads(words[-1]))
    return pool


def test_a_limit_is_raised_by_as_little_as_works():
    pool = node_pool(limits={"cpu": "5", "memory": "100Gi"})
    fix = findings(*FULL, pool, WEB).fixes[0]
    assert fix.title == "Raise the CPU limit from 5 to 8 in the NodePool general"
    assert fix.side_effects[0] == "For the pod, that takes 1 new node (medium), at a price of 0.2."
    assert (fix.destination, fix.adds_node) == ("a new node of the pool general", True)
    assert forecast_of(*FULL, after(fix, pool), WEB).ok
    assert not forecast_of(*FULL, node_pool(limits={"cpu": "7"}), WEB).ok


def test_limits_are_raised_for_all_replicas():
    pool = node_pool(limits={"cpu": "4", "memory": "8Gi"})
    pods = [
        pod(name, requests={"cpu": "3"}, meta=owner("ReplicaSet")) for name in ("web", "a", "b")
    ]
    fix = findings(*FULL, pool, *pods).fixes[0]
    assert after(fix, pool)["spec"]["limits"] == {"cpu": "16", "memory": "32Gi"}
    assert forecast_of(*FULL, after(fix, pool), *pods).ok


def test_a_fix_does_not_take_the_node_of_another_pod():
    pool = node_pool("general", rule(INSTANCE_TYPE, "medium"), limits={"cpu": "12"})
    pods = [pod("web", requests={"cpu": "7"}), pod("other", requests={"cpu": "3"})]
    (fix,) = (fix for fix in findings(*FULL, pool, *pods).fixes if "requirement" in kinds(fix))
    assert kinds(fix) == ["limit", "requirement"]
    assert forecast_of(*FULL, after(fix, pool), *pods).ok


WIDENINGS = {
    "a zone": (rule(ZONE, "a"), {"nodeSelector": {ZONE: "b"}}, rule(ZONE, "a", "b"), "subnet"),
    "an exclusion": (
        rule(ZONE, "b", "c", operator="NotIn"),
        {"nodeSelector": {ZONE: "b"}},
        rule(ZONE, "c", operator="NotIn"),
        "subnet",
    ),
    "a larger type": (
        rule(INSTANCE_TYPE, "small", "medium", minValues=1),
        {"requests": {"cpu": "6"}},
        rule(INSTANCE_TYPE, "small", "medium", "large", minValues=1),
        "for its other pods too",
    ),
    "an architecture": (
        rule(ARCHITECTURE, "amd64"),
        {"nodeSelector": {ARCHITECTURE: "arm64"}},
        rule(ARCHITECTURE, "amd64", "arm64"),
        "fails there unless its image",
    ),
    "a type that brings an architecture": (
        rule(INSTANCE_TYPE, "medium"),
        {"requests": {"cpu": "12"}},
        rule(INSTANCE_TYPE, "medium", "graviton"),
        "fails there unless its image",
    ),
    "spot": (
        rule(CAPACITY_TYPE, "on-demand"),
        {"nodeSelector": {CAPACITY_TYPE: "spot"}},
        rule(CAPACITY_TYPE, "on-demand", "spot"),
        "take back at short notice",
    ),
}


@pytest.mark.parametrize(("old", "needs", "new", "effect"), WIDENINGS.values(), ids=WIDENINGS)
def test_a_requirement_is_widened_and_its_harm_named(old, needs, new, effect):
    pool, waiting = node_pool("general", old), pod("web", **{"requests": {"cpu": "1"}} | needs)
    fix = fix_of("requirement", *FULL, pool, waiting)
    assert after(fix, pool)["spec"]["template"]["spec"]["requirements"] == [new]
    assert effect in " ".join(fix.side_effects)
    assert forecast_of(*FULL, after(fix, pool), waiting).ok


def test_a_change_to_the_pod_counts_if_a_pool_then_launches_a_node():
    tainted = node_pool(template={"taints": [TAINT]})
    fix = fix_of("toleration", *FULL, tainted, web(requests={"cpu": "3"}))
    assert "The rollout takes 1 new node (medium), at a price of 0.2." in fix.side_effects
    nearly_full = pool_node("n1", taints=[TAINT]), pod("filler", on="n1", requests={"cpu": "2"})
    assert [*map(kinds, findings(*nearly_full, tainted, WEB).fixes)] == [["toleration"]]
    found = findings(*FULL, node_pool(), pod("web", requests={"cpu": "20"}))
    assert found.fixes[0].title == "Lower the CPU request from 20 to 16"
    assert found.fixes[0].launches[0].instance_type == "graviton"


@pytest.mark.parametrize("more", [[], [node_claim("general-x")]])
def test_a_pod_whose_node_is_coming_needs_no_fix(more):
    found = findings(*FULL, node_pool(), WEB, *more)
    assert (found.needed, found.fixes) == (False, [])
    assert found.verdict.startswith("No fix is needed. ")


def test_the_label_of_an_empty_pool_is_no_typo():
    pool = node_pool(labels={"team": "search-big"}, limits={"cpu": "0"})
    other = node("n2", labels={"team": "search-bg"})
    found = findings(*FULL, pool, other, pod("web", nodeSelector={"team": "search-big"}))
    assert (found.slips, kinds(found.fixes[0])) == ([], ["limit"])


def test_only_a_node_that_no_autoscaler_manages_is_added():
    fixed = [node("n2", labels={"pool": "fixed"}), pod("other", on="n2", requests={"cpu": "4"})]
    found = findings(*FULL, *fixed, node_pool(limits={"cpu": "4"}), WEB)
    added = [fix.title for fix in found.fixes if kinds(fix) == ["addNode"]]
    assert added == ["Add a node to the pool fixed"]


def test_an_event_that_blames_a_maximum_is_heeded():
    full = [node("n1"), pod("filler", on="n1", requests={"cpu": "4"}), WEB]
    message = "pod didn't trigger scale-up: 1 max node group size reached"
    found = findings(*full, event("NotTriggerScaleUp", message=message))
    assert not any(fix.adds_node for fix in found.fixes)
    assert "would take the pod, but cluster-autoscaler says that a node group" in found.notes[0]
    assert findings(*full, event("NotTriggerScaleUp")).fixes[0].adds_node


def test_what_turns_on_an_unknown_type_is_not_called_a_fix():
    found = findings(*FULL[:2], node_pool(limits={"cpu": "4"}), pod("web", requests={"cpu": "20"}))
    assert not any("limit" in kinds(fix) for fix in found.fixes)
    assert "raise the limits in the NodePool general" in found.notes[0]
    assert "at least 20 CPUs" in found.notes[0]


MIG = "https://www.googleapis.com/compute/v1/projects/p/zones/a/instanceGroups/gke-c-general-1f-grp"
GROUPS = {
    "eks-general-0a0a0a0a-1111-2222-3333-444444444444": "--nodegroup-name general --scaling-config",
    "eksctl-prod-nodegroup-general-NodeGroup-X1": "NodeGroup-X1 --max-size 3",
    "aks-general-12345678-vmss": "--name general --update-cluster-autoscaler --min-count 0",
    MIG: "node-pools update general --cluster",
    "MachineDeployment/prod/general": "machinedeployment/general -n prod",
    "general": "--nodes=0:3:general",
}


@pytest.mark.parametrize(("name", "words"), GROUPS.items())
def test_a_maximum_is_raised_at_the_provider_although_an_event_refuses_the_pod(name, words):
    pods = [pod(each, requests={"cpu": "3"}, meta=owner("ReplicaSet")) for each in ("web", "a")]
    refusal = event("NotTriggerScaleUp", message="didn't trigger: 1 max node group size reached")
    found = findings(status(group(name, most=1)), group_node("n1"), FULL[1], *pods, refusal)
    assert found.fixes[0].title == "Raise the maximum of the node group general from 1 to 3"
    assert words in " ".join(found.fixes[0].commands or found.fixes[0].side_effects)
    assert not any("addNode" in kinds(fix) for fix in found.fixes)


def test_no_maximum_is_raised_in_a_cluster_that_may_not_grow():
    refusal = event("NotTriggerScaleUp", message="no scale-up: max total nodes in cluster reached")
    found = findings(status(group(most=1)), group_node("n1"), FULL[1], WEB, refusal)
    assert not any(fix.adds_node for fix in found.fixes)


def test_the_taint_of_a_node_group_is_tolerated():
    cluster = status(group()), group_node("n1", taints=[TAINT]), FULL[1]
    fix = fix_of("toleration", *cluster, WEB, event("NotTriggerScaleUp"))
    assert fix.destination == "a new node of the pool general"


def test_a_node_that_is_on_its_way_can_take_the_changed_pod():
    cluster = node_pool("general", rule(ZONE, "a")), node_claim("general-x"), TYPES
    fix = fix_of("nodeSelector", *cluster, pod("web", nodeSelector={ZONE: "b"}))
    assert (fix.node, fix.adds_node) == ("general-x", False)


@pytest.mark.parametrize("karpenter", [True, False])
def test_a_limit_that_a_crowd_has_used_up_is_raised_for_all_of_it(karpenter):
    """Each of 30 nodes takes four of the pods. There is room for 28."""
    crowd = [pod(f"other-{n}", requests={"cpu": "1"}) for n in range(119)]
    pool = node_pool("general", rule(INSTANCE_TYPE, "medium"), limits={"cpu": "116"})
    cluster = [*FULL, pool] if karpenter else [status(group(most=29)), group_node("n1"), FULL[1]]
    found = findings(*cluster, *crowd, pod("web", requests={"cpu": "999m"}))
    assert ("from 116 to 124" if karpenter else "from 29 to 31") in found.fixes[0].title


def test_a_change_that_works_on_old_and_new_nodes_is_listed_once():
    needs = {"requests": {"cpu": "3"}, "nodeSelector": {"team": "search"}}
    pods = [pod(name, meta=owner("ReplicaSet"), **needs) for name in ("web", "a")]
    found = findings(pool_node("n1"), node_pool(), TYPES, *pods)
    assert [*map(kinds, found.fixes)] == [["nodeSelector"]]


def test_a_node_that_other_pods_share_is_not_charged_to_the_fix_alone():
    other = pod("other", requests={"cpu": "3"}, meta=owner("Job"))
    fix = findings(*FULL, node_pool(limits={"cpu": "4"}), WEB, other).fixes[0]
    assert fix.side_effects[0].endswith("shared with 1 other Pending pod.")
