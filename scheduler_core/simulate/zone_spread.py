"""How a scenario changes the spread of workloads over zones."""

from collections import Counter

from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.model.node import Node
from scheduler_core.model.workloads import workload_key
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState

_MAX_SPREADS = 100


class ZoneSpread(ResultStruct, frozen=True):
    """A workload's pods by zone, before and after."""

    namespace: str
    workload: str
    before: dict[str, int]
    after: dict[str, int]


def spreads_of(simulation: Simulation) -> list[ZoneSpread]:
    """Of the workloads that the scenario touched most."""
    sandbox = simulation.sandbox
    pods = {known_as(pod): pod for pod in (*sandbox.removed.values(), *sandbox.created.values())}
    workloads = map(workload_key, pods.values())
    touched = Counter(key for key in workloads if key[1] not in ("Pod", "DaemonSet"))
    spreads = [
        ZoneSpread(
            key[0],
            "/".join(key[1:]),
            _by_zone(sandbox.before, *key),
            _by_zone(simulation.state, *key),
        )
        for key, _ in touched.most_common(_MAX_SPREADS)
    ]
    return [spread for spread in spreads if spread.before != spread.after]


def _by_zone(state: ClusterState, namespace: str, kind: str, name: str) -> dict[str, int]:
    pods = workload_pods(state, namespace, kind, name)
    active = (pod for pod in pods if not (pod.finished or pod.terminating))
    nodes = (state.objects.get(Node, pod.spec.node_name) for pod in active)
    return dict(sorted(Counter(node.zone for node in nodes if node and node.zone).items()))
