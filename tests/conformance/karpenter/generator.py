"""Seeded clusters with NodePools, some running nodes, and pods that have no node."""

from random import Random

from tests.support.build import HOSTNAME, ZONE
from tests.support.builders.autoscalers import node_pool, rule
from tests.support.manifests import container, manifest, workload

ZONES = ("a", "b", "c")
ARCH, TYPE = "kubernetes.io/arch", "node.kubernetes.io/instance-type"
CAPACITY, POOL = "karpenter.sh/capacity-type", "karpenter.sh/nodepool"
FAMILY = "karpenter.kwok.sh/instance-family"
NODE_CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

# family: Gi for each CPU, the price of a CPU, architecture, zones
_FAMILIES = {
    "lean": (2, 0.041, "amd64", ZONES),
    "even": (4, 0.049, "amd64", ZONES),
    "deep": (8, 0.067, "amd64", ZONES[:2]),
    "arm": (4, 0.037, "arm64", ZONES),
}


def _instance_type(family, cpus):
    """The KWOK provider reserves 100m and 10Mi on every node."""
    memory, price, arch, zones = _FAMILIES[family]
    capacity = {"cpu": str(cpus), "memory": f"{memory * cpus}Gi", "pods": "20"}
    room = {"cpu": f"{cpus * 1000 - 100}m", "memory": f"{memory * cpus * 1024 - 10}Mi"}
    return {
        "name": f"{family}.x{cpus}",
        "labels": {ARCH: arch, "kubernetes.io/os": "linux", FAMILY: family},
        "capacity": capacity,
        "allocatable": capacity | room,
        "offerings": [
            {"zone": zone, "capacityType": kind, "price": round(price * cpus * share, 5)}
            for zone in zones
            for kind, share in (("on-demand", 1), ("spot", 0.45))
        ],
    }


TYPES = [_instance_type(family, cpus) for family in _FAMILIES for cpus in (2, 4, 8, 16)]


def generate(seed):
    random = Random(seed)
    names = random.sample(("general", "batch", "edge"), random.randint(1, 3))
    pools = [_pool(random, name) for name in names]
    nodes = [_node(random, n, random.choice(names)) for n in range(random.choice((0, 0, 2, 4)))]
    objects = [*pools, *nodes, *(random_daemon(random, n) for n in range(random.randint(0, 2)))]
    apps = ["web", "api", "worker", "db"][: random.randint(1, 4)]
    for node in nodes:
        cpu, app = random.choice(("2", "3", "3700m")), random.choice([*apps, "other"])
        spec = {"containers": [container({"cpu": cpu})], "nodeName": node["metadata"]["name"]}
        objects.append(replica(f"{app}-{spec['nodeName']}", app, spec))
    for app in apps:
        objects += pending_pods(random, app, apps, names)
    return objects


def _pool(random, name):
    maybe, rules, template = lambda odds: random.random() < odds, [], {"nodeClassRef": NODE_CLASS}
    if maybe(0.4):
        rules.append(rule(ZONE, *random.sample(ZONES, 2), operator=random.choice(("In", "NotIn"))))
    if maybe(0.5):
        rules.append(rule(CAPACITY, random.choice(("spot", "on-demand"))))
    if maybe(0.5):
        rules.append(rule(ARCH, "amd64"))
    if maybe(0.3):
        families = random.sample(sorted(_FAMILIES), 3)
        rules.append(rule(FAMILY, *families, minValues=random.randint(1, 2)))
    if maybe(0.2):
        rules.append(rule("tier", "gold", "silver"))
    if maybe(0.3):
        effect = random.choice(("NoSchedule", "PreferNoSchedule"))
        template["taints"] = [{"key": "dedicated", "value": name, "effect": effect}]
    spec = {"weight": random.choice((10, 20))} if maybe(0.7) else {}
    if maybe(0.3):
        spec["limits"] = random.choice(({"cpu": "12"}, {"cpu": "32"}, {"memory": "64Gi"}))
    disruption = {"consolidateAfter": "Never"}
    return node_pool(
        name, *rules, labels={"team": name}, template=template, disruption=disruption, **spec
    )


def _node(random, number, pool):
    kind, name = next(each for each in TYPES if each["name"] == "even.x4"), f"old{number}"
    labels = {HOSTNAME: name, ZONE: random.choice(ZONES), POOL: pool, "team": pool}
    labels |= kind["labels"] | {TYPE: kind["name"], CAPACITY: "on-demand"}
    labels |= {"karpenter.sh/initialized": "true", "karpenter.sh/registered": "true"}
    status = {"capacity": kind["capacity"], "allocatable": kind["allocatable"]}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    spec = {"providerID": f"old://{name}"}
    return manifest("v1", "Node", name, {"labels": labels}, spec=spec, status=status)


