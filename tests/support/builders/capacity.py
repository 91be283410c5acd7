"""Small clusters for the capacity questions, and the brute force that node plans are held to."""

from itertools import combinations_with_replacement
from random import Random

from scheduler_core import build_engine
from scheduler_core.analysis.capacity import proof
from scheduler_core.analysis.capacity.goal import Goal
from scheduler_core.analysis.capacity.market import Market
from scheduler_core.analysis.capacity.offers import shapes_from
from scheduler_core.analysis.capacity.packing import NodeCounts, cost
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.simulate import simulate
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import HOSTNAME, NOW, ZONE, node, pod, state_of
from tests.support.manifests import anti_affinity, container, manifest, spread

ENGINE = build_engine()
DISKS = manifest(
    "storage.k8s.io/v1",
    "StorageClass",
    "disk",
    provisioner="csi.test",
    volumeBindingMode="WaitForFirstConsumer",
)
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def trials_of(*manifests, steps=(), ignore=(), **options):
    scenario = scenario_from({"steps": list(steps), "ignoreKinds": list(ignore)})
    return Trials(state_of(*manifests), ENGINE, NOW, scenario=scenario, **options)


def replica(name, on=None, cpu="1", memory="1Gi", kind="ReplicaSet", meta=None, **spec):
    """`web-1` belongs to `web`."""
    app = name.rpartition("-")[0]
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "controller": True}
    meta = {"ownerReferences": [owner]} | (meta or {})
    requests = {"cpu": cpu, "memory": memory}
    return pod(name, on=on, requests=requests, labels={"app": app}, meta=meta, **spec)


def workload(kind, name, cpu="1", **spec):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [container({"cpu": cpu})], **spec},
    }
    return manifest("apps/v1", kind, name, spec={"selector": of(name), "template": template})


def budget(app, status=None, **spec):
    spec = {"selector": of(app), **spec}
    return manifest("policy/v1", "PodDisruptionBudget", app, spec=spec, status=status or {})


def of(app):
    return {"matchLabels": {"app": app}}


def apart(app):
    return {"affinity": anti_affinity(topologyKey=HOSTNAME, labelSelector=of(app))}


def even(app):
    return {"topologySpreadConstraints": [spread(topologyKey=ZONE, labelSelector=of(app))]}


def outbid_replacements():
    """Two zones. gate-2 is Pending, and may take the zone that a drain of n0 or n1 frees."""
    rule = {"affinity": anti_affinity(topologyKey=ZONE, labelSelector=of("gate"))}
    nodes = [node(f"n{i}", cpu="8", zone="ab"[i % 2]) for i in range(4)]
    homes = enumerate(["n0", "n1", None])
    return [*nodes, *(replica(f"gate-{i}", on, **rule) for i, on in homes)]


def shape(name, price, cpu, memory="64Gi", **fields):
    return {"name": name, "price": price, "allocatable": {"cpu": cpu, "memory": memory}} | fields


def shapes(*entries):
    return shapes_from([list(entries)], "shapes.yaml")


def rehearsed(trials, document):
    """As "Rehearse this" would: with preemption, on the cluster as it was given."""
    return simulate(trials.state, ENGINE, NOW, scenario_from(document))


def small_case(seed):
    """Three shapes in one or two zones, a DaemonSet, and three to eight Pending pods."""
    random = Random(seed)
    zones = "ab"[: random.randint(1, 2)]
    manifests = [node(f"old-{zone}", cpu=random.choice("12"), zone=zone) for zone in zones]
    manifests.append(workload("DaemonSet", "agent", "200m"))
    pods, app = random.randint(3, 8), 0
    while pods:
        count, app = random.randint(1, min(pods, 3)), app + 1
        name, pods = f"app{app}", pods - count
        rule = random.choice([{}, {}, apart(name), even(name), {"nodeSelector": {ZONE: "a"}}])
        size = random.choice(["500m", "1", "1500m", "2500m", "3", "5"]), f"{random.randint(1, 9)}Gi"
        manifests += [replica(f"{name}-{i}", None, *size, **rule) for i in range(count)]
    entries = []
    for cores in (random.choice((2, 3)), random.choice((4, 6)), random.choice((8, 12, 16))):
        price = round(cores * random.uniform(0.7, 1.3), 2)
        entries.append(shape(f"c{cores}", price, cores, f"{cores * random.choice((2, 4))}Gi"))
    return trials_of(*manifests), shapes(*entries)


def stranded_by_seed(trials, scenario, seeds):
    for seed in range(seeds):
        yield len(simulate(trials.state, ENGINE, NOW, scenario, seed=seed).unschedulable)


def cheapest_by_brute_force(trials, question, at_most):
    """The least that a plan costs which holds in every order. One of `at_most` is known to."""
    offers = Market(trials, question, trials.backlog).offers
    sizes = range(min(len(trials.state.waiting), int(at_most / offers[0].price + 1e-6)) + 1)
    plans = (
        NodeCounts(some) for size in sizes for some in combinations_with_replacement(offers, size)
    )
    for plan in sorted((plan for plan in plans if cost(plan) < at_most), key=cost):
        runs = (
            Goal(trials).simulate(trials.state, plan, order)
            for order in (None, *range(1, proof.MAX_PROOF_ORDERS))
        )
        if not any(each.unschedulable for each in runs):
            return cost(plan)
    return at_most
