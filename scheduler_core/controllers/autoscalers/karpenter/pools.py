"""A NodePool as provisioning sees it: what it may launch, and how much of its limits is used."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.common.catalog import Catalog, Offers, added, catalog_of
from scheduler_core.controllers.autoscalers.common.known_types import OF_THE_TYPE
from scheduler_core.controllers.autoscalers.common.requirements import (
    ABSENT,
    ANY,
    Allowed,
    Requirements,
    merged,
    of_labels,
    of_rules,
)
from scheduler_core.controllers.autoscalers.karpenter.demands import requests_of, selections_of
from scheduler_core.controllers.autoscalers.karpenter.labels import (
    Aliases,
    is_well_known,
    node_class_label,
)
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.controllers.daemon_pods import daemon_tolerations
from scheduler_core.controllers.daemonset import DaemonSetController
from scheduler_core.controllers.node_lifecycle import is_control_plane
from scheduler_core.model.karpenter import NODE_POOL, NodeClaim, NodePool
from scheduler_core.model.meta import Labels
from scheduler_core.model.node import OS, REGION, ZONE, Node, Taint, Toleration, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.requests import Amounts, amounts_of
from scheduler_core.model.workloads import DaemonSet, WorkloadKey
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import HostPort, host_ports_of

NODES = "nodes"
"""A limit on the number of nodes."""


class Daemon(NamedTuple):
    requests: Amounts
    ports: list[HostPort]
    tolerations: tuple[Toleration, ...]
    selections: tuple[Requirements, ...]

    def bears(self, taints: Iterable[Taint]) -> bool:
        hard = (taint for taint in taints if taint.effect != "PreferNoSchedule")
        return all(is_tolerated(taint, self.tolerations) for taint in hard)


@dataclass(eq=False)
class Pool:
    obj: NodePool
    catalog: Catalog
    labels: Labels
    """Those that all of its nodes have."""
    requirements: Requirements
    model: Node | None
    """A node like those that it launches."""
    offers: Offers = 0
    daemons: tuple[Daemon, ...] = ()

    @property
    def name(self) -> str:
        return self.obj.name

    @property
    def taints(self) -> tuple[Taint, ...]:
        return self.obj.spec.template.spec.taints

    @property
    def overhead(self) -> Amounts:
        return total_requests(self.daemons)

    def possible(self, labels: Requirements, key: str) -> Allowed:
        """The values that a node can still get. A label of one's own must come from the pool."""
        if key in labels:
            return labels[key]
        return ANY if is_well_known(key) or self.catalog.values(key) else ABSENT

    def decides(self, key: str) -> bool:
        """Whether a type that lacks the label gives a node that lacks it."""
        described = OF_THE_TYPE.match(key) or self.catalog.values(key)
        return bool(described) and key not in (OS, ZONE) and key not in self.labels

    def offering(self, key: str, allowed: Allowed) -> Offers:
        return self.catalog.matching(
            key, allowed if self.decides(key) else allowed._replace(absent=True)
        )

    def lacking_variety(self, offers: Offers) -> tuple[str, int] | None:
        """A label of which these offers have fewer values than its minValues."""
        for rule in self.obj.spec.template.spec.requirements if self.catalog.listed else ():
            if rule.min_values and (values := self.catalog.values(rule.key)):
                found = (1 for each in values.values() if each & offers)
                if (
                    sum(n for n, _ in zip(found, range(rule.min_values), strict=False))
                    < rule.min_values
                ):
                    return rule.key, rule.min_values
        return None


def total_requests(daemons: Iterable[Daemon]) -> Amounts:
    total: Amounts = {}
    for daemon in daemons:
        total = added(total, daemon.requests)
    return total


def why_inactive(pool: NodePool) -> str:
    """A pool without a status, as in a manifest, is taken to be ready."""
    if pool.metadata.deletion_timestamp:
        return "it is being deleted"
    if pool.spec.replicas is not None:
        return f"it is static: it keeps {pool.spec.replicas:,} nodes, whatever is Pending"
    ready = pool.status.condition("Ready")
    if ready and ready.status != "True":
        unmet = (c for c in pool.status.conditions if c.status != "True" and c is not ready)
        cause = next(
            (c.reason or c.type for c in unmet if c.type != "NodeRegistrationHealthy"), ready.reason
        )
        return f"it is not Ready ({cause})" if cause else "it is not Ready"
    return ""


def in_order(state: ClusterState) -> list[NodePool]:
    """As Karpenter tries them: by weight, and then by name from the end of the alphabet."""
    pools = state.objects.of(NodePool).values()
    return sorted(pools, key=lambda pool: (pool.spec.weight, pool.name), reverse=True)


def nodes_of(state: ClusterState, pool: str) -> list[Node]:
    rows = state.nodes.labels.topology(NODE_POOL).members.get(pool, ())
    return [state.nodes.objects[row] for row in rows]


def node_of(claim: NodeClaim, state: ClusterState) -> Node | None:
    return state.objects.get(Node, claim.status.node_name)


