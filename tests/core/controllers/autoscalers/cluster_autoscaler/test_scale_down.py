"""Why cluster-autoscaler leaves the node `n`. Its pods would fit on `home`, which has no group."""

import pytest

from scheduler_core.controllers.autoscalers.cluster_autoscaler.scale_down import (
    ASSUMED_FLAGS,
    CANDIDATE,
    TO_BE_DELETED,
)
from scheduler_core.disruption.check import DO_NOT_DISRUPT, SAFE_TO_EVICT, SCALE_DOWN_DISABLED
from tests.support.build import NOW, node, pod
from tests.support.builders.capacity import budget, replica, workload
from tests.support.builders.node_groups import ago, group, group_node, status
from tests.support.builders.scale_down import (
    SCRATCH,
    judged,
    reasons_of,
    with_annotation,
    with_meta,
)

HOME, N, WEB = node("home", cpu="16", memory="64Gi"), group_node("n"), replica("web-1", "n")
GROUP, STRICT = status(group()), budget("web", minAvailable=1)
CACHE = replica("web-1", "n", volumes=SCRATCH)
SYSTEM = with_meta(WEB, namespace="kube-system")
SPARED = f"{SAFE_TO_EVICT}-local-volumes"
GPU = "nvidia.com/gpu"


def under(*manifests, n=N, groups=GROUP):
    return judged(HOME, n, groups, *manifests)


def tainted(key, minutes, name="n"):
    value = str(int(NOW.timestamp()) - 60 * minutes)
    return group_node(name, taints=[{"key": key, "value": value, "effect": "PreferNoSchedule"}])


def served(obj):
    return with_meta(obj, resourceVersion="1")


