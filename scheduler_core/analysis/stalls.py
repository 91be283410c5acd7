"""Workloads that are stalled now: a rollout that cannot go on, or pods that a quota refuses."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from scheduler_core.analysis.autoscaler_events import is_refused_nodes, recent_words
from scheduler_core.analysis.never_created import never_created
from scheduler_core.analysis.view import ClusterView
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.controllers.deployment import replica_sets_of
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result
from scheduler_core.model.errors import InputError
from scheduler_core.model.karpenter import NodeClaim
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import ResourceQuota
from scheduler_core.model.workloads import (
    REVISION_HASH,
    Deployment,
    StatefulSet,
    Workload,
    WorkloadKey,
    is_built_in,
    workload_key,
)
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.rollouts import stale_pod, stalls, why_stalled
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import settle
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import by_namespace, owner_of

ROLLING_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
MAX_EXAMINED = 30

# Replicas fail alike, so a few of each revision show whether any would get a node.
_PODS_TRIED = 3
_MAX_ATTEMPTS = 100


@dataclass(frozen=True)
class Stall:
    key: WorkloadKey
    why: str
    """What holds it, as a clause."""
    rolling: bool
    """False for a workload that only lacks pods, with no older revision to replace."""
    wanted: int
    updated: int
    old: int
    pending: int
    pod: str
    """One of its Pending pods, of the new template if there is one. Empty if it has none."""
    outdated: frozenset[str]
    """Its Pending pods that have an older template."""

    @property
    def sentence(self) -> str:
        title = f"{self.key.kind} {self.key.namespace}/{self.key.name}"
        if not self.rolling:
            return f"{title} is stalled at {self.updated:,} of {self.wanted:,}: {self.why}."
        done = f"{self.updated:,} of {self.wanted:,} updated"
        return f"The rollout of {title} is stalled, with {done}: {self.why}."

    def as_json(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("wanted", "updated", "old", "pending")}
        return {"workload": str(self.key), "why": self.why} | counts


class _GoesOnError(Exception):
    """Ends a simulation that has shown the workload to be moving."""


class _Probe(Sandbox):
    key: WorkloadKey
    attempts = 0

    def attempted(self, result: Result) -> None:
        # A node that starts gets its DaemonSet pods, whatever becomes of the workload.
        if not result.pod.is_daemon or workload_key(result.pod) == self.key:
            if result.bound or self.attempts > _MAX_ATTEMPTS:
                raise _GoesOnError
            self.attempts += 1
        super().attempted(result)


def stalled_workloads(view: ClusterView, namespace: str | None = None) -> list[Stall]:
    """Of the first `MAX_EXAMINED` workloads that may be stalled."""
    keys = [key for key in suspects(view) if namespace in (None, key.namespace)]
    return [stall for key in keys[:MAX_EXAMINED] if (stall := stall_in(view, key))]


def suspects(view: ClusterView) -> list[WorkloadKey]:
    """The workloads that may be stalled, found without a simulation."""
    return view.remember("may be stalled", lambda: sorted({*_suspects(view)}))


def may_be_stalled(key: WorkloadKey, state: ClusterState) -> bool:
    """If not, `find_stall` simulates nothing."""
    owner = owner_of(state.objects, key)
    if not isinstance(owner, Workload) or owner.metadata.deletion_timestamp:
        return False
    return has_strategy(owner) if _is_under_way(key, state) else _may_be_refused(key, owner, state)


def stall_of(view: ClusterView, pod: Pod) -> Stall | None:
    """The stall that a Pending pod is part of."""
    return stall_in(view, workload_key(pod)) if pod.awaits_node and is_built_in(pod) else None


def find_stall(
    key: WorkloadKey, state: ClusterState, engine: Engine, now: datetime, seed: int = 0
) -> Stall | None:
    """Runs the workload's controller on a fork. It is stalled if no pod of it then gets a node."""
    if not may_be_stalled(key, state):
        return None
    probe = _Probe(state, engine, now, seed)
    probe.key = key
    watched = probe.watch(key)
    controller = watched.controller
    controller.follow()
    tried = {*_first_pending(controller)}
    # The real autoscaler knows better than the simulated one, except of a NodeClaim that we have.
    promises = (each for each in recent_words(key, state, now) if each.promises_node)
    if any(not state.objects.get(NodeClaim, each.nominated("nodeclaim")) for each in promises):
        return None
    if not is_refused_nodes(key, state, now):
        start_autoscalers(probe)
    for other in state.waiting.keys() - tried:
        probe.scheduler.queue.remove(other)
    try:
        simulation = settle(probe)
    except (_GoesOnError, InputError):
        return None
    decisions = map(simulation.decision, tried & probe.state.waiting.keys())
    if not stalls(watched) or any(each is None or each.doubt for each in decisions):
        return None
    if simulation.undecided:
        return None
    rolling = len(controller.old_pods()) > controller.held or bool(stale_pod(controller))
    end = controller.progress()
    # Without a Pending or a refused pod, it waits for something that is no matter of room.
    if not ((rolling and end.pending) or is_quota_refusal(controller.refusal)):
        return None
    why = why_stalled(watched, simulation)
    outdated = frozenset(pod.key for pod in controller.old_pods() if pod.awaits_node)
    pod = min(tried, key=lambda pod: (pod in outdated, pod), default="")
    counts = controller.wanted, end.updated, end.old, end.pending
    return Stall(key, why, rolling, *counts, pod, outdated)


