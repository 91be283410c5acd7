"""How long it takes to lose, or to drain, 100 of 5,000 nodes that hold 150,000 pods.

The cluster has three zones and 5,000 Deployments of 29 pods, each with a PodDisruptionBudget.
Half spread over zones, and half keep their pods on different nodes. Every node has a daemon.
"""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from scheduler_core import build_engine
from scheduler_core.model.node import HOSTNAME, ZONE
from scheduler_core.simulate import simulate
from scheduler_core.simulate.outcome import outcome_of
from scheduler_core.simulate.scenario import scenario_from
from scheduler_core.simulate.verdict import verdict_of
from scheduler_core.snapshot import loads
from scheduler_core.state import ClusterState

NODES, REPLICAS, TAKEN, NAMESPACES = 5_000, 29, 100, 50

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


def main() -> None:
    objects = loads(json.dumps({"kind": "List", "items": list(cluster())}).encode()).objects
    taken = [f"n{i}" for i in range(0, NODES, NODES // TAKEN)]
    for action in ("loseNodes", "drain"):
        state, scenario = ClusterState(objects), scenario_from({"steps": [{action: taken}]})
        wall, processor = time.perf_counter(), time.process_time()
        simulation = simulate(state, build_engine(), datetime.now(UTC), scenario)
        verdict = verdict_of(scenario, outcome_of(simulation))
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        print(f"{action}: {wall:.1f} s, {processor:.1f} s of processor time. {verdict}")


if __name__ == "__main__":
    main()
