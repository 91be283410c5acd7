"""Simulates a loss with only the pods that need it, such as a StatefulSet's or a Job's.

The others are sure to move. Leaving them out changes nothing if every pod that the simulation then
creates is also sure of a node, wherever they go.
"""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.controllers.quota import admits_all
from scheduler_core.framework.room import Rivals, Room
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import ReplicaSet
from scheduler_core.simulate.node_steps import stays_on_dead_node
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import Step
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.sure_moves import SureMoves
from scheduler_core.state.cluster import on_node
from scheduler_core.state.pod_info import PodInfo


class Loss(NamedTuple):
    sure: list[Pod]
    """Pods that are known to move, and were left out of the simulation."""
    simulation: Simulation | None
    """None if no other pod is there."""


class LighterLosses:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._state = trials, trials.settled
        self._moves = SureMoves(self._state, trials.engine, trials.now)
        self._with_backlog = set(trials.backlog.placements.values())

    def lose(self, step: Step, nodes: Sequence[str]) -> Loss | None:
        """None if it takes the whole simulation."""
        if not self._with_backlog.isdisjoint(nodes):
            return None
        everyone = self._moves.rivals_on(nodes)
        if not (sure := self._sure_among(everyone)):
            return None if everyone.infos else Loss([], None)
        pods, fresh = [info.pod for info in sure], [room.info.pod for room in sure.values()]
        if len(sure) == len(everyone.infos):
            return Loss(pods, None) if admits_all(fresh, self._state) else None
        simulation = self._trials.take_away(self._state, step, nodes, preempting=True, without=pods)
        created = simulation.sandbox.created.values()
        rivals = Rivals(self._state, sure, everyone.closed, strangers=len(created))
        holds = (
            self._went_smoothly(simulation.sandbox)
            and admits_all([*fresh, *created], self._state)
            and all(room.outlasts(rivals) for room in set(sure.values()))
            and all(self._is_sure_to_start(pod, rivals) for pod in created)
        )
        return Loss(pods, simulation) if holds else None

    def _sure_among(self, everyone: Rivals) -> dict[PodInfo, Room]:
        """Empty too if a pod that is not among them looks as if it may find no node."""
        sure, checked = dict[PodInfo, Room](), set[Room]()
        for info in everyone.infos:
            pod = info.pod
            if pod.terminating or not pod.metadata.controller or stays_on_dead_node(pod):
                continue
            if room := self._moves.room_after(info):
                sure[info] = room
            room = room or self._moves.rooms.of(on_node(pod, ""))
            if room is None or not (room in checked or room.outlasts(everyone)):
                return {}
            checked.add(room)
        return sure

    def _went_smoothly(self, sandbox: Sandbox) -> bool:
        """Whether each new pod got a node at once, and nothing changed beyond the lost nodes."""
        return (
            len(sandbox.traces) == len(sandbox.created) == len(sandbox.placements)
            and all(pod.spec.node_name in sandbox.closed_nodes for pod in sandbox.removed.values())
            and not (sandbox.gambled or sandbox.stuck)
            and not any(each.was_refused for each in sandbox.controllers.running.values())
            and sandbox.state.objects.version(ReplicaSet) is self._state.objects.version(ReplicaSet)
        )

    def _is_sure_to_start(self, pod: Pod, rivals: Rivals) -> bool:
        room = self._moves.rooms.of(pod)
        return room is not None and self._moves.starts(room, rivals)
