"""Seeded clusters with odd but valid autoscaler objects, for properties that must always hold."""

from collections import Counter
from random import Random

from tests.conformance import generator as plain
from tests.conformance.cluster_autoscaler import generator as groups
from tests.conformance.karpenter import generator as karpenter
from tests.conformance.karpenter.generator import CAPACITY, FAMILY, POOL, TYPE, TYPES, ZONES
from tests.support.build import ZONE
from tests.support.builders.autoscalers import instance_types, node_claim, node_pool, rule
from tests.support.builders.node_groups import group, status
from tests.support.manifests import manifest

_THEMES = ("mixed", "preemption-mixed", "volumes", "nominated", "devices", "sidecars")
_STAGES = ("Launched", "Registered", "Initialized")
_LIMITS = (
    *({"cpu": "0"}, {"cpu": "6"}, {"cpu": "20500m"}, {"memory": "40Gi"}, {"nodes": "0"}),
    *({"nodes": "3"}, {"nvidia.com/gpu": "0"}, {"pods": "45"}, {"cpu": "30", "memory": "50Gi"}),
)
_RULES = (
    rule(ZONE, "a"),
    rule(ZONE, "a", "b", operator="NotIn"),
    rule(ZONE, "z"),
    rule(ZONE, operator="Exists", minValues=2),
    rule(CAPACITY, "spot"),
    rule(CAPACITY, "reserved"),
    rule(CAPACITY, "spot", operator="NotIn"),
    rule(TYPE, "even.x4", "lean.x2", "unheard.of"),
    rule(TYPE, operator="Exists", minValues=3),
    rule(FAMILY, operator="DoesNotExist"),
    rule("kubernetes.io/os", "windows"),
    rule("karpenter.k8s.aws/instance-cpu", "2", operator="Gt"),
    rule("tier", operator="Exists"),
    rule("tier", "gold", operator="NotIn"),
    rule("rank", "3", operator="Lt"),
    rule("rank", "7", operator="Gte"),
    rule("team", operator="DoesNotExist"),
)


def autoscaled_cluster(seed):
    """Its manifests. The seed picks Karpenter, cluster-autoscaler, both, or a plain cluster."""
    random, style = Random(f"odd/{seed}"), seed % 4
    if style == 0:
        objects = karpenter.generate(seed)
    elif style == 3:
        made = plain.generate(random.choice(_THEMES), seed, 6)
        objects = [*made.cluster, *made.probes]
        for node in _of_kind(objects, "Node")[::2]:
            node["metadata"]["labels"] |= {POOL: "odd", TYPE: "seen", CAPACITY: "spot"}
    else:
        objects, models = groups.generate(seed)
        objects.append(status(*(_group(random, each, objects) for each in models)))
    if style != 1:
        objects += [_odd_pool(random, name) for name in ("odd", "odder")[: random.randint(1, 2)]]
        objects += [_claim(random, n, objects) for n in range(random.randint(0, 3))]
    if random.random() < 0.6:
        objects.append(instance_types(*random.sample(TYPES, random.choice((1, 4, len(TYPES))))))
    if style != 3:
        objects += _crowd(random, objects)
    return objects


def _of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def _group(random, model, objects):
    name = model["metadata"]["name"]
    size = Counter(n["metadata"]["labels"]["pool"] for n in _of_kind(objects, "Node"))[name]
    trouble = random.choice(({}, {}, {}, {"health": "Unhealthy"}, {"error": ("Quota", "no more")}))
    return group(
        name,
        size,
        target=max(size + random.choice((0, 0, 0, 2, -1)), 0),
        least=random.choice((0, size)),
        most=random.choice((0, size, size + 1, size + 3, 30)),
        minutes=random.choice((1, 60)),
        **trouble,
    )


def _odd_pool(random, name):
    taint = [{"key": "dedicated", "effect": random.choice(("NoSchedule", "NoExecute"))}]
    template = random.choice(({}, {}, {}, {"taints": taint}, {"startupTaints": taint}))
    spec = {"weight": random.choice((1, 100)), "template": template}
    spec |= random.choice(({}, {"limits": random.choice(_LIMITS)}))
    spec = {"replicas": 2} if random.random() < 0.05 else spec
    return node_pool(name, *random.sample(_RULES, random.choice((0, 0, 1, 2))), **spec)


def _claim(random, number, objects):
    pool = random.choice([*(p["metadata"]["name"] for p in _of_kind(objects, "NodePool")), "gone"])
    own = [n for n in _of_kind(objects, "Node") if n["metadata"]["labels"].get(POOL) == pool]
    reached, fields = _STAGES[: random.randint(0, 3)], {}
    if len(reached) > 1:
        fields["nodeName"] = own[number]["metadata"]["name"] if own[number:] else f"lost{number}"
    asked = random.choice(({}, {"resources": {"requests": {"cpu": "2", "pods": "3"}}}))
    claim = node_claim(f"claim{number}", pool, random.choice((1, 1, 30)), reached, fields, **asked)
    claim["metadata"]["labels"][ZONE] = random.choice(ZONES)
    if random.random() < 0.15:
        claim["metadata"]["deletionTimestamp"] = claim["metadata"]["creationTimestamp"]
    return claim


def _crowd(random, objects):
    """Makes `web` a gang, a preemptor or another scheduler's, or gives it a quota."""
    pods = [p for p in _of_kind(objects, "Pod") if p["metadata"].get("labels") == {"app": "web"}]
    twist = random.choice(("", "", "gang", "priority", "scheduler", "quota"))
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    for pod in pods:
        if twist == "gang":
            pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = "web"
        elif twist == "priority":
            pod["spec"] = pod["spec"] | {"priority": 1000}
            pod["spec"].pop("priorityClassName", None)
        elif twist == "scheduler" and "nodeName" not in pod["spec"]:
            pod["spec"]["schedulerName"], pod["status"] = "other", {"conditions": [refused]}
    if twist == "gang":
        spec = {"minMember": len(pods)}
        yield manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "web", spec=spec)
    elif twist == "quota":
        yield manifest("v1", "ResourceQuota", "most", spec={"hard": {"pods": "12"}})
