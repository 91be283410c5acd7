"""Small random clusters with all kinds of rules, to hold short cuts against the plain path."""

from random import Random

from scheduler_core.analysis.capacity.trials import Trials
from tests.support.build import HOSTNAME, NOW, ZONE, engine_of, node, state_of
from tests.support.builders.capacity import ENGINE, apart, even, of, replica
from tests.support.builders.what_if import quota
from tests.support.manifests import anti_affinity, container, spread

_MOST = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
PACKING = engine_of(profiles=[{"pluginConfig": [_MOST]}])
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


def random_cluster(seed):
    """So small and full that many losses are near the edge."""
    random = Random(seed)
    names = [f"n{i}" for i in range(random.randint(3, 6))]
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
    for app in (f"app{i}" for i in range(random.randint(1, 4))):
        size = f"{random.choice([100, 500, 1000, 2000])}m", f"{random.choice([128, 1024, 2048])}Mi"
        rule = random_rule(random, app)
        for i in range(random.randint(1, 4)):
            home = random.choice(names) if random.random() < 0.97 else None
            manifests.append(replica(f"{app}-{i}", home, *size, **rule))
    manifests += [quota(pods=random.randint(3, 12))] * (random.random() < 0.2)
    return Trials(state_of(*manifests), random.choice([ENGINE, PACKING]), NOW, seed=seed)
