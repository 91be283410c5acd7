"""The figures of docs/capacity.md: `python -m tests.core.analysis.capacity.figures [NAME]...`."""

import sys
import time
from random import Random

from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.analysis.capacity.offers import NodesQuestion
from scheduler_core.analysis.capacity.replicas import ReplicasQuestion, count_replicas
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess
from scheduler_core.analysis.capacity.spare import SpareQuestion, find_spare
from tests.support.build import node
from tests.support.builders import capacity
from tests.support.builders.autoscalers import (
    instance_type,
    instance_types,
    node_pool,
    pool_node,
    rule,
)
from tests.support.builders.capacity import apart, budget, even, replica, workload

QUESTIONS = {
    "replicas": lambda trials: count_replicas(trials, ReplicasQuestion("default/app3")),
    "nodes": lambda trials: plan_nodes(trials, NodesQuestion()),
    "pools": lambda trials: plan_nodes(trials, NodesQuestion()),
    "spare": find_spare,
    "spare-ignoring-zones": lambda trials: find_spare(trials, SpareQuestion(ignore_zones=True)),
    "zones": lambda trials: assess(trials, ResilienceQuestion(zones_only=True)),
    "resilience": lambda trials: assess(trials, ResilienceQuestion()),
}


def large_cluster(size):
    """Three pools in three zones, with 30 pods a node, and one Pending pod for every two nodes."""
    random, apps = Random(0), size
    manifests = [workload("DaemonSet", "agent", "100m")]
    manifests += [budget(f"app{app}", maxUnavailable="25%") for app in range(0, apps, 4)]
    for number in range(size):
        name, cores = f"n{number}", (16, 24, 32)[number // 3 % 3]
        room = {"cpu": str(cores), "memory": f"{4 * cores}Gi", "zone": "abc"[number % 3]}
        manifests.append(node(name, labels={"pool": f"c{cores}"}, **room))
        manifests.append(replica(f"agent-{name}", name, "100m", "64Mi", kind="DaemonSet"))
        for app in random.sample(range(apps), 29):
            spec = apart(f"app{app}") if app % 10 == 0 else {}
            spec = even(f"app{app}") if app % 10 == 1 else spec
            cpu = ("100m", "250m", "500m", "1")[app % 4]
            manifests.append(replica(f"app{app}-{name}", name, cpu, **spec))
    for number in range(size // 2):
        job = number % 10
        cpu, memory = ("40", "1Gi") if job < 2 else (str(2 * job + 8), f"{8 * job + 30}Gi")
        manifests.append(replica(f"job{job}-{number}", None, cpu, memory))
    return manifests


def autoscaled_cluster(pods=500):
    """Ten NodePools, 800 instance types in three zones, and 50 workloads with no node."""
    random, types, family = Random(0), [], "karpenter.k8s.aws/instance-family"
    for number in range(100):
        ratio, rate = random.choice((2, 4, 8)), random.uniform(0.04, 0.06)
        for cpu in (2, 4, 8, 16, 32, 48, 64, 96):
            price = round(cpu * rate * (1 + ratio / 8), 4)
            more = {
                "spot": round(price * random.uniform(0.3, 0.5), 4),
                "memory": f"{cpu * ratio}Gi",
            }
            name = f"f{number}"
            types.append(instance_type(f"{name}.{cpu}", cpu, price, labels={family: name}, **more))
    manifests = [instance_types(*types), workload("DaemonSet", "agent", "100m")]
    manifests.append(pool_node("old", "p0", cpu="100m"))
    for number in range(10):
        families = rule(family, *(f"f{each}" for each in range(5 * number, 5 * number + 50)))
        manifests.append(node_pool(f"p{number}", families, labels={"team": f"t{number}"}))
    for app in range(pods // 10):
        name, team = f"app{app}", {"nodeSelector": {"team": f"t{app % 10}"}}
        spec = random.choice([{}, {}, {}, apart(name), even(name), team, team])
        size = random.choice(["250m", "500m", "1", "2", "4"]), f"{random.choice((1, 2, 4, 8))}Gi"
        manifests += [replica(f"{name}-{each}", None, *size, **spec) for each in range(10)]
    return manifests


def optimality(cases):
    excess = []
    for seed in range(cases):
        trials, question = capacity.small_case(seed)
        plan = plan_nodes(trials, question)
        best = capacity.cheapest_by_brute_force(trials, question, plan.cost) if plan.ok else None
        if best is None or best < plan.cost:
            print(f"seed {seed}: {plan.cost} against {best}. {plan.verdict}")
        excess.append(float("inf") if best is None else plan.cost / best - 1 if best else 0)
    print(f"Optimal in {excess.count(0)} of {cases} cases; at worst {max(excess):.1%} dearer.")


def main(names, size=1000):
    if "optimality" in names:
        optimality(30)
    for name in (name for name in names if name in QUESTIONS):
        manifests = autoscaled_cluster() if name == "pools" else large_cluster(size)
        trials, started = capacity.trials_of(*manifests), time.process_time()
        result = QUESTIONS[name](trials)
        print(f"{name}: {time.process_time() - started:.1f} s. {result.verdict}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [*QUESTIONS, "optimality"])
