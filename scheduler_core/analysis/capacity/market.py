"""All that a node plan can choose from, at one kind of price."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from scheduler_core.analysis.capacity.copies import Copies, zones_wanted
from scheduler_core.analysis.capacity.limits import Limits
from scheduler_core.analysis.capacity.offers import NodeOffer, NodesQuestion, price_by_name, title
from scheduler_core.analysis.capacity.packing import NodeCounts, templates_of
from scheduler_core.analysis.capacity.pool_offers import empty_groups, offer_of_launch, shortlist
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.controllers.autoscalers import has_autoscaler
from scheduler_core.controllers.autoscalers.common.catalog import Offer, catalog_of
from scheduler_core.controllers.autoscalers.common.plan import Launch
from scheduler_core.controllers.autoscalers.karpenter.node_claims import forbidden_label
from scheduler_core.controllers.autoscalers.karpenter.pools import why_inactive
from scheduler_core.explain.rejections import blockers_of
from scheduler_core.model.errors import InputError
from scheduler_core.model.instance_types import SIZE_FORMULA, SPOT
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.node import HOSTNAME, INSTANCE_TYPE
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.packing import TemplateNodes
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState

# So that a node without a price is bought only for a pod that no other node helps.
_UNPRICED_PENALTY = 100


class Market:
    """The offers for the pods that `base`, a simulation without new nodes, leaves or moves.

    `launches` are those that the autoscalers would make instead. Raises InputError.
    """

    def __init__(
        self,
        trials: Trials,
        question: NodesQuestion,
        base: Simulation,
        launches: Sequence[Launch] = (),
    ) -> None:
        question.check()
        self._trials, self._question, self._base = trials, question, base
        self._sandbox = trials.sandbox(base.state)
        self._sandbox.closed_zones |= base.sandbox.closed_zones
        self.pools = base.state.objects.of(NodePool)
        self.limits = Limits(trials.state, self.pools)
        self.notes: list[str] = []
        self._pods = list(_pods_in_play(base))
        self._copies = Copies(self._sandbox, self._pods)
        self._in_use = {
            (node.pool, node.metadata.labels.get(INSTANCE_TYPE))
            for node in trials.state.nodes.objects
        }
        self._own = [] if question.shapes else self._copies.of_nodes()
        self._empty = [] if question.shapes else list(empty_groups(trials.state))
        if not (question.shapes or self._own or has_autoscaler(base.state)):
            raise InputError("the cluster has no worker node to copy: give a list of shapes")
        usual = _distinct(self._usual())
        chosen = (_known_as(each, usual.values()) for each in launches if not question.shapes)
        theirs = list(filter(None, chosen))
        self._rate = self._dearest_size_unit([*self._own, *self._empty, *usual.values(), *theirs])
        final = self._priced({**_distinct(theirs), **usual})
        self._check_prices(final.values())
        self.offers = self._in_open_zones(final.values())
        """The cheapest first."""
        self._only_theirs = {offer for key, offer in final.items() if key not in usual}
        self.start = NodeCounts(filter(None, (final.get(_identity(each)) for each in theirs)))
        """The autoscalers' own choice."""

    @property
    def by_size(self) -> bool:
        return self._rate is None

    @property
    def pricing(self) -> str:
        if self._question.shapes or self._question.prices:
            return "as given"
        return f"by size: {SIZE_FORMULA}" if self.by_size else "from the list of instance types"

    @property
    def shortlist(self) -> list[NodeOffer]:
        """The offers to pack with. The autoscalers' choice may have many more."""
        return [offer for offer in self.offers if offer not in self._only_theirs]

    def try_out(self, state: ClusterState, pods: Iterable[Pod]) -> TemplateNodes[NodeOffer]:
        """Drops the offers that cannot start, and adds others for pods that have none."""
        templates = self._working(state, self.offers)
        lacking = []
        for pod in {equivalence_key(pod): pod for pod in pods if not pod.is_daemon}.values():
            suits = templates.class_of(pod).offers
            if suits <= self._only_theirs:
                self._only_theirs -= suits
            if not suits:
                lacking.append(pod)
        self.offers = list(templates.nodes)
        if reserve := lacking and self._in_open_zones(self._reserve(lacking)):
            others = self._working(state, reserve)
            useful = frozenset[NodeOffer]().union(*(others.class_of(pod).offers for pod in lacking))
            if useful:
                self.offers = _sorted([*self.offers, *(o for o in reserve if o in useful)])
                templates = templates_of(self._trials, state, self.offers)
        self.start = NodeCounts({o: n for o, n in self.start.items() if o in templates.nodes})
        return templates

    def capacity_type(self, offer: NodeOffer) -> str:
        """Empty where nothing suggests that there is a choice."""
        karpenter = offer.pool and offer.pool.autoscaler == "Karpenter"
        mixed = any(each.capacity_type == SPOT for each in (*self._own, *self.offers))
        return offer.capacity_type if karpenter or mixed else ""

    def traits(self, offer: NodeOffer) -> str:
        """What tells it from the other offers of its name, zone and capacity type."""
        row = offer.name, offer.zone, offer.capacity_type
        alike = [o for o in self.offers if (o.name, o.zone, o.capacity_type) == row]
        labels, taints = offer.example.metadata.labels, offer.example.spec.taints
        pool = self.pools.get(offer.pool.name) if offer.pool else None
        keys = [rule.key for rule in pool.spec.template.spec.requirements] if pool else []
        found = [
            f"{key}={labels[key]}" if key in labels else f"no {key}"
            for key in dict.fromkeys([*self._copies.selected, *keys])
            if any(o.example.metadata.labels.get(key) != labels.get(key) for o in alike)
        ]
        if any(each.example.spec.taints != taints for each in alike):
            found.append(f"taint {listed(map(str, taints))}" if taints else "no taint")
        if offer.pool and any(each.pool != offer.pool for each in alike):
            found.append(f"group {offer.pool.name}")
        return ", ".join(found)

    def _usual(self) -> Iterator[NodeOffer]:
        for shape in self._question.shapes:
            yield from self._copies.of_shape(shape)
        for offer in self._own:
            # A NodePool launches what it allows now, whatever it has launched before.
            if (pool := self._pool_of(offer)) is None or pool.spec.replicas is not None:
                yield offer
        yield from (offer for offer in self._empty if not offer.doubt)
        if self.pools and not self._question.shapes:
            yield from shortlist(
                self._sandbox, self._pods, self._has_price if self._question.prices else None
            )

    def _reserve(self, pods: list[Pod]) -> Iterable[NodeOffer]:
        """Nodes in zones that have none like them, or that no autoscaler is known to launch."""
        zones = zones_wanted(self._sandbox, pods)
        found = [*self._own, *self._empty, *self._copies.elsewhere(self._own, zones)]
        for shape in self._question.shapes if zones else ():
            found += () if shape.zones else self._copies.of_shape(shape, zones)
        known = set(map(_identity, self.offers))
        allowed = (each for each in found if _identity(each) not in known and self._may_be(each))
        return self._priced(_distinct(allowed)).values()

    def _may_be(self, offer: NodeOffer) -> bool:
        if (pool := self._pool_of(offer)) is None:
            return True
        active = pool.spec.replicas is not None or not why_inactive(pool)
        tainted = set(pool.spec.template.spec.taints) <= set(offer.example.spec.taints)
        return active and tainted and not forbidden_label(pool, offer.example)

    def _pool_of(self, offer: NodeOffer) -> NodePool | None:
        karpenter = offer.pool and offer.pool.autoscaler == "Karpenter"
        return self.pools.get(offer.pool.name) if offer.pool and karpenter else None

    def _quote(self, offer: NodeOffer) -> float | None:
        if self._question.shapes:
            return offer.quoted
        if not self._question.prices:
            return catalog_of(self._trials.state).price_of(offer.example)
        pool, kind = offer.example.pool, offer.instance_type
        return self._given_price(pool, kind, offer.capacity_type, title(offer.example))

    def _given_price(self, pool: str, kind: str, capacity_type: str, name: str) -> float | None:
        """A pool's price is for the types that it has, and not for all that it could launch."""
        whole_pool = pool if (pool, kind or None) in self._in_use else ""
        return price_by_name(self._question.prices, (name, kind, whole_pool), capacity_type)

    def _has_price(self, pool: str, offer: Offer) -> bool:
        kind = offer.type.name
        return self._given_price(pool, kind, offer.capacity_type, f"{pool}/{kind}") is not None

    def _dearest_size_unit(self, offers: list[NodeOffer]) -> float | None:
        """None if there are no prices."""
        rates = (price / o.size for o in offers if (price := self._quote(o)) is not None)
        return max(rates, default=1.0 if self._question.prices else None)

    def _priced(self, offers: dict[object, NodeOffer]) -> dict[object, NodeOffer]:
        found = {}
        for key, offer in offers.items():
            if self._rate is None:
                found[key] = replace(offer, quoted=offer.size)
            elif (price := self._quote(offer)) is not None or not self._question.prices:
                guess = _UNPRICED_PENALTY * (self._rate or 1) * offer.size
                found[key] = replace(offer, quoted=price, guess=guess)
        return found

    def _check_prices(self, offers: Iterable[NodeOffer]) -> None:
        unpriced = sorted({offer.name for offer in self._own if self._quote(offer) is None})
        if not self._question.prices:
            if unpriced and self.by_size and catalog_of(self._trials.state).has_prices:
                self.notes.append(f"The instance types have no price for {listed(unpriced, 8)}.")
            return
        if unpriced and not any(offers) and all(self._quote(o) is None for o in self._own):
            problem = f"has no price for any of the cluster's nodes: {listed(unpriced, 8)}"
            raise InputError(problem, field="prices")
        if unpriced:
            self.notes.append(f"Not considered, as they have no price: {listed(unpriced, 8)}.")
        quotes = Counter(
            (name, price)
            for name, price, _ in {(o.name, o.quoted, o.capacity_type) for o in offers}
        )
        if same := sorted(name for (name, _), kinds in quotes.items() if kinds > 1):
            self.notes.append(
                f"Spot and on-demand nodes of {listed(same)} have the same price. To tell them "
                f"apart, give one for {same[0]}/spot."
            )

    def _in_open_zones(self, offers: Iterable[NodeOffer]) -> list[NodeOffer]:
        closed = self._sandbox.closed_zones
        if lost := closed & {node.zone for node in self._trials.state.nodes.objects}:
            self.notes.append(
                f"No node is bought in {listed(sorted(lost))}, which the scenario takes away."
            )
        return _sorted(offer for offer in offers if offer.zone not in closed)

    def _working(self, state: ClusterState, offers: list[NodeOffer]) -> TemplateNodes[NodeOffer]:
        templates = templates_of(self._trials, state, offers)
        for offer in offers:
            if daemon := templates.unschedulable_daemon(offer):
                blockers = blockers_of(templates.decide(daemon), templates.row(offer))
                self.notes.append(
                    f"{offer.name} is not considered, as it cannot take the DaemonSet "
                    f"{daemon.namespace}/{workload_of(daemon)[1]}: "
                    f"{listed((blocker.caption for blocker in blockers), 2)}."
                )
                del templates.nodes[offer]
        return templates


