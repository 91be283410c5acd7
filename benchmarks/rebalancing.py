"""How long a plan, and making room, take on the 5,000 nodes and 150,000 pods of `what_if.py`.

The plans have 5,000 candidates each. For LowNodeUtilization, 500 empty nodes have joined.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from what_if import Manifest, cluster

from scheduler_core import build_engine
from scheduler_core.model.node import HOSTNAME, ZONE
from scheduler_core.rebalance.planner import make_plan, recheck
from scheduler_core.rebalance.policy import API_VERSION, Policy
from scheduler_core.rebalance.policy_file import policy_from
from scheduler_core.rebalance.room import make_room
from scheduler_core.rebalance.strategies import STRATEGIES
from scheduler_core.snapshot import loads
from scheduler_core.state import ClusterState

ENGINE, NOW = build_engine(), datetime.now(UTC)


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
        made = make_plan(by, state, ENGINE, NOW)
    with timed("  checking one eviction again"):
        recheck(made.evictions[0], by, state, ENGINE, NOW)
    print(f"  {made.verdict}")


def room(what: str, state: ClusterState) -> None:
    with timed(what):
        found = make_room(state, ENGINE, state.waiting["default/large"], NOW)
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
