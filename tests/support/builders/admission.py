"""Manifests with what an API server makes of them. tests/cluster asks a real one."""

from tests.support.manifests import (
    anti_affinity,
    claim,
    container,
    manifest,
    node_affinity,
    pod,
    priority_class,
    spread,
    storage_class,
)


def _limit_range(namespace, **item):
    spec = {"limits": [{"type": "Container", **item}]}
    return [
        manifest("v1", "Namespace", namespace),
        manifest("v1", "LimitRange", "rules", {"namespace": namespace}, spec=spec),
    ]


def _sized(requests=None, limits=None, namespace="default", **spec):
    return pod(meta={"namespace": namespace}, containers=[container(requests, limits)], **spec)


def _rule(operator, *values, key="app"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


CLUSTER = [
    priority_class("usual", 10, globalDefault=True),
    priority_class("patient", 500, preemptionPolicy="Never"),
    storage_class("standard", default=True),
    storage_class("fast"),
    manifest(
        "node.k8s.io/v1",
        "RuntimeClass",
        "sandbox",
        handler="sandbox",
        overhead={"podFixed": {"cpu": "250m"}},
        scheduling={
            "nodeSelector": {"sandbox": "yes"},
            "tolerations": [{"key": "sandbox", "operator": "Exists"}],
        },
    ),
    *_limit_range("defaults", default={"cpu": "1"}, defaultRequest={"cpu": "200m"}),
    *_limit_range("bounded", max={"cpu": "2"}, min={"cpu": "100m", "memory": "64Mi"}),
    *_limit_range("ratio", maxLimitRequestRatio={"cpu": "2"}),
    *_limit_range("whole-pod", type="Pod", max={"cpu": "2"}),
]

_LABELS = {"labels": {"app": "web", "rev": "2"}}
_HUGE = {"hugepages-2Mi": "4Mi", "memory": "1Gi"}
_PORTS = [{"containerPort": 80}]

ACCEPTED = {
    "bare": pod(),
    "limits become requests": _sized({"cpu": "1"}, {"cpu": "2", "memory": "1Gi", "a.io/gpu": 1}),
    "init container limits": pod(initContainers=[container(limits={"cpu": 3}, name="init")]),
    "fractions round up": _sized({"cpu": "0.0001", "memory": 1e9}),
    "null amount": _sized({"cpu": None}),
    "pod-level limits alone": pod(resources={"limits": {"cpu": "2", "memory": "1Gi"}}),
    "pod-level limits over requests": _sized(
        {"cpu": "1", "memory": "1Gi"}, resources={"limits": {"cpu": "2"}}
    ),
    "pod-level requests alone": _sized({"memory": "1Gi"}, resources={"requests": {"cpu": "2"}}),
    "pod-level huge pages": _sized(limits=_HUGE, resources={"requests": {"cpu": "2"}}),
    "pod-level under a LimitRange": _sized(namespace="defaults", resources={"limits": {"cpu": 2}}),
    "host network": pod(
        hostNetwork=True,
        containers=[container(ports=_PORTS)],
        initContainers=[container(name="init", ports=[{"containerPort": 81}])],
    ),
    "own network": pod(containers=[container(ports=_PORTS)]),
    "named priority": pod(priorityClassName="patient"),
    "system priority": pod(priorityClassName="system-node-critical"),
    "runtime class": pod(runtimeClassName="sandbox", nodeSelector={"disk": "ssd"}),
    "LimitRange defaults": pod(
        meta={"namespace": "defaults"}, initContainers=[container(name="init")]
    ),
    "a limit beats the default request": _sized(limits={"cpu": "3"}, namespace="defaults"),
    "LimitRange bounds as defaults": _sized(namespace="bounded"),
    "within the ratio": _sized({"cpu": "1"}, {"cpu": "2"}, "ratio"),
    "within the pod's maximum": _sized(limits={"cpu": "2"}, namespace="whole-pod"),
    "tolerates everything": pod(tolerations=[{"operator": "Exists"}]),
    "tolerates one state": pod(tolerations=[{"key": "node.kubernetes.io/not-ready"}]),
    "tolerates another effect": pod(tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]),
    "affinity label keys": pod(
        meta=_LABELS,
        affinity=anti_affinity(matchLabelKeys=["rev", "absent"], mismatchLabelKeys=["app"]),
    ),
    "spread label keys": pod(
        meta=_LABELS, topologySpreadConstraints=[spread(labelSelector={}, matchLabelKeys=["rev"])]
    ),
    "Gt with a word": pod(affinity=node_affinity(_rule("Gt", "many"))),
    "claim without a class": claim(),
    "claim for no class": claim(storageClassName=""),
    "claim with the beta annotation": claim(
        meta={"annotations": {"volume.beta.kubernetes.io/storage-class": "fast"}}
    ),
    "node with capacity only": manifest("v1", "Node", "n", status={"capacity": {"cpu": "4"}}),
    "namespace": manifest("v1", "Namespace", "shop"),
    "replication controller": manifest(
        "v1",
        "ReplicationController",
        "web",
        spec={"template": {"metadata": _LABELS, "spec": {"containers": [container()]}}},
    ),
}

