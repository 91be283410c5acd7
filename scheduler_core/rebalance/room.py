"""Finds a few evictions from one node after which a Pending pod fits there."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np
from msgspec.structs import replace

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.node_lifecycle import why_unfit
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import PODS
from scheduler_core.model.requests import Amounts, pod_requests
from scheduler_core.plugins.common.device_counts import room_of
from scheduler_core.plugins.dynamic_resources.claims import may_use_devices
from scheduler_core.rebalance.eviction_simulator import (
    Destination,
    EvictionSimulator,
    eviction_risk,
    is_replaced,
)
from scheduler_core.rebalance.verdict import accepted_reasons
from scheduler_core.state.extended_resources import backed_requests
from scheduler_core.state.pod_info import PodInfo

MAX_MOVES = 8
_MAX_NODES = 30
_MAX_LISTS = 20
"""Lists of pods to try, of each length, on each node."""
_MAX_STEPS = 2_000
"""Steps in the search for those lists."""
_MAX_SIMULATED_EVICTIONS = 600


@dataclass(frozen=True)
class RoomPlan:
    """The moves that make room on a node."""

    node: str
    moves: list[tuple[Pod, Destination]]
    cordon: bool
    """Whether the node must be cordoned meanwhile, or a moved pod could come back."""
    competitor: Pod | None
    """Another Pending pod that could take the room first."""


@dataclass(frozen=True)
class _TargetNode:
    node: Node
    shortfall: Amounts
    holders: list[PodInfo]
    """Those that hold some of what is short. With devices, only those that may be moved."""


def make_room(pod: Pod, context: AnalysisContext) -> RoomPlan | None:
    """The shortest list of moves found. Every PDB allows its evictions, even all at once."""
    return _RoomSearch(pod, context).run()


class _RoomSearch:
    def __init__(self, pod: Pod, context: AnalysisContext) -> None:
        self._check = context.disruption
        self._state = state = context.state
        self._pod = pod
        self._simulator = EvictionSimulator(context)
        self._decision = context.engine.decide(state, pod, context.now, seed=context.seed)
        self._pdbs = PDBTracker(state, state)
        self._simulated = 0
        self._has_place: dict[str, bool] = {}
        self._is_movable: dict[str, bool] = {}

    def run(self) -> RoomPlan | None:
        if self._decision.outcome != "unschedulable" or self._decision.failed:
            return None
        targets = list(islice(self._targets(), _MAX_NODES))
        for length in range(1, MAX_MOVES + 1):
            for target in targets:
                if room := self._search_node(target, length):
                    return room
                if self._simulated > _MAX_SIMULATED_EVICTIONS:
                    return None
        for target in islice(self._device_targets(), _MAX_NODES):
            if self._simulated > _MAX_SIMULATED_EVICTIONS:
                break
            if room := self._free_devices(target):
                return room
        return None

    def _targets(self) -> Iterator[_TargetNode]:
        """Nodes that lack only free resources, smallest shortfall first."""
        nodes, pods = self._state.nodes, self._state.pods
        possible = nodes.all.copy()
        needs = _needs(pod_requests(self._pod)[0])
        backed = backed_requests(needs, self._state)
        counted = ["NodeResourcesFit"] + ["DynamicResources"] * bool(backed)
        for blocker in self._decision.blockers:
            if blocker.plugin not in counted:
                possible &= ~blocker.nodes
        lacking, worst = {}, np.zeros(len(nodes))
        for name, amount in needs.items():
            # No node lists a resource that the config ignores, or that an extender manages.
            if name in nodes.resources or name in backed:
                room = room_of(self._state, name)
                possible &= room.allocatable >= amount
                lacking[name] = np.maximum(amount - room.free, 0)
                worst = np.maximum(worst, lacking[name] / amount)
        rows = np.flatnonzero(possible & (worst > 0))
        for row in rows[np.argsort(worst[rows], kind="stable")].tolist():
            shortfall = {name: int(column[row]) for name, column in lacking.items() if column[row]}
            holders = [i for i in pods.on(row) if any(_holds(i, name) for name in shortfall)]
            if not why_unfit(nodes.objects[row]) and self._can_cover(shortfall, holders):
                yield _TargetNode(nodes.objects[row], shortfall, holders)

    def _can_cover(self, shortfall: Amounts, holders: list[PodInfo]) -> bool:
        """It asks about no more pods than it takes."""
        for info in holders:
            if self._may_move(info.pod) and not (shortfall := _remaining(shortfall, [info])):
                return True
        return False

    def _device_targets(self) -> Iterator[_TargetNode]:
        """Nodes that lack only devices, those with the fewest pods that hold any first."""
        nodes, pods = self._state.nodes, self._state.pods
        short, otherwise = nodes.none, nodes.none
        for blocker in self._decision.blockers:
            if blocker.plugin == "DynamicResources":
                short = short | blocker.nodes
            else:
                otherwise = otherwise | blocker.nodes
        found = [
            (nodes.objects[row], [info for info in pods.on(row) if may_use_devices(info.pod)])
            for row in np.flatnonzero(short & ~otherwise).tolist()
        ]
        for node, holders in sorted(found, key=lambda pair: len(pair[1])):
            movable = [info for info in holders if self._may_move(info.pod)]
            if movable and not why_unfit(node):
                yield _TargetNode(node, {}, sorted(movable, key=lambda i: (i.priority, i.key)))

    def _free_devices(self, target: _TargetNode) -> RoomPlan | None:
        """Partitions and shares do not add up as resources do, so only the engine can tell."""
        if not self._fits_without([info.pod for info in target.holders], target.node):
            return None
        pods = [info.pod for info in self._reschedulable(target.node, target.holders)]
        if not self._fits_without(pods, target.node):
            return None
        lists = [[pod] for pod in pods if self._fits_without([pod], target.node)]
        for spared in () if lists else pods[::-1]:
            if self._fits_without(rest := [pod for pod in pods if pod is not spared], target.node):
                pods = rest
        return self._first_plan(target.node, lists or [pods] * (len(pods) <= MAX_MOVES))

    def _fits_without(self, pods: list[Pod], node: Node) -> bool:
        self._simulated += 1
        with self._simulator.dry_run():
            for pod in pods:
                self._simulator.cluster.remove(pod)
            return self._simulator.attempt(self._pod).decision.node == node.name

    def _may_move(self, pod: Pod) -> bool:
        if (known := self._is_movable.get(key := pod.key)) is None:
            known = is_replaced(pod) and not pod.terminating and self._may_evict([pod])
            self._is_movable[key] = known
        return known

    def _may_evict(self, pods: Sequence[Pod]) -> bool:
        if any(self._check.objection(pod, accepted_reasons(pod), pods) for pod in pods):
            return False
        # A refused eviction uses up nothing of a PDB, so only the allowed ones need a recount.
        allowed = list(takewhile(lambda pod: not self._pdbs.try_evicting(pod), pods))
        for pod in allowed:
            self._pdbs.recount(pod)
        return len(allowed) == len(pods)

    def _search_node(self, target: _TargetNode, length: int) -> RoomPlan | None:
        if not _within_reach(target.shortfall, target.holders, length):
            return None
        movable = [info for info in target.holders if self._may_move(info.pod)]
        movable.sort(key=lambda info: (-_share(info, target.shortfall), info.key))
        if next(_covers(target.shortfall, movable, length), None) is None:
            return None
        free = self._reschedulable(target.node, movable)
        lists = sorted(
            _covers(target.shortfall, free, length),
            key=lambda infos: (
                any(eviction_risk(info.pod) for info in infos),
                max(info.priority for info in infos),
                sum(_size(info, target.shortfall) for info in infos),
            ),
        )
        return self._first_plan(target.node, ([info.pod for info in infos] for infos in lists))

    def _first_plan(self, node: Node, moves: Iterable[list[Pod]]) -> RoomPlan | None:
        for pods in islice(filter(self._may_evict, moves), _MAX_LISTS):
            for cordon in (False, True):
                if room := self._try(node, pods, cordon=cordon):
                    return room
        return None

    def _reschedulable(self, node: Node, movable: list[PodInfo]) -> list[PodInfo]:
        unknown = [info for info in movable if info.key not in self._has_place]
        if unknown:
            with self._simulator.dry_run():
                self._simulator.cluster.put(_cordoned(node))
                for info in unknown:
                    self._simulated += 1
                    destination = self._simulator.destination(info.pod)
                    self._has_place[info.key] = _leaves(destination, node)
        return [info for info in movable if self._has_place[info.key]]

    def _try(self, node: Node, pods: list[Pod], *, cordon: bool) -> RoomPlan | None:
        simulator, moves = self._simulator, []
        with simulator.dry_run():
            if cordon:
                simulator.cluster.put(_cordoned(node))
            for pod in pods:
                self._simulated += 1
                moves.append((pod, simulator.move(pod)))
                if not _leaves(moves[-1][1], node):
                    return None
            if cordon:
                simulator.cluster.put(node)
            if simulator.attempt(self._pod).decision.node != node.name:
                return None
            return RoomPlan(node.name, moves, cordon, simulator.competitor(self._pod, node.name))


def _covers(shortfall: Amounts, infos: list[PodInfo], length: int) -> Iterator[list[PodInfo]]:
    """Lists of that length that cover the shortfall, and would not with one pod fewer."""
    steps = iter(range(_MAX_STEPS))

    def extend(chosen: list[PodInfo], start: int) -> Iterator[list[PodInfo]]:
        left, slots = _remaining(shortfall, chosen), length - len(chosen)
        if not slots:
            fewer = (chosen[:index] + chosen[index + 1 :] for index in range(length))
            if not left and all(_remaining(shortfall, each) for each in fewer):
                yield chosen
        elif left and _within_reach(left, infos[start:], slots):
            for index in range(start, len(infos)):
                if next(steps, None) is None:
                    return
                yield from extend([*chosen, infos[index]], index + 1)

    return extend([], 0)


def _within_reach(left: Amounts, infos: list[PodInfo], slots: int) -> bool:
    return all(
        sum(sorted((_holds(info, name) for info in infos), reverse=True)[:slots]) >= amount
        for name, amount in left.items()
    )


def _remaining(shortfall: Amounts, infos: list[PodInfo]) -> Amounts:
    left = {name: need - sum(_holds(i, name) for i in infos) for name, need in shortfall.items()}
    return {name: amount for name, amount in left.items() if amount > 0}


def _needs(requests: Amounts) -> Amounts:
    return {name: amount for name, amount in requests.items() if amount} | {PODS: 1}


def _holds(info: PodInfo, resource: str) -> int:
    return 1 if resource == PODS else info.requests.get(resource, 0)


def _share(info: PodInfo, shortfall: Amounts) -> float:
    return sum(min(_holds(info, name) / amount, 1) for name, amount in shortfall.items())


def _size(info: PodInfo, shortfall: Amounts) -> float:
    return sum(_holds(info, name) / amount for name, amount in shortfall.items())


def _leaves(destination: Destination, node: Node) -> bool:
    return destination.node is not None and node.name not in destination.tied


def _cordoned(node: Node) -> Node:
    return replace(node, spec=replace(node.spec, unschedulable=True))
