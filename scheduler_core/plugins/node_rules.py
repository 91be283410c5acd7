"""Node selectors as several plugins need them: which nodes pass, and why one does not."""

from collections.abc import Iterable

from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, equalities
from scheduler_core.state.arrays import Mask
from scheduler_core.state.labels import NAME_FIELD
from scheduler_core.state.nodes import NodeTable


def required_node_affinity(pod: Pod) -> NodeSelector | None:
    affinity = pod.spec.affinity
    return affinity.node_affinity.required if affinity and affinity.node_affinity else None


def wanted_nodes(pod: Pod, nodes: NodeTable) -> Mask:
    """The nodes that meet both the pod's nodeSelector and its required node affinity."""
    mask = nodes.labels.matching(equalities(pod.spec.node_selector))
    required = required_node_affinity(pod)
    return mask if required is None else mask & nodes.labels.matching_any(required)


def unmet_labels(requirements: Iterable[Requirement], node: Node) -> list[str]:
    found = []
    for requirement in requirements:
        value = node.metadata.labels.get(requirement.key)
        if not requirement.accepts(value):
            has = "no such label" if value is None else f"{requirement.key}={value}"
            found.append(f"needs {requirement}, has {has}")
    return found


def why_unmatched(selector: NodeSelector, node: Node) -> str:
    reasons = [_why_term_fails(term, node) for term in selector.node_selector_terms]
    if len(reasons) < 2:
        return reasons[0] if reasons else "there are no terms, so no node matches"
    return "; ".join(f"term {number}: {why}" for number, why in enumerate(reasons, 1))


def _why_term_fails(term: NodeSelectorTerm, node: Node) -> str:
    if term.flaw:
        return f"the term cannot be parsed ({term.flaw}), so it matches no node"
    unmet = unmet_labels(term.match_expressions, node) + [
        f"needs {field}"
        for field in term.match_fields
        if not field.accepts(node.name if field.key == NAME_FIELD else "")
    ]
    return ", and ".join(unmet) or "an empty term matches no node"
