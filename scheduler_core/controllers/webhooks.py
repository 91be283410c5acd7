"""Infers what mutating webhooks do to a workload's pods, by comparing one with its template."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.model.affinity import Affinity, NodeAffinity, PodAffinity
from scheduler_core.model.pod import Container, Pod, PodSpec, Resources
from scheduler_core.model.pod_defaults import with_containers, without_label_keys
from scheduler_core.model.pod_spec import all_containers, node_terms
from scheduler_core.model.quantity import ResourceList
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement

T = TypeVar("T")

_NAMED_FIELDS = ("scheduler_name", "priority_class_name", "runtime_class_name")


def with_injected(new: PodSpec, sibling: PodSpec, written: PodSpec) -> PodSpec:
    """`new`, with the containers that the sibling has beyond those `written` in its template."""
    own = {container.name for container in all_containers(written)}
    taken = own | {container.name for container in all_containers(new)}
    inits = sibling.init_containers
    # An init container's place decides which sidecars run beside it.
    first_own = next((i for i, container in enumerate(inits) if container.name in own), 0)

    def injected(containers: Iterable[Container]) -> tuple[Container, ...]:
        return tuple(container for container in containers if container.name not in taken)

    return replace(
        new,
        containers=new.containers + injected(sibling.containers),
        init_containers=(
            injected(inits[:first_own]) + new.init_containers + injected(inits[first_own:])
        ),
    )


def with_mutations(
    new: PodSpec, sibling: Pod, written: PodSpec, expected: PodSpec, *, literal: bool
) -> PodSpec:
    """A template's spec, changed as the sibling was.

    `written` is the sibling's template, and `expected` what admission alone makes of it.
    `literal` keeps the resources in which `new` differs from `written`, whatever a webhook did.
    """
    seen = without_label_keys(sibling.spec, sibling.metadata.labels)
    spec = with_containers(new, lambda c: _resized(c, seen, written, expected, literal=literal))
    spec = with_injected(spec, seen, written)
    own_volumes = {volume.name for volume in written.volumes + new.volumes}
    passed = set(written.scheduling_gates) - set(seen.scheduling_gates)
    return replace(
        spec,
        tolerations=new.tolerations + _beyond(seen.tolerations, expected.tolerations),
        node_selector=dict(seen.node_selector.items() - expected.node_selector.items())
        | new.node_selector,
        affinity=new.affinity if sibling.is_daemon else _affinity(new, seen, written),
        topology_spread_constraints=new.topology_spread_constraints
        + _beyond(seen.topology_spread_constraints, written.topology_spread_constraints),
        volumes=new.volumes
        + tuple(
            volume
            for volume in seen.volumes
            if volume.name not in own_volumes and (claim := sibling.claim_name(volume))
            if volume.ephemeral or not claim.endswith(sibling.name)
        ),
        # Whatever lifted the sibling's gates will lift them again.
        scheduling_gates=tuple(gate for gate in new.scheduling_gates if gate not in passed),
        **{
            name: value
            for name in _NAMED_FIELDS
            if (value := getattr(seen, name)) and value != getattr(expected, name)
            if getattr(new, name) == getattr(written, name)
        },
    )


def _beyond(seen: tuple[T, ...], expected: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(each for each in seen if each not in expected)


def _resized(container: Container, *specs: PodSpec, literal: bool) -> Container:
    named = ({c.name: c.resources for c in all_containers(spec)} for spec in specs)
    seen, written, expected = (each.get(container.name) for each in named)
    if seen is None or written is None or expected is None or seen == expected:
        return container

    def amounts(side: str) -> ResourceList:
        new, was, plain = (getattr(part, side) for part in (container.resources, written, expected))
        found: ResourceList = dict(new)
        for name, amount in getattr(seen, side).items():
            unchanged = new.get(name) == was.get(name)
            if amount == plain.get(name) or (literal and not unchanged):
                continue
            # If either could hold, the larger is the safe guess.
            other = (None if name in was else plain.get(name)) if unchanged else new.get(name)
            found[name] = other if other and other.milli > amount.milli else amount
        return found

    requests, limits = amounts("requests"), amounts("limits")
    limits |= {n: q for n, q in requests.items() if n in limits and q.milli > limits[n].milli}
    return replace(container, resources=Resources(requests, limits))


def _affinity(new: PodSpec, seen: PodSpec, written: PodSpec) -> Affinity | None:
    if seen.affinity == written.affinity:
        return new.affinity
    if new.affinity == written.affinity:
        return seen.affinity
    ours, theirs, was = (spec.affinity or Affinity() for spec in (new, seen, written))
    nodes = ours.node_affinity
    if added := _beyond(_in_every_term(seen), _in_every_term(written)):
        terms = node_terms(new) or (NodeSelectorTerm(),)
        narrowed = (replace(t, match_expressions=t.match_expressions + added) for t in terms)
        nodes = replace(nodes or NodeAffinity(), required=NodeSelector(tuple(narrowed)))
    return Affinity(
        nodes,
        _terms(ours.pod_affinity, theirs.pod_affinity, was.pod_affinity),
        _terms(ours.pod_anti_affinity, theirs.pod_anti_affinity, was.pod_anti_affinity),
    )


def _in_every_term(spec: PodSpec) -> tuple[Requirement, ...]:
    terms = node_terms(spec)
    first = terms[0].match_expressions if terms else ()
    return tuple(rule for rule in first if all(rule in term.match_expressions for term in terms))


def _terms(*sides: PodAffinity | None) -> PodAffinity | None:
    new, seen, written = (side or PodAffinity() for side in sides)
    both = PodAffinity(
        new.required + _beyond(seen.required, written.required),
        new.preferred + _beyond(seen.preferred, written.preferred),
    )
    return both if both.required or both.preferred else None
