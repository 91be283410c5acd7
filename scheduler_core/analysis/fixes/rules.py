"""Edits that relax a nodeSelector, an affinity or a spread constraint as little as possible."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from scheduler_core.analysis.fixes.edit import Edit, Levels
from scheduler_core.analysis.fixes.result import ChangeKind
from scheduler_core.model.affinity import (
    Affinity,
    NodeAffinity,
    PodAffinity,
    PodAffinityTerm,
    PreferredNodeTerm,
    TopologySpreadConstraint,
    WeightedPodAffinityTerm,
)
from scheduler_core.model.node import Node
from scheduler_core.model.pod import PodSpec
from scheduler_core.model.pod_spec import node_terms, pod_terms
from scheduler_core.model.selectors import (
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    selector_text,
)
from scheduler_core.model.text import counted, place_word
from scheduler_core.plugins.inter_pod_affinity.terms import same_place

_FULL_WEIGHT = 100
# A skew beyond this is no spreading any more.
_MAX_ADDED_SKEW = 32


def for_node_selector(spec: PodSpec, node: Node) -> Iterator[Edit]:
    for key, value in spec.node_selector.items():
        if node.metadata.labels.get(key) != value:
            yield Edit(
                "nodeSelector",
                key,
                f"Remove {key}={value} from the nodeSelector",
                4,
                (f"The pod may then run on nodes without {key}={value}.",),
                partial(with_selector, key, {}),
            )


def with_selector(old_key: str, new: dict[str, str], spec: PodSpec) -> PodSpec:
    kept = {key: value for key, value in spec.node_selector.items() if key != old_key}
    return replace(spec, node_selector=kept | new)


def for_node_affinity(spec: PodSpec, node: Node) -> Iterator[Edit]:
    terms = node_terms(spec)
    for index, term in enumerate(terms):
        labels = node.metadata.labels
        unmet = [
            r for r in term.match_expressions if r.parse_error or not r.accepts(labels.get(r.key))
        ]
        unmet += [rule for rule in term.match_fields if not rule.accepts(node.name)]
        if len(unmet) != 1:
            continue
        [rule] = unmet
        if rule.operator == "In" and not rule.parse_error and (value := labels.get(rule.key)):
            wider = replace(rule, values=(*rule.values, value))
            yield Edit(
                "nodeAffinity",
                "",
                f"Allow {rule.key}={value} too in the node affinity",
                3,
                (f"The pod may then run on any node with {wider}.",),
                partial(with_requirement, index, rule, wider),
            )
        yield Edit(
            "nodeAffinity",
            "",
            f"Remove {rule} from the node affinity",
            4,
            (f"The pod may then run on nodes that do not meet {rule}.",),
            partial(with_requirement, index, rule, None),
        )
    if terms:
        effect = f"The pod may then run on nodes that do not meet {NodeSelector(terms)}."
        title = "Make the node affinity preferred, not required"
        yield Edit("nodeAffinity", "", title, 4.5, (effect,), _preferring_nodes)


def with_requirement(
    index: int, old: Requirement, new: Requirement | None, spec: PodSpec
) -> PodSpec:
    def swapped(rules: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
        return tuple(filter(None, (new if rule == old else rule for rule in rules)))

    terms = list(node_terms(spec))
    term = terms[index]
    terms[index] = NodeSelectorTerm(swapped(term.match_expressions), swapped(term.match_fields))
    # An empty term matches no node, where one without its last requirement should match all.
    emptied = terms[index] == NodeSelectorTerm()
    return _with_node_affinity(spec, None if emptied else NodeSelector(tuple(terms)), ())


def _preferring_nodes(spec: PodSpec) -> PodSpec:
    # A preferred term that cannot be parsed would fail the whole attempt.
    terms = [
        term for term in node_terms(spec) if not term.parse_error and term != NodeSelectorTerm()
    ]
    return _with_node_affinity(spec, None, tuple(PreferredNodeTerm(_FULL_WEIGHT, t) for t in terms))


def _with_node_affinity(
    spec: PodSpec, required: NodeSelector | None, added: tuple[PreferredNodeTerm, ...]
) -> PodSpec:
    rules = spec.affinity or Affinity()
    preferred = (rules.node_affinity or NodeAffinity()).preferred + added
    return replace(spec, affinity=replace(rules, node_affinity=NodeAffinity(required, preferred)))


def term_target(spec: PodSpec, anti: bool, term: PodAffinityTerm) -> str:
    return str(pod_terms(spec, anti).index(term))


def for_pod_affinity(spec: PodSpec, anti: bool) -> Iterator[Edit]:
    kind: ChangeKind = "podAntiAffinity" if anti else "podAffinity"
    for own in pod_terms(spec, anti):
        whom = selector_text(own.label_selector.compiled()) if own.label_selector else "no selector"
        place = place_word(own.topology_key)
        effect = (
            f"The pod may then share a {place} with pods that have {whom}, and fail with them."
            if anti
            else f"The pod may then run with no pod that has {whom} {same_place(own.topology_key)}."
        )
        name = "anti-affinity" if anti else "affinity"
        title = f"Make the {name} to {whom} by {place} preferred, not required"
        change = partial(with_pod_term, anti, own, None)
        yield Edit(kind, term_target(spec, anti, own), title, 4.5, (effect,), change)


def with_pod_term(
    anti: bool, old: PodAffinityTerm, new: PodAffinityTerm | None, spec: PodSpec
) -> PodSpec:
    """With no `new`, the term becomes a preference."""
    rules, field = spec.affinity or Affinity(), "pod_anti_affinity" if anti else "pod_affinity"
    side = getattr(rules, field) or PodAffinity()
    required = tuple(filter(None, (new if term == old else term for term in side.required)))
    added = () if new else (WeightedPodAffinityTerm(_FULL_WEIGHT, old),)
    rules = replace(rules, **{field: PodAffinity(required, side.preferred + added)})
    return replace(spec, affinity=rules)


def for_spread(spec: PodSpec, rule: TopologySpreadConstraint, skewed: bool) -> Iterator[Edit]:
    """`skewed` is false for a node that lacks the constraint's label."""
    place = place_word(rule.topology_key)
    spread = f"the spread by {place}"

    def edit(title: str, cost: float, effect: str, change: Callable[[PodSpec], PodSpec]) -> Edit:
        return Edit("spread", rule.topology_key, title, cost, (effect,), change)

    def skew(level: int) -> Edit:
        most, left = rule.max_skew + 1 + level, _MAX_ADDED_SKEW - 2 - level
        raised = edit(
            f"Raise maxSkew of {spread} from {rule.max_skew} to {most}",
            3 + min(level / 4, 1.4),
            f"One {place} may then hold {counted(most, 'pod')} more than the emptiest.",
            changing(rule, max_skew=most),
        )
        stronger = Levels(left, lambda more: skew(level + 1 + more)) if left >= 0 else None
        return dataclasses.replace(raised, stronger=stronger)

    if skewed:
        for field, name, which in (
            ("node_taints_policy", "nodeTaintsPolicy", "whose taints the pod does not tolerate"),
            ("node_affinity_policy", "nodeAffinityPolicy", "that the pod does not select"),
        ):
            if getattr(rule, field) == "Ignore":
                effect = f"Nodes {which} no longer count, so the pods crowd onto the others."
                change = changing(rule, **{field: "Honor"})
                yield edit(f"Set {name}: Honor on {spread}", 2.5, effect, change)
        top = _MAX_ADDED_SKEW - 1
        # The search starts at the highest level, but seldom ends there, so it gets the lowest cost.
        yield dataclasses.replace(skew(top), cost=3, levels=Levels(top, skew))
        if rule.min_domains > 1:
            effect = f"The pods no longer have to reach {rule.min_domains} domains."
            yield edit(
                f"Remove minDomains from {spread}", 3.5, effect, changing(rule, min_domains=1)
            )
    effect = f"Nothing then stops the pods from gathering in one {place}."
    if [c.topology_key for c in spec.topology_spread_constraints].count(rule.topology_key) > 1:
        yield edit(
            f"Keep only the preferred spread by {place}", 4.5, effect, partial(_without, rule)
        )
    else:
        change = changing(rule, when_unsatisfiable="ScheduleAnyway", min_domains=1)
        yield edit(f"Make {spread} preferred (ScheduleAnyway)", 4.5, effect, change)


def changing(rule: TopologySpreadConstraint, **fields: Any) -> Callable[[PodSpec], PodSpec]:
    def change(spec: PodSpec) -> PodSpec:
        rules = (replace(c, **fields) if c == rule else c for c in spec.topology_spread_constraints)
        return replace(spec, topology_spread_constraints=tuple(rules))

    return change


def _without(rule: TopologySpreadConstraint, spec: PodSpec) -> PodSpec:
    kept = tuple(other for other in spec.topology_spread_constraints if other != rule)
    return replace(spec, topology_spread_constraints=kept)