def has_strategy(owner: Workload) -> bool:
    """An API server always fills the type in, so a served object without one has lost it."""
    stated = owner.spec.strategy.type or owner.spec.update_strategy.type
    return bool(stated) or not owner.metadata.served


def is_quota_refusal(message: str) -> bool:
    return " quota: " in message


def stall_in(view: ClusterView, key: WorkloadKey) -> Stall | None:
    """Once for each revision."""

    def find() -> Stall | None:
        pod = next((pod for pod in workload_pods(view.state, *key) if pod.awaits_node), None)
        engine = view.engine_of(pod) if pod else view.engine
        stall = find_stall(key, view.state, engine, view.now, view.seed)
        # A pod whose volume is only missing from the input may be about to get a node.
        return None if stall and pod and view.explain(pod).context.lacking else stall

    return view.remember(("stall", key), find)


def _suspects(view: ClusterView) -> Iterator[WorkloadKey]:
    state = view.state
    waiting = {workload_key(pod) for pod in state.waiting.values() if is_built_in(pod)}
    yield from (key for key in waiting if _is_under_way(key, state))
    for each in never_created(view):
        if is_quota_refusal(each.cause):
            yield each.key
    # Events expire, and many dumps have none.
    for namespace in {quota.namespace for quota in state.objects.of(ResourceQuota).values()}:
        for owner in state.objects.index(Deployment, by_namespace)[namespace].values():
            key = WorkloadKey(namespace, owner.kind, owner.name)
            if _is_under_way(key, state) and workload_pods(state, *key):
                yield key


def _is_under_way(key: WorkloadKey, state: ClusterState) -> bool:
    """A quick test of whether it has more than one revision, before a controller is started."""
    owner = owner_of(state.objects, key)
    if owner is None or key.kind not in ROLLING_KINDS:
        return False
    if isinstance(owner, Deployment):
        return sum(each.spec.replicas > 0 for each in replica_sets_of(state, key)) > 1
    revisions = {pod.metadata.labels.get(REVISION_HASH) for pod in workload_pods(state, *key)}
    if isinstance(owner, StatefulSet) and owner.status.update_revision:
        revisions.add(owner.status.update_revision)
    return len(revisions) > 1


def _may_be_refused(key: WorkloadKey, owner: Workload, state: ClusterState) -> bool:
    """A quick test of whether it lacks pods, in a namespace with a quota."""
    if not state.objects.index(ResourceQuota, by_namespace)[key.namespace]:
        return False
    has = sum(not (pod.finished or pod.terminating) for pod in workload_pods(state, *key))
    wanted = owner.spec.parallelism if key.kind == "Job" else owner.spec.replicas
    return key.kind == "DaemonSet" or has < wanted


def _first_pending(controller: WorkloadController) -> Iterator[str]:
    for pods in controller.active.values():
        yield from [key for key, pod in pods.items() if pod.awaits_node][:_PODS_TRIED]
