"""Whether a cluster with fewer nodes is as able to lose each zone as it was."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.capacity.failures import stranded_by
from scheduler_core.analysis.capacity.proof_limits import is_large
from scheduler_core.analysis.capacity.scale_down import take_out
from scheduler_core.analysis.capacity.sums import needs_a_new_node, shortage
from scheduler_core.analysis.capacity.trials import (
    StuckPods,
    Trials,
    as_input,
    grouped,
    without_origins,
)
from scheduler_core.model.node import HOSTNAME, Node
from scheduler_core.model.placeholders import is_placeholder
from scheduler_core.model.pod_spec import hard_constraints
from scheduler_core.model.quantity import CPU
from scheduler_core.simulate.node_steps import stays_on_dead_node
from scheduler_core.simulate.scenario import Step
from scheduler_core.simulate.simulation import Simulation, settle
from scheduler_core.simulate.sure_moves import SureMoves
from scheduler_core.state import ClusterState


class Weakness(NamedTuple):
    """The loss of a zone that strands more pods than it did."""

    zone: str
    pods: StuckPods
    more: int

    @property
    def why(self) -> str:
        return _why(self.zone, f"{self.pods.members}: {self.pods.cause}")


class ZoneLoss:
    """The loss of one zone. It is simulated only when something is asked that no proof answers."""

    def __init__(self, trials: Trials, zone: str, sure: Callable[[], SureMoves]) -> None:
        self._before, self._zone, self._sure = trials, zone, sure
        self._nodes = _nodes_in(trials.state, zone)

    @cached_property
    def simulation(self) -> Simulation:
        trials, step = self._before, Step(lose_zone=self._zone)
        return trials.take_away(trials.settled, step, self._nodes, preempting=True)

    @property
    def is_simulated(self) -> bool:
        return "simulation" in vars(self)

    @cached_property
    def trials(self) -> Trials:
        """On the cluster after the loss."""
        return _after(self._before, self.simulation)

    @cached_property
    def stranded(self) -> list[StuckPods]:
        if not self.is_simulated and self._is_harmless():
            return []
        return _stranded(self._before, self.simulation)

    @cached_property
    def counts(self) -> Counter[str]:
        """Of the stranded pods, by workload."""
        return Counter(group.name for group in self.stranded for _ in group.pods)

    @property
    def spread(self) -> set[str]:
        """The workloads among them that have a hard spread constraint over more than nodes."""
        return {
            group.name
            for group in self.stranded
            for rule in hard_constraints(self.simulation.pod(group.pods[0]).spec)
            if rule.topology_key != HOSTNAME
        }

    def _is_harmless(self) -> bool:
        if not set(self._nodes).isdisjoint(self._before.backlog.placements.values()):
            return False
        pods = self._sure().off(self._nodes)
        return pods is not None and not any(map(stays_on_dead_node, pods))


class ZoneLosses:
    """Simulating every zone's loss for every node would take too long, so `screen` only estimates.

    It takes each node out of the clusters that the losses leave. `verify` tries the real order.
    """

    def __init__(self, trials: Trials, zones: Collection[str]) -> None:
        self._trials, self.zones = trials, sorted(zones)
        self._verified: dict[str, ZoneLoss] | None = None
        self._screened: dict[str, ClusterState] = {}
        """After each loss, without the nodes that were let go since."""
        self._last: dict[str, ClusterState] = {}

    def start_over(self) -> None:
        """From the nodes that were last accepted."""
        self._screened = {}

    def accept(self, losses: dict[str, ZoneLoss] | None) -> None:
        """Goes on without the nodes for which `verify` gave these. With None, it has all again."""
        self._verified = losses

    def shortage(self, node: Node) -> str:
        """Why `screen` would keep the node, if sums show it."""
        for zone in self._others(node):
            state = self._screened.get(zone) or self._losses[zone].simulation.state
            if pods := shortage(state, self._trials.engine, node.name, preempting=True):
                return _why(zone, pods)
        return ""

    def screen(self, node: Node) -> str:
        """Why the node must stay. Empty if it need not."""
        self._last = {}
        for zone in self._others(node):
            trials = self._losses[zone].trials
            state = self._screened.get(zone) or trials.settled
            simulation = _without(trials, state, node.name, zone)
            if stranded := _stranded(trials, simulation):
                return Weakness(zone, stranded[0], len(stranded[0].pods)).why
            self._last[zone] = simulation.state
        return ""

    def let_go(self) -> None:
        """The node that has just passed `screen` counts as gone from now on."""
        self._screened |= self._last

    def verify(
        self, drain: Simulation, nodes: list[str], advance: Callable[[], None]
    ) -> Weakness | dict[str, ZoneLoss]:
        """As `resilience` would, once the drained nodes are deleted. Advances after each zone."""
        if not self.zones:
            return {}
        gone = self._trials.run(without_origins(drain), [Step(remove_nodes=tuple(nodes))])
        trials = _after(self._trials, gone)
        losses = _losses(trials, set(zones_of(trials.state)) & set(self.zones))
        for zone, loss in losses.items():
            if weakness := self._weakness(zone, loss):
                return weakness
            advance()
        return losses

    def _others(self, node: Node) -> list[str]:
        """The zones that the node is not in, first those whose loss is simulated already.

        On a large cluster, one is enough for an estimate, and no other is simulated for it.
        """
        others = [zone for zone in self._losses if zone != node.zone]
        simulated = [zone for zone in others if self._losses[zone].is_simulated]
        if is_large(self._trials.state):
            return simulated or others[:1]
        return list(dict.fromkeys([*simulated, *others]))

    @property
    def _losses(self) -> dict[str, ZoneLoss]:
        return self._today if self._verified is None else self._verified

    @cached_property
    def _today(self) -> dict[str, ZoneLoss]:
        trials = self._trials
        if self.zones and trials.backlog.placements:
            # They have a node after the drain, so they must count before it too.
            trials = _after(trials, trials.backlog)
        return _losses(trials, self.zones)

    def _weakness(self, zone: str, after: ZoneLoss) -> Weakness | None:
        """With a workload to blame, if the loss strands more pods than it did.

        Which pods miss the last of the room is chance, so those are added up. A hard spread strands
        all that a zone has, and a drain may move the odd pod to any zone, so its worst zone counts.
        """
        if not after.stranded:
            return None

        def blaming(name: str, more: int) -> Weakness:
            return Weakness(zone, next(g for g in after.stranded if g.name == name), more)

        before = self._today[zone]
        # What strands nobody with fewer nodes is taken to strand nobody with all of them.
        if self._verified and zone in self._verified and not self._verified[zone].stranded:
            before = self._verified[zone]
        spread = before.spread
        for name in sorted(spread):
            if all(
                after.counts[name] > loss.counts[name] for loss in (before, *self._today.values())
            ):
                return blaming(name, 1)
        names = sorted((before.counts | after.counts).keys() - spread)
        more = {name: after.counts[name] - before.counts[name] for name in names}
        total = sum(more.values())
        return blaming(max(more, key=more.__getitem__), total) if total > 0 else None


def zones_of(state: ClusterState) -> list[str]:
    return sorted({node.zone for node in state.nodes.objects if node.ready} - {""})


def _nodes_in(state: ClusterState, zone: str) -> list[str]:
    def find() -> list[str]:
        return [node.name for node in state.nodes.objects if node.zone == zone]

    return state.derive(("nodes in zone", zone), [Node], find)


def _losses(trials: Trials, zones: Collection[str]) -> dict[str, ZoneLoss]:
    """The largest zone first, as its loss is the most likely to decide."""
    state, sure = trials.state, cache(lambda: SureMoves(trials.settled, trials.engine, trials.now))
    cpus = state.nodes.allocatable(CPU)
    ranked = sorted(zones, key=lambda z: (-cpus[state.nodes.named(_nodes_in(state, z))].sum(), z))
    return {zone: ZoneLoss(trials, zone, sure) for zone in ranked}


def _after(trials: Trials, simulation: Simulation) -> Trials:
    return dataclasses.replace(trials, state=as_input(simulation), progress=trials.check_cancelled)


def _why(zone: str, pods: str) -> str:
    return f"losing the zone {zone} would then strand {pods}"


def _without(trials: Trials, state: ClusterState, node: str, lost_zone: str) -> Simulation:
    """The real drain comes first, so no controller waits, and no dead zone skews a spread."""
    sandbox = trials.sandbox(state, preempting=True)
    sandbox.closed_nodes.update(_nodes_in(trials.state, lost_zone))
    for pod in sandbox.pods_on(node):
        if needs_a_new_node(pod):
            sandbox.recreate(pod, replace(pod.spec, topology_spread_constraints=()))
    take_out(sandbox, node)
    return settle(sandbox)


def _stranded(trials: Trials, simulation: Simulation) -> list[StuckPods]:
    return grouped(each for each in stranded_by(trials, simulation) if not is_placeholder(each[0]))
