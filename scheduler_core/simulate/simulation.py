"""Runs a scenario once, and says what became of each pod."""

from collections.abc import Hashable, Iterable
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.framework.decision import CANNOT_JUDGE, Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.trace import decode_trace
from scheduler_core.model.placeholders import is_placeholder
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import WorkloadKey, workload_key
from scheduler_core.simulate import causes
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.launches import fates_of, open_question
from scheduler_core.simulate.sandbox import Progress, Sandbox, Why
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.steps import apply_steps
from scheduler_core.simulate.writer import Eviction
from scheduler_core.state import Change, ClusterState
from scheduler_core.state.datastructures import distinct
from scheduler_core.state.schedulers import has_answered


class Origin(NamedTuple):
    """Why a pod needs a node, and which node it was on."""

    why: Why
    node: str = ""


class Simulation:
    """A sandbox that has come to rest. `Outcome` is the form that is stored.

    A replacement is listed under the key of the pod that it replaces.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        sandbox.scheduler.explain_again()
        self._pods: dict[str, Pod] = {}
        self._behind: dict[str, str] = {}
        """For a pod that is not made until another has a node, that other. Its cause is theirs."""
        pods = sandbox.state.objects.of(Pod)
        self.placements = {self._known(pods[k]): node for k, node in sandbox.placements.items()}
        """Pod key to node, in the order of binding."""
        self.unschedulable: dict[str, str] = {}
        """Pod key to the message of its last attempt, or to why it was never created."""
        waiting = sandbox.state.waiting
        for key in distinct([*sandbox.messages, *waiting]):
            if pod := waiting.get(key):
                self.unschedulable[self._known(pod)] = sandbox.messages.get(key) or _untried(
                    pod, sandbox
                )
        for key, why in sandbox.stuck.items():
            if self.placements.pop(known_as(pods[key]), None):
                self.unschedulable[known_as(pods[key])] = why
        self.last_attempts = {
            key: sandbox.last_attempts[pod.key]
            for key, pod in self._pods.items()
            if pod.key in sandbox.last_attempts
        }
        """Pod key to its index in `sandbox.traces`."""
        self.lost = {self._known(pod): _why_lost(pod, sandbox) for pod in sandbox.lost.values()}
        """Pod key to why nothing brings it back."""
        self.blocked = {
            known_as(pods[key]): (pods[key].spec.node_name, refusal)
            for key, refusal in sandbox.blocked.items()
        }
        """Pods that a drain could not get off their nodes, each with its node."""
        for key in sandbox.blocked:
            self._pods.setdefault(known_as(pods[key]), pods[key])
        self._add_unreplaced()
        self.evictions = distinct(
            Eviction(self._name(victim), node, self._name(by))
            for victim, node, by in sandbox.writer.evictions
        )
        """By preemption."""
        for victim, node, preemptor in self.evictions:
            # A pod that waited for others to be placed can preempt one that went before it.
            if victim in sandbox.messages and victim in self.lost:
                del self.lost[victim]
                self.unschedulable[victim] = f"placed on {node}, then preempted by {preemptor}"
                self.last_attempts[victim] = sandbox.last_attempts[victim]
        self.fates = fates_of(sandbox)
        """What the autoscalers last decided for each pod."""
        self.undecided: set[str] = set()
        """Pods without a node, for which it cannot be told whether one would come."""
        self.doubt_new_nodes(key for key in self.fates if self._is_part_of_the_change(key))

    @property
    def state(self) -> ClusterState:
        """The cluster afterwards."""
        return self.sandbox.state

    @property
    def journal(self) -> list[Change]:
        """What turns the first state into the last. Each change is one revision."""
        return self.sandbox.journal

    @cached_property
    def tried(self) -> set[str]:
        """The pods that needed a node."""
        return self.sandbox.before.waiting.keys() | self._pods.keys()

    def doubt_new_nodes(self, keys: Iterable[str]) -> None:
        """Those of these pods that may yet get a node are not judged, nor those they hold up."""
        doubts: dict[WorkloadKey, str] = {}
        for key in keys:
            if key in self.unschedulable and (why := open_question(self.fates[key], self.sandbox)):
                doubts[workload_key(self.pod(key))] = self.unschedulable[key] = CANNOT_JUDGE + why
                self.undecided.add(key)
        for key in (*self._behind, *self.blocked) if doubts else ():
            if doubt := doubts.get(workload_key(self.pod(key))):
                self.blocked.pop(key, None)
                self.unschedulable[key] = doubt
                self.undecided.add(key)

    def pod(self, key: str) -> Pod:
        """Its last replacement or, if it has none, the pod as it last was."""
        return self._pods.get(key) or self.state.objects.get(Pod, key) or self.sandbox.removed[key]

    def decision(self, key: str) -> Decision | None:
        """The pod's last attempt. If that ended in a binding, only a `traced` sandbox has it."""
        attempt = self.last_attempts.get(key)
        trace = None if attempt is None else self.sandbox.traces[attempt]
        return decode_trace(*trace) if trace else None

    def origin(self, key: str) -> Origin:
        """Judged by the original state, whatever has happened to the pod since."""
        sandbox = self.sandbox
        if real := sandbox.before.objects.get(Pod, key):
            node = real.spec.node_name
            return Origin(sandbox.disrupted.get(key, "displaced") if node else "pending", node)
        controller = sandbox.controllers.running.get(workload_key(self.pod(key)))
        resumed = isinstance(controller, WorkloadController) and controller.rolls
        # A rollout that was under way would have asked for the pod anyway.
        return Origin("pending" if resumed and controller and not controller.changed else "new")

    def context(self, key: str) -> ExplanationContext:
        """For the trace of the pod's last attempt."""
        pod, sandbox = self.pod(key), self.sandbox
        unknown = "" if sandbox.engine.has_profile(pod) else pod.scheduler_name
        return ExplanationContext(
            "simulated",
            bound_to=self.placements.get(key),
            planned=sandbox.steered.get(pod.key, ""),
            unknown_scheduler=unknown,
            scheduler_answers=bool(unknown) and has_answered(unknown, sandbox.before),
        )

    def cause(self, key: str, known: dict[Hashable, str], *, stranded: bool = False) -> str:
        """Why a pod has no node. If it is `stranded`, the nodes that were taken away may be blamed.

        Cached in `known`: replicas fail alike, and wording a cause is slower than the attempt.
        """
        pod, sandbox = self.pod(key), self.sandbox
        if key in self.undecided:
            return self.unschedulable[key]
        if self.state.waiting.get(pod.key) is not pod:
            if (first := self._behind.get(key)) and first in self.last_attempts:
                return self.cause(first, known, stranded=stranded)
            return self.unschedulable[key]
        if (decision := self.decision(key)) is None:
            return f"its scheduler, {pod.scheduler_name}, has no profile here"
        blockers = (
            (b.plugin, b.caption, np.packbits(b.nodes).tobytes()) for b in decision.blockers
        )
        source = self.origin(key).node
        displaced = bool(source) and causes.was_taken_from(pod, source, sandbox)
        cache_key = stranded, displaced, decision.outcome, *blockers
        if cache_key not in known or decision.node:
            own = stranded and causes.stranding_cause(decision, sandbox, displaced=displaced)
            known[cache_key] = own or Explanation(decision, self.context(key)).cause
        return known[cache_key]

    def _is_part_of_the_change(self, key: str) -> bool:
        if key not in self.unschedulable:
            return False
        pod, sandbox = self.pod(key), self.sandbox
        if key in sandbox.asked or workload_key(pod) in sandbox.rollouts:
            return True
        return self.origin(key).why != "pending" and not is_placeholder(pod)

    def _known(self, pod: Pod) -> str:
        self._pods[key := known_as(pod)] = pod
        return key

    def _name(self, key: str) -> str:
        return known_as(self.state.objects.get(Pod, key) or self.sandbox.removed[key])

    def _add_unreplaced(self) -> None:
        for pod, why in self.sandbox.refused.values():
            self.unschedulable[self._known(pod)] = why
        for controller in self.sandbox.controllers.running.values():
            unreplaced = controller.unreplaced()
            first = controller.waits_for() if unreplaced and not controller.refusal else None
            for pod in unreplaced:
                if known_as(pod) not in self._pods:
                    fates = self.lost if controller.failure else self.unschedulable
                    fates[self._known(pod)] = controller.holdup() or causes.NOT_REPLACED
                    if first and first.awaits_node:
                        self._behind[known_as(pod)] = known_as(first)


