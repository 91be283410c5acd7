"""`kubectl apply` of a NodePool, a NodeClaim, or cluster-autoscaler's status."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.controllers.autoscalers.common.plan import Obstacle, ScaleUp
from scheduler_core.controllers.autoscalers.common.requirements import are_met, merged, of_rules
from scheduler_core.controllers.autoscalers.karpenter.labels import Aliases
from scheduler_core.controllers.autoscalers.karpenter.launch import launch_claim
from scheduler_core.controllers.autoscalers.karpenter.pools import nodes_of
from scheduler_core.model.cluster_autoscaler import ConfigMap
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError
from scheduler_core.model.karpenter import (
    KarpenterStatus,
    NodeClaim,
    NodeClaimStatus,
    NodePool,
)
from scheduler_core.model.meta import Condition, KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.text import counted
from scheduler_core.simulate.new_nodes import join
from scheduler_core.simulate.sandbox import Sandbox

AutoscalerObject = NodePool | NodeClaim | ConfigMap

_DEFAULT_EXPIRY = "720h"
_STATUS_ONLY_REPORTS = (
    "The applied status stands for a change to the node groups. Make that change in the cloud or "
    "in cluster-autoscaler's flags: it overwrites this ConfigMap, and never reads it."
)


def apply_autoscaler_object(
    sandbox: Sandbox, obj: AutoscalerObject, old: KubeObject | None
) -> None:
    if isinstance(obj, ConfigMap) and not obj.data.status:
        return  # Some installers make it empty, for cluster-autoscaler to fill.
    sandbox.pools_changed = True
    if isinstance(obj, NodePool):
        _apply_pool(sandbox, obj, old if isinstance(old, NodePool) else None)
    elif isinstance(obj, ConfigMap):
        sandbox.put(obj)
        sandbox.note(_STATUS_ONLY_REPORTS)
    elif not isinstance(old, NodeClaim):
        _apply_claim(sandbox, replace(obj, status=NodeClaimStatus()))
    elif old.spec.requirements != obj.spec.requirements:
        sandbox.rejected[f"NodeClaim/{obj.name}"] = "its spec cannot be changed"


def _apply_pool(sandbox: Sandbox, pool: NodePool, old: NodePool | None) -> None:
    subject, template = f"NodePool/{pool.name}", pool.spec.template
    if old and (old.spec.replicas is None) != (pool.spec.replicas is None):
        sandbox.rejected[subject] = "spec.replicas cannot be added or taken away"
        return
    # Its conditions are about its node class.
    same_class = old and old.spec.template.spec.node_class_ref == template.spec.node_class_ref
    sandbox.put(replace(pool, status=old.status if old and same_class else KarpenterStatus()))
    nodes = nodes_of(sandbox.state, pool.name)
    if pool.spec.replicas not in (None, old.spec.replicas if old else len(nodes)):
        sandbox.doubt(
            subject, "it is static, and the nodes that it adds or removes are not modelled"
        )
    drifted = list(_drifted(sandbox, nodes, pool, old))
    if drifted and not _holds_drift(pool):
        why = f"{counted(len(drifted), 'node')} would drift from it"
        sandbox.doubt(subject, f"{why}, and how Karpenter then replaces nodes is not modelled")
    elif drifted:
        sandbox.note(
            f"{counted(len(drifted), 'node')} of the pool {pool.name} would drift, but its "
            "disruption budget lets none be replaced."
        )


def _drifted(
    sandbox: Sandbox, nodes: list[Node], pool: NodePool, old: NodePool | None
) -> Iterator[Node]:
    """Those that the change makes drift. A node that had drifted before is not its doing."""
    aliases = Aliases(sandbox.before.nodes)

    def suits(node: Node, each: NodePool) -> bool:
        rules = merged(aliases.translated(of_rules(each.spec.template.spec.requirements)))
        return are_met(rules, node.metadata.labels)

    rewritten = old is not None and _static_fields(old) != _static_fields(pool)
    for node in nodes:
        if rewritten or (not suits(node, pool) and (old is None or suits(node, old))):
            yield node


def _static_fields(pool: NodePool) -> object:
    """What every node is made with, so that a change to it replaces them all."""
    meta, spec = pool.spec.template.metadata, pool.spec.template.spec
    spans = spec.expire_after or _DEFAULT_EXPIRY, spec.termination_grace_period
    taints = set(spec.taints), set(spec.startup_taints)
    return meta.labels, meta.annotations, taints, spec.node_class_ref, list(map(_seconds, spans))


def _seconds(span: str) -> float | str:
    try:
        return parse_duration(span)
    except InputError:
        return span  # Such as `Never`.


def _holds_drift(pool: NodePool) -> bool:
    return any(
        budget.nodes in ("0", "0%") and not budget.schedule
        for budget in pool.spec.disruption.budgets
        if not budget.reasons or "Drifted" in budget.reasons
    )


def _apply_claim(sandbox: Sandbox, claim: NodeClaim) -> None:
    """Its machine is launched whatever is Pending, and whatever its pool's limits are."""
    subject, found = f"NodeClaim/{claim.name}", launch_claim(sandbox, claim)
    if isinstance(found, Obstacle):
        sandbox.doubt(subject, f"it may get no node, as {found.why}")
        return
    if found.doubt:
        sandbox.doubt(subject, f"its node may never start: {found.doubt}")
    started = NodeClaimStatus((Condition("Initialized", "True"),), found.name)
    sandbox.put(replace(claim, status=started))
    sandbox.scale_ups.append(ScaleUp([found]))
    join(sandbox, [found.new])
