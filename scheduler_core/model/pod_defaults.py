"""The defaults that the API server gives a pod, whatever else is in the cluster."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.model.affinity import PodAffinity, PodAffinityTerm, TopologySpreadConstraint
from scheduler_core.model.meta import Labels
from scheduler_core.model.node import Toleration
from scheduler_core.model.pod import Container, PodSpec, Resources
from scheduler_core.model.quantity import CPU, HUGEPAGES_PREFIX, MEMORY, Quantity, ResourceList
from scheduler_core.model.requests import can_be_pod_level, in_milli, peak_of_containers
from scheduler_core.model.selectors import LabelSelector, Requirement

Rule = TypeVar("Rule", PodAffinityTerm, TopologySpreadConstraint)

_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{state}", "Exists", effect="NoExecute", toleration_seconds=300)
    for state in ("not-ready", "unreachable")
)


def with_containers(spec: PodSpec, change: Callable[[Container], Container]) -> PodSpec:
    return replace(
        spec,
        containers=tuple(map(change, spec.containers)),
        init_containers=tuple(map(change, spec.init_containers)),
    )


def with_own_defaults(spec: PodSpec, labels: Labels) -> PodSpec:
    spec = with_containers(spec, _default_requests)
    if spec.host_network:
        spec = with_containers(spec, _default_host_ports)
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        spec = replace(spec, resources=_pod_level(spec, spec.resources))
    return _with_label_keys(_with_default_tolerations(spec), labels)


def _default_requests(container: Container) -> Container:
    own = container.resources
    if own.limits.keys() <= own.requests.keys():
        return container
    return replace(container, resources=Resources(own.limits | own.requests, own.limits))


def _default_host_ports(container: Container) -> Container:
    ports = (replace(p, host_port=p.host_port or p.container_port) for p in container.ports)
    return replace(container, ports=tuple(ports))


def _pod_level(spec: PodSpec, own: Resources) -> Resources:
    limits = {
        name: total
        for name, total in _totals(spec, lambda c: c.resources.limits).items()
        if name.startswith(HUGEPAGES_PREFIX) and name not in own.requests
    } | own.limits
    if not limits:
        return own
    requests = {name: limit for name, limit in limits.items() if can_be_pod_level(name)}
    for name, total in _totals(spec, lambda c: c.resources.requests).items():
        if name in (CPU, MEMORY):
            requests[name] = total
    return Resources(requests | own.requests, limits)


def _totals(spec: PodSpec, part: Callable[[Container], ResourceList]) -> ResourceList:
    peak = peak_of_containers(spec, lambda container: in_milli(part(container)))
    return {name: Quantity.from_milli(milli) for name, milli in peak.items()}


def _with_default_tolerations(spec: PodSpec) -> PodSpec:
    keys = {t.key for t in spec.tolerations if t.effect in ("", "NoExecute")}
    if "" in keys:
        return spec
    added = tuple(t for t in _DEFAULT_TOLERATIONS if t.key not in keys)
    return replace(spec, tolerations=spec.tolerations + added)


def _with_label_keys(spec: PodSpec, labels: Labels) -> PodSpec:
    if spec.affinity:
        affinity = replace(
            spec.affinity,
            pod_affinity=_merge_affinity_keys(spec.affinity.pod_affinity, labels),
            pod_anti_affinity=_merge_affinity_keys(spec.affinity.pod_anti_affinity, labels),
        )
        spec = replace(spec, affinity=affinity)
    constraints = tuple(
        replace(
            c, label_selector=_merge_label_keys(c.label_selector, labels, c.match_label_keys, ())
        )
        for c in spec.topology_spread_constraints
    )
    return replace(spec, topology_spread_constraints=constraints)


def _merge_affinity_keys(affinity: PodAffinity | None, labels: Labels) -> PodAffinity | None:
    def merged(term: PodAffinityTerm) -> PodAffinityTerm:
        keys = term.match_label_keys, term.mismatch_label_keys
        return replace(term, label_selector=_merge_label_keys(term.label_selector, labels, *keys))

    if affinity is None:
        return None
    return PodAffinity(
        tuple(map(merged, affinity.required)),
        tuple(
            replace(weighted, pod_affinity_term=merged(weighted.pod_affinity_term))
            for weighted in affinity.preferred
        ),
    )


def _merge_label_keys(
    selector: LabelSelector | None, labels: Labels, same: tuple[str, ...], other: tuple[str, ...]
) -> LabelSelector | None:
    if selector is None or not (same or other):
        return selector
    added = [Requirement(key, "In", (labels[key],)) for key in same if key in labels]
    added += [Requirement(key, "NotIn", (labels[key],)) for key in other if key in labels]
    # A pod copied from a cluster has them already.
    new = tuple(rule for rule in added if rule not in selector.match_expressions)
    return replace(selector, match_expressions=selector.match_expressions + new)


def without_label_keys(spec: PodSpec, labels: Labels) -> PodSpec:
    """The API server writes matchLabelKeys into the selectors, and refuses a pod that has both."""

    def plain(rule: Rule) -> Rule:
        if rule.label_selector is None:
            return rule
        added = [Requirement(k, "In", (labels[k],)) for k in rule.match_label_keys if k in labels]
        if isinstance(rule, PodAffinityTerm):
            keys = rule.mismatch_label_keys
            added += [Requirement(k, "NotIn", (labels[k],)) for k in keys if k in labels]
        kept = tuple(r for r in rule.label_selector.match_expressions if r not in added)
        return replace(rule, label_selector=replace(rule.label_selector, match_expressions=kept))

    if rules := spec.affinity:
        rules = replace(
            rules,
            pod_affinity=_each_term(rules.pod_affinity, plain),
            pod_anti_affinity=_each_term(rules.pod_anti_affinity, plain),
        )
    constraints = tuple(plain(rule) for rule in spec.topology_spread_constraints)
    return replace(spec, affinity=rules, topology_spread_constraints=constraints)


def _each_term(
    side: PodAffinity | None, change: Callable[[PodAffinityTerm], PodAffinityTerm]
) -> PodAffinity | None:
    if side is None:
        return None
    preferred = (replace(w, pod_affinity_term=change(w.pod_affinity_term)) for w in side.preferred)
    return PodAffinity(tuple(map(change, side.required)), tuple(preferred))
