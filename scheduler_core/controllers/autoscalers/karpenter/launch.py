"""Turns a planned node into the one that the cloud would start: its cheapest offer."""

from collections.abc import Iterable
from itertools import chain, takewhile

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.common.catalog import Catalog, added, catalog_of
from scheduler_core.controllers.autoscalers.common.plan import Launch, NewNode, Obstacle
from scheduler_core.controllers.autoscalers.common.requirements import Allowed, are_met
from scheduler_core.controllers.autoscalers.karpenter.bins import FixedBin, Narrowed, OpenBin
from scheduler_core.controllers.autoscalers.karpenter.claims import STARTED
from scheduler_core.controllers.autoscalers.karpenter.demands import requests_of
from scheduler_core.controllers.autoscalers.karpenter.labels import Aliases, is_well_known
from scheduler_core.controllers.autoscalers.karpenter.pools import (
    Daemon,
    Pool,
    listed_daemons,
    named_zones,
    nodes_of,
    pool_of,
    total_requests,
)
from scheduler_core.model.karpenter import NodeClaim, NodeClaimTemplate, NodePool, NodePoolSpec
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.node import HOSTNAME, INSTANCE_TYPE, ZONE, Node, NodeSpec, NodeStatus
from scheduler_core.model.requests import amounts_of
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import HostPort

_ONLY_SEEN = "only the instance types of the cluster's own nodes are known"
_NO_PRICES = "the instance types have no prices, so the smallest that fits is taken"


def launch(api: ApiServer, planned: OpenBin, aliases: Aliases) -> Launch:
    pool, (requirements, offers) = planned.pool, planned.now
    first = next(pool.catalog.each(offers))
    # Zones with the same price are equally likely.
    equals = takewhile(lambda o: o._replace(zone=first.zone) == first, pool.catalog.each(offers))
    offer = api.random.choice(list(equals))
    chosen = {
        key: value
        for key, allowed in requirements.items()
        if (value := allowed.single if is_well_known(key) else allowed.example()) is not None
    }
    labels = aliases.completed(offer.labels | chosen | STARTED | {HOSTNAME: planned.name})
    kind, kubelet = offer.type, pool.model.status if pool.model else NodeStatus()
    status = NodeStatus(
        kind.capacity or kind.allocatable,
        kind.allocatable or kind.capacity,
        node_info=kubelet.node_info,
        declared_features=kubelet.declared_features,
    )
    node = Node(ObjectMeta(planned.name, labels=labels), NodeSpec(taints=pool.taints), status)
    twins = api.before.nodes.labels.topology(INSTANCE_TYPE).members.get(kind.name, ())
    devices_of = api.before.nodes.names[twins[0]] if twins else ""
    return Launch(
        "Karpenter",
        pool.name,
        kind.name,
        offer.capacity_type,
        offer.price,
        NewNode(node, pool.model.name if pool.model else "", devices_of),
        tuple(planned.pods),
        planned.caveat or _why_estimated(pool.catalog),
        _why_it_may_not_start(pool, api.before),
    )


def launch_claim(api: ApiServer, claim: NodeClaim) -> Launch | Obstacle:
    """For a NodeClaim that somebody wrote by hand. Its requests include the DaemonSets'."""
    aliases = Aliases(api.before.nodes)
    template = NodeClaimTemplate(claim.metadata, claim.spec)
    own = NodePool(ObjectMeta(claim.pool or claim.name), NodePoolSpec(template))
    if real := api.state.objects.get(NodePool, claim.pool):
        own = replace(own, status=real.status)
    zones = [rule.values for rule in claim.spec.requirements if rule.key == ZONE]
    catalog = catalog_of(api.before, chain(named_zones(api.state, aliases), *zones))
    pool = pool_of(own, api, catalog, aliases, listed_daemons(api, aliases))
    requests = amounts_of(claim.spec.resources.requests)
    offers = catalog.holding(pool.offers, requests)
    to_be_had = offers & catalog.matching(ZONE, Allowed(excluded=frozenset(api.closed_zones)))
    if not offers:
        why = "no instance type that is known meets its requirements and requests"
        return Obstacle("Karpenter", claim.pool, "unknown", why)
    if not to_be_had:
        return Obstacle("Karpenter", claim.pool, "capacity", "its zone is lost")
    planned = OpenBin(pool, claim.name, Narrowed(pool.requirements, to_be_had), requests, [])
    return launch(api, planned, aliases)


def starting_bin(state: ClusterState, node: Node, daemons: Iterable[Daemon]) -> FixedBin:
    """Karpenter counts the requests of DaemonSet pods that are yet to come, but no ports."""
    labels, room = node.metadata.labels, amounts_of(node.status.allocatable)
    own = [
        daemon
        for daemon in daemons
        if daemon.bears(node.spec.taints) and are_met(daemon.selections[0], labels)
    ]
    room = added(room, total_requests(own), -1)
    for info in state.pods.on_node(node.name):
        if not info.pod.is_daemon:
            room = added(room, requests_of(info.pod, state), -1)
    return FixedBin(node, room, ports_on(state, node.name))


def ports_on(state: ClusterState, node: str) -> list[HostPort]:
    return [
        mark
        for info in state.pods.on_node(node)
        for mark in info.marks
        if isinstance(mark, HostPort)
    ]


def _why_estimated(catalog: Catalog) -> str:
    return _ONLY_SEEN if not catalog.listed else "" if catalog.has_prices else _NO_PRICES


def _why_it_may_not_start(pool: Pool, state: ClusterState) -> str:
    healthy = pool.obj.status.condition("NodeRegistrationHealthy")
    if healthy and healthy.status == "False":
        return "its latest nodes failed to join the cluster"
    for taint in pool.obj.spec.template.spec.startup_taints:
        got_past = (
            all(each.key != taint.key for each in node.spec.taints)
            for node in nodes_of(state, pool.name)
        )
        if not (any(daemon.bears([taint]) for daemon in pool.daemons) or any(got_past)):
            return (
                f"no DaemonSet tolerates its start-up taint {taint.key}, so nothing may remove it"
            )
    return ""