_RESOURCES = "spec.containers[0].resources"
_TERM = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0]"
_TERMS = (
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
)
_SPREAD = "spec.topologySpreadConstraints"

# The manifest, and the field that is blamed.
REFUSED = {
    "no name": (pod(""), "metadata.name"),
    "no containers": (pod(containers=[]), "spec.containers"),
    "request above limit": (_sized({"cpu": 2}, {"cpu": 1}), f"{_RESOURCES}.requests.cpu"),
    "request above the default limit": (
        _sized({"cpu": 2}, namespace="defaults"),
        f"{_RESOURCES}.requests.cpu",
    ),
    "GPU without a limit": (_sized({"a.io/gpu": 1}), f"{_RESOURCES}.requests.a.io/gpu"),
    "half a GPU": (_sized(limits={"a.io/gpu": 0.5}), f"{_RESOURCES}.requests.a.io/gpu"),
    "unknown resource": (_sized({"gpu": 1}), f"{_RESOURCES}.requests.gpu"),
    "pod-level below containers": (
        _sized({"cpu": 2}, resources={"requests": {"cpu": 1}}),
        "spec.resources.requests.cpu",
    ),
    "pod-level GPU": (pod(resources={"limits": {"a.io/gpu": 1}}), "spec.resources.limits.a.io/gpu"),
    "below the minimum": (_sized({"cpu": "10m"}, namespace="bounded"), _RESOURCES),
    "above the maximum": (_sized(limits={"cpu": 3}, namespace="bounded"), _RESOURCES),
    "beyond the ratio": (_sized({"cpu": 1}, {"cpu": 3}, "ratio"), _RESOURCES),
    "above the pod's maximum": (_sized(None, {"cpu": 3}, "whole-pod"), "spec.containers"),
    "other host port": (
        pod(hostNetwork=True, containers=[container(ports=[{"containerPort": 80, "hostPort": 8}])]),
        "spec.containers[0].ports[0].hostPort",
    ),
    "priority against its class": (pod(priorityClassName="patient", priority=1), "spec.priority"),
    "policy against its class": (pod(preemptionPolicy="Never"), "spec.preemptionPolicy"),
    "selector against the runtime": (
        pod(runtimeClassName="sandbox", nodeSelector={"sandbox": "no"}),
        "spec.nodeSelector.sandbox",
    ),
    "overhead against the runtime": (
        pod(runtimeClassName="sandbox", overhead={"cpu": 1}),
        "spec.overhead",
    ),
    "bad label value": (pod(nodeSelector={"disk": "very fast"}), "spec.nodeSelector.disk"),
    "toleration without a key": (pod(tolerations=[{"value": "x"}]), "spec.tolerations[0].operator"),
    "Exists with a value": (
        pod(tolerations=[{"key": "a", "operator": "Exists", "value": "x"}]),
        "spec.tolerations[0].value",
    ),
    "seconds without NoExecute": (
        pod(tolerations=[{"key": "a", "tolerationSeconds": 5}]),
        "spec.tolerations[0].effect",
    ),
    "no node terms": (pod(affinity=node_affinity()), _TERMS),
    "node In without values": (
        pod(affinity=node_affinity(_rule("In"))),
        f"{_TERMS}[0].matchExpressions[0]",
    ),
    "unknown node field": (
        pod(affinity=node_affinity({"matchFields": _rule("In", "a")["matchExpressions"]})),
        f"{_TERMS}[0].matchFields[0]",
    ),
    "pod In without values": (
        pod(affinity=anti_affinity(labelSelector=_rule("In"))),
        f"{_TERM}.labelSelector.matchExpressions[0]",
    ),
    "Gt for pods": (
        pod(affinity=anti_affinity(labelSelector=_rule("Gt", "1"))),
        f"{_TERM}.labelSelector.matchExpressions[0]",
    ),
    "no topology key": (pod(affinity=anti_affinity(topologyKey="")), f"{_TERM}.topologyKey"),
    "label keys without a selector": (
        pod(affinity=anti_affinity(labelSelector=None, matchLabelKeys=["app"])),
        f"{_TERM}.labelSelector",
    ),
    "repeated spread": (pod(topologySpreadConstraints=[spread(), spread()]), f"{_SPREAD}[1]"),
    "soft minDomains": (
        pod(topologySpreadConstraints=[spread(whenUnsatisfiable="ScheduleAnyway", minDomains=2)]),
        f"{_SPREAD}[0].minDomains",
    ),
    "claim selector": (claim(selector=_rule("In")), "spec.selector.matchExpressions[0]"),
}
