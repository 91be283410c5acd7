"""Simulates evictions on a fork of the state, to predict where the replacements go."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.node_lifecycle import why_unfit
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.explain.ranking import Ranking, ScoreLead
from scheduler_core.framework.binding import Binding, BindingError
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.engine import Attempt
from scheduler_core.framework.waiting_pods import WaitingRoom
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import StatefulSet
from scheduler_core.simulate.causes import NO_CONTROLLER
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.workloads import renamed
from scheduler_core.simulate.writer import SimulatedWriter
from scheduler_core.state import Change, ClusterState, Delete, Put
from scheduler_core.state.objects import Kind
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.usage import own_sample

_RELIABLE_CONTROLLERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")


# These create a replacement only after the old pod is gone. Other controllers do so at once.
_WAITING_CONTROLLERS = ("StatefulSet", "DaemonSet")
_MAX_COMPETITORS = 20


class Destination(NamedTuple):
    """Where an evicted pod's replacement is scheduled, or why it is not."""

    node: str | None
    tied: tuple[str, ...] = ()
    """The nodes with the top score, `node` first."""
    why_not: str = ""
    """If there is no node: the reason, as a clause about the replacement."""
    only_fit: bool = False
    """Whether no other node could take it."""
    lead: ScoreLead | None = None
    """Why the node scored highest, if it is the one that the pod came from."""


def is_replaced(pod: Pod) -> bool:
    """Whether its controller recreates it after an eviction. A finished pod was replaced before."""
    return pod.metadata.controller is not None and not (pod.is_static or pod.finished)


def eviction_risk(pod: Pod) -> str:
    """The risk beyond a restart, as text that follows "a pod of". Empty if there is none."""
    owner = pod.metadata.controller
    if owner is None or pod.finished or owner.kind in _RELIABLE_CONTROLLERS:
        return ""
    if owner.kind == "Job":
        return "a Job, which loses the work done so far and may count the eviction as a failure"
    return f"a controller of the kind {owner.kind}, which may not make a replacement"


def statefulset_delay(pod: Pod, state: ClusterState) -> str:
    """Why its StatefulSet would not recreate it yet, as a clause, or "".

    Unless the policy is Parallel, a pod is created only when all lower ordinals are Ready.
    """
    owner = pod.metadata.controller
    stem, _, ordinal = pod.name.rpartition("-")
    if owner is None or owner.kind != "StatefulSet" or not ordinal.isdecimal():
        return ""
    known = state.objects.get(StatefulSet, owner.name, pod.namespace)
    if known and known.spec.pod_management_policy == "Parallel":
        return ""
    # Ordinals need not start at 0, and a dump may lack some pods.
    number = int(ordinal) - 1
    while earlier := state.objects.get(Pod, f"{stem}-{number}", pod.namespace):
        ready = earlier.condition("Ready")
        if earlier.terminating or not earlier.spec.node_name or (ready and ready.status != "True"):
            return f"its StatefulSet would not make it again until {earlier.name} is Ready"
        number -= 1
    return ""


