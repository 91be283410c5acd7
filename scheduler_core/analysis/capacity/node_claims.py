"""A node plan as NodeClaims, so that Karpenter launches its nodes ahead of a change."""

import hashlib
import textwrap
from collections import Counter
from collections.abc import Iterator

from scheduler_core.analysis.capacity.limits import Limits
from scheduler_core.analysis.capacity.offers import NodeOffer
from scheduler_core.analysis.capacity.packing import NodeCounts, in_order
from scheduler_core.controllers.autoscalers.karpenter.node_claims import (
    POOL_HASH,
    claim_for,
    forbidden_label,
)
from scheduler_core.disruption.check import DO_NOT_DISRUPT
from scheduler_core.model.karpenter import NODE_POOL, NodeClaim, NodePool
from scheduler_core.model.meta import Manifest
from scheduler_core.model.node import HOSTNAME, Node
from scheduler_core.model.quantity import CPU, ResourceList, parse_quantity
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.state import ClusterState

PLAN = "kscheduler/plan"
# A name may become a label's value, which has 63 characters at most.
_MAX_STEM = 48


class NodeClaims(ResultStruct, frozen=True):
    plan: str
    """The value of the label PLAN, which the NodeClaims and their nodes have."""
    items: list[Manifest]
    left_out: list[str]
    """A sentence for each kind of node of the plan that has no NodeClaim."""
    cautions: list[str]

    @property
    def release(self) -> str:
        """Karpenter copies the annotation to the node, and from then on reads it there."""
        return f"kubectl annotate nodeclaims,nodes -l {PLAN}={self.plan} {DO_NOT_DISRUPT}-"

    def as_yaml(self) -> str:
        import yaml  # It would slow the start of every capacity question.

        lines = [f"# {line}".rstrip() for each in self._preface() for line in each]
        return "\n".join([*lines, yaml.safe_dump_all(self.items, sort_keys=False)])

    def _preface(self) -> Iterator[list[str]]:
        def paragraph(text: str) -> list[str]:
            # Names come from the cluster, and must not be able to end a comment.
            plain = "".join(each if each.isprintable() else " " for each in text)
            return textwrap.wrap(plain, 96, break_on_hyphens=False, break_long_words=False)

        yield [f"{counted(len(self.items), 'NodeClaim')} for a node plan of kscheduler."]
        yield from (["", *paragraph(each)] for each in self.left_out)
        if not self.items:
            return
        yield ["", "Launch the nodes, and wait for them:", "  kubectl apply -f THIS_FILE"]
        yield [
            f"  kubectl wait --for=condition=Ready nodeclaims -l {PLAN}={self.plan} --timeout=15m"
        ]
        yield ["", f"{DO_NOT_DISRUPT} keeps them while they are empty. After the change, or if"]
        yield ["it is called off, let Karpenter consolidate them again:", f"  {self.release}"]
        yield from (["", *paragraph(each)] for each in self.cautions)


def node_claims(
    plan: NodeCounts, state: ClusterState, after: ClusterState, limits: Limits
) -> NodeClaims:
    """`after` has the plan's nodes with their pods, and the pools as the change leaves them."""
    pools, loads = after.objects.of(NodePool), _loads(state, after)
    # The same plan for the same cluster has the same names, so applying it twice launches it once.
    facts = [(str(offer), offer.capacity_type, count) for offer, count in in_order(plan)]
    known = sorted([*state.nodes.names, *state.objects.of(NodeClaim)])
    name = hashlib.sha256(repr((facts, known)).encode()).hexdigest()[:8]
    items, left_out, claimed = list[Manifest](), Counter[tuple[str, str]](), NodeCounts()
    for offer, count in in_order(plan):
        pool = pools.get(offer.example.metadata.labels.get(NODE_POOL, ""))
        why = _why_not(offer, pool)
        if pool and not why:
            claimed[offer] = min(count, limits.room_for(offer, claimed))
            why = f"the NodePool {pool.name} would exceed its limits. Raise them, and plan again"
            requests = iter(loads.get(_kind(offer.example), ()))
            for _ in range(claimed[offer]):
                own = f"{pool.name[:_MAX_STEM].rstrip('.-')}-{name}-{len(items) + 1}"
                items.append(claim := claim_for(pool, offer.example, own, next(requests, {})))
                claim["metadata"]["labels"][PLAN] = name
                claim["metadata"]["annotations"][DO_NOT_DISRUPT] = "true"
        left_out[str(offer), why] += count - claimed[offer]
    missing = [
        f"No NodeClaim is made for {counted(count, 'node')} of {kind}: {why}."
        for (kind, why), count in (+left_out).items()
    ]
    used = sorted({item["metadata"]["labels"][NODE_POOL] for item in items})
    return NodeClaims(name, items, missing, list(_cautions([pools[n] for n in used], state)))


def _loads(before: ClusterState, after: ClusterState) -> dict[object, list[ResourceList]]:
    """By kind of node, what the pods on each new one request."""
    loads: dict[object, list[ResourceList]] = {}
    for row, node in enumerate(after.nodes.objects):
        if node.name not in before.nodes.row:
            used = {name: int(after.pods.requested(name)[row]) for name in node.status.allocatable}
            load = {r: parse_quantity(f"{n}{'m' * (r == CPU)}") for r, n in used.items() if n}
            loads.setdefault(_kind(node), []).append(load)
    return loads


def _kind(node: Node) -> object:
    labels = node.metadata.labels.items()
    return frozenset((k, v) for k, v in labels if k != HOSTNAME and v != node.name)


def _why_not(offer: NodeOffer, pool: NodePool | None) -> str:
    if pool is None:
        if name := offer.example.metadata.labels.get(NODE_POOL):
            return f"the input lacks the NodePool {name}"
        if offer.pool:
            return f"it is not Karpenter's. Resize the node group {offer.pool.name}"
        return "it is not Karpenter's"
    reference = pool.spec.template.spec.node_class_ref
    if pool.spec.replicas is not None:
        return f"the NodePool {pool.name} is static, and would remove it. Raise its replicas"
    if not (reference.group and reference.kind and reference.name):
        return f"the NodePool {pool.name} has no whole nodeClassRef"
    if not offer.instance_type:
        return "its instance type is not known"
    if key := forbidden_label(pool, offer.example):
        return f"the NodePool {pool.name} asks for another {key}, and would replace it"
    if set(pool.spec.template.spec.taints) != set(offer.example.spec.taints):
        return f"the NodePool {pool.name} gives its nodes other taints"
    return ""


def _cautions(pools: list[NodePool], state: ClusterState) -> Iterator[str]:
    if changed := [p.name for p in pools if state.objects.get(NodePool, p.name) != p]:
        yield f"Apply the NodePool {listed(changed)} first: the NodeClaims follow its new version."
    if untracked := [p.name for p in pools if POOL_HASH not in p.metadata.annotations]:
        yield (
            f"The input lacks the annotation {POOL_HASH} of {listed(untracked)}. Karpenter "
            "will not replace these nodes when the pool's template changes."
        )
    if orphans := [pool.name for pool in pools if not pool.metadata.uid]:
        yield (
            f"The input lacks the UID of {listed(orphans)}, so the NodeClaims have no owner. "
            "Deleting the pool will not delete them."
        )
    if pools:
        yield (
            "kscheduler does not read a pool's spec.template.metadata.annotations. If "
            f"{listed((pool.name for pool in pools), 8, 'or')} has any, add them here."
        )
