"""Karpenter's provisioning loop: it packs the pods, launches nodes, and packs the pods again."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.catalog import added, catalog_of
from scheduler_core.controllers.autoscalers.karpenter import pools
from scheduler_core.controllers.autoscalers.karpenter.bins import FixedBin, Narrowed, OpenBin
from scheduler_core.controllers.autoscalers.karpenter.claims import incoming_claims
from scheduler_core.controllers.autoscalers.karpenter.demands import (
    Demand,
    IgnoredPodError,
    demands_of,
)
from scheduler_core.controllers.autoscalers.karpenter.labels import Aliases
from scheduler_core.controllers.autoscalers.karpenter.launch import launch, starting_bin
from scheduler_core.controllers.autoscalers.karpenter.obstacles import (
    Headroom,
    obstacles,
    within_limits,
)
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES, Pool
from scheduler_core.controllers.autoscalers.karpenter.topology import Planned, Rule, Topology
from scheduler_core.controllers.autoscalers.plan import Launch, Obstacle, ScaleUp
from scheduler_core.controllers.autoscalers.requirements import ANY, Allowed
from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.node import ZONE, Taint
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.requests import Amounts
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import host_ports_of

# Each round launches a node or is the last. A limit can hold a pool to one node in each.
_MAX_ROUNDS = 200


def scale_up(api: ApiServer, pods: Sequence[Pod]) -> ScaleUp:
    """Karpenter runs every few seconds, and so several times before its first node has started."""
    provisioner = Provisioner(api, pods)
    packing = kept = Packing(provisioner)
    for _ in range(_MAX_ROUNDS):
        if not packing.open:
            break
        provisioner.launch(packing.open)
        kept, packing = packing, Packing(provisioner)
    # The last round only confirms the one before, which shows best what each node is for.
    if packing.failed.keys() != kept.failed.keys() and not packing.open:
        kept = packing
    return provisioner.result(kept, packing)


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
        self.incoming = [each for _, each in incoming_claims(api)]
        self.launches: list[Launch] = []
        self.ignored: dict[str, str] = {}
        self.demands = dict(self._read(pods))
        self.queue = sorted((p for p in pods if p.key in self.demands), key=self._largest_first)
        self._roomy: dict[Demand, list[int]] = {}

    def launch(self, bins: list[OpenBin]) -> None:
        for each in bins:
            self.launches.append(new := launch(self.api, each, self.aliases))
            name, capacity = each.pool.name, self.catalog.capacity[new.instance_type]
            self.left[name] = spent(self.left[name], capacity)
            self.left_at_most[name] = spent(self.left_at_most[name], each.requests)

    def starting_bins(self) -> list[FixedBin]:
        nodes = [each.new.node for each in self.incoming] + [n.new.node for n in self.launches]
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
                mask &= nodes.allocatable(resource) - state.pods.requested(resource) >= amount
            if demand.pod.pvc_names and mask.any() and self.api.engine.has_profile(demand.pod):
                attempt = self.api.engine.attempt(Cycle(state, demand.pod, self.api.now))
                for blocker in attempt.decision.blockers:
                    mask &= ~blocker.nodes if blocker.plugin == "NodeVolumeLimits" else True
            self._roomy[demand] = rows_of(mask)
        return self._roomy[demand]

    def running_bin(self, row: int) -> FixedBin:
        nodes, pods = self.api.state.nodes, self.api.state.pods
        room = {r: int(nodes.allocatable(r)[row] - pods.requested(r)[row]) for r in nodes.resources}
        ports = [port for info in pods.on(row) if info.marks for port in host_ports_of(info.pod)]
        return FixedBin(nodes.objects[row], room, ports)

    def obstacles_to(self, demand: Demand, pool: Pool, rules: list[Rule]) -> list[Obstacle]:
        headroom = Headroom(self.left[pool.name], self.left_at_most[pool.name])
        return list(obstacles(pool, demand, rules, headroom, self.api.closed_zones))

    def result(self, kept: "Packing", last: "Packing") -> ScaleUp:
        on = {each.node.name: tuple(each.pods) for each in kept.starting}
        on |= {each.name: tuple(each.pods) for each in kept.open}
        refused = {
            key: [Obstacle("Karpenter", "", "pod", why)] for key, why in self.ignored.items()
        }
        known: dict[Demand, list[Obstacle]] = {}
        for key in kept.failed:
            if (first := self.demands[key][0]) not in known:
                known[first] = self._refusal(self.demands[key])
            refused[key] = known[first]
        return ScaleUp(
            [replace(each, pods=on.get(each.name, ())) for each in self.launches],
            [replace(each, pods=on.get(each.new.node.name, ())) for each in self.incoming],
            refused,
            {key: each.node.name for each in kept.running.values() for key in each.pods},
            kept.order,
        )

    def _refusal(self, demands: list[Demand]) -> list[Obstacle]:
        """By the pod's last demand, unless an earlier one turns on what is not known."""
        active, found = {pool.name: pool for pool in self.pools}, []
        rules = [self.topology.rules_for(demand) for demand in demands]
        for obj in self._all_pools:
            if (pool := active.get(obj.name)) is None:
                found.append(Obstacle("Karpenter", obj.name, "pool", pools.why_inactive(obj)))
                continue
            tries = [self.obstacles_to(d, pool, r) for d, r in zip(demands, rules, strict=True)][
                ::-1
            ]
            found += next((each for each in tries if each and each[0].kind == "unknown"), tries[0])
        return found or [Obstacle("Karpenter", "", "pool", "there is no NodePool")]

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


