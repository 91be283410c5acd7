"""Proves, without a simulation, that all pods of some nodes are replaced and find another node."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from scheduler_core.controllers.api_server import REPLACES
from scheduler_core.controllers.controller import Controller
from scheduler_core.controllers.quota import admits_all
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.room import Rivals, Room, Rooms, has_claims
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU
from scheduler_core.model.workloads import is_built_in, workload_key
from scheduler_core.plugins.taint_toleration import TaintToleration
from scheduler_core.simulate.cluster import SimulatedCluster
from scheduler_core.simulate.node_steps import UNREACHABLE
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import has_any
from scheduler_core.state.pod_info import PodInfo


class SureMoves:
    """For one state, which must not change. Each kind of pod costs one run of the filters."""

    def __init__(self, state: ClusterState, engine: Engine, now: datetime) -> None:
        self._state = state
        self.rooms = Rooms(engine, state, now)
        # It never runs. It only says what a controller would make, and with which doubts.
        self._cluster = SimulatedCluster(state, engine, now)
        self._cluster.controllers.resumes_rollouts = True
        self._known: dict[object, tuple[object, Room | None]] = {}

    def off(self, nodes: Sequence[str]) -> list[Pod] | None:
        """Their pods, except static and DaemonSet pods. None if only a simulation can tell.

        Once the nodes are closed and these pods deleted, each is replaced at once. Each replacement
        gets a working node at its first attempt, in any order, with no preemption, doubt or note.
        """
        rivals, fresh, sure = self.rivals_on(nodes), list[Pod](), set[Room]()
        # The largest are the least sure, and one doubt ends the proof.
        for info in sorted(rivals.infos, key=lambda info: -info.requests.get(CPU, 0)):
            if (room := self.room_after(info)) is None:
                return None
            if room not in sure and not self.starts(room, rivals):
                return None
            sure.add(room)
            fresh.append(room.info.pod)
        # The old pods still count for a quota while they terminate.
        return [info.pod for info in rivals.infos] if admits_all(fresh, self._state) else None

    def starts(self, room: Room, rivals: Rivals) -> bool:
        """Whether it gets a node that is not down. A drain or a controller may wait for that."""
        if not room.outlasts(rivals) or has_any(room.nodes & self._state.nodes.unready):
            return False
        tolerations = room.info.pod.spec.tolerations
        heeds_taints = any(isinstance(each, TaintToleration) for each in room.filters)
        return heeds_taints and not all(is_tolerated(t, tolerations) for t in UNREACHABLE)

    def rivals_on(self, nodes: Sequence[str]) -> Rivals:
        there = (info for node in nodes for info in self._state.pods.on_node(node))
        moving = (info for info in there if not is_static_or_daemon(info.pod))
        return Rivals(self._state, moving, self._state.nodes.named(nodes))

    def room_after(self, info: PodInfo) -> Room | None:
        """That of the pod's replacement, if it is equal and made at once. Replicas share one."""
        pod, meta = info.pod, info.pod.metadata
        # Each pod's service account token is a volume with a name of its own.
        volumes = tuple([replace(volume, name="") for volume in pod.spec.volumes])
        spec = replace(pod.spec, node_name="", volumes=volumes)
        key, rest = (info.identity, meta.controller), (spec, meta.annotations, pod.terminating)
        if (known := self._known.get(key)) is None or known[0] != rest:
            fresh = self._replacement(info)
            known = self._known[key] = rest, self.rooms.of(fresh) if fresh else None
        room = known[1]
        equal = room and (room.info.requests, room.info.marks) == (info.requests, info.marks)
        return room if equal else None

    def _replacement(self, info: PodInfo) -> Pod | None:
        pod, cluster = info.pod, self._cluster
        if pod.terminating or has_claims(info) or REPLACES in pod.metadata.annotations:
            return None
        if not is_built_in(pod) or cluster.controllers.needs_full_controller(
            key := workload_key(pod)
        ):
            return None
        cluster.forget_past()
        try:
            fresh = Controller(cluster, key).successor(pod)
        except InputError:
            return None
        return None if cluster.notes or cluster.doubts else fresh
