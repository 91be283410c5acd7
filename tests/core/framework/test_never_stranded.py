"""Under random changes, no pod that fits is left waiting once the scheduler has come to rest.

The clock never reaches the sweep, so only wake-ups can have placed a pod.
"""

import random

import pytest

from scheduler_core.framework.queue import MAX_UNSCHEDULABLE
from scheduler_core.model.decoding import to_manifest
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState, Delete
from tests.support.build import HOSTNAME, NOW, ZONE, node, pod
from tests.support.manifests import container, spread
from tests.support.rig import Rig

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def labels(rng):
    return {"app": rng.choice("abc")}


def random_node(rng):
    return node(
        f"n{rng.randrange(4)}",
        cpu=rng.choice("246"),
        zone=rng.choice(["x", "y", "y", None]),
        labels={"disk": rng.choice(["ssd", "hdd"])},
        unschedulable=rng.random() < 0.15,
        taints=[{"key": "t", "effect": "NoSchedule"}] * (rng.random() < 0.2),
    )


def random_pod(rng, name):
    key = rng.choice([ZONE, HOSTNAME])
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels(rng)}}
    wishes = [
        {"affinity": {"podAffinity": {REQUIRED: [term]}}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
        {"topologySpreadConstraints": [spread(**term)]},
        {"nodeSelector": {"disk": "ssd"}},
        {"tolerations": [{"key": "t", "operator": "Exists"}]},
        {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]},
        {"schedulingGates": [{"name": "g"}]},
        {"priority": rng.choice([1, 2, 3])},
        {"priority": rng.choice([1, 2, 3])},
    ]
    spec = {key: value for wish in rng.sample(wishes, 2) for key, value in wish.items()}
    return pod(name, requests={"cpu": rng.choice("0123")}, labels=labels(rng), **spec)


def edited(rng, old):
    new = to_manifest(old)
    match rng.randrange(5):
        case 0 | 1:
            new["metadata"]["labels"] = labels(rng)
        case 2:
            new["metadata"]["deletionTimestamp"] = NOW.isoformat()
        case 3:
            new["status"] = {"phase": "Succeeded"}
        case 4:
            new["spec"]["schedulingGates"] = []
    return new


def disturb(rng, rig, name):
    pods = list(rig.state.objects.of(Pod).values())
    roll = rng.random()
    if roll < 0.2:
        rig.put(random_node(rng))
    elif roll < 0.25:
        rig.scheduler.notify(Delete(Node, f"n{rng.randrange(4)}"))
    elif roll < 0.65 or not pods:
        rig.put(random_pod(rng, name))
    elif roll < 0.78:
        rig.delete(rng.choice(pods).name)
    else:
        rig.put(edited(rng, rng.choice(pods)))


def unreliable(rng, rig):
    """One binding in six fails, and most victims linger until something else deletes them."""
    bind, preempt = rig.cluster.bind, rig.cluster.preempt

    def flaky_bind(pod, node):
        if rng.random() < 1 / 6:
            raise OSError("try again")
        bind(pod, node)

    def slow_preempt(victim, preemptor, node):
        if rng.random() < 0.3:
            preempt(victim, preemptor, node)

    rig.cluster.bind, rig.cluster.preempt = flaky_bind, slow_preempt


@pytest.mark.parametrize("seed", range(15))
def test_no_pod_that_fits_is_left_waiting(seed):
    rng, rig = random.Random(seed), Rig(node("n0"), seed=seed)
    unreliable(rng, rig)
    for turn in range(50):
        for burst in range(rng.randint(1, 3)):
            disturb(rng, rig, f"p{turn}-{burst}")
        rig.run(seconds=1)
        assert {queued.pod.key for queued in rig.scheduler.queue} == rig.state.waiting.keys()
        fresh = ClusterState(rig.state.objects.all())
        fresh.nominations = rig.state.nominations
        for queued in rig.scheduler.queue:
            if queued.place == "backoff":
                assert rig.scheduler.next_due()
            else:
                assert rig.scheduler.engine.decide(fresh, queued.pod, NOW).node is None, turn
    assert rig.clock() - NOW < MAX_UNSCHEDULABLE
    assert rig.bound
