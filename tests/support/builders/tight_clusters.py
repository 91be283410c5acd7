"""Small random clusters with all kinds of rules, to hold short cuts against the plain path."""

from random import Random

from scheduler_core.analysis.capacity.trials import Trials
from tests.support.build import HOSTNAME, NOW, ZONE, engine_of, node, state_of
from tests.support.builders.capacity import ENGINE, apart, even, of, replica
from tests.support.builders.what_if import quota
from tests.support.manifests import anti_affinity, claim, container, manifest, spread

_MOST = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
PACKING = engine_of(profiles=[{"pluginConfig": [_MOST]}])
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
PORT = {"containers": [container({"cpu": "100m"}, ports=[{"containerPort": 80, "hostPort": 80}])]}


def term(key, app):
    return {"topologyKey": key, "labelSelector": of(app)}


def random_rule(random, app):
    other = f"app{random.randrange(4)}"
    near = {"requiredDuringSchedulingIgnoredDuringExecution": [term(HOSTNAME, other)]}
    two = [spread(**term(key, app)) for key in (ZONE, HOSTNAME)]
    common = [{}, {}, {}, apart(app), apart(other), even(app), PORT, {"nodeSelector": {"p": "1"}}]
    rare = [
        {"affinity": anti_affinity(**term(ZONE, other))},
        {"affinity": {"podAffinity": near}},
        {"topologySpreadConstraints": two},
        {"topologySpreadConstraints": [spread(minDomains=3, **term(ZONE, app))]},
        {"kind": "DaemonSet"},
        {"priority": 9},
    ]
    return random.choice(rare if random.random() < 0.15 else common)


def disk(name, zone):
    """A PVC, and its volume in that zone."""
    there = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "csi.test", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [there]}},
    }
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return [
        manifest("v1", "PersistentVolume", name, spec=spec),
        claim(name, bound, volumeName=name),
    ]


def harder_pods(random, nodes):
    """Those whose controllers or volumes only a simulation can judge."""
    found = []
    for name in (each["metadata"]["name"] for each in nodes):
        drivers = [{"name": "csi.test", "allocatable": {"count": random.choice([1, 9])}}]
        found.append(manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers}))
    for app in ("db", "queue"):
        kind = random.choice(["StatefulSet", "StatefulSet", "Job", "Operator", "ReplicaSet", None])
        cpu, rule = random.choice(["100m", "1"]), random_rule(random, app) | {"kind": kind}
        rule |= random.choice([{}, {}, {}, {"tolerations": [{"operator": "Exists"}]}])
        has_disks = random.random() < 0.5
        for name in (f"{app}-{i}" for i in range(random.randint(1, 3))):
            home = random.choice(nodes)["metadata"]
            if has_disks:
                found += disk(name, home["labels"][ZONE])
                rule["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
            meta = {} if kind else {"ownerReferences": []}
            found.append(replica(name, home["name"], cpu, "1Mi", meta=meta, status=READY, **rule))
    return found


def random_cluster(seed, *, mixed=False):
    """So small and full that many losses are near the edge."""
    random = Random(seed)
    names = [f"n{i}" for i in range(random.randint(3, 6) + 2 * mixed)]
    manifests = [
        node(
            name,
            cpu=random.choice("2346"),
            memory=f"{random.choice('2346')}Gi",
            zone=random.choice("abc"),
            labels={"p": random.choice("011")},
            extra={"pods": random.choice(["2", "4", "110", "110"])},
        )
        for name in names
    ]
    manifests += harder_pods(random, manifests) if mixed else []
    for app in (f"app{i}" for i in range(random.randint(1, 4))):
        size = f"{random.choice([100, 500, 1000, 2000])}m", f"{random.choice([128, 1024, 2048])}Mi"
        rule = random_rule(random, app)
        for i in range(random.randint(1, 4)):
            home = random.choice(names) if random.random() < 0.97 else None
            manifests.append(replica(f"{app}-{i}", home, *size, **rule))
    manifests += [quota(pods=random.randint(3, 12))] * (random.random() < 0.2)
    return Trials(state_of(*manifests), random.choice([ENGINE, PACKING]), NOW, seed=seed)
