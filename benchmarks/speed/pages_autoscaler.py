"""What the last groups of `pages` add to the cluster: Karpenter, rollouts, and nodes that join."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from benchmarks.speed import realistic
from benchmarks.speed.figures import Setup
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.karpenter import CAPACITY_TYPE, INITIALIZED, NODE_POOL
from scheduler_core.model.node import HOSTNAME, Node
from scheduler_core.state import Change, Delete, Put
from tests.support.builders.autoscalers import node_pool
from tests.support.builders.stalls import surging

_ROLLOUTS = 10


class Autoscaled:
    def __init__(self, setup: Setup) -> None:
        nodes = (each for each in realistic.manifests(setup) if each["kind"] == "Node")
        self._nodes = list(map(decode_object, islice(nodes, setup.nodes)))
        pools = sorted({_pool_of(node) for node in self._nodes})
        added = [*map(node_pool, pools), *_rollouts([node.name for node in self._nodes])]
        self._added = list(map(decode_object, added))
        labels = self._nodes[0].metadata.labels | {HOSTNAME: "extra"}
        meta = replace(self._nodes[0].metadata, name="extra", uid="extra", labels=labels)
        self._extra = _managed(replace(self._nodes[0], metadata=meta))

    def begin(self) -> list[Change]:
        return [Put(each) for each in (*map(_managed, self._nodes), *self._added)]

    def node_change(self, turn: int) -> Change:
        """One node joins and leaves in turn."""
        return Put(self._extra) if turn % 2 else Delete(Node, self._extra.key)

    def end(self) -> list[Change]:
        """Leads back to the cluster that the checkpoints hold."""
        gone = [Delete(type(each), each.key) for each in (self._extra, *self._added)]
        return [*gone, *map(Put, self._nodes)]


def _pool_of(node: Node) -> str:
    return node.metadata.labels["example.test/pool"]


def _managed(node: Node) -> Node:
    labels = node.metadata.labels
    own = {NODE_POOL: _pool_of(node), CAPACITY_TYPE: labels["example.test/capacity-type"]}
    labels = labels | own | {INITIALIZED: "true"}
    return replace(node, metadata=replace(node.metadata, labels=labels))


def _rollouts(nodes: list[str]) -> Iterator[dict]:
    """Each has a new pod that is too large for any node, so pages examine it for a stall."""
    for number in range(_ROLLOUTS):
        for each in surging(nodes[number : number + 3], cpu="10m", new_cpu="96"):
            yield each | {"metadata": each["metadata"] | {"namespace": f"rollout-{number}"}}