def with_size(claim: NodeClaim, state: ClusterState) -> NodeClaim:
    """One that is not launched yet has the size of its cheapest type, or else of its requests."""
    if claim.status.capacity or claim.status.allocatable or node_of(claim, state):
        return claim
    catalog, requests = catalog_of(state), claim.spec.resources.requests
    offers = catalog.holding(catalog.all, amounts_of(requests))
    for key, allowed in of_rules(claim.spec.requirements):
        offers &= catalog.matching(key, allowed._replace(absent=True))
    kind = next((offer.type for offer in catalog.each(offers)), None)
    capacity, allocatable = (kind.capacity, kind.allocatable) if kind else (requests, requests)
    return replace(claim, status=replace(claim.status, capacity=capacity, allocatable=allocatable))


def usage(state: ClusterState) -> dict[str, Amounts]:
    """By pool, what counts against its limits: the capacity of its nodes and of those to come."""
    machines: dict[str, Node | NodeClaim] = dict(state.objects.of(Node))
    for claim in state.objects.of(NodeClaim).values():
        node = node_of(claim, state)
        if node and claim.metadata.deletion_timestamp:
            machines.pop(node.name, None)
        elif not (claim.status.holds("Initialized") or (node and not claim.status.capacity)):
            machines[node.name if node else f"claim/{claim.name}"] = with_size(claim, state)
    found: dict[str, Amounts] = {}
    for each in machines.values():
        if (pool := each.metadata.labels.get(NODE_POOL)) and not each.metadata.deletion_timestamp:
            capacity = amounts_of(each.status.capacity or each.status.allocatable)
            found[pool] = added(found.get(pool, {}), capacity | {NODES: 1})
    return found


def headroom(pool: NodePool, used: Mapping[str, int]) -> Amounts:
    return {name: limit - used.get(name, 0) for name, limit in amounts_of(pool.spec.limits).items()}


def named_zones(state: ClusterState, aliases: Aliases) -> Iterator[str]:
    """Those that exist although they may have no node yet."""
    for pool in state.objects.of(NodePool).values():
        yield from _own_rules(pool, aliases).get(ZONE, ANY).only or ()
    claims = state.objects.of(NodeClaim).values()
    yield from filter(None, (claim.metadata.labels.get(ZONE) for claim in claims))


def listed_daemons(api: ApiServer, aliases: Aliases) -> list[Daemon]:
    """A DaemonSet's latest pod shows what admission adds to its template."""
    daemons = []
    for owner in api.state.objects.of(DaemonSet).values():
        pods = workload_pods(api.state, owner.namespace, owner.kind, owner.name)
        key = WorkloadKey(owner.namespace, owner.kind, owner.name)
        pod = pods[-1] if pods else DaemonSetController(api, key).pod_for("new")
        spec = replace(pod.spec, affinity=owner.spec.template.spec.affinity)
        daemons.append(_daemon(Pod(pod.metadata, spec), api.state, aliases))
    return daemons


def pool_of(
    obj: NodePool, api: ApiServer, catalog: Catalog, aliases: Aliases, daemons: list[Daemon]
) -> Pool:
    template, model = obj.spec.template, _model(api.before, obj.name)
    labels = template.metadata.labels | node_class_label(template.spec.node_class_ref)
    labels[NODE_POOL] = obj.name
    if model and REGION in model.metadata.labels:
        labels.setdefault(REGION, model.metadata.labels[REGION])
    requirements = merged(_own_rules(obj, aliases).items(), aliases.translated(of_labels(labels)))
    pool = Pool(obj, catalog, labels, requirements, model, catalog.all)
    for key, allowed in requirements.items():
        pool.offers &= pool.offering(key, allowed)

    def may_run(daemon: Daemon) -> bool:
        return daemon.bears(pool.taints) and any(
            not any(pool.possible(requirements, k).both(v).impossible for k, v in each.items())
            for each in daemon.selections
        )

    pool.daemons = tuple(filter(may_run, [*daemons, *_unlisted_daemons(api, model, aliases)]))
    return pool


def _own_rules(pool: NodePool, aliases: Aliases) -> Requirements:
    return merged(aliases.translated(of_rules(pool.spec.template.spec.requirements)))


def _model(state: ClusterState, pool: str) -> Node | None:
    """One of its own nodes or, for a pool that has none, one that is as like them as there is."""
    nodes = nodes_of(state, pool) or [n for n in state.nodes.objects if not is_control_plane(n)]
    return min(
        nodes,
        key=lambda n: (NODE_POOL not in n.metadata.labels, not n.ready, len(n.spec.taints)),
        default=None,
    )


def _unlisted_daemons(api: ApiServer, model: Node | None, aliases: Aliases) -> Iterator[Daemon]:
    for info in api.before.pods.on_node(model.name) if model else ():
        pod, owner = info.pod, info.pod.metadata.controller
        if (
            owner
            and pod.is_daemon
            and not api.state.objects.get(DaemonSet, owner.name, pod.namespace)
        ):
            yield _daemon(Pod(pod.metadata, replace(pod.spec, affinity=None)), api.state, aliases)


def _daemon(pod: Pod, state: ClusterState, aliases: Aliases) -> Daemon:
    return Daemon(
        requests_of(pod, state),
        host_ports_of(pod, of_sidecars=False),
        daemon_tolerations(pod.spec),
        selections_of(pod.spec, aliases),
    )
