import pytest

from scheduler_core.model.errors import InputError
from tests.core.rebalance.selecting import (
    FORCED,
    LOCAL,
    RELUCTANT,
    TWO,
    ago,
    names,
    replica,
    selection,
    shunning,
    spared,
    taint,
)
from tests.support.build import ZONE, node
from tests.support.manifests import claim, manifest, priority_class

CLAIMED = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
MIRROR = {"annotations": {"kubernetes.io/config.mirror": "x"}}
FAILED = {"phase": "Failed"}
BUDGET = manifest("policy/v1", "PodDisruptionBudget", "all", spec={"selector": {}})
FIT = {"nodeFit": True}


def off(name):
    return {"podProtections": {"defaultDisabled": [name]}}


def on(name, *classes):
    config = {"PodsWithPVC": {"protectedStorageClasses": [{"name": name} for name in classes]}}
    return {"podProtections": {"extraEnabled": [name], "config": config}}


def below(value):
    return {"priorityThreshold": {"value": value}}


# The evictor's arguments, the pod's fields, other objects, and part of why the pod is spared.
CASES = {
    "an ordinary pod": ({}, {}, [], ""),
    "a bare pod": ({}, {"kind": None}, [], "no owner"),
    "a failed bare pod": ({}, {"kind": None, "status": FAILED}, [], "no owner"),
    "a failed bare pod, allowed": (off("FailedBarePods"), {"kind": None, "status": FAILED}, [], ""),
    "a running bare pod, never": ({"evictFailedBarePods": True}, {"kind": None}, [], "no owner"),
    "a daemon": ({}, {"kind": "DaemonSet"}, [], "DaemonSet"),
    "a daemon, allowed": ({"evictDaemonSetPods": True}, {"kind": "DaemonSet"}, [], ""),
    "a mirror pod": ({}, {"meta": MIRROR}, [], "static"),
    "a terminating pod": ({}, {"meta": {"deletionTimestamp": ago(1)}}, [], "being deleted"),
    "local storage": ({}, {"volumes": LOCAL}, [], "local storage"),
    "local storage, allowed": (off("PodsWithLocalStorage"), {"volumes": LOCAL}, [], ""),
    "a critical pod": ({}, {"priority": 2_000_000_000}, [], "system-critical"),
    "at the threshold": (below(5), {"priority": 5}, [], "threshold of 5"),
    "below the threshold": (below(5), {"priority": 4}, [], ""),
    "a threshold by name": (
        {"priorityThreshold": {"name": "high"}},
        {"priority": 7},
        [priority_class("high", 7)],
        "threshold of 7",
    ),
    "no threshold if critical pods may go": (
        below(5) | off("SystemCriticalPods"),
        {"priority": 9},
        [],
        "",
    ),
    "a claim": ({}, CLAIMED, [], ""),
    "a protected claim": ({"ignorePvcPods": True}, CLAIMED, [], "PersistentVolumeClaim"),
    "a protected class": (
        on("PodsWithPVC", "a"),
        CLAIMED,
        [claim(storageClassName="a")],
        "class a",
    ),
    "another class": (on("PodsWithPVC", "a"), CLAIMED, [claim(storageClassName="b")], ""),
    "an unknown class": (on("PodsWithPVC", "a"), CLAIMED, [], "unknown"),
    "no budget": ({"ignorePodsWithoutPDB": True}, {}, [], "no PodDisruptionBudget"),
    "a budget": (on("PodsWithoutPDB"), {}, [BUDGET], ""),
    "a device": (
        on("PodsWithResourceClaims"),
        {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
        [],
        "ResourceClaim",
    ),
    "other labels": ({"labelSelector": {"matchLabels": {"a": "b"}}}, {}, [], "labelSelector"),
    "too few replicas": ({"minReplicas": 2}, {}, [], "fewer than 2"),
    "a finished replica counts": ({"minReplicas": 2}, {}, [replica("web-2", status=FAILED)], ""),
    "too young": ({"minPodAge": "5m"}, {"status": {"startTime": ago(299)}}, [], "less than 5m"),
    "old enough": ({"minPodAge": "5m"}, {"status": {"startTime": ago(300)}}, [], ""),
    "not started": ({"minPodAge": "5m"}, {}, [], "not started"),
    "a mere preference": ({}, {"meta": RELUCTANT}, [], ""),
    "a binding one": ({"noEvictionPolicy": "Mandatory"}, {"meta": RELUCTANT}, [], "prefer-no"),
    "the annotation overrides": ({"minReplicas": 9}, {"meta": FORCED, "volumes": LOCAL}, [], ""),
    "but not nodeFit": (FIT, {"meta": FORCED, "cpu": "5"}, [], "nodeFit"),
    "nor the namespace's labels": (
        {"namespaceLabelSelector": {"matchLabels": {"a": "b"}}},
        {"meta": FORCED},
        [],
        "namespaceLabelSelector",
    ),
    "a labelled namespace": (
        {"namespaceLabelSelector": {"matchLabels": {"a": "b"}}},
        {},
        [manifest("v1", "Namespace", "default", {"labels": {"a": "b"}})],
        "",
    ),
}


def why_spared(args, cluster):
    chosen = selection(cluster, DefaultEvictor=args, PodLifeTime={"maxPodLifeTimeSeconds": 1})
    assert ("web-1" in names(chosen)) != ("web-1" in spared(chosen))
    return spared(chosen).get("web-1", "")


def old(**fields):
    return replica(
        "web-1", **fields | {"meta": {"creationTimestamp": ago(9)} | fields.get("meta", {})}
    )


@pytest.mark.parametrize(("args", "fields", "others", "why"), CASES.values(), ids=CASES)
def test_protections(args, fields, others, why):
    cluster = [*TWO, old(**fields), *others]
    reason = why_spared(args, cluster)
    assert why in reason if why else not reason


# The pod's fields, the rest of the cluster, and whether it fits there.
FITS = {
    "exactly": ({"cpu": "1"}, [node("n2"), replica("db", "n2", cpu="3")], True),
    "not by a millicore": ({"cpu": "1001m"}, [node("n2"), replica("db", "n2", cpu="3")], False),
    "no slot": ({}, [node("n2", extra={"pods": "1"}), replica("db", "n2")], False),
    "cordoned": ({}, [node("n2", unschedulable=True)], False),
    "a hard taint": ({}, [node("n2", taints=[taint("a", "NoExecute")])], False),
    "a soft taint": ({}, [node("n2", taints=[taint("a", "PreferNoSchedule")])], True),
    "its selector": ({"nodeSelector": {"a": "b"}}, [node("n2")], False),
    "its anti-affinity": ({"affinity": shunning("db")}, [node("n2"), replica("db", "n2")], False),
    "another's": ({}, [node("n2"), replica("db", "n2", affinity=shunning("web"))], True),
    "the zone is not searched": (
        {"affinity": shunning("db", ZONE)},
        [node("n2", zone="a"), node("n3", zone="a"), replica("db", "n2")],
        True,
    ),
}


@pytest.mark.parametrize(("fields", "others", "fits"), FITS.values(), ids=FITS)
def test_node_fit(fields, others, fits):
    assert (not why_spared(FIT, [node("n1"), old(**fields), *others])) == fits


def test_node_fit_looks_only_among_the_evictors_nodes():
    assert "nodeSelector" in why_spared(FIT | {"nodeSelector": "pool=web"}, [*TWO, old()])


def test_an_unknown_priority_class_is_an_error():
    with pytest.raises(InputError, match="the cluster has no PriorityClass high"):
        why_spared({"priorityThreshold": {"name": "high"}}, [*TWO, old()])
