"""Trying a whole gang on a copy of the cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from scheduler_core.plugin_api import (
    Cycle,
    Decision,
    Imagined,
    Ints,
    Node,
    Pod,
    PodInfo,
    SchedulingError,
    Victim,
)
from scheduler_core.plugins.amounts import amounts_of
from scheduler_core.plugins.coscheduling.gang import Gang

_MOST_DOMAINS = 20


@dataclass(frozen=True)
class Domain:
    """Where a gang has to stay. With no key, that is anywhere."""

    key: str = ""
    value: str = ""


@dataclass
class Outcome:
    domain: Domain
    nodes: dict[str, str] = field(default_factory=dict)
    """For each member that found a place, in the order they were placed."""
    victims: list[Victim] = field(default_factory=list)
    awaited: list[str] = field(default_factory=list)
    """Earlier victims that have yet to leave."""
    misfits: list[tuple[PodInfo, Decision]] = field(default_factory=list)
    short_of: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Of its minResources: what it asks for, and what there is."""
    whole: bool = False


class Trials:
    def __init__(self, cycle: Cycle, plugin: str, gang: Gang, topology_key: str) -> None:
        self._cycle = cycle
        self._plugin = plugin
        self._gang = gang
        self._key = topology_key
        infos = map(PodInfo, gang.pending)
        # A small pod could take the only node that a large one fits on.
        self.members = sorted(infos, key=lambda info: -self._size(info))

    def search(self) -> Outcome:
        """The same whichever member asks. Without a way, the try that came nearest."""
        domains = self._domains()
        tried = []
        for preempting in (False, True):
            for domain in domains:
                tried.append(self.run(domain, self.members, preempting=preempting))
                if tried[-1].whole:
                    return tried[-1]
        return max(tried, key=lambda outcome: len(outcome.nodes))

    def run(self, domain: Domain, members: Sequence[PodInfo], *, preempting: bool) -> Outcome:
        world, outcome = Imagined(self._cycle, {self._plugin: domain}), Outcome(domain)
        if preempting:
            outcome.awaited = list(self._earlier_victims())
            for key in outcome.awaited:
                world.remove(key)
        for info in members:
            if len(outcome.nodes) == self._gang.lacking:
                break
            # Room is kept for a nominated pod, so its fate says nothing of an equal one's.
            nominated = info.key in world.state.nominations
            like = (
                d for other, d in outcome.misfits if not nominated and _alike(other.pod, info.pod)
            )
            decision, earlier = next(like, None), None
            if decision is None:
                decision, earlier = world.place(info.pod, preempting=preempting)
            if decision.failed:
                raise SchedulingError(f"for {info.key}, of the same gang: {decision.message}")
            if decision.node is None:
                outcome.misfits.append((info, decision))
                continue
            outcome.nodes[info.key] = decision.node
            if earlier and earlier.preemption:
                chosen = earlier.preemption.chosen
                outcome.victims += (replace(v, node=v.node or chosen.node) for v in chosen.victims)
        if len(outcome.nodes) == self._gang.lacking:
            outcome.short_of = self._short_of(world, domain, outcome)
            outcome.whole = not outcome.short_of
        return outcome

    def _earlier_victims(self) -> Iterator[str]:
        state = self._cycle.state
        for node in sorted({state.nominations.get(info.key, "") for info in self.members} - {""}):
            for info in state.pods.on_node(node):
                if state.is_being_preempted(info.pod):
                    yield info.key

    def _short_of(
        self, world: Imagined, domain: Domain, outcome: Outcome
    ) -> dict[str, tuple[int, int]]:
        """What is free on the open nodes counts, and what the gang holds."""
        assert self._gang.group
        nodes, pods = world.state.nodes, world.state.pods
        usable = ~nodes.cordoned
        if domain.key:
            topology = nodes.labels.topology(domain.key)
            usable = usable & nodes.mask(topology.members.get(domain.value, ()))
        keys = (*outcome.nodes, *(pod.key for pod in self._gang.placed))
        own, short = [info for key in keys if (info := pods.get(key))], {}
        for name, wanted in amounts_of(self._gang.group.spec.min_resources).items():
            used = pods.per_node if name == "pods" else pods.requested(name)
            free = sum(np.maximum(nodes.allocatable(name) - used, 0)[usable].tolist())
            free += sum(1 if name == "pods" else info.requests.get(name, 0) for info in own)
            if free < wanted:
                short[name] = wanted, free
        return short

    def _domains(self) -> list[Domain]:
        """The tightest that seem to have room come first, to keep large ones for large gangs."""
        if not self._key:
            return [Domain()]
        if settled := settled_domain(self._cycle, self._gang, self._key):
            return [settled]
        cycle, first = self._cycle, self.members[0]
        topology = cycle.nodes.labels.topology(self._key)
        decision = Imagined(cycle, {self._plugin: Domain()}).decide(first.pod)
        possible = cycle.nodes.all.copy()
        for blocker in decision.blockers:
            if blocker.cause.unresolvable:
                possible &= ~blocker.nodes
        now = topology.totals(self._slots(first, free=True) * decision.feasible)
        ever = topology.totals(self._slots(first, free=False) * possible)
        rows = (cycle.nodes.row.get(cycle.state.nominations.get(m.key, "")) for m in self.members)
        promised = {topology.domain(row) for row in rows if row is not None}
        lacking = self._gang.lacking

        def promise(code: int) -> tuple[bool, bool, bool, int]:
            roomy = now[code] >= lacking
            unpromised = topology.domains[code] not in promised
            return not roomy, unpromised, ever[code] < lacking, now[code] if roomy else -now[code]

        codes = sorted(range(len(topology.domains)), key=promise)[:_MOST_DOMAINS]
        return [Domain(self._key, topology.domains[code]) for code in codes] or [Domain(self._key)]

    def _slots(self, info: PodInfo, *, free: bool) -> Ints:
        """Roughly how many such pods each node has room for. It only orders the domains."""
        nodes, pods = self._cycle.nodes, self._cycle.pods
        slots = nodes.allocatable("pods") - pods.per_node * free
        for name, amount in info.requests.items():
            if amount and name in nodes.resources:
                room = nodes.allocatable(name) - pods.requested(name) * free
                slots = np.minimum(slots, room // amount)
        return slots.clip(0)

    def _size(self, info: PodInfo) -> float:
        nodes = self._cycle.nodes
        largest = self._cycle.state.derive(
            "largest node",
            [Node],
            lambda: {r: int(nodes.allocatable(r).max()) for r in nodes.resources},
        )
        return max((n / (largest.get(r) or 1) for r, n in info.requests.items()), default=0)


def settled_domain(cycle: Cycle, gang: Gang, key: str) -> Domain | None:
    """That of its placed members."""
    topology = cycle.nodes.labels.topology(key)
    for pod in gang.placed:
        row = cycle.nodes.row.get(pod.spec.node_name)
        if row is not None and (value := topology.domain(row)) is not None:
            return Domain(key, value)
    return None


def _alike(one: Pod, other: Pod) -> bool:
    # Labels are left out, as a Job's or a StatefulSet's pods each have an index among them.
    return (
        one.spec == other.spec
        and not one.spec.resource_claims
        and not any(v.ephemeral for v in one.spec.volumes)
    )
