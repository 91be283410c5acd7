"""Matching of node selectors, and messages that say why a node does not match."""

import json
from collections.abc import Iterable, Iterator

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Rejected
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import (
    LABEL_VALUE,
    LABEL_VALUE_LENGTH,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    as_label,
    equalities,
    label_integer,
    shortened,
)
from scheduler_core.state.arrays import Mask
from scheduler_core.state.labels import NAME_FIELD
from scheduler_core.state.nodes import NodeTable

_NOT_A_NUMBER = "for 'Gt', 'Lt' operators, the value must be an integer"
_NOT_A_LABEL = (
    "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', "
    "and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or "
    f"'12345', regex used for validation is '{LABEL_VALUE.pattern}')"
)


def required_node_affinity(pod: Pod) -> NodeSelector | None:
    affinity = pod.spec.affinity
    return affinity.node_affinity.required if affinity and affinity.node_affinity else None


def matching_nodes(pod: Pod, nodes: NodeTable) -> Mask:
    """The nodes that meet both the pod's nodeSelector and its required node affinity."""
    selector = pod.spec.node_selector
    mask = nodes.labels.matching(equalities(selector)) if selector else nodes.all
    required = required_node_affinity(pod)
    return mask if required is None else mask & nodes.labels.matching_any(required)


def shortlisted_names(rules: Iterable[Requirement], key: str) -> set[str] | None:
    """The values that every `In` rule for the key allows. None if there is no such rule."""
    lists = [set(rule.values) for rule in rules if rule.key == key and rule.operator == "In"]
    return set.intersection(*lists) if lists else None


def outside_shortlist(cycle: Cycle, plugin: str, names: set[str], why: object) -> Mask:
    """The nodes that a PreFilter leaves out. Raises Rejected if the plugins agree on no name."""
    shortlists: dict[str, set[str]] = cycle.data.setdefault("shortlists", {})
    shortlists[plugin] = names
    if set.intersection(*shortlists.values()):
        return ~cycle.nodes.named(names)
    if len(shortlists) == 1:
        raise Rejected(f"node(s) didn't satisfy plugin {plugin}", str(why))
    raise Rejected(
        f"node(s) didn't satisfy plugin(s) [{' '.join(shortlists)}] simultaneously",
        f"the pod's node affinity and its volumes name different nodes: {why}",
    )


def unmet_labels(requirements: Iterable[Requirement], node: Node) -> list[str]:
    found = []
    for requirement in requirements:
        value = node.metadata.labels.get(requirement.key)
        if not requirement.accepts(value):
            has = "no such label" if value is None else f"{requirement.key}={as_label(value)}"
            found.append(f"needs {requirement}, has {has}")
    return found


def why_unmatched(selector: NodeSelector, node: Node) -> str:
    reasons = [_why_term_fails(term, node) for term in selector.node_selector_terms]
    if len(reasons) < 2:
        return reasons[0] if reasons else "there are no terms, so no node matches"
    return shortened([f"term {number}: {why}" for number, why in enumerate(reasons, 1)], "; ")


def _why_term_fails(term: NodeSelectorTerm, node: Node) -> str:
    if term.parse_error:
        return f"the term cannot be parsed ({term.parse_error}), so it matches no node"
    unmet = unmet_labels(term.match_expressions, node) + [
        f"needs {field}"
        for field in term.match_fields
        if not field.accepts(node.name if field.key == NAME_FIELD else "")
    ]
    return shortened(unmet, ", and ") or "an empty term matches no node"


def parse_errors(terms: Iterable[NodeSelectorTerm]) -> Iterator[str]:
    """kube-scheduler's words for values that the API server accepts and it cannot parse."""
    for number, term in enumerate(terms):
        for index, rule in enumerate(term.match_expressions):
            if rule.parse_error:
                yield from _value_errors(rule, f"[{number}].matchExpressions[{index}].values")


def _value_errors(rule: Requirement, path: str) -> Iterator[str]:
    for index, value in enumerate(rule.values):
        invalid = f"Invalid value: {json.dumps(value, ensure_ascii=False)}"
        if rule.operator in ("Gt", "Lt") and label_integer(value) is None:
            yield f"{path}[{index}]: {invalid}: {_NOT_A_NUMBER}"
        problems = []
        if len(value.encode()) > LABEL_VALUE_LENGTH:
            problems.append(f"must be no more than {LABEL_VALUE_LENGTH} characters")
        if not LABEL_VALUE.fullmatch(value):
            problems.append(_NOT_A_LABEL)
        if problems:
            yield f"{path}[{index}][{rule.key}]: {invalid}: {'; '.join(problems)}"