class EvictionSimulator:
    """Evicts one pod at a time. The old pod is gone and the new one running before the next."""

    def __init__(self, context: AnalysisContext) -> None:
        self.sandbox = Sandbox(context.state, context.engine, context.now)
        self.sandbox.deliver = self._apply
        self.state = self.sandbox.state
        self.started: set[str] = set()
        self._seed = context.seed
        self._undo: list[dict[tuple[Kind, str], KubeObject | None]] = []

    def destination(self, pod: Pod) -> Destination:
        """Where `move` would put its replacement. Changes nothing."""
        with self.dry_run():
            return self.move(pod)

    def move(self, pod: Pod) -> Destination:
        sandbox, owner = self.sandbox, pod.metadata.controller
        if owner is None or not is_replaced(pod):
            sandbox.remove(pod)
            return Destination(None, why_not=NO_CONTROLLER)
        if why_not := statefulset_delay(pod, self.state):
            sandbox.remove(pod)
            return Destination(None, why_not=why_not)
        fresh = sandbox.replacement(pod)
        if owner.kind in _WAITING_CONTROLLERS:
            sandbox.remove(pod)
            return self._take_freed_room(sandbox.create(fresh), pod.spec.node_name)
        leaving = replace(pod, metadata=replace(pod.metadata, deletion_timestamp=sandbox.now))
        sandbox.put(leaving)
        fresh = sandbox.create(renamed(fresh, f"{pod.name} (moved)"))
        if sample := own_sample(self.state.objects, pod):
            sandbox.put(replace(sample, metadata=replace(sample.metadata, name=fresh.name)))
        attempt = self.attempt(fresh)
        if attempt.decision.outcome == "unschedulable":
            sandbox.remove(leaving)
            return self._take_freed_room(fresh, pod.spec.node_name)
        destination = self._bind(attempt, pod.spec.node_name)
        sandbox.remove(leaving)
        return destination

    @contextmanager
    def dry_run(self) -> Iterator[None]:
        """Rolls back the changes made inside. A fork each time would cost many decisions' time."""
        journal, length = self.sandbox.journal, len(self.sandbox.journal)
        self._undo.append({})
        try:
            yield
        finally:
            del journal[length:]
            for (kind, key), obj in self._undo.pop().items():
                self.state.apply(Put(obj) if obj else Delete(kind, key))

    def attempt(self, pod: Pod) -> Attempt:
        sandbox = self.sandbox
        return sandbox.engine.attempt(Cycle(self.state, PodInfo(pod), sandbox.now, seed=self._seed))

    def competitor(self, pod: Pod, node: str) -> Pod | None:
        """A Pending pod that is ahead of this one in the queue, and that would go to the node."""
        state, row = self.state, self.state.nodes.row[node]

        def has_room(other: Pod) -> bool:
            return all(
                amount <= state.nodes.allocatable(name)[row] - state.pods.requested(name)[row]
                for name, amount in pod_requests(other)[0].items()
                if amount
            )

        ahead = (
            p for p in state.waiting.values() if p.priority >= pod.priority and p.key != pod.key
        )
        likely = islice(filter(has_room, ahead), _MAX_COMPETITORS)
        return next((p for p in likely if self.attempt(p).decision.node == node), None)

    def _take_freed_room(self, fresh: Pod, source: str) -> Destination:
        """Schedules the replacement after the old pod is gone. Pending pods go before it."""
        attempt = self.attempt(fresh)
        decision = attempt.decision
        needs_it = decision.node == source and decision.feasible.sum() == 1
        if needs_it and (other := self.competitor(fresh, source)):
            why = f"it fits only on {source}, where the Pending pod {other.key} may take its room"
            return Destination(None, why_not=why)
        return self._bind(attempt, source)

    def _bind(self, attempt: Attempt, source: str) -> Destination:
        decision = attempt.decision
        if decision.preemption:
            victims = listed(victim.pod for victim in decision.preemption.chosen.victims)
            return Destination(None, why_not=f"it would have to preempt {victims}")
        if decision.node is None:
            return Destination(
                None, why_not=Explanation(decision, ExplanationContext("simulated")).cause
            )
        others = (decision.nodes[row] for row in decision.best_rows)
        tied = (decision.node, *(name for name in others if name != decision.node))
        for node in map(self.state.objects.of(Node).__getitem__, tied):
            if node.name != source and (why := why_unfit(node)):
                return Destination(None, why_not=f"it may go to {node.name}, which {why}")
        lead = Ranking(decision).winning_lead() if tied == (source,) else None
        binding, sandbox = Binding(attempt, decision.node), self.sandbox
        try:
            binding.reserve(WaitingRoom(lambda work: None))
            # Extenders are left out, because they would bind the pod in the real cluster.
            binding.bind(SimulatedWriter(sandbox.record, sandbox.remove), ())
        except BindingError as error:
            binding.undo()
            self.state.forget(binding.assumed)
            return Destination(None, why_not=f"its binding would be refused: {error}")
        if not self._undo:
            self.started.add(decision.pod)
        return Destination(
            decision.node, tied, only_fit=int(decision.feasible.sum()) == 1, lead=lead
        )

    def _apply(self, change: Change) -> None:
        if self._undo:
            # Drop what Reserve assumed, so that the rollback restores the original object.
            self.state.forget_key(change.kind, change.key)
            was = self.state.objects.get(change.kind, change.key)
            self._undo[-1].setdefault((change.kind, change.key), was)
        self.state.apply(change)
