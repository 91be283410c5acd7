"""Spread, affinity and anti-affinity, counted over real nodes and those that are only planned.

Karpenter counts a zone that a NodePool could launch in. kube-scheduler needs a node there.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.common.requirements import (
    ABSENT,
    ANY,
    Allowed,
    Requirements,
)
from scheduler_core.controllers.autoscalers.karpenter.demands import Demand
from scheduler_core.controllers.autoscalers.karpenter.labels import Aliases
from scheduler_core.model.affinity import TopologySpreadConstraint
from scheduler_core.model.node import HOSTNAME, Taint, Toleration, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import PodSelector
from scheduler_core.plugins.common.node_selectors import matching_nodes
from scheduler_core.plugins.pod_topology_spread.constraints import own_selector
from scheduler_core.state.arrays import Ints, Mask, rows_of
from scheduler_core.state.pod_info import AffinityTerm

Kind = Literal["spread", "affinity", "anti-affinity"]
PoolDomains = Callable[[str], Iterable[tuple[str, tuple[Taint, ...]]]]
"""For a label, each value that a pool could give a node, with that pool's taints."""


class Planned(NamedTuple):
    """A pod that was given a node, and what was then known of that node."""

    demand: Demand
    labels: Requirements
    taints: tuple[Taint, ...]


@dataclass(eq=False)
class Tally:
    """The pods that one rule counts, by domain."""

    kind: Kind
    key: str
    selects: Callable[[Demand], bool]
    domains: list[str]
    placed: Counter[str]
    max_skew: int = 0
    min_domains: int = 0
    includes: Callable[[Planned], bool] = lambda planned: True
    """Whether the pods on such a node count."""
    pods: Counter[str] = field(default_factory=Counter)
    """`placed`, and the pods that have been planned."""
    seen: int | None = 0
    """How many of the planned pods it has looked at. None until a pod needs it."""
    late: bool = False
    """Karpenter starts a new count for a pod whose affinity or tolerations it has relaxed. That
    count misses the pods that were planned before, so the spread can come out uneven."""
    _selected: dict[Demand, bool] = field(default_factory=dict)

    def catch_up(self, planned: list[Planned]) -> None:
        for each in () if self.seen is None else planned[self.seen :]:
            if each.demand not in self._selected:
                self._selected[each.demand] = self.selects(each.demand)
            if not self._selected[each.demand]:
                continue
            possible = each.labels.get(self.key, ANY).only or ()
            # A pod repels others from every domain that its node may yet turn out to be in.
            if (len(possible) == 1 or self.kind == "anti-affinity") and self.includes(each):
                self.pods.update(possible)
        self.seen = len(planned)


class Rule(NamedTuple):
    """A rule as it stands for the next pod."""

    tally: Tally
    selects_itself: bool
    open: list[str]
    """The domains that it allows, the best first. Not listed for nodes."""
    first_of_its_kind: bool = False
    """An affinity rule lets such a pod start anywhere."""

    def allows(self, domain: str | None) -> bool:
        tally = self.tally
        if tally.key != HOSTNAME or domain is None:
            return domain in self.open
        pods = tally.pods.get(domain, 0)
        if tally.kind == "spread":
            return pods + self.selects_itself <= tally.max_skew
        return self.first_of_its_kind or bool(pods) == (tally.kind == "affinity")

    def narrowed(self, possible: Allowed, offered: Callable[[str], bool]) -> Allowed:
        """What is left of a planned node's domains. Spread has to settle on one of the emptiest.

        Karpenter picks that one blindly, but goes on trying until it picks one that is `offered`.
        """
        left, pods = [domain for domain in self.open if possible.accepts(domain)], self.tally.pods
        if left and (self.tally.kind == "spread" or self.first_of_its_kind):
            emptiest = (domain for domain in left if pods[domain] == pods[left[0]])
            left = [next(filter(offered, emptiest), left[0])]
        return Allowed.one_of(left)


