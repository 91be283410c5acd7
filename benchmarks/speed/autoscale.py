"""From typing `kscheduler simulate autoscale` to its answer: 500 pods, 10 pools and 800 types."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks.speed.figures import Figure, Setup
from benchmarks.speed.processes import run
from tests.support.build import HOSTNAME, ZONE
from tests.support.builders.autoscalers import instance_type, node_pool, pool_node, rule
from tests.support.builders.what_if import apart, app, member, workload
from tests.support.dashboard.server import KSCHEDULER
from tests.support.manifests import container, listing, spread

Object = dict[str, Any]

PENDING, POOLS, FAMILIES, RUNNING = 500, 10, 100, 200
SIZES = (2, 4, 8, 16, 32, 48, 64, 96)
FAMILY = "karpenter.k8s.aws/instance-family"
BACKLOGS = {"25 workloads": 25, "all different": PENDING, "a node for each": 1}
_RUNS = 3


def measure(setup: Setup) -> Iterator[Figure]:
    types = setup.folder / "instance-types.json"
    types.write_text(json.dumps(list(instance_types())))
    for name, workloads in BACKLOGS.items():
        path = setup.folder / f"backlog-{workloads}.json"
        path.write_text(json.dumps(listing(*cluster(workloads))))
        options = ["-f", path, "-o", "json"]
        seconds, answer = _timed(["autoscale", *options, "--instance-types", types])
        alone, _ = _timed([*options, "--no-autoscaling"])
        yield Figure(f"{name}: launches", len(answer["launches"] + answer["later"]), "nodes")
        yield Figure(f"{name}: simulate autoscale", seconds, "s", at_most=5)
        yield Figure(f"{name}: against scheduling alone", seconds / alone, "times")
        if name == "25 workloads":
            command = [KSCHEDULER, "simulate", "nodes", *options, "--instance-types", types]
            planned = run(command, Path.cwd())
            yield Figure(f"{name}: simulate nodes", planned.cpu_seconds, "CPU s", at_most=60)
            if planned.output:
                price = sum(each["price"] for each in answer["launches"] + answer["later"])
                ratio = json.loads(planned.output)["cost"] / price
                yield Figure(f"{name}: its plan's price against the launches'", ratio, "times")


def _timed(arguments: list[Any]) -> tuple[float, Object]:
    times = []
    for _ in range(_RUNS):
        start = perf_counter()
        done = subprocess.run(
            [KSCHEDULER, "simulate", *arguments], capture_output=True, check=False
        )
        times.append(perf_counter() - start)
    return median(times), json.loads(done.stdout)


def instance_types() -> Iterator[Object]:
    random = Random(0)
    for family in range(FAMILIES):
        memory, price = random.choice((2, 4, 8)), random.uniform(0.03, 0.07)
        labels = {FAMILY: f"f{family}", "kubernetes.io/arch": "amd64" if family % 4 else "arm64"}
        for cpus in SIZES:
            cost = round(cpus * price, 4)
            spot = round(cost * random.uniform(0.3, 0.6), 4)
            name, size = f"f{family}.x{cpus}", f"{memory * cpus}Gi"
            yield instance_type(name, cpus, cost, spot=spot, labels=labels, memory=size)


def cluster(workloads: int) -> Iterator[Object]:
    random = Random(1)
    for number in range(POOLS):
        families = (f"f{each}" for each in random.sample(range(FAMILIES), 60))
        taints = [{"key": "team", "value": f"t{number}", "effect": "NoSchedule"}] * (number > 6)
        limits = {"cpu": str(400 if number else 100_000)}
        yield node_pool(
            f"p{number}",
            rule(FAMILY, *families),
            labels={"team": f"t{number}"},
            template={"taints": taints},
            limits=limits,
            weight=number + 1,
        )
    for number in range(3):
        tolerations = [{"operator": "Exists"}]
        yield workload(f"agent{number}", cpu="100m", kind="DaemonSet", tolerations=tolerations)
    for number in range(RUNNING):
        yield pool_node(f"n{number}", f"p{number % 7}", "f1.x4", "abc"[number % 3])
        yield member(f"old-{number}", f"n{number}", "3900m")
    for number in range(workloads):
        name = f"app{number}"
        requests = {"cpu": f"{random.randint(2, 30)}00m", "memory": f"{random.randint(1, 8)}Gi"}
        choices: list[Object] = [
            {"affinity": apart(name, HOSTNAME)},
            {"topologySpreadConstraints": [spread(topologyKey=ZONE, labelSelector=app(name))]},
            {"nodeSelector": {"team": f"t{random.randrange(POOLS)}"}},
            {},
        ]
        for replica in range(PENDING // workloads):
            own = choices[number % len(choices)]
            yield member(f"{name}-{replica}", None, containers=[container(requests)], **own)
