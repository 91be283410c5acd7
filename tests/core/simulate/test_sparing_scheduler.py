"""Leaving out the retries that cannot succeed changes nothing but the number of attempts."""

from random import Random

import pytest

from scheduler_core import build_engine
from scheduler_core.simulate import simulate
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import HOSTNAME, NOW, node, pod, state_of
from tests.support.builders.what_if import (
    apart,
    applying,
    budget,
    member,
    rehearsed,
    rolling,
    scale,
    workload,
)

ENGINE = build_engine()
NODES = [f"n{i}" for i in range(4)]


def crowded(random):
    cluster = [node(name, zone="ab"[i % 2], cpu="4") for i, name in enumerate(NODES)]
    homes = random.sample(NODES * 4, 14)
    cluster += [member(f"web-{i}", homes.pop(), priority=5) for i in range(7)]
    cluster += [member(f"etl-{i}", homes.pop(), priority=random.choice([0, 5])) for i in range(7)]
    cluster += [budget("web", maxUnavailable=1)]
    for i in range(5):
        pinned = {"nodeSelector": {HOSTNAME: random.choice(NODES)}}
        meek = {"preemptionPolicy": "Never"}
        fields = random.choice([{}, {}, meek, {"affinity": apart("etl")}, pinned])
        requests, priority = {"cpu": str(random.randint(1, 5))}, random.choice([0, 3, 5])
        cluster.append(pod(f"waits-{i}", requests=requests, priority=priority, **fields))
    return cluster


def some_step(random):
    one, cpu = random.choice(NODES), random.choice(["500m", "1", "2"])
    return random.choice(
        [
            {random.choice(["drain", "loseNodes", "cordon"]): one},
            {"uncordon": {"nodes": NODES}},
            scale("etl", random.randrange(7)),
            applying(workload("web", 7, cpu, spec=rolling(maxUnavailable=1), priority=5)),
        ]
    )


def test_every_change_is_the_same_as_with_all_retries(monkeypatch):
    spared = 0
    for seed in range(40):
        random = Random(seed)
        state = state_of(*crowded(random))
        scenario = scenario_from({"steps": [some_step(random) for _ in range(3)]})
        runs = []
        for spares in (True, False):
            monkeypatch.setattr(Sandbox, "spares_work", spares)
            runs.append(simulate(state, ENGINE, NOW, scenario, seed=seed, shuffled=seed % 2 == 1))
        short, plain = runs
        assert short.journal == plain.journal, seed
        assert short.unschedulable.keys() == plain.unschedulable.keys()
        assert short.placements == plain.placements
        assert short.sandbox.now == plain.sandbox.now
        assert plain.sandbox.scheduler.spared == 0
        spared += short.sandbox.scheduler.spared
    assert spared > 200


@pytest.mark.parametrize("priority", [0, 5], ids=["no pod is below them", "some are"])
def test_a_rollout_does_not_try_pending_pods_at_each_step(priority):
    cluster = [node("n1", cpu="16"), member("idle-1", "n1", "100m")]
    cluster += [member(f"web-{i}", "n1", priority=5) for i in range(10)]
    cluster += [pod(f"large-{i}", requests={"cpu": "12"}, priority=priority) for i in range(20)]
    slowly = rolling(maxSurge=1, maxUnavailable=0)
    run = rehearsed(cluster, applying(workload("web", 10, "1100m", spec=slowly, priority=5)))
    assert len(run.placements) == 10
    assert len(run.sandbox.traces) == 10 + 2 * 20


def test_the_message_is_about_the_cluster_as_it_ends():
    cluster = [node("n1", cpu="4", memory="4Gi"), member("web-1", "n1")]
    cluster[1]["spec"]["containers"][0]["resources"]["requests"]["memory"] = "3Gi"
    cluster.append(pod("large", requests={"cpu": "5", "memory": "2Gi"}))
    run = rehearsed(cluster, scale("web", 0))
    assert run.sandbox.scheduler.spared == 1
    assert "Insufficient cpu" in run.unschedulable["default/large"]
    assert "memory" not in run.unschedulable["default/large"]
