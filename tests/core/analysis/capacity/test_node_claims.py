"""A node plan as NodeClaims."""

import pytest
import yaml

from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.analysis.capacity.offers import NodesQuestion
from scheduler_core.model.karpenter import CAPACITY_TYPE, NODE_POOL
from scheduler_core.model.node import INSTANCE_TYPE
from tests.support.build import ZONE, pod
from tests.support.builders.autoscalers import (
    instance_type,
    instance_types,
    node_pool,
    pool_node,
    rule,
)
from tests.support.builders.capacity import replica, shape, shapes, trials_of
from tests.support.builders.node_groups import full, group, pending, status
from tests.support.manifests import container

GPU = "nvidia.com/gpu"
FAMILY = "karpenter.k8s.aws/instance-family"
TAINT = {"key": "gpu", "effect": "NoSchedule", "value": "yes"}
STARTING = {"key": "cni/not-ready", "effect": "NoExecute"}
HASH = {"karpenter.sh/nodepool-hash": "123", "karpenter.sh/nodepool-hash-version": "v3"}
MEDIUM = instance_types(instance_type("medium", 4, 0.2, "a"))
pytestmark = pytest.mark.usefixtures("short_proofs")


def claims_for(*manifests, question=None):
    return plan_nodes(trials_of(*manifests), question or NodesQuestion()).node_claims


def test_a_claim_is_one_that_the_pool_could_have_made_for_exactly_that_node():
    template = {"taints": [TAINT], "startupTaints": [STARTING]}
    template |= {"expireAfter": "48h", "terminationGracePeriod": "1h"}
    rules = rule(FAMILY, "g", "h", minValues=2), rule("team", "red", "blue"), rule(ZONE, "a", "b")
    pool = node_pool("ml", *rules, labels={"tier": "batch"}, template=template)
    pool["metadata"] |= {"uid": "u-1", "annotations": HASH}
    types = [
        instance_type(
            f"{family}4", 4, price, spot=0.5 * price, labels={FAMILY: family}, **{GPU: "2"}
        )
        for family, price in (("g", 1), ("h", 2))
    ]
    wants = {"nodeSelector": {"team": "red", ZONE: "b"}, "tolerations": [TAINT]}
    wants["containers"] = [container(limits={GPU: "1"})]
    claims = claims_for(pool, instance_types(*types), pod("train", **wants))
    [claim] = yaml.safe_load_all(claims.as_yaml())
    own = {NODE_POOL: "ml", "karpenter.k8s.aws/ec2nodeclass": "default"}
    owner = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "ml", "uid": "u-1"}
    assert claim["metadata"] == {
        "name": f"ml-{claims.plan}-1",
        "labels": own | {"tier": "batch", "team": "red", "kscheduler/plan": claims.plan},
        "annotations": HASH | {"karpenter.sh/do-not-disrupt": "true"},
        "ownerReferences": [owner | {"blockOwnerDeletion": True}],
    }
    pinned = {"team": "red", INSTANCE_TYPE: "g4", ZONE: "b", CAPACITY_TYPE: "spot"}
    assert claim["spec"] == template | {
        "nodeClassRef": pool["spec"]["template"]["spec"]["nodeClassRef"],
        "requirements": [rule(FAMILY, "g", "h"), *(rule(*each) for each in pinned.items())],
        "resources": {"requests": {GPU: "1"}},
    }
    assert f"#   {claims.release}\n" in claims.as_yaml()
    assert (claims.left_out, len(claims.cautions)) == ([], 1)


def test_the_names_repeat_for_one_cluster_and_change_once_it_has_grown():
    cluster = MEDIUM, node_pool("x" * 63), *pending(2, "4")
    first, again = claims_for(*cluster), claims_for(*cluster)
    names = {item["metadata"]["name"] for item in first.items}
    assert (first, len(names), max(map(len, names)) <= 63) == (again, 2, True)
    assert claims_for(*cluster, pool_node("n", cpu="1")).plan != first.plan


def test_a_pool_that_was_never_served_gives_no_owner_and_no_hash_and_says_so():
    claims = claims_for(MEDIUM, node_pool(), *pending())
    assert "ownerReferences" not in claims.items[0]["metadata"]
    assert "will not replace these nodes" in claims.cautions[0]
    assert "have no owner" in claims.cautions[1]


def test_no_claim_goes_beyond_the_limits_which_karpenter_would_not_check():
    claims = claims_for(MEDIUM, node_pool(limits={"cpu": "4"}), *pending(3, "4"))
    assert len(claims.items) == 1
    assert claims.left_out == [
        "No NodeClaim is made for 2 nodes of general/medium in a: the NodePool general would "
        "exceed its limits. Raise them, and plan again."
    ]


@pytest.mark.parametrize(
    ("cluster", "question", "why"),
    [
        (full("n1"), None, "it is not Karpenter's."),
        ([status(group()), *full("n1")], None, "Resize the node group general"),
        ([pool_node("n1"), replica("hog-1", "n1", "4")], None, "lacks the NodePool general"),
        ([pool_node("n1"), replica("hog-1", "n1", "4"), node_pool(replicas=1)], None, "is static"),
        (
            [node_pool("general", rule(INSTANCE_TYPE, "medium"))],
            shapes(shape("other", 1, 4, pool="general")),
            f"asks for another {INSTANCE_TYPE}",
        ),
        ([], shapes(shape("a\nkind: Secret", 1, 4)), "it is not Karpenter's"),
    ],
)
def test_a_node_that_karpenter_would_not_keep_is_named_instead(cluster, question, why):
    claims = claims_for(*cluster, *pending(), question=question)
    assert why in claims.left_out[0]
    assert "# No NodeClaim is made for 1 node" in claims.as_yaml()
    assert list(yaml.safe_load_all(claims.as_yaml())) == []
