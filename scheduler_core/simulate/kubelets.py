"""The simulated kubelets: a pod that is bound becomes Ready, and one that is deleted stops."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.attach_detach import why_not_attached
from scheduler_core.model.meta import Condition
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod

# Only the order of events matters. Real durations would let measured usage expire meanwhile.
_START_MILLISECONDS = 20
_STOP_MILLISECONDS = (10, 1, 40, 200)
"""The first is the default. A pod may stop much sooner than another starts, or much later."""
_MILLISECOND = timedelta(milliseconds=1)
_JITTERS = (0.1, 0.9)
_STUCK_AFTER = timedelta(minutes=10)
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")


class Kubelets:
    """A node that is not Ready starts and stops nothing."""

    def __init__(
        self, api: ApiServer, at: Callable[[datetime, Callable[[], None]], None], *, shuffled: bool
    ) -> None:
        self._api, self._at = api, at
        self._began = api.now
        self._stop_time = (
            api.random.choice(_STOP_MILLISECONDS) if shuffled else _STOP_MILLISECONDS[0]
        )
        self._jitter = api.random.choice(_JITTERS) if shuffled else 0
        self.stopped = 0

    def start_soon(self, pod: Pod) -> None:
        self._after(_START_MILLISECONDS, self._start_or_wait, pod)

    def stop_soon(self, pod: Pod) -> None:
        self._after(self._stop_time, self._stop, pod)

    def resume(self, pod: Pod) -> None:
        """Lets a pod of the input go on starting or stopping, unless it has long been stuck."""
        meta, status = pod.metadata, pod.status
        if meta.deletion_timestamp:
            if self._began - meta.deletion_timestamp < _STUCK_AFTER:
                self.stop_soon(pod)
        elif pod.spec.node_name and status.phase == "Pending" and meta.creation_timestamp:
            waits = (each.state.waiting for each in status.container_statuses)
            troubled = any(state and state.reason not in _ON_ITS_WAY for state in waits)
            if self._began - meta.creation_timestamp < _STUCK_AFTER and not troubled:
                self.start_soon(pod)

    def start(self, pod: Pod) -> None:
        if pod.terminating or pod.status.phase != "Pending":
            return
        now = self._api.now
        # A replacement is created unready if the pod before it was.
        crashes = pod.status.conditions and pod.key in self._api.created and pod.condition("Ready")
        ready = crashes or Condition("Ready", "True", last_transition_time=now)
        status = replace(pod.status, phase="Running", conditions=(ready,), start_time=now)
        self._api.put_status(Pod(pod.metadata, pod.spec, status))

    def released(self, pod: Pod) -> None:
        """The pod has gone or ended, and others may have waited for its volumes."""
        for key in self._api.stuck if pod.spec.volumes else ():
            waiting = self._api.state.objects.of(Pod)[key]
            if not set(waiting.pvc_names).isdisjoint(pod.pvc_names):
                self.start_soon(waiting)

    def _start_or_wait(self, pod: Pod) -> None:
        waits = pod.spec.volumes and pod.status.phase == "Pending" and not pod.terminating
        if why := waits and why_not_attached(self._api, pod):
            self._api.stuck[pod.key] = why
        else:
            self._api.stuck.pop(pod.key, None)
            self.start(pod)

    def _stop(self, pod: Pod) -> None:
        self.stopped += 1
        self._api.remove(pod)

    def _after(self, milliseconds: float, act: Callable[[Pod], None], pod: Pod) -> None:
        if self._jitter:
            milliseconds *= self._api.random.uniform(1 - self._jitter, 1 + self._jitter)
        due = self._api.now + _MILLISECOND * (round(milliseconds) or 1)
        self._at(due, partial(self._if_running, act, pod.key, pod.metadata.uid))

    def _if_running(self, act: Callable[[Pod], None], key: str, uid: str) -> None:
        objects = self._api.state.objects
        pod = objects.get(Pod, key)
        node = objects.get(Node, pod.spec.node_name) if pod else None
        if pod and pod.metadata.uid == uid and (node is None or node.ready):
            act(pod)
