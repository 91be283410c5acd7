"""Karpenter's provisioning loop: it packs the pods, launches nodes, and packs the pods again."""

from collections import deque
from collections.abc import Sequence

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.common.plan import ScaleUp
from scheduler_core.controllers.autoscalers.karpenter.bins import FixedBin, Narrowed, OpenBin
from scheduler_core.controllers.autoscalers.karpenter.demands import (
    Demand,
)
from scheduler_core.controllers.autoscalers.karpenter.obstacles import (
    within_limits,
)
from scheduler_core.controllers.autoscalers.karpenter.provisioner import Provisioner, spent
from scheduler_core.controllers.autoscalers.karpenter.topology import Planned, Rule
from scheduler_core.model.node import HOSTNAME
from scheduler_core.model.pod import Pod

# Each round launches a node or is the last. A limit can hold a pool to one node in each.
_MAX_ROUNDS = 200
# Karpenter packs all the pods anew every 10 seconds, until its nodes have started and taken them.
_ROUNDS_BEFORE_NODES_START = 5


def scale_up(api: ApiServer, pods: Sequence[Pod]) -> ScaleUp:
    """Karpenter runs every few seconds, and so several times before its first node has started."""
    provisioner = Provisioner(api, pods)
    packing = kept = Packing(provisioner)
    for number in range(1, _MAX_ROUNDS):
        if not packing.open:
            break
        provisioner.launch(packing.open)
        settled = packing if number >= _ROUNDS_BEFORE_NODES_START else None
        kept, packing = packing, Packing(provisioner, settled)
    # The last round only confirms the one before, which shows best what each node is for.
    if packing.failed.keys() != kept.failed.keys() and not packing.open:
        kept = packing
    return provisioner.result({key: to.name for key, (to, _) in kept.placed.items()}, kept.failed)


class Packing:
    """One round: each pod, the largest first, takes the first node that will have it."""

    def __init__(self, provisioner: Provisioner, settled: "Packing | None" = None) -> None:
        """The pods that have a node in `settled` keep it."""
        self._of = provisioner
        self.starting = provisioner.starting_bins()
        self.running: dict[int, FixedBin] = {}
        self.open: list[OpenBin] = []
        self.placed: dict[str, tuple[FixedBin | OpenBin, Demand]] = {}
        self._left = dict(provisioner.left)
        self._fixed: dict[Demand, list[FixedBin]] = {}
        self._full: dict[Demand, set[OpenBin]] = {}
        self._failed_at: dict[Demand, int] = {}
        """How many pods had a node when it last failed. It fails again until another has one."""
        provisioner.topology.start_over(settled=bool(settled))
        if settled:
            self._keep(settled)
        queue, idle = deque(pod.key for pod in provisioner.queue if pod.key not in self.placed), 0
        while idle < len(queue):
            key = queue.popleft()
            if any(self._place(key, demand) for demand in provisioner.demands[key]):
                idle = 0
            else:
                queue.append(key)
                idle += 1
        self.failed = dict.fromkeys(queue)

    def _keep(self, settled: "Packing") -> None:
        self.running = {row: self._of.running_bin(row) for row in settled.running}
        bins = {each.name: each for each in (*self.running.values(), *self.starting)}
        for key, (old, demand) in settled.placed.items():
            self._of.topology.record(bins[old.name].take(demand))
            self.placed[key] = bins[old.name], demand

    def _place(self, key: str, demand: Demand) -> bool:
        if self._failed_at.get(demand) == len(self.placed):
            return False
        rules = self._of.topology.rules_for(demand)
        planned = (
            self._on_fixed(key, demand, rules)
            or self._on_open(key, demand, rules)
            or self._on_new(key, demand, rules)
        )
        if planned:
            self._of.topology.record(planned)
        else:
            self._failed_at[demand] = len(self.placed)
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
                bins[:index], self.placed[key] = passed, (each, demand)
                return each.take(demand)
        bins[:] = passed
        return None

    def _on_open(self, key: str, demand: Demand, rules: list[Rule]) -> Planned | None:
        self.open.sort(key=lambda each: len(each.pods))
        full = self._full.setdefault(demand, set())
        repelling = [r for r in rules if r.tally.key == HOSTNAME and r.tally.kind != "affinity"]
        for each in self.open:
            if each in full:
                continue
            if not (all(rule.allows(each.name) for rule in repelling) and each.has_room(demand)):
                full.add(each)
            elif isinstance(found := each.with_pod(demand, rules), Narrowed):
                self.placed[key] = each, demand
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
                new.caveat = provisioner.caveat(demand, rules, index)
                self.open.append(new)
                self.placed[key] = new, demand
                # Until the node is launched, the pool reckons with the largest that it could be.
                largest = {r: catalog.extent(found.offers, r, allocatable=False)[1] for r in left}
                self._left[pool.name] = spent(left, largest)
                return new.take(key, demand, found)
        return None