class Topology:
    def __init__(self, api: ApiServer, aliases: Aliases, pool_domains: PoolDomains) -> None:
        self._api, self._state = api, api.state
        self._aliases, self._pool_domains = aliases, pool_domains
        self._tallies: dict[Hashable, Tally] = {}
        self._of_demand: dict[Demand, list[tuple[Tally, bool]]] = {}
        self._repelling: dict[AffinityTerm, Pod] = {}
        self._unrelaxed: set[Hashable] = set()
        self._planned: list[Planned] = []

    def expect(self, demand: Demand) -> None:
        """Call it for every pod first: its anti-affinity binds the others too."""
        self._unrelaxed.add(_node_filter(demand))
        self._repelling |= {t: demand.pod for t in demand.terms if t.anti and not t.weight}

    def start_over(self, *, settled: bool) -> None:
        """Pods that have `settled` on their nodes are missed by no count."""
        self._planned = []
        for tally in self._tallies.values():
            tally.pods, tally.seen = tally.placed.copy(), None if tally.late and not settled else 0

    def record(self, planned: Planned) -> None:
        self._planned.append(planned)

    def rules_for(self, demand: Demand) -> list[Rule]:
        if demand not in self._of_demand:
            self._of_demand[demand] = list(self._tallies_for(demand))
        rules = []
        for tally, selects_itself in self._of_demand[demand]:
            tally.catch_up(self._planned)
            rules.append(_rule(tally, selects_itself, demand.required.get(tally.key, ANY)))
        return rules

    def _tallies_for(self, demand: Demand) -> Iterator[tuple[Tally, bool]]:
        pod = demand.pod
        for constraint in demand.spread:
            labels = own_selector(constraint, pod)
            selector = PodSelector(
                frozenset([pod.namespace] * (labels is not None)), labels or (), True
            )
            yield self._spread(demand, constraint, selector), _selects(selector, demand)
        for term in demand.terms:
            selector = self._selector(term)
            yield self._of_term(term, selector, pod), _selects(selector, demand)
        placed = self._state.pods.terms_matching(pod.metadata.labels)
        for term in {**self._repelling, **dict.fromkeys(placed)}:
            if term.anti and not term.weight and _selects(self._selector(term), demand):
                yield self._of_holders(term), False

    def _selector(self, term: AffinityTerm) -> PodSelector:
        namespaces: frozenset[str] | None = term.namespaces
        if term.selector is None:
            namespaces = frozenset()
        elif term.namespace_selector == ():
            namespaces = None
        elif term.namespace_selector:
            namespaces = term.namespaces | self._state.namespaces_matching(term.namespace_selector)
        return PodSelector(namespaces, term.selector or (), True)

    def _spread(
        self, demand: Demand, rule: TopologySpreadConstraint, selector: PodSelector
    ) -> Tally:
        nodes, pod = self._state.nodes, demand.pod
        selections = demand.selections if rule.node_affinity_policy == "Honor" else ({},)
        tolerations = pod.spec.tolerations if rule.node_taints_policy == "Honor" else None
        policies, own = (rule.node_affinity_policy, rule.node_taints_policy), _node_filter(demand)
        name = rule.topology_key, rule.max_skew, rule.min_domains, selector, policies, own
        bears = partial(_bears, tolerations)

        def includes(planned: Planned) -> bool:
            suits = (_may_meet(planned.labels, each) for each in selections)
            return bears(planned.taints) and any(suits)

        if name not in self._tallies:
            mask = matching_nodes(pod, nodes) if rule.node_affinity_policy == "Honor" else nodes.all
            if tolerations is not None:
                mask = mask & ~nodes.untolerated(tolerations).has_hard
            per_node = self._state.pods.count(selector) * mask
            selects = partial(_selects, selector)
            tally = self._tally("spread", rule.topology_key, selects, per_node, mask, bears)
            tally.includes, tally.late = includes, own not in self._unrelaxed
            tally.seen = None if tally.late else 0
            tally.max_skew, tally.min_domains = rule.max_skew, rule.min_domains
            self._tallies[name] = tally
        return self._tallies[name]

    def _of_term(self, term: AffinityTerm, selector: PodSelector, owner: Pod) -> Tally:
        if (name := (term.anti, term.topology_key, selector)) not in self._tallies:
            self._tallies[name] = self._tally(
                "anti-affinity" if term.anti else "affinity",
                term.topology_key,
                partial(_selects, selector),
                self._state.pods.count(selector),
                self._state.nodes.all,
                partial(_bears, owner.spec.tolerations),
            )
        return self._tallies[name]

    def _of_holders(self, term: AffinityTerm) -> Tally:
        """Counts the pods that have the term, and not those that it selects."""
        if term not in self._tallies:
            owner = self._repelling.get(term) or next(self._state.pods.holders(term)).pod
            self._tallies[term] = self._tally(
                "anti-affinity",
                term.topology_key,
                lambda demand: term in demand.terms,
                self._state.pods.count(term),
                self._state.nodes.all,
                partial(_bears, owner.spec.tolerations),
            )
        return self._tallies[term]

    def _tally(
        self,
        kind: Kind,
        key: str,
        selects: Callable[[Demand], bool],
        per_node: Ints,
        included: Mask,
        bears: Callable[[tuple[Taint, ...]], bool],
    ) -> Tally:
        """A pool's domains count only if the rule `bears` its taints."""
        nodes, key = self._state.nodes, self._aliases.name(key)
        if key == HOSTNAME:
            placed = Counter(
                {nodes.names[row]: int(per_node[row]) for row in rows_of(per_node > 0)}
            )
            return Tally(kind, key, selects, [], placed, pods=placed.copy())
        column = nodes.labels.topology(key)
        placed = +Counter(dict(zip(column.domains, column.totals(per_node).tolist(), strict=False)))
        domains = {
            d for d, used in zip(column.domains, column.spanned(included), strict=False) if used
        }
        domains.update(domain for domain, taints in self._pool_domains(key) if bears(taints))
        # Karpenter takes equally good domains in no fixed order.
        return Tally(
            kind, key, selects, self._api.in_any_order(sorted(domains)), placed, pods=placed.copy()
        )


