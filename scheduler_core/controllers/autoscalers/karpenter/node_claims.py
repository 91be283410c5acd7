"""The NodeClaim that makes Karpenter launch one particular node of a pool."""

from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler_core.controllers.autoscalers.common.requirements import merged, of_labels, of_rules
from scheduler_core.controllers.autoscalers.karpenter.labels import is_well_known, node_class_label
from scheduler_core.model.karpenter import (
    CAPACITY_TYPE,
    NODE_POOL,
    ClaimResources,
    NodeClaim,
    NodePool,
    NodeRequirement,
)
from scheduler_core.model.meta import Labels, Manifest
from scheduler_core.model.node import INSTANCE_TYPE, ZONE, Node
from scheduler_core.model.quantity import ResourceList

POOL_HASH = "karpenter.sh/nodepool-hash"
"""Another annotation begins with it, and has the version of the hash."""


def forbidden_label(pool: NodePool, node: Node) -> str:
    """A label by which Karpenter would find that the node has drifted from the pool."""
    template, labels = pool.spec.template, node.metadata.labels
    rules = merged(of_rules(template.spec.requirements), of_labels(template.metadata.labels))
    known = (key for key in rules if key in labels or _is_the_users(key))
    return next((key for key in known if not rules[key].accepts(labels.get(key))), "")


def claim_for(pool: NodePool, node: Node, name: str, requests: ResourceList) -> Manifest:
    """Karpenter takes the node for initialised only once it offers what `requests` names."""
    template, has = pool.spec.template, node.metadata.labels
    rules = template.spec.requirements
    own = {rule.key: has[rule.key] for rule in rules if rule.key in has and _is_the_users(rule.key)}
    pinned = own | {key: has[key] for key in (INSTANCE_TYPE, ZONE, CAPACITY_TYPE) if key in has}
    # With one instance type, no minValues can be met.
    requirements = [replace(rule, min_values=0) for rule in rules if rule.key not in pinned]
    requirements += (NodeRequirement(key, "In", (value,)) for key, value in pinned.items())
    spec = replace(
        template.spec, requirements=tuple(requirements), resources=ClaimResources(requests)
    )
    labels: Labels = template.metadata.labels | own | node_class_label(spec.node_class_ref)
    # Without the pool's hash, the node would never be replaced when the template changes.
    hashes = {k: v for k, v in pool.metadata.annotations.items() if k.startswith(POOL_HASH)}
    metadata: dict[str, Any] = {
        "name": name,
        "labels": labels | {NODE_POOL: pool.name},
        "annotations": template.metadata.annotations | hashes,
    }
    if pool.metadata.uid:
        owner = {"apiVersion": pool.api_version, "kind": pool.kind, "name": pool.name}
        metadata["ownerReferences"] = [
            owner | {"uid": pool.metadata.uid, "blockOwnerDeletion": True}
        ]
    return {
        "apiVersion": NodeClaim.api_version,
        "kind": NodeClaim.__name__,
        "metadata": metadata,
        "spec": msgspec.json.decode(msgspec.json.encode(spec, enc_hook=str)),
    }


def _is_the_users(key: str) -> bool:
    """The cloud sets the others, by the machine that it starts."""
    domain = key.rpartition("/")[0]
    return not (is_well_known(key) or "karpenter" in domain or domain.startswith("topology."))
