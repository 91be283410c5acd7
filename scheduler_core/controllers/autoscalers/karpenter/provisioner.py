"""What Karpenter knows while it provisions: the pools, the pods, and what it has launched."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.common.catalog import added, catalog_of
from scheduler_core.controllers.autoscalers.common.plan import Launch, Obstacle, ScaleUp
from scheduler_core.controllers.autoscalers.common.requirements import ANY, Allowed
from scheduler_core.controllers.autoscalers.karpenter import pools
from scheduler_core.controllers.autoscalers.karpenter.bins import FixedBin, OpenBin
from scheduler_core.controllers.autoscalers.karpenter.claims import incoming_claims
from scheduler_core.controllers.autoscalers.karpenter.demands import (
    Demand,
    IgnoredPodError,
    demands_of,
)
from scheduler_core.controllers.autoscalers.karpenter.labels import Aliases
from scheduler_core.controllers.autoscalers.karpenter.launch import launch, ports_on, starting_bin
from scheduler_core.controllers.autoscalers.karpenter.obstacles import (
    Headroom,
    obstacles,
)
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES, Pool
from scheduler_core.controllers.autoscalers.karpenter.topology import Rule, Topology
from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.node import ZONE, Taint
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.model.requests import Amounts
from scheduler_core.state.arrays import Ints, Mask, rows_of


class Provisioner:
    """What stays the same from one round to the next, and the nodes launched so far."""

    def __init__(self, api: ApiServer, pods: Sequence[Pod]) -> None:
        state, self.api = api.state, api
        self.aliases = aliases = Aliases(api.before.nodes)
        self.catalog = catalog_of(api.before, pools.named_zones(state, aliases))
        self.daemons = pools.listed_daemons(api, aliases)
        self._all_pools = pools.in_order(state)
        self.pools = [
            pools.pool_of(each, api, self.catalog, aliases, self.daemons)
            for each in self._all_pools
            if not pools.why_inactive(each)
        ]
        self.available = self.catalog.matching(ZONE, Allowed(excluded=frozenset(api.closed_zones)))
        used = pools.usage(state)
        self.left = {p.name: pools.headroom(p.obj, used.get(p.name, {})) for p in self.pools}
        self.left_at_most = dict(self.left)
        self.topology = Topology(api, aliases, self._domains)
        self.incoming = list(incoming_claims(api))
        self.launches: list[Launch] = []
        self.ignored: dict[str, str] = {}
        self.demands = dict(self._read(pods))
        self.queue = sorted((p for p in pods if p.key in self.demands), key=self._largest_first)
        self._roomy: dict[Demand, list[int]] = {}
        self._caveats: dict[tuple[Demand, int], str] = {}

    def launch(self, bins: list[OpenBin]) -> None:
        for each in bins:
            self.launches.append(new := launch(self.api, each, self.aliases))
            name, capacity = each.pool.name, self.catalog.capacity[new.instance_type]
            self.left[name] = spent(self.left[name], capacity)
            self.left_at_most[name] = spent(self.left_at_most[name], each.requests)

    def starting_bins(self) -> list[FixedBin]:
        """Karpenter fills them by name, which is their pool's and a random ending."""
        launched = self.api.in_any_order([each.new.node for each in self.launches])
        nodes = [each.new.node for each in self.incoming] + launched
        by_name = {pool.name: pool.daemons for pool in self.pools}
        return [
            starting_bin(self.api.state, node, by_name.get(node.pool, self.daemons))
            for node in sorted(nodes, key=lambda node: node.pool)
        ]

    def roomy_rows(self, demand: Demand) -> list[int]:
        """The running nodes that Karpenter may think of, although the scheduler rejected them."""
        if demand not in self._roomy:
            state, nodes = self.api.state, self.api.state.nodes
            mask = ~(
                nodes.cordoned
                | self._out_of_play
                | nodes.untolerated(demand.pod.spec.tolerations).has_hard
            )
            for resource, amount in demand.requests.items():
                mask &= self._free(resource) >= amount
            if demand.pod.pvc_names and mask.any() and self.api.engine.has_profile(demand.pod):
                attempt = self.api.engine.attempt(Cycle(state, demand.pod, self.api.now))
                for blocker in attempt.decision.blockers:
                    mask &= ~blocker.nodes if blocker.plugin == "NodeVolumeLimits" else True
            self._roomy[demand] = rows_of(mask)
        return self._roomy[demand]

    def running_bin(self, row: int) -> FixedBin:
        nodes = self.api.state.nodes
        room = {resource: int(self._free(resource)[row]) for resource in nodes.resources}
        return FixedBin(nodes.objects[row], room, ports_on(self.api.state, nodes.names[row]))

    def obstacles_to(self, demand: Demand, pool: Pool, rules: list[Rule]) -> list[Obstacle]:
        headroom = Headroom(self.left[pool.name], self.left_at_most[pool.name])
        return list(obstacles(pool, demand, rules, headroom, self.api.closed_zones))

    def caveat(self, demand: Demand, rules: list[Rule], rank: int) -> str:
        """Whether a pool before the one at `rank` might have launched the node instead."""
        if (demand, rank) not in self._caveats:
            rivals = (
                f"the pool {pool.name} comes first, if it has a type with {each.why}"
                for pool in self.pools[:rank]
                for each in self.obstacles_to(demand, pool, rules)
                if each.kind == "unknown"
            )
            self._caveats[demand, rank] = next(rivals, "")
        return self._caveats[demand, rank]

    def result(self, nodes: dict[str, str], failed: Iterable[str]) -> ScaleUp:
        """`nodes` has the node of each pod that was given one, in their order."""
        # A later round may move a node's pods to another. It is still launched for them.
        for each in reversed(self.launches):
            if each.name not in nodes.values():
                nodes |= {key: each.name for key in each.pods if key in nodes}
        on: dict[str, tuple[str, ...]] = {}
        for key, name in nodes.items():
            on[name] = (*on.get(name, ()), key)
        refused = {
            key: [Obstacle("Karpenter", "", "pod", why)] for key, why in self.ignored.items()
        }
        known: dict[Demand, list[Obstacle]] = {}
        for key in failed:
            if (first := self.demands[key][0]) not in known:
                known[first] = self._refusal(self.demands[key])
            refused[key] = known[first]
        starting = {each.name for each in self.launches} | {e.new.node.name for e in self.incoming}
        return ScaleUp(
            [replace(each, pods=on.get(each.name, ())) for each in self.launches],
            [replace(each, pods=on.get(each.new.node.name, ())) for each in self.incoming],
            refused,
            {key: name for key, name in nodes.items() if name not in starting},
            list(nodes),
        )

    def _refusal(self, demands: list[Demand]) -> list[Obstacle]:
        """By the pod's last demand, unless an earlier one turns on what is not known."""
        active, found = {pool.name: pool for pool in self.pools}, []
        rules = {demand: self.topology.rules_for(demand) for demand in demands}
        for obj in self._all_pools:
            if (pool := active.get(obj.name)) is None:
                found.append(Obstacle("Karpenter", obj.name, "pool", pools.why_inactive(obj)))
                continue
            tries = [self.obstacles_to(demand, pool, rules[demand]) for demand in reversed(demands)]
            found += next((each for each in tries if each and each[0].kind == "unknown"), tries[0])
        return found or [Obstacle("Karpenter", "", "pool", "there is no NodePool")]

    def _free(self, resource: str) -> Ints:
        nodes, pods = self.api.state.nodes, self.api.state.pods
        used = pods.per_node if resource == PODS else pods.requested(resource)
        return nodes.allocatable(resource) - used

    @cached_property
    def _out_of_play(self) -> Mask:
        nodes = self.api.state.nodes
        gone = (n.name for n in nodes.objects if n.metadata.deletion_timestamp or not n.ready)
        return nodes.named([*gone, *(each.new.node.name for each in self.incoming)])

    def _read(self, pods: Sequence[Pod]) -> Iterator[tuple[str, list[Demand]]]:
        soft = any(t.effect == "PreferNoSchedule" for pool in self.pools for t in pool.taints)
        known: dict[bytes, list[Demand]] = {}
        for pod in pods:
            try:
                if (alike := equivalence_key(pod)) not in known:
                    known[alike] = demands_of(pod, self.api.state, self.aliases, soft)
                    self.topology.expect(known[alike][0])
                yield pod.key, known[alike]
            except IgnoredPodError as error:
                self.ignored[pod.key] = str(error)

    def _largest_first(self, pod: Pod) -> tuple[object, ...]:
        requests, meta = self.demands[pod.key][0].requests, pod.metadata
        size = -requests.get(CPU, 0), -requests.get(MEMORY, 0)
        return *size, meta.creation_timestamp or self.api.now, meta.uid, pod.key

    def _domains(self, key: str) -> Iterator[tuple[str, tuple[Taint, ...]]]:
        for pool in self.pools:
            allowed = pool.requirements.get(key, ANY)
            for value in allowed.only or filter(allowed.accepts, self.catalog.values(key)):
                yield value, pool.taints


def spent(left: Amounts, node: Amounts) -> Amounts:
    return {
        name: amount for name, amount in added(left, node | {NODES: 1}, -1).items() if name in left
    }
