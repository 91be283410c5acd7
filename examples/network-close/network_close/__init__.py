"""NetworkClose: prefers nodes that are close to the pods behind a Service."""

from dataclasses import dataclass

from scheduler_core.plugin_api import (
    MAX_SCORE,
    Args,
    Cycle,
    InputError,
    Ints,
    Mask,
    PodSelector,
    PreScore,
    Score,
    Scores,
    Service,
    equalities,
)

LABEL = "network-close.example.com/service"
"""On a pod: the Service that it talks to, in its own namespace."""


class NetworkCloseArgs(Args, frozen=True):
    topology_keys: tuple[str, ...] = (
        "kubernetes.io/hostname",
        "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region",
    )
    """Node labels, from the closest kind of neighbourhood to the widest."""


@dataclass(frozen=True)
class Backends:
    service: str
    per_node: Ints
    nothing_because: str = ""


class NetworkClose(PreScore, Score):
    args_type = NetworkCloseArgs
    purpose = "nodes close to the Service that the pod talks to"

    def __init__(self, args: NetworkCloseArgs) -> None:
        super().__init__(args)
        if not args.topology_keys:
            raise InputError("needs at least one label", field="topologyKeys")
        self._keys = args.topology_keys

    def pre_score(self, cycle: Cycle, nodes: Mask) -> Backends | None:
        name = cycle.pod.metadata.labels.get(LABEL)
        if not name:
            return None
        key = f"{cycle.pod.namespace}/{name}"
        service = cycle.state.objects.get(Service, key)
        # A preference must not keep the pod from running, so these score 0 instead of raising.
        if service is None:
            return Backends(key, cycle.nodes.zeros, "does not exist")
        if not service.spec.selector:
            return Backends(key, cycle.nodes.zeros, "has no selector")
        labels = equalities(service.spec.selector)
        selector = PodSelector(frozenset([service.namespace]), labels, skip_terminating=True)
        return Backends(key, cycle.pods.count(selector))

    def score(self, cycle: Cycle, data: Backends, nodes: Mask) -> Scores:
        topologies = [cycle.nodes.labels.topology(key) for key in self._keys]
        nearby = [topology.share(data.per_node) for topology in topologies]
        values = cycle.nodes.zeros.copy()
        # From the widest inwards, so that a node keeps the score of its closest neighbourhood.
        for closeness, count in enumerate(reversed(nearby), 1):
            values[count > 0] = MAX_SCORE * closeness // len(nearby)

        def detail(row: int) -> str:
            for key, topology, count in zip(self._keys, topologies, nearby, strict=True):
                if count[row]:
                    pods = f"{count[row]} pod{'s' if count[row] > 1 else ''}"
                    return f"Service {data.service} has {pods} in {key}={topology.domain(row)}"
            return f"Service {data.service} {data.nothing_because or 'has no pod nearby'}"

        return Scores(values, detail)
