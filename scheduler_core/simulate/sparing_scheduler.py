"""A scheduler for simulations, which leaves out the work that cannot change anything."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scheduler_core.framework.binding import Binding
from scheduler_core.framework.cycle import Cycle, PlacedBatch
from scheduler_core.framework.engine import Attempt
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.queue import QueuedPod
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.model.devices import DeviceClass
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import PODS
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.plugins import DEFAULT_PLUGINS
from scheduler_core.plugins.default_binder import DefaultBinder
from scheduler_core.plugins.node_resources_fit import FitState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.datastructures import LRUCache
from scheduler_core.state.objects import Kind
from scheduler_core.state.pod_info import host_ports_of

_FIT = "NodeResourcesFit"
_BLIND_TO_PODS = frozenset({"NodeUnschedulable", "NodeName", "TaintToleration", "NodeAffinity"})


@dataclass
class _Rejection:
    """An attempt in which every node that the pod may use was short of a resource."""

    pod: Pod
    plugins: tuple[Plugin | None, ...]
    premises: tuple[object, ...]
    usable: Mask
    needs: dict[str, int]
    preempts: bool
    was_repeated: bool = False


class SparingScheduler(Scheduler):
    """Any pod that leaves a node wakes all pods that lack resources, and few of them then fit.

    A pod goes through the queue as ever, with the same back-off. Only its attempt is left out, if
    no node that it may use has room even without the pods of lower priority.
    """

    spares = True
    spared = 0
    """How many attempts it has left out."""
    bind: Callable[[Pod, str], None]
    """Binds a pod at once, as the writer would between two cycles."""

    @cached_property
    def _rejections(self) -> dict[str, _Rejection]:
        return {}

    @cached_property
    def _rooms(self) -> LRUCache:
        return LRUCache(64)

    def explain_again(self) -> None:
        """Makes up for each pod's last retry, so that its message and trace are up to date."""
        for key, rejection in self._rejections.items():
            if rejection.was_repeated and self.state.waiting.get(key) is rejection.pod:
                rejection.was_repeated = False
                cycle = Cycle(self.state, rejection.pod, self._clock(), seed=self._seed)
                decision = self.engine.attempt(cycle).decision
                decision.drop_details()
                if not (decision.node or decision.preemption):
                    self._on_result(Result(rejection.pod, decision))

    def _schedule(self, queued: QueuedPod) -> None:
        rejection = self._rejections.pop(queued.pod.key, None) if self._rejections else None
        if rejection and self._stands(rejection, queued.pod):
            self._rejections[queued.pod.key], rejection.was_repeated = rejection, True
            self.spared += 1
            self.queue.record_rejection(queued, rejection.plugins)
            self.queue.add_unschedulable(queued)
        else:
            super()._schedule(queued)

    def _start_binding(self, queued: QueuedPod, binding: Binding) -> None:
        """If the binding cycle has only DefaultBinder, it need not wait for the cycle's end."""
        profile = binding.attempt.profile
        binder = next(iter(profile.binds), None)
        others = profile.reserves or profile.permits or profile.pre_binds or profile.post_binds
        if others or not self.spares or binder is None or type(binder) is not DefaultBinder:
            super()._start_binding(queued, binding)
            return
        binding.note_bound(binder.name)
        self.bind(queued.pod, binding.node)
        self._on_result(Result(queued.pod, binding.attempt.decision, attempts=queued.attempts))

    def _handle_unschedulable(self, queued: QueuedPod, attempt: Attempt) -> None:
        super()._handle_unschedulable(queued, attempt)
        cycle, known = attempt.cycle, self._rejections
        fit = cycle.data.get(_FIT)
        if not (
            self.spares and isinstance(fit, FitState) and self._only_lacks_room(queued, attempt)
        ):
            return
        usable = cycle.nodes.all
        for blocker in attempt.decision.blockers:
            if blocker.plugin in _BLIND_TO_PODS:
                usable = usable & ~blocker.nodes
        needs = {r: cycle.info.requests[r] for r in fit.requested if r not in fit.backed}
        known[queued.pod.key] = _Rejection(
            queued.pod,
            queued.rejected_by,
            self._premises(),
            usable,
            needs | {PODS: 1},
            bool(attempt.profile.post_filters) and queued.pod.spec.preemption_policy != "Never",
        )
        if len(known) > 2 * len(self.state.waiting):
            for key in known.keys() - self.state.waiting.keys():
                del known[key]

    def _only_lacks_room(self, queued: QueuedPod, attempt: Attempt) -> bool:
        """Whether the same plugins would reject it again, and no PostFilter could do more."""
        pod, filters = queued.pod, [plugin.name for plugin in attempt.profile.filters]
        rejecting = {plugin and plugin.name for plugin in queued.rejected_by}
        if attempt.decision.preemption or rejecting - _BLIND_TO_PODS != {_FIT}:
            return False
        first = filters.index(_FIT)
        return (
            set(filters[:first]) - {"NodePorts"} <= _BLIND_TO_PODS
            and _BLIND_TO_PODS.isdisjoint(filters[first:])
            and not (pod.spec.resource_claims or host_ports_of(pod))
            and all(type(each) in DEFAULT_PLUGINS for each in attempt.profile.plugins.values())
            and not self.engine.extenders
            # A failed attempt can move the place at which the next one begins to sample.
            and self.engine.percentage_for(attempt.profile) is None
        )

    def _premises(self) -> tuple[object, ...]:
        kinds: tuple[Kind, ...] = Node, DeviceClass, PersistentVolumeClaim
        return self.state.version, *map(self.state.objects.version, kinds)

    def _stands(self, rejection: _Rejection, pod: Pod) -> bool:
        if pod is not rejection.pod or pod.key in self.state.nominations:
            return False
        if rejection.premises != self._premises():
            return False
        preempts = rejection.preempts and self.state.pods.any_below(pod.priority)
        roomy = rejection.usable
        for resource, need in rejection.needs.items():
            roomy = roomy & (self._room(resource, pod.priority if preempts else None) >= need)
            if not np.count_nonzero(roomy):
                return True
        return False

    def _room(self, resource: str, priority: int | None) -> Ints:
        """What is free on each node, or held by pods below the priority."""
        nodes, pods = self.state.nodes, self.state.pods

        def compute() -> Ints:
            used = pods.per_node if resource == PODS else pods.requested(resource)
            if priority is not None:
                slots = pods.table.on(nodes.all)
                lower = PlacedBatch(pods, slots[pods.table.priorities[slots] < priority])
                used = used - (lower.size() if resource == PODS else lower.requested(resource))
            return nodes.allocatable(resource) - used

        versions = pods.version, self.state.objects.version(Node)
        return self._rooms.get((resource, priority, *versions), compute)
