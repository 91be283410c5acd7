"""Whether a cluster with fewer nodes is as able to lose each zone as it was."""

import dataclasses
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.capacity.failures import stranded_by
from scheduler_core.analysis.capacity.scale_down import take_out
from scheduler_core.analysis.capacity.trials import StuckPods, Trials, as_input, grouped
from scheduler_core.model.node import HOSTNAME, Node
from scheduler_core.model.placeholders import is_placeholder
from scheduler_core.model.pod_spec import hard_constraints
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import Step
from scheduler_core.simulate.simulation import Simulation, settle
from scheduler_core.state import ClusterState


class Weakness(NamedTuple):
    """The loss of a zone that strands more pods than it did."""

    zone: str
    pods: StuckPods

    @property
    def why(self) -> str:
        pods = self.pods
        return f"losing the zone {self.zone} would then strand {pods.members}: {pods.cause}"


class _Loss(NamedTuple):
    stranded: list[StuckPods]
    counts: Counter[str]
    """By workload."""
    spread: set[str]
    """The workloads among them that have a hard spread constraint over more than nodes."""
    trials: Trials
    """On the cluster after the loss."""


class ZoneLosses:
    """Simulating every zone's loss for every node would take too long, so `screen` only estimates.

    It takes each node out of the clusters that the losses leave. `verify` tries the real order.
    """

    def __init__(self, trials: Trials, zones: Collection[str]) -> None:
        self._trials = trials
        if zones and trials.backlog.placements:
            # They have a node after the drain, so they must count before it too.
            trials = dataclasses.replace(trials, state=as_input(trials.backlog))
        self._before = self._verified = {zone: _lose(trials, zone) for zone in zones}
        self._states: dict[str, ClusterState] = {}

    def start_over(self) -> None:
        """From the nodes that were last verified."""
        self._states = {zone: loss.trials.settled for zone, loss in self._verified.items()}

    def screen(self, node: Node) -> Weakness | None:
        """If it finds no weakness, the node counts as gone from now on."""
        states = {}
        for zone, state in self._states.items():
            if zone != node.zone:
                trials = self._verified[zone].trials
                simulation = _without(trials, state, node.name, zone)
                if stranded := _stranded(trials, simulation):
                    return Weakness(zone, stranded[0])
                states[zone] = simulation.state
        self._states |= states
        return None

    def verify(self, drain: Simulation, nodes: list[str]) -> Weakness | None:
        """As `resilience` would, once the drained nodes are deleted."""
        if not self._before:
            return None
        gone = self._trials.run(as_input(drain), [Step(remove_nodes=tuple(nodes))])
        trials, losses = dataclasses.replace(self._trials, state=as_input(gone)), {}
        for zone in [zone for zone in zones_of(trials.state) if zone in self._before]:
            losses[zone] = loss = _lose(trials, zone)
            if name := self._worse_off(self._before[zone], loss):
                return Weakness(zone, next(g for g in loss.stranded if g.name == name))
        self._verified = losses
        return None

    def _worse_off(self, before: _Loss, after: _Loss) -> str:
        """A workload to blame, if the loss strands more pods than it did.

        Which pods miss the last of the room is chance, so those are added up. A hard spread strands
        all that a zone has, and a drain may move the odd pod to any zone, so its worst zone counts.
        """
        for name in sorted(before.spread):
            if after.counts[name] > max(loss.counts[name] for loss in self._before.values()):
                return name
        names = sorted((before.counts | after.counts).keys() - before.spread)
        more = {name: after.counts[name] - before.counts[name] for name in names}
        return max(more, key=more.__getitem__) if sum(more.values()) > 0 else ""


def zones_of(state: ClusterState) -> list[str]:
    return sorted({node.zone for node in state.nodes.objects if node.ready} - {""})


def _nodes_in(state: ClusterState, zone: str) -> list[str]:
    def find() -> list[str]:
        return [node.name for node in state.nodes.objects if node.zone == zone]

    return state.derive(("nodes in zone", zone), [Node], find)


def _lose(trials: Trials, zone: str) -> _Loss:
    nodes = _nodes_in(trials.state, zone)
    simulation = trials.take_away(trials.settled, Step(lose_zone=zone), nodes, preempting=True)
    after = dataclasses.replace(trials, state=as_input(simulation))
    stranded, counts, spread = _stranded(trials, simulation), Counter[str](), set()
    for group in stranded:
        counts[group.name] += len(group.pods)
        rules = hard_constraints(simulation.pod(group.pods[0]).spec)
        if any(rule.topology_key != HOSTNAME for rule in rules):
            spread.add(group.name)
    return _Loss(stranded, counts, spread, after)


def _without(trials: Trials, state: ClusterState, node: str, lost_zone: str) -> Simulation:
    """The real drain comes first, so no controller waits, and no dead zone skews a spread."""
    sandbox = trials.sandbox(state, preempting=True)
    sandbox.closed_nodes.update(_nodes_in(trials.state, lost_zone))
    for pod in sandbox.pods_on(node):
        if pod.metadata.controller and not (is_static_or_daemon(pod) or pod.terminating):
            sandbox.recreate(pod, replace(pod.spec, topology_spread_constraints=()))
    take_out(sandbox, node)
    return settle(sandbox)


def _stranded(trials: Trials, simulation: Simulation) -> list[StuckPods]:
    return grouped(each for each in stranded_by(trials, simulation) if not is_placeholder(each[0]))
