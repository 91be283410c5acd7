import pytest

from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import node_groups
from scheduler_core.controllers.autoscalers.cluster_autoscaler.status import statuses
from scheduler_core.model.node import Node
from scheduler_core.state import Delete
from tests.support.build import NOW, node, state_of
from tests.support.builders.node_groups import group, group_node, status

UUID = "7ac6c1f2-11aa-22bb-33cc-0123456789ab"
MIG = "https://www.googleapis.com/compute/v1/projects/p/zones/{}/instanceGroups/gke-prod-{}-grp"
EKS, GKE = "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"

OLD_FORM = """Cluster-autoscaler status at 2025-06-01 11:59:55.123456789 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=1 unready=0 notStarted=0 longNotStarted=0 registered=1)
               LastProbeTime:      2025-06-01 11:59:55.1 +0000 UTC m=+100.2
               LastTransitionTime: 0001-01-01 00:00:00 +0000 UTC

NodeGroups:
  Name:        general
  Health:      Unhealthy (ready=1 unready=0 (resourceUnready=0) notStarted=0 longNotStarted=0 \
registered=1 longUnregistered=1 cloudProviderTarget=4 (minSize=1, maxSize=7))
               LastProbeTime:      2025-06-01 11:59:55.1 +0000 UTC m=+100.2
               LastTransitionTime: 2025-06-01 09:00:00.1 +0000 UTC m=+1.2
  ScaleUp:     Backoff (ready=1 cloudProviderTarget=4)
               LastProbeTime:      2025-06-01 11:59:55.1 +0000 UTC m=+100.2
               LastTransitionTime: 2025-06-01 14:00:00.1 +0200 CEST m=+1.2
  ScaleDown:   CandidatesPresent (candidates=1)
               LastProbeTime:      0001-01-01 00:00:00 +0000 UTC
               LastTransitionTime: 0001-01-01 00:00:00 +0000 UTC
"""


def machine(name, key, value):
    made = node(name)
    made["metadata"]["annotations"] = {key: value}
    return made


def test_the_yaml_form():
    report = group("general", 1, target=3, least=1, most=7, error=("Quota", "no\n vCPUs"))
    [found] = node_groups(state_of(status(report), group_node("n1")))
    assert (found.min_size, found.max_size, found.target, found.unregistered) == (1, 7, 3, 2)
    assert found.backoff == "it is backed off after a failed scale-up (Quota: no vCPUs)"
    assert (found.nodes, found.healthy, found.doubt) == (("n1",), True, "")


def test_the_text_form():
    [found] = node_groups(state_of(status(text=OLD_FORM), group_node("n1")))
    assert (found.min_size, found.max_size, found.target, found.candidates) == (1, 7, 4, 1)
    assert (found.unregistered, found.long_unregistered, found.healthy) == (2, 1, False)
    assert (found.backoff, found.since) == ("it is backed off after a failed scale-up", NOW)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{{{",
        "- 1",
        "\0",
        "a: &a [*a]",
        "nodeGroups: [{name: x}]",
        "nodeGroups: [{name: x, health: {minSize: -1, maxSize: many}}]",
        "autoscalerStatus: Initializing",
        OLD_FORM[:450],
    ],
)
def test_a_status_that_tells_nothing_says_so(text):
    state = state_of(status(text=text), group_node("n1"))
    assert node_groups(state) == []
    assert "its status" in statuses(state)[0].problem


@pytest.mark.parametrize(
    "groups",
    [
        {
            f"eks-web-{UUID}": ("web", node("a", labels={EKS: "web"})),
            f"eks-web-arm-{UUID}": ("web-arm", node("b", labels={EKS: "web-arm"})),
        },
        {
            f"eksctl-prod-nodegroup-{pool}-NodeGroup-1ABC": (
                pool,
                node(pool, labels={"alpha.eksctl.io/nodegroup-name": pool}),
            )
            for pool in ("prod", "ng-1")
        },
        {
            MIG.format(zone, f"web-{code}"): (
                f"web/{zone}",
                node(f"gke-prod-web-{code}-x7k2", zone=zone, labels={GKE: "web"}),
            )
            for zone, code in (("eu-b", "1a2b3c4d"), ("eu-c", "5e6f7a8b"))
        },
        {
            "aks-user-12345678-vmss": ("user", node("aks-user-12345678-vmss00000a")),
            "akswin": ("akswin", node("akswin000001")),
        },
        {
            "MachineDeployment/ns/md": (
                "md",
                machine("a", "cluster.x-k8s.io/owner-name", "md-x7k2p"),
            ),
            "MachineDeployment/ns/md-large": (
                "md-large",
                machine("b", "cluster.x-k8s.io/machine", "md-large-x7k2p-9qq2z"),
            ),
            "MachineSet/api/w-1a": (
                "w-1a",
                machine("c", "machine.openshift.io/machine", "api/w-1a-x7k2p"),
            ),
        },
        {
            f"{pool}.prod.k8s.local": (pool, node(pool, labels={"kops.k8s.io/instancegroup": pool}))
            for pool in ("nodes", "prod")
        },
        {
            "tf-web-1a": ("tf-web-1a", group_node("a", "web", zone="us-east-1a")),
            "tf-web-us-east-1b": ("tf-web-us-east-1b", group_node("b", "web", zone="us-east-1b")),
        },
        {"web": ("web", group_node("a", "web")), "asg-7": ("asg-7", node("the-only-other"))},
    ],
    ids=["EKS", "eksctl", "GKE", "AKS", "Cluster API", "kOps", "labels and zones", "by the count"],
)
def test_nodes_are_matched_by_each_providers_naming(groups):
    state = state_of(status(*map(group, groups)), *(each for _, each in groups.values()))
    assert {g.id: (g.name, g.nodes, g.doubt) for g in node_groups(state)} == {
        key: (name, (each["metadata"]["name"],), "") for key, (name, each) in groups.items()
    }


def test_it_says_when_the_nodes_cannot_be_told():
    nodes = node("x"), node("y"), *(group_node(name, "web") for name in "abc")
    found = node_groups(state_of(status(group("asg-1"), group("asg-2"), group("web", 2)), *nodes))
    assert [each.doubt for each in found] == [
        *["no node's name or labels show that it is one of its 1"] * 2,
        "it has 2 nodes by its status, but 3 by names and labels",
    ]


def test_karpenters_nodes_belong_to_no_group():
    other = group_node("k", labels={"karpenter.sh/nodepool": "general"})
    assert node_groups(state_of(status(group()), group_node("n1"), other))[0].nodes == ("n1",)


def test_the_target_follows_a_simulations_nodes():
    before = state_of(status(group(nodes=2)), group_node("n1"), group_node("n2"))
    after = before.fork()
    after.apply(Delete(Node, "n1"))
    [found] = node_groups(after, before)
    assert (found.nodes, found.target, found.unregistered, found.doubt) == (("n2",), 1, 0, "")
