"""Two replicas and 1,000 pods, through a killed leader and a restart of the API server.

The outcome is judged from the stored manifests by the few rules below, not by our engine.
"""

import random
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.support.build import HOSTNAME, ZONE, node
from tests.support.cluster.objects import ours
from tests.support.cluster.rbac import kubeconfig_for
from tests.support.cluster.replica import QUICK_LEASE, replica
from tests.support.manifests import anti_affinity, container, spread
from tests.support.waiting import eventually

PODS = 1000
NODES = [node(f"n{i}", cpu=str(14 + 2 * (i % 4)), zone="abc"[i % 3]) for i in range(30)]
ZONES = {each["metadata"]["name"]: each["metadata"]["labels"][ZONE] for each in NODES}
MILLICORES = {n["metadata"]["name"]: 1000 * int(n["status"]["allocatable"]["cpu"]) for n in NODES}


def workload():
    """A little more than the nodes hold, and each group of 32 is two more than there are nodes."""
    draw = random.Random(4)
    groups = [f"{rule}-{n}" for rule in ("apart", "port", "spread") for n in range(5)] * 32
    groups += ["plain-0"] * (PODS - len(groups))
    draw.shuffle(groups)
    for number, group in enumerate(groups):
        rule, _, serial = group.partition("-")
        requests, selector = {"cpu": f"{draw.choice([150, 350, 550, 1150])}m"}, {"group": group}
        term = {"labelSelector": {"matchLabels": selector}}
        port = {"containerPort": 80, "hostPort": 8000 + int(serial)}
        spec = {
            "apart": {"affinity": anti_affinity(topologyKey=HOSTNAME, **term)},
            "port": {"containers": [container(requests, ports=[port])]},
            "spread": {"topologySpreadConstraints": [spread(topologyKey=ZONE, **term)]},
            "plain": {},
        }[rule]
        yield ours(f"p{number}", requests=requests, labels=selector, **spec)


def facts(pod):
    cpu = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    return pod["metadata"]["labels"]["group"], int(cpu.removesuffix("m"))


class Outcome:
    def __init__(self, api):
        self.pods = api.call("GET", "/api/v1/pods")["items"]
        self.pending = [pod for pod in self.pods if "nodeName" not in pod["spec"]]
        self.free, self.members = dict(MILLICORES), defaultdict(list)
        for pod in self.pods:
            if at := pod["spec"].get("nodeName"):
                group, cpu = facts(pod)
                self.free[at] -= cpu
                self.members[group].append(at)

    def faults(self):
        yield from (f"{name} is overcommitted" for name, left in self.free.items() if left < 0)
        for group, nodes in self.members.items():
            if not holds(group, nodes):
                yield f"{group} is on {sorted(nodes)}"

    def fits(self, pod):
        group, cpu = facts(pod)
        nodes = self.members[group]
        return any(cpu <= left and holds(group, [*nodes, at]) for at, left in self.free.items())


def holds(group, nodes):
    if group.startswith("spread"):
        counts = Counter(ZONES[name] for name in nodes)
        return max(counts.values()) - min(counts[zone] for zone in "abc") <= 1
    return group.startswith("plain") or len(set(nodes)) == len(nodes)


def test_every_pod_that_fits_is_bound_and_no_rule_is_broken(api):
    kubeconfig = kubeconfig_for(api, "live")
    api.create_all(NODES)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(api.create, workload()))

    def start():
        return replica(api, kubeconfig, "--kube-api-qps=300", leaderElection=QUICK_LEASE)

    def has_bound(one, count):
        return eventually(lambda: len(one.entries("bound")) >= count, 120)

    def settled():
        outcome = Outcome(api)
        turned_down = {entry["pod"] for entry in standby.entries("not bound")}
        tried = all(f"default/{pod['metadata']['name']}" in turned_down for pod in outcome.pending)
        return tried and not any(map(outcome.fits, outcome.pending)) and outcome

    with start() as first, start() as second:
        eventually(lambda: first.entries("bound") or second.entries("bound"))
        leader, standby = (first, second) if first.entries("bound") else (second, first)
        has_bound(leader, 200)
        leader.process.kill()
        assert standby.entries("bound") == []
        has_bound(standby, 200)
        api.stop_apiserver()
        before = len(standby.entries("bound"))
        api.start_apiserver()
        outcome = eventually(settled, 180, period_seconds=1)
        assert len(standby.entries("bound")) > before
        assert standby.process.poll() is None

    # Not earlier: bindings overtake each other, so a spread is uneven while some are in flight.
    assert list(outcome.faults()) == []
    assert len(outcome.pods) == PODS
    assert len(outcome.pending) >= 20
    # The nodes are full, so any room that was handed out twice would have shown.
    assert sum(outcome.free.values()) < 0.02 * sum(MILLICORES.values())