def _known_as(launch: Launch, offers: Iterable[NodeOffer]) -> NodeOffer | None:
    """cluster-autoscaler copies a group's node, as one of the offers does."""
    if launch.autoscaler == "Karpenter":
        return offer_of_launch(launch)
    place = (launch.autoscaler, launch.pool), launch.zone
    return next((offer for offer in offers if (offer.pool, offer.zone) == place), None)


def _pods_in_play(base: Simulation) -> Iterator[Pod]:
    """A drain that is stuck has yet to evict some of them."""
    sandbox = base.sandbox
    held = (pod for name in sorted(sandbox.closed_nodes) for pod in sandbox.pods_on(name))
    pods = *sandbox.before.waiting.values(), *sandbox.created.values()
    return (pod for pod in (*pods, *(held if sandbox.blocked else ())) if not pod.is_daemon)


def _identity(offer: NodeOffer) -> object:
    labels = offer.example.metadata.labels
    own = frozenset(pair for pair in labels.items() if pair[0] != HOSTNAME)
    return offer.name, offer.node.like if offer.node.inherit else own, offer.zone


def _distinct(offers: Iterable[NodeOffer]) -> dict[object, NodeOffer]:
    return {_identity(offer): offer for offer in offers}


def _sorted(offers: Iterable[NodeOffer]) -> list[NodeOffer]:
    """At the same price, one that an autoscaler can launch comes first."""
    return sorted(offers, key=lambda o: (o.price, not o.pool, o.name, o.zone, o.capacity_type))
