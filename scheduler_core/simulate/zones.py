"""Which zones are lost, so that no new node is to be had in them."""

from collections import Counter
from collections.abc import Iterable

from scheduler_core.model.karpenter import NodeClaim
from scheduler_core.model.node import ZONE, Node
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState


def close_zones_of(sandbox: Sandbox, taken: Iterable[Node], *, by_name: bool) -> None:
    """Those that have no open node left. Unless the step has named them, they must be down."""
    nodes, closed = sandbox.state.nodes.objects, sandbox.closed_nodes
    lost = {
        zone
        for zone in {node.zone for node in taken} - {""}
        if not any(n.zone == zone and n.ready and n.name not in closed for n in nodes)
    }
    if not lost:
        return
    sandbox.closed_zones |= lost if by_name else lost & zones_down(sandbox.state)
    # Karpenter gives these up after some minutes, and then tries elsewhere.
    for claim in list(sandbox.state.objects.of(NodeClaim).values()):
        if claim.metadata.labels.get(ZONE) in sandbox.closed_zones and not claim.status.node_name:
            sandbox.delete(claim)


def zones_down(state: ClusterState) -> set[str]:
    """Those whose nodes have all stopped reporting, while another zone's have not.

    One dead node says nothing about its zone.
    """
    nodes = state.nodes.objects
    silent = Counter(node.zone for node in nodes if _is_silent(node))
    alive = {node.zone for node in nodes if not _is_silent(node)}
    return {z for z, count in silent.items() if z and count > 1 and alive and z not in alive}


def forget_node_claims(sandbox: Sandbox, nodes: Iterable[Node]) -> None:
    """Or a node that had not finished starting would be awaited for ever, or come back."""
    by_node = sandbox.state.objects.index(NodeClaim, _node_of)
    for claim in [claim for node in nodes for claim in by_node[node.name].values()]:
        sandbox.delete(claim)


def _node_of(claim: NodeClaim) -> tuple[str]:
    return (claim.status.node_name,)


def _is_silent(node: Node) -> bool:
    return any((c.type, c.status) == ("Ready", "Unknown") for c in node.status.conditions)