def test_an_unneeded_node_goes_after_ten_minutes_and_one_that_is_down_after_twenty():
    found = under(WEB)
    assert found.verdict == (
        "Nothing keeps it. cluster-autoscaler should remove it once it has been unneeded for "
        "10 min, as its 1 pod would fit on other nodes."
    )
    assert found.notes == [ASSUMED_FLAGS]
    down = group_node("n", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    assert "unneeded for 20 min" in under(n=down).verdict


POD_RULES = {
    "not safe to evict": ([with_annotation(WEB, SAFE_TO_EVICT, "false")], ["annotation"]),
    "Karpenter's annotation": ([with_annotation(WEB, DO_NOT_DISRUPT)], []),
    "an emptyDir": ([CACHE], ["local data"]),
    "a hostPath": (
        [replica("web-1", "n", volumes=[{"name": "h", "hostPath": {"path": "/"}}])],
        ["local data"],
    ),
    "an emptyDir in memory": (
        [replica("web-1", "n", volumes=[{"name": "m", "emptyDir": {"medium": "Memory"}}])],
        [],
    ),
    "a volume that may be lost": ([with_annotation(CACHE, SPARED, "other,scratch")], []),
    "another volume that may be lost": ([with_annotation(CACHE, SPARED, "other")], ["local data"]),
    "safe to evict": ([with_annotation(CACHE, SAFE_TO_EVICT)], []),
    "a bare pod": ([pod("bare", on="n")], ["bare pod"]),
    "a bare pod that is safe to evict": ([with_annotation(pod("b", on="n"), SAFE_TO_EVICT)], []),
    "a custom controller": ([replica("db-1", "n", kind="Cluster")], ["controller"]),
    "a running Job": ([replica("job-1", "n", kind="Job", status={"phase": "Running"})], []),
    "a controller that is gone": (
        [served(WEB), served(workload("ReplicaSet", "api"))],
        ["bare pod"],
    ),
    "a controller that is there": ([served(WEB), served(workload("ReplicaSet", "web"))], []),
    "a daemon": (
        [
            with_annotation(
                replica("agent-1", "n", kind="DaemonSet", volumes=SCRATCH), SAFE_TO_EVICT, "false"
            )
        ],
        [],
    ),
    "a pod that says it is a daemon": (
        [with_annotation(pod("b", on="n"), "cluster-autoscaler.kubernetes.io/daemonset-pod")],
        [],
    ),
    "a static pod": ([with_annotation(pod("b", on="n"), "kubernetes.io/config.mirror")], []),
    "a system pod": ([with_meta(SYSTEM, creationTimestamp=ago(59))], ["system pod"]),
    "a system pod after an hour": ([with_meta(SYSTEM, creationTimestamp=ago(61))], []),
    "a system pod with a PDB": (
        [SYSTEM, with_meta(budget("web", minAvailable=0), namespace="kube-system")],
        [],
    ),
    "a PDB that allows none": ([WEB, STRICT], ["budget"]),
    "a PDB, although safe to evict": ([with_annotation(WEB, SAFE_TO_EVICT), STRICT], ["budget"]),
    "a PDB that allows one of two": ([WEB, replica("web-2", "n", "100m"), STRICT], []),
    "an expendable pod": ([pod("pause", on="n", requests={"cpu": "4"}, priority=-11)], []),
    "a pod at the cutoff": ([pod("pause", on="n", priority=-10)], ["bare pod"]),
    "a pod that has long been terminating": ([with_meta(CACHE, deletionTimestamp=ago(2))], []),
    "nearly half of the CPU": ([replica("web-1", "n", "1999m")], []),
    "more than half, with a daemon": (
        [replica("web-1", "n", "2"), replica("agent-1", "n", "1m", kind="DaemonSet")],
        ["utilization"],
    ),
    "more than half of the memory": ([replica("web-1", "n", memory="5Gi")], ["utilization"]),
}


@pytest.mark.parametrize(("manifests", "reasons"), POD_RULES.values(), ids=POD_RULES)
def test_what_a_pod_does_to_its_node(manifests, reasons):
    found = under(*manifests)
    assert (reasons_of(found), found.outcome) == (reasons, "stays" if reasons else "removed")


def test_before_1_33_a_system_pod_keeps_its_node_for_ever():
    old = {"nodeInfo": {"kubeletVersion": "v1.32.4"}}
    found = under(with_meta(SYSTEM, creationTimestamp=ago(600)), n=group_node("n", status=old))
    assert reasons_of(found) == ["system pod"]


def test_exactly_half_depends_on_its_patch_release():
    assert under(replica("web-1", "n", "2")).outcome == "not judged"


def test_scale_down_disabled():
    assert reasons_of(under(n=with_annotation(N, SCALE_DOWN_DISABLED))) == ["annotation"]


def test_the_minimum_counts_the_nodes_that_are_being_deleted():
    assert "general has a minimum of 1 node" in under(groups=status(group(least=1))).verdict
    two = status(group(nodes=2, least=1))
    assert under(group_node("m"), groups=two).outcome == "removed"
    assert reasons_of(under(tainted(TO_BE_DELETED, 1, "m"), groups=two)) == ["minimum"]


def training(gpus):
    made = replica("train-1", "n")
    amounts = {key: {"cpu": "4", GPU: gpus} for key in ("requests", "limits")}
    made["spec"]["containers"] = [{"name": "c", "resources": amounts}]
    return [group_node("n", extra={GPU: "4"}), made, node("other", extra={GPU: "4"})]


def test_a_gpu_node_goes_by_its_gpus_alone():
    assert judged(GROUP, *training("1")).outcome == "removed"
    assert f"75% of its {GPU} is requested" in judged(GROUP, *training("3")).verdict


def test_a_pod_needs_another_node_and_may_have_an_expendable_pods_room():
    def beside(priority):
        full = pod("filler", on="home", requests={"cpu": "16"}, priority=priority)
        return under(replica("web-1", "n", priority=100), full)

    assert beside(0).verdict == (
        "cluster-autoscaler keeps it: no other node takes 1 pod of default/web: "
        "not enough free CPU (needs 1)."
    )
    assert beside(-11).outcome == "removed"


def test_a_node_of_no_group_is_left_unless_a_group_misses_one():
    assert judged(HOME, N, GROUP, name="home").verdict.endswith("it is in no node group.")
    assert judged(HOME, N, status(group(), group("vague", 3)), name="home").outcome == "not judged"
    assert judged(N, status(text="[")).outcome == "not judged"


def test_it_pauses_after_a_scale_up_and_in_an_unhealthy_cluster():
    assert reasons_of(under(groups=status(group(), health="Unhealthy"))) == ["unhealthy"]
    assert under(groups=status(group(target=2, minutes=3))).outcome == "waits"
    assert under(groups=status(group(target=2, minutes=12))).outcome == "removed"


def test_its_taints_outweigh_the_flags_that_are_assumed():
    found = under(replica("web-1", "n", "3", volumes=SCRATCH), n=tainted(CANDIDATE, 4))
    assert "should remove it in 6 min" in found.verdict
    assert (found.said[0].source, found.said[0].time.isoformat()[:19]) == (CANDIDATE, ago(4)[:19])
    assert under(n=tainted(TO_BE_DELETED, 1)).verdict == "cluster-autoscaler is removing it."
