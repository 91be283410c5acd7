"""Trying a whole gang on a copy of the cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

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
from scheduler_core.plugins.common.amounts import amounts_of
from scheduler_core.plugins.common.gangs import Gang, key_of

_MAX_DOMAINS = 20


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
    needed: list[PodInfo] = field(default_factory=list)
    """As many members as the gang lacks."""
    shortfall: str = ""
    """Why it is not whole, once that has been put into words."""


class Trials:
    def __init__(self, cycle: Cycle, plugin: str, gang: Gang, topology_key: str) -> None:
        self._cycle = cycle
        self._plugin = plugin
        self._gang = gang
        self._key = topology_key

    @cached_property
    def members(self) -> list[PodInfo]:
        # A small pod could take the only node that a large one fits on.
        return sorted(map(PodInfo, self._gang.pending), key=lambda info: -self._size(info))

    def search(self) -> Outcome:
        """The same whichever member asks. Without a way, the try that came nearest."""
        domains = self._domains()
        # With no choice of domain or members, a try that may preempt does so only if it must.
        choice = len(domains) > 1 or len(self.members) > self._gang.lacking
        tried = []
        for preempting in (False, True) if choice or any(self._earlier_victims()) else (True,):
            for domain in domains:
                tried.append(self.run(domain, self.members, preempting=preempting))
                if tried[-1].whole:
                    return self._sparing(tried[-1])
        return max(tried, key=lambda outcome: len(outcome.nodes))

    def _sparing(self, outcome: Outcome) -> Outcome:
        """A gang that is evicted for a late member may leave room for the earlier ones too."""
        by_gang: dict[str, list[Victim]] = {}
        for victim in outcome.victims:
            key = key_of(self._cycle.state.objects.of(Pod)[victim.pod])
            by_gang.setdefault(key or f"{victim.pod}/", []).append(victim)
        largest = max(by_gang.values(), key=len, default=[])
        if len(largest) < 2 or largest[0] is outcome.victims[0]:
            return outcome
        other = self.run(outcome.domain, self.members, preempting=True, evicting=largest)
        return other if other.whole and len(other.victims) < len(outcome.victims) else outcome

    def fits_once_pods_have_left(self) -> bool:
        """Such as a member's own predecessor, which a Job replaces before it has stopped."""
        state = self._cycle.state
        leaving = [info.key for info in state.pods if state.is_leaving(info.pod)]
        gone = [Victim(key, 0) for key in leaving]
        return bool(gone) and any(
            self.run(domain, self.members, preempting=False, evicting=gone).whole
            for domain in self._domains()
        )

    def run(
        self,
        domain: Domain,
        members: Sequence[PodInfo],
        *,
        preempting: bool,
        evicting: Sequence[Victim] = (),
    ) -> Outcome:
        world, lacking = Imagined(self._cycle, {self._plugin: domain}), self._gang.lacking
        outcome = Outcome(domain, victims=list(evicting), needed=list(members[:lacking]))
        if preempting:
            outcome.awaited = list(self._earlier_victims())
        for key in (*outcome.awaited, *(victim.pod for victim in evicting)):
            world.remove(key)
        refused: list[tuple[PodInfo, Decision]] = []
        for turn, info in enumerate(members, 1):
            if len(outcome.nodes) == lacking:
                break
            # Room is kept for a nominated pod, so its fate says nothing of an equal one's.
            nominated = info.key in world.state.nominations
            like = (d for other, d in refused if not nominated and _alike(other.pod, info.pod))
            decision, earlier = next(like, None), None
            if decision is None:
                rest = members[turn : turn + lacking - len(outcome.nodes) - 1] if preempting else ()
                decision, earlier = world.place(info.pod, preempting=preempting, followers=rest)
                if decision.node is None:
                    refused.append((info, decision))
            if decision.failed:
                raise SchedulingError(f"for {info.key}, of the same gang: {decision.message}")
            if decision.node is None:
                outcome.misfits.append((info, decision))
                continue
            outcome.nodes[info.key] = decision.node
            if earlier and earlier.preemption:
                chosen = earlier.preemption.chosen
                outcome.victims += (replace(v, node=v.node or chosen.node) for v in chosen.victims)
        if len(outcome.nodes) == lacking:
            # minResources are a condition for starting. They must not cost a running gang its life.
            outcome.short_of = {} if self._gang.placed else self._short_of(world, domain, outcome)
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

        codes = sorted(range(len(topology.domains)), key=promise)[:_MAX_DOMAINS]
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
