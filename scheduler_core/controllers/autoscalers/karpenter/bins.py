"""The nodes that Karpenter packs pods on: those whose type is settled, and those it still plans."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, NamedTuple

from scheduler_core.controllers.autoscalers.common.catalog import Offers, added
from scheduler_core.controllers.autoscalers.common.requirements import (
    Allowed,
    Requirements,
    are_met,
    of_labels,
)
from scheduler_core.controllers.autoscalers.karpenter.demands import Demand
from scheduler_core.controllers.autoscalers.karpenter.pools import Pool
from scheduler_core.controllers.autoscalers.karpenter.topology import Planned, Rule
from scheduler_core.model.node import HOSTNAME, Node
from scheduler_core.model.requests import Amounts
from scheduler_core.state.pod_info import HostPort


@dataclass(eq=False)
class FixedBin:
    """A node that exists or has been launched."""

    node: Node
    room: Amounts
    ports: list[HostPort]

    def __post_init__(self) -> None:
        self.name = self.node.name
        self._labels = self.node.metadata.labels | {HOSTNAME: self.name}

    @cached_property
    def _requirements(self) -> Requirements:
        return dict(of_labels(self._labels))

    def may_hold(self, demand: Demand) -> bool:
        """Once false it stays so, however many more pods are planned."""
        room = self.room
        return (
            all(amount <= room.get(resource, 0) for resource, amount in demand.requests.items())
            and not demand.untolerated(self.node.spec.taints)
            and not clash(self.ports, demand.ports)
            and are_met(demand.wanted, self._labels)
            and any(are_met(each, self._labels) for each in demand.volumes)
        )

    def obeys(self, rules: list[Rule]) -> bool:
        return all(rule.allows(self._labels.get(rule.tally.key)) for rule in rules)

    def take(self, demand: Demand) -> Planned:
        self.room, self.ports = added(self.room, demand.requests, -1), self.ports + demand.ports
        return Planned(demand, self._requirements, self.node.spec.taints)


class Narrowed(NamedTuple):
    labels: Requirements
    offers: Offers


class Miss(NamedTuple):
    """Why a planned node cannot take a pod. It is put in words only if no pool takes the pod."""

    step: Literal["requirement", "volume", "topology", "ports", "size", "variety"]
    before: Narrowed
    key: str = ""
    wanted: Allowed = Allowed()
    rule: Rule | None = None


@dataclass(eq=False)
class OpenBin:
    """A NodeClaim in the making. Each pod narrows the labels and the offers that it may have."""

    pool: Pool
    name: str
    now: Narrowed
    requests: Amounts
    ports: list[HostPort]
    pods: list[str] = field(default_factory=list)
    caveat: str = ""

    @classmethod
    def empty(cls, pool: Pool, offers: Offers) -> "OpenBin":
        ports = [port for daemon in pool.daemons for port in daemon.ports]
        return cls(pool, "(new)", Narrowed(pool.requirements, offers), pool.overhead, ports)

    def has_room(self, demand: Demand) -> bool:
        """A quick test, which once false stays so."""
        if demand.untolerated(self.pool.taints):
            return False
        return bool(
            self.pool.catalog.holding(self.now.offers, added(self.requests, demand.requests))
        )

    def with_pod(self, demand: Demand, rules: list[Rule]) -> Narrowed | Miss:
        """Taints are for the caller to check."""
        for rule in rules:
            if rule.tally.key == HOSTNAME and not rule.allows(self.name):
                return Miss("topology", self.now, HOSTNAME, rule=rule)
        if clash(self.ports, demand.ports):
            return Miss("ports", self.now)
        chosen = self._narrowed("requirement", self.now, demand.wanted)
        if isinstance(chosen, Miss):
            return chosen
        found: Narrowed | Miss = chosen
        for volumes in demand.volumes:
            found = self._narrowed("volume", chosen, volumes)
            if isinstance(found, Narrowed):
                found = self._sized(found, demand, rules)
            if isinstance(found, Narrowed):
                break
        return found

    def take(self, key: str, demand: Demand, narrowed: Narrowed) -> Planned:
        self.now, self.requests = narrowed, added(self.requests, demand.requests)
        self.ports = self.ports + demand.ports
        self.pods.append(key)
        labels = {**narrowed.labels, HOSTNAME: Allowed.one_of([self.name])}
        return Planned(demand, labels, self.pool.taints)

    def _sized(self, now: Narrowed, demand: Demand, rules: list[Rule]) -> Narrowed | Miss:
        holding = self.pool.catalog.holding(now.offers, added(self.requests, demand.requests))

        def offered(key: str, domain: str) -> bool:
            return bool(holding & now.offers & self.pool.offering(key, Allowed.one_of([domain])))

        for rule in rules:
            if (key := rule.tally.key) != HOSTNAME:
                domains = rule.narrowed(self.pool.possible(now.labels, key), partial(offered, key))
                found = self._narrowed("topology", now, {key: domains})
                if isinstance(found, Miss):
                    return found._replace(rule=rule)
                now = found
        if not (offers := now.offers & holding):
            return Miss("size", now)
        sized = Narrowed(now.labels, offers)
        return Miss("variety", sized) if self.pool.lacking_variety(offers) else sized

    def _narrowed(
        self,
        step: Literal["requirement", "volume", "topology"],
        now: Narrowed,
        wanted: Mapping[str, Allowed],
    ) -> Narrowed | Miss:
        """It may leave no offer. Labels that cannot be are the deeper cause, so they come first."""
        labels, offers = dict(now.labels), now.offers
        for key, allowed in wanted.items():
            labels[key] = self.pool.possible(labels, key).both(allowed)
            if labels[key].impossible:
                return Miss(step, now, key, allowed)
            offers &= self.pool.offering(key, labels[key])
        return Narrowed(labels, offers)


def clash(held: Iterable[HostPort], wanted: list[HostPort]) -> HostPort | None:
    return (
        next((one for other in held for one in wanted if one.clashes(other)), None)
        if wanted
        else None
    )