class Packing:
    """One round: each pod, the largest first, takes the first node that will have it."""

    def __init__(self, provisioner: Provisioner) -> None:
        self._of = provisioner
        self.starting = provisioner.starting_bins()
        self.running: dict[int, FixedBin] = {}
        self.open: list[OpenBin] = []
        self.order: list[str] = []
        self.failed: dict[str, None] = {}
        self._left = dict(provisioner.left)
        self._fixed: dict[Demand, list[FixedBin]] = {}
        self._full: dict[Demand, set[OpenBin]] = {}
        self._failed_at: dict[Demand, int] = {}
        """How many pods had a node when it last failed. It fails again until another has one."""
        provisioner.topology.start_over()
        queue, idle = deque(pod.key for pod in provisioner.queue), 0
        while idle < len(queue):
            key = queue.popleft()
            if any(self._place(key, demand) for demand in provisioner.demands[key]):
                idle = 0
            else:
                queue.append(key)
                idle += 1
        self.failed = dict.fromkeys(queue)

    def _place(self, key: str, demand: Demand) -> bool:
        if self._failed_at.get(demand) == len(self.order):
            return False
        rules = self._of.topology.rules_for(demand)
        planned = (
            self._on_fixed(key, demand, rules)
            or self._on_open(key, demand, rules)
            or self._on_new(key, demand, rules)
        )
        if planned:
            self._of.topology.record(planned)
            self.order.append(key)
        else:
            self._failed_at[demand] = len(self.order)
        return bool(planned)

    def _on_fixed(self, key: str, demand: Demand, rules: list[Rule]) -> Planned | None:
        if demand not in self._fixed:
            rows = self._of.roomy_rows(demand)
            self.running |= {r: self._of.running_bin(r) for r in rows if r not in self.running}
            self._fixed[demand] = [*map(self.running.__getitem__, rows), *self.starting]
        bins, passed = self._fixed[demand], []
        for index, each in enumerate(bins):
            if rules and not each.obeys(rules):
                passed.append(each)
            elif each.may_hold(demand):
                bins[:index] = passed
                return each.take(key, demand)
        bins[:] = passed
        return None

    def _on_open(self, key: str, demand: Demand, rules: list[Rule]) -> Planned | None:
        self.open.sort(key=lambda each: len(each.pods))
        full = self._full.setdefault(demand, set())
        for each in self.open:
            if each in full:
                continue
            if not each.has_room(demand):
                full.add(each)
            elif isinstance(found := each.with_pod(demand, rules), Narrowed):
                return each.take(key, demand, found)
            elif not rules:
                full.add(each)
        return None

    def _on_new(self, key: str, demand: Demand, rules: list[Rule]) -> Planned | None:
        provisioner, catalog = self._of, self._of.catalog
        for index, pool in enumerate(provisioner.pools):
            left = self._left[pool.name]
            offers = within_limits(pool, pool.offers & provisioner.available, left)
            if not offers or demand.untolerated(pool.taints):
                continue
            new = OpenBin.empty(pool, offers)
            if isinstance(found := new.with_pod(demand, rules), Narrowed):
                new.name = provisioner.api.node_name(pool.name)
                new.caveat = self._caveat(demand, rules, provisioner.pools[:index])
                self.open.append(new)
                # Until the node is launched, the pool reckons with the largest that it could be.
                largest = {r: catalog.extent(found.offers, r, allocatable=False)[1] for r in left}
                self._left[pool.name] = spent(left, largest)
                return new.take(key, demand, found)
        return None

    def _caveat(self, demand: Demand, rules: list[Rule], preferred: list[Pool]) -> str:
        for pool in preferred:
            for obstacle in self._of.obstacles_to(demand, pool, rules):
                if obstacle.kind == "unknown":
                    return f"the pool {pool.name} comes first, if it has a type with {obstacle.why}"
        return ""
