"""How long a plan, and making room, take on 5,000 nodes with 150,000 pods.

Each of 5,000 workloads has a PodDisruptionBudget, and spreads over zones or keeps its pods apart.
The plans have 5,000 candidates each. For LowNodeUtilization, 500 empty nodes have joined.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.model.node import HOSTNAME, ZONE
from scheduler_core.rebalance.planner import make_plan, recheck
from scheduler_core.rebalance.policy import API_VERSION, Policy, policy_from
from scheduler_core.rebalance.room import make_room
from scheduler_core.rebalance.strategies import STRATEGIES
from scheduler_core.snapshot import loads
from scheduler_core.state import ClusterState

ENGINE, NOW = build_engine(), datetime.now(UTC)
NODES, REPLICAS, NAMESPACES = 5_000, 29, 50

Manifest = dict[str, Any]


def pod(name: str, namespace: str, node: int, owner: tuple[str, str], **spec: Any) -> Manifest:
    reference = {"apiVersion": "apps/v1", "kind": owner[0], "name": owner[1], "controller": True}
    meta = {"name": name, "namespace": namespace, "resourceVersion": "1"}
    containers = [{"name": "main", "resources": {"requests": {"cpu": "400m", "memory": "1Gi"}}}]
    return {
        "kind": "Pod",
        "metadata": meta | {"labels": {"app": owner[1]}, "ownerReferences": [reference]},
        "spec": {"nodeName": f"n{node % NODES}", "containers": containers, **spec},
    }


def rules(number: int, selector: Manifest) -> Manifest:
    if number % 2:
        term = {"topologyKey": HOSTNAME, "labelSelector": selector}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        return {"affinity": {"podAntiAffinity": required}}
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | {"labelSelector": selector}]}


def cluster() -> Iterator[Manifest]:
    room = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    for i in range(NODES):
        app, namespace = f"app-{i}", f"team-{i % NAMESPACES}"
        meta = {"name": f"n{i}", "labels": {HOSTNAME: f"n{i}", ZONE: f"zone-{i % 3}"}}
        yield {"kind": "Node", "metadata": meta, "status": {"allocatable": room}}
        yield pod(f"agent-{i}", "system", i, ("DaemonSet", "agent"))
        selector, own = {"matchLabels": {"app": app}}, {"name": app, "namespace": namespace}
        yield {"kind": "ReplicaSet", "metadata": own, "spec": {"selector": selector}}
        budget = {"selector": selector, "maxUnavailable": 1}
        yield {"kind": "PodDisruptionBudget", "metadata": own, "spec": budget}
        for k in range(REPLICAS):
            yield pod(f"{app}-{k}", namespace, i + 7 * k, ("ReplicaSet", app), **rules(i, selector))


def state_of(manifests: list[Manifest]) -> ClusterState:
    return ClusterState(loads(json.dumps({"kind": "List", "items": manifests}).encode()).objects)


def empty_nodes(number: int) -> Iterator[Manifest]:
    room = {"cpu": "16", "memory": "64Gi", "pods": "110"}
    for i in range(number):
        meta = {"name": f"new{i}", "labels": {HOSTNAME: f"new{i}", ZONE: f"zone-{i % 3}"}}
        yield {"kind": "Node", "metadata": meta, "status": {"allocatable": room}}


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall, processor = time.perf_counter(), time.process_time()
    yield
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(f"{what}: {wall:.1f} s, {processor:.1f} s of processor time")


def policy(strategy: str, **args: object) -> Policy:
    plugins = {STRATEGIES[strategy].point: {"enabled": [strategy]}}
    profile = {"pluginConfig": [{"name": strategy, "args": args}], "plugins": plugins}
    return policy_from(
        {"apiVersion": API_VERSION, "maxNoOfPodsToEvictTotal": 5_000, "profiles": [profile]}
    )


def plan(state: ClusterState, by: Policy) -> None:
    with timed(by.strategies[0]):
        made = make_plan(by, AnalysisContext(state, ENGINE, NOW))
    with timed("  checking one eviction again"):
        recheck(made.evictions[0], by, AnalysisContext(state, ENGINE, NOW))
    print(f"  {made.verdict}")


def room(what: str, state: ClusterState) -> None:
    with timed(what):
        found = make_room(state.waiting["default/large"], AnalysisContext(state, ENGINE, NOW))
    print(f"  {len(found.moves)} moves" if found else "  None found")


def main() -> None:
    large = {"name": "main", "resources": {"requests": {"cpu": "5"}}}
    manifests = [
        *cluster(),
        {"kind": "Pod", "metadata": {"name": "large"}, "spec": {"containers": [large]}},
    ]
    for each in manifests:
        if each["kind"] == "Pod":
            each["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    state = state_of(manifests)
    room("Making room", state)
    plan(state, policy("PodLifeTime", maxPodLifeTimeSeconds=86_400))
    for each in manifests:
        if each["kind"] == "PodDisruptionBudget":
            each["spec"]["maxUnavailable"] = 0
    room("Making room, with every budget spent", state_of(manifests))
    state = state_of([*cluster(), *empty_nodes(500)])
    plan(state, policy("LowNodeUtilization", thresholds={"cpu": 20}, targetThresholds={"cpu": 73}))


if __name__ == "__main__":
    main()
