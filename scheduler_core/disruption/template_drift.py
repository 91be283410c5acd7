"""Differences between a pod and its controller's template that could strand its replacement."""

from collections.abc import Iterator

from scheduler_core.model.affinity import Affinity
from scheduler_core.model.pod import DEFAULT_SCHEDULER, Pod, PodSpec
from scheduler_core.model.selectors import LabelSelector
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import controller_of


def drifted_fields(pod: Pod, state: ClusterState) -> list[str]:
    """The fields in which its template asks for something that the pod does not.

    The pod may ask for more than its template, since admission adds to it.
    """
    owner = controller_of(pod, state.objects)
    if owner is None:
        return []
    # A Deployment makes another ReplicaSet for each template, so any difference is admission's.
    if (parent := owner.metadata.controller) and parent.kind == "Deployment":
        return []
    return list(_differences(owner.spec.template.spec, pod.spec))


def _differences(template: PodSpec, own: PodSpec) -> Iterator[str]:
    if template.scheduler_name not in ("", DEFAULT_SCHEDULER, own.scheduler_name):
        yield "schedulerName"
    if template.scheduling_gates and own.node_name:
        yield "schedulingGates"
    if not template.node_selector.items() <= own.node_selector.items():
        yield "nodeSelector"
    # Most pods are like their templates, which is far quicker to see than what differs.
    if template.affinity != own.affinity and not (
        set(_required(template.affinity)) <= set(_required(own.affinity))
    ):
        yield "affinity"
    if template.topology_spread_constraints != own.topology_spread_constraints and not (
        _spreads(template) <= _spreads(own)
    ):
        yield "topologySpreadConstraints"
    has = {each.name: each.resources.requests for each in own.containers}
    for container in template.containers:
        asked = container.resources.limits | container.resources.requests
        given = has.get(container.name, {})
        if asked != given and any(
            amount.milli > 0 and (name not in given or amount.milli > given[name].milli)
            for name, amount in asked.items()
        ):
            yield "resources"
            return


def _required(affinity: Affinity | None) -> Iterator[object]:
    if affinity is None:
        return
    if affinity.node_affinity and (selector := affinity.node_affinity.required):
        yield "node", repr(selector)
    for side, rules in (("with", affinity.pod_affinity), ("apart", affinity.pod_anti_affinity)):
        for term in rules.required if rules else ():
            keys = term.match_label_keys + term.mismatch_label_keys
            pods = _as_written(term.label_selector, keys)
            yield side, term.topology_key, pods, term.namespaces, repr(term.namespace_selector)


def _as_written(selector: LabelSelector | None, label_keys: tuple[str, ...]) -> str:
    """A selector in comparable form. The API server merges label keys in, so those stand for it."""
    return repr(label_keys or selector)


def _spreads(spec: PodSpec) -> set[object]:
    return {
        (
            rule.topology_key,
            rule.max_skew,
            rule.min_domains,
            _as_written(rule.label_selector, rule.match_label_keys),
        )
        for rule in spec.topology_spread_constraints
        if rule.when_unsatisfiable == "DoNotSchedule"
    }
