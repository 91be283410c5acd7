"""Runs a simulation: applies the steps, then drains and schedules until nothing changes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from scheduler_core.disruption.pdbs import PDBRefusal, PDBTracker
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.simulate.sandbox import Origin, Sandbox
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.steps import apply_steps
from scheduler_core.simulate.writer import Eviction, SimulatedWriter
from scheduler_core.state import Change, ClusterState
from scheduler_core.state.datastructures import distinct

# A real scheduler retries a refused binding for ever. A simulation has to end.
MAX_REFUSALS = 3
_MAX_REPEATED_PREEMPTIONS = 10
_CHANGES_PER_REPORT = 1_000
# Checking every unschedulable pod against every binding is quadratic. A woken pod is not checked,
# and waits behind the untried ones. This many checks cost about as much as its extra attempt.
_BINDINGS_PER_WAKEUP = 200

Progress = Callable[[int, int], None]
"""Called with the work done and the total. An exception that it raises ends the work."""


@dataclass(frozen=True)
class Simulation:
    """A finished simulation, with its final state. `Outcome` is the form that is stored."""

    placements: dict[str, str]
    """Pod key to node, in the order of binding."""
    unschedulable: dict[str, str]
    """Pod key to the message of its last attempt."""
    blocked: dict[str, PDBRefusal]
    """Pods that a drain could not evict."""
    evictions: list[Eviction]
    """By preemption."""
    traces: list[bytes]
    """One for each attempt, in order. Decode them with `state.nodes.names`."""
    last_attempts: dict[str, int]
    """Pod key to its index in `traces`."""
    sandbox: Sandbox

    @property
    def state(self) -> ClusterState:
        """The cluster afterwards."""
        return self.sandbox.state

    @property
    def journal(self) -> list[Change]:
        """What turns the first state into the last. Each change is one revision."""
        return self.sandbox.journal

    def pod(self, key: str) -> Pod:
        """As it is in the end or, if it was deleted, as it first was."""
        return self.state.objects.get(Pod, key) or self.sandbox.removed[key]

    def origin(self, key: str) -> Origin:
        return self.sandbox.origins.get(key) or Origin("pending")


def simulate(
    state: ClusterState,
    engine: Engine,
    now: datetime,
    scenario: Scenario | None = None,
    *,
    seed: int = 0,
    progress: Progress | None = None,
) -> Simulation:
    """Applies the steps to a fork, and schedules every Pending pod. Raises InputError.

    `engine` must have the scenario's config already: see `SchedulerChange.applied_to`.
    """
    sandbox = Sandbox(state, engine, now)
    if progress:
        sandbox.deliver = partial(_apply_with_progress, sandbox.state, progress)
    if scenario:
        apply_steps(sandbox, scenario)
    sandbox.deliver = sandbox.state.apply
    return settle(sandbox, seed=seed, progress=progress)


def settle(sandbox: Sandbox, *, seed: int = 0, progress: Progress | None = None) -> Simulation:
    """Drain and schedule in turn, until neither gets any further."""
    return _SimulationLoop(sandbox, seed, progress).run()


def _apply_with_progress(state: ClusterState, progress: Progress, change: Change) -> None:
    """Steps can take long too, and the caller may want to cancel them."""
    state.apply(change)
    if state.revision % _CHANGES_PER_REPORT == 0:
        progress(0, max(len(state.waiting), 1))


class PreemptionLoopDetector:
    """Notices a pod that preempts the same victim again and again, because it is recreated."""

    def __init__(self) -> None:
        self._rounds: Counter[tuple[str, str]] = Counter()

    def looping_victims(self, decision: Decision) -> list[str]:
        """Call it with each decision. Returns the victims that its pod has preempted too often."""
        victims = decision.preemption.chosen.victims if decision.preemption else ()
        pairs = [(decision.pod, victim.pod) for victim in victims]
        self._rounds.update(pairs)
        return [pair[1] for pair in pairs if self._rounds[pair] >= _MAX_REPEATED_PREEMPTIONS]


class _SimulationLoop:
    def __init__(self, sandbox: Sandbox, seed: int, progress: Progress | None) -> None:
        self._sandbox = sandbox
        self._seed = seed
        self._progress = progress
        self._clock = VirtualClock(sandbox.now)
        self._writer = SimulatedWriter(sandbox.record, self._preempted)
        self._traces: list[bytes] = []
        self._last_attempts: dict[str, int] = {}
        self._placements: dict[str, str] = {}
        self._messages: dict[str, str] = {}
        self._blocked: dict[str, PDBRefusal] = {}
        self._bindings = 0
        self._loops = PreemptionLoopDetector()
        self._total = len(sandbox.state.waiting) + len(sandbox.draining)

    def run(self) -> Simulation:
        sandbox, state = self._sandbox, self._sandbox.state
        self._evict()
        # An extender's bind verb would bind for real.
        self._scheduler = Scheduler(
            sandbox.engine,
            state,
            self._writer,
            self._record,
            clock=self._clock,
            seed=self._seed,
            extenders_bind=False,
        )
        while True:
            sandbox.deliver = self._scheduler.notify
            self._schedule()
            sandbox.deliver = self._scheduler.apply
            if not (sandbox.draining and self._evict()):
                break
        sandbox.deliver = state.apply
        stuck = {key: message for key, message in self._messages.items() if key in state.waiting}
        stuck |= {key: _no_profile(pod) for key, pod in state.waiting.items() if key not in stuck}
        for victim, node, preemptor in self._writer.evictions:
            # A pod that waited for others to be placed can preempt one that went before it.
            if victim in self._messages and victim in sandbox.lost:
                del sandbox.lost[victim]
                stuck[victim] = f"placed on {node}, then preempted by {preemptor}"
        return Simulation(
            self._placements,
            stuck,
            # Preemption can violate a PDB, and may have evicted a pod that a drain could not.
            {key: refusal for key, refusal in self._blocked.items() if key in sandbox.draining},
            distinct(self._writer.evictions),
            self._traces,
            self._last_attempts,
            sandbox,
        )

    def _schedule(self) -> None:
        while True:
            if not self._scheduler.step():
                if (due := self._scheduler.next_due()) is None:
                    return
                self._clock.advance_to(due)

    def _evict(self) -> bool:
        """One round of `kubectl drain`. False if no pod could be evicted."""
        sandbox, pods = self._sandbox, self._sandbox.state.objects.of(Pod)
        pdbs = PDBTracker(sandbox.before, sandbox.state, self._placements)
        draining = [pods[key] for key in sorted(sandbox.draining)]
        refusals = {pod.key: pdbs.try_evicting(pod) for pod in draining}
        self._blocked = {key: refusal for key, refusal in refusals.items() if refusal}
        for pod in draining:
            if pod.key not in self._blocked:
                sandbox.evict(pod)
                sandbox.drained.add(pod.key)
        # Preemption reads the PDBs' status.
        pdbs = PDBTracker(sandbox.before, sandbox.state, self._placements)
        for pdb in list(pdbs.outdated(sandbox.removed.values())):
            sandbox.put(pdb)
        return len(self._blocked) < len(draining)

    def _preempted(self, victim: Pod) -> None:
        def evict() -> None:
            """Runs between cycles, so that it sees the claims as the previous victim left them."""
            self._sandbox.deliver = self._scheduler.apply
            self._sandbox.evict(victim, "preempted")
            self._sandbox.deliver = self._scheduler.notify

        self._placements.pop(victim.key, None)
        self._scheduler.call_soon(evict)

    def _record(self, result: Result) -> None:
        key, decision = result.pod.key, result.decision
        self._last_attempts[key] = len(self._traces)
        self._traces.append(encode_trace(decision))
        self._messages[key] = result.message
        if result.bound and decision.node:
            self._placements[key] = decision.node
            self._bindings += 1
            if self._bindings % _BINDINGS_PER_WAKEUP == 0:
                self._scheduler.queue.wake_unschedulable()
        if returning := self._loops.looping_victims(decision):
            self._scheduler.give_up(result.pod)
            self._sandbox.note(
                f"{key} preempts {listed(returning)} again and again, as the replacement gets back "
                "in its way first. That can go on for ever, so it is counted as having no place."
            )
        queued = self._scheduler.queue.get(key)
        if queued and (decision.failed or queued.errors_in_a_row >= MAX_REFUSALS):
            self._scheduler.queue.remove(key)
        if self._progress:
            self._progress(len(self._messages), max(self._total, len(self._messages)))


def _no_profile(pod: Pod) -> str:
    return (
        f'no profile has the schedulerName "{pod.scheduler_name}": unless a scheduler runs under '
        "that name, the pod will wait for ever"
    )