def simulate(
    state: ClusterState,
    engine: Engine,
    now: datetime,
    scenario: Scenario | None = None,
    *,
    seed: int = 0,
    shuffled: bool = False,
    traced: bool = False,
    progress: Progress | None = None,
) -> Simulation:
    """Takes the steps on a fork, and schedules every Pending pod. Raises InputError.

    `engine` must have the scenario's config already: see `SchedulerChange.applied_to`.
    """
    sandbox = Sandbox(state, engine, now, seed, shuffled=shuffled, traced=traced, progress=progress)
    if not (scenario and scenario.no_autoscaling):
        start_autoscalers(sandbox)
    if scenario and scenario.steps:
        sandbox.controllers.resumes_rollouts = True
        apply_steps(sandbox, scenario)
        simulation = settle(sandbox)
        simulation.doubt_new_nodes(simulation.fates if sandbox.pools_changed else ())
        return simulation
    simulation = settle(sandbox)
    simulation.doubt_new_nodes(simulation.fates)
    # Here the Pending pods are the question. Beside a change, they only stay as they were.
    for key, pod in sandbox.state.waiting.items():
        if doubt := left_to_its_scheduler(pod, sandbox):
            simulation.unschedulable[key] = doubt
    return simulation


def settle(sandbox: Sandbox) -> Simulation:
    sandbox.run()
    return Simulation(sandbox)


def _why_lost(pod: Pod, sandbox: Sandbox) -> str:
    if pod.is_static:
        return causes.STATIC
    stays = pod.key not in sandbox.removed
    return causes.STAYS_ON_DEAD_NODE if stays else causes.NO_CONTROLLER


def left_to_its_scheduler(pod: Pod, sandbox: Sandbox) -> str:
    """The doubt about a pod whose scheduler exists but has no profile. Empty for any other."""
    if sandbox.engine.has_profile(pod) or not has_answered(pod.scheduler_name, sandbox.before):
        return ""
    return f"{CANNOT_JUDGE}its scheduler {pod.scheduler_name} has no profile here"


def _untried(pod: Pod, sandbox: Sandbox) -> str:
    fate = "unless a scheduler runs under that name, the pod will wait for ever"
    if has_answered(pod.scheduler_name, sandbox.before):
        fate = "that scheduler has answered for pods in this cluster, but is not simulated"
    return f'no profile has the schedulerName "{pod.scheduler_name}": {fate}'