def random_daemon(random, number):
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]} if random.random() < 0.15 else {}
    spec = {"containers": [container({"cpu": random.choice(("100m", "400m"))}, **port)]}
    spec |= random.choice(
        ({}, {}, {"nodeSelector": {ARCH: "arm64"}}, {"nodeSelector": {"team": "edge"}})
    )
    spec |= random.choice(({}, {"tolerations": [{"operator": "Exists"}]}))
    return workload("DaemonSet", f"agent{number}", {"spec": spec})


def replica(name, app, spec):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app}
    meta = {"labels": {"app": app}, "ownerReferences": [owner | {"controller": True}]}
    return manifest("v1", "Pod", name, meta, spec=spec)


def pending_pods(random, app, apps, pools):
    requests = {
        "cpu": random.choice(("250m", "700m", "1500m", "3", "6", "15900m")),
        "memory": random.choice(("256Mi", "1Gi", "6Gi", "20Gi")),
    }
    ports = [{"containerPort": 80, "hostPort": 80}] * (random.random() < 0.1)
    spec = {"containers": [container(requests, ports=ports)], "affinity": {}}
    spec["tolerations"] = [{"key": "dedicated", "operator": "Exists"}] * (random.random() < 0.4)
    for add in random.sample(
        (_selector, _node_affinity, _pod_affinity, _spread), random.randint(0, 2)
    ):
        add(random, spec, app, apps, pools)
    zone = random.random() < 0.2 and random.choice((*ZONES, "d"))
    for number in range(random.randint(1, 7)):
        name = f"{app}-{number}"
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}] * bool(zone)
        yield from _disk(name, zone) if zone else ()
        yield replica(name, app, spec | {"volumes": volumes})


def _wish(random, pools):
    return random.choice(
        (
            rule(ZONE, *random.sample(ZONES, random.randint(1, 2))),
            rule(ARCH, "arm64", operator=random.choice(("In", "NotIn"))),
            rule(CAPACITY, "on-demand"),
            rule(FAMILY, random.choice(sorted(_FAMILIES))),
            rule("team", random.choice(pools)),
            rule("tier", random.choice(("gold", "silver"))),
        )
    )


def _selector(random, spec, app, apps, pools):
    wish = _wish(random, pools)
    spec["nodeSelector"] = {wish["key"]: wish["values"][0]}


def _node_affinity(random, spec, app, apps, pools):
    terms = [{"matchExpressions": [_wish(random, pools)]} for _ in range(random.randint(1, 2))]
    preferred = [{"weight": 10 + n, "preference": term} for n, term in enumerate(terms)]
    choices = {REQUIRED: {"nodeSelectorTerms": terms}}, {PREFERRED: preferred}
    spec["affinity"]["nodeAffinity"] = random.choice(choices)


def _pod_affinity(random, spec, app, apps, pools):
    side = random.choice(("podAffinity", "podAntiAffinity", "podAntiAffinity"))
    selector = {"matchLabels": {"app": random.choice((app, app, *apps))}}
    term = {"topologyKey": random.choice((HOSTNAME, ZONE)), "labelSelector": selector}
    choices = {REQUIRED: [term]}, {PREFERRED: [{"weight": 10, "podAffinityTerm": term}]}
    spec["affinity"][side] = random.choice(choices)


def _spread(random, spec, app, apps, pools):
    constraint = {
        "maxSkew": random.choice((1, 1, 2)),
        "topologyKey": random.choice((ZONE, ZONE, HOSTNAME, CAPACITY)),
        "whenUnsatisfiable": random.choice(("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway")),
        "labelSelector": {"matchLabels": {"app": app}},
    }
    if constraint["whenUnsatisfiable"] == "DoNotSchedule" and random.random() < 0.2:
        constraint["minDomains"] = 4
    spec["topologySpreadConstraints"] = [constraint]


def _disk(name, zone):
    modes, size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}, {"storage": "1Gi"}
    reach = {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule(ZONE, zone)]}]}}
    spec = {
        "capacity": size,
        "nodeAffinity": reach,
        "csi": {"driver": "disk", "volumeHandle": name},
    }
    spec["claimRef"] = {"namespace": "default", "name": name}
    yield manifest("v1", "PersistentVolume", name, spec=modes | spec, status={"phase": "Bound"})
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    spec = modes | {"resources": {"requests": size}, "volumeName": name}
    yield manifest("v1", "PersistentVolumeClaim", name, bound, spec=spec, status={"phase": "Bound"})