def _rule(tally: Tally, selects_itself: bool, wanted: Allowed) -> Rule:
    pods, domains = tally.pods, [domain for domain in tally.domains if wanted.accepts(domain)]
    if tally.kind == "anti-affinity":
        return Rule(tally, selects_itself, [domain for domain in domains if not pods[domain]])
    if tally.kind == "affinity":
        if selects_itself and not any(map(wanted.accepts, pods)):
            return Rule(tally, selects_itself, domains, first_of_its_kind=True)
        return Rule(tally, selects_itself, [domain for domain in domains if pods[domain]])
    domains.sort(key=pods.__getitem__)
    fewest = pods[domains[0]] if domains and len(domains) >= tally.min_domains else 0
    most = fewest + tally.max_skew - selects_itself
    return Rule(tally, selects_itself, [domain for domain in domains if pods[domain] <= most])


def _node_filter(demand: Demand) -> Hashable:
    selections = tuple(frozenset(each.items()) for each in demand.selections)
    return selections, demand.pod.spec.tolerations, demand.bears_soft_taints


def _bears(tolerations: tuple[Toleration, ...] | None, taints: tuple[Taint, ...]) -> bool:
    return tolerations is None or all(is_tolerated(taint, tolerations) for taint in taints)


def _selects(selector: PodSelector, demand: Demand) -> bool:
    return selector.selects(demand.pod.namespace, demand.pod.metadata.labels)


def _may_meet(labels: Requirements, selection: Requirements) -> bool:
    return not any(labels.get(key, ABSENT).both(each).impossible for key, each in selection.items())
