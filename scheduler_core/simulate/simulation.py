"""Working through the pods that need a place as the scheduler would, each seeing those before."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from scheduler_core.disruption.pdbs import PDBRefusal, PDBTracker
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.simulate.sandbox import Origin, Sandbox
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.steps import take_steps
from scheduler_core.simulate.writer import Circles, Eviction, SimulatedWriter
from scheduler_core.state import Change, ClusterState
from scheduler_core.state.datastructures import distinct

# A real scheduler retries a refused binding for ever. A simulation has to end.
MAX_REFUSALS = 3
_CHANGES_PER_REPORT = 1_000
# Every rejected pod is asked about every binding, which is quadratic. A woken pod is not, and waits
# behind the untried ones. So many bindings cost it about as much as the one more attempt does.
_BINDINGS_PER_WAKEUP = 200

Progress = Callable[[int, int], None]
"""Hears how many of how many things are done. Whatever it raises ends the work."""


@dataclass(frozen=True)
class Simulation:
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
    """Pod key to its place in `traces`."""
    sandbox: Sandbox

    @property
    def state(self) -> ClusterState:
        """The cluster afterwards."""
        return self.sandbox.state

    @property
    def journal(self) -> list[Change]:
        """What turns the first state into the last. Each change is one revision."""
        return self.sandbox.journal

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
    """Take the steps on a fork, and schedule every pod that then waits. Raises InputError.

    `engine` must have the scenario's config already: see `SchedulerChange.applied_to`.
    """
    sandbox = Sandbox(state, engine, now)
    if progress:
        sandbox.deliver = partial(_apply_aloud, sandbox.state, progress)
    if scenario:
        take_steps(sandbox, scenario)
    sandbox.deliver = sandbox.state.apply
    return settle(sandbox, seed=seed, progress=progress)


def settle(sandbox: Sandbox, *, seed: int = 0, progress: Progress | None = None) -> Simulation:
    """Drain and schedule in turn, until neither gets any further."""
    return _Settling(sandbox, seed, progress).run()


def _apply_aloud(state: ClusterState, progress: Progress, change: Change) -> None:
    """Steps can take long too, and whoever waits may want to end them."""
    state.apply(change)
    if state.revision % _CHANGES_PER_REPORT == 0:
        progress(0, max(len(state.waiting), 1))


class _Settling:
    def __init__(self, sandbox: Sandbox, seed: int, progress: Progress | None) -> None:
        self._sandbox = sandbox
        self._seed = seed
        self._progress = progress
        self._clock = VirtualClock(sandbox.now)
        self._cluster = SimulatedWriter(sandbox.happen, self._preempted)
        self._traces: list[bytes] = []
        self._last_attempts: dict[str, int] = {}
        self._placements: dict[str, str] = {}
        self._messages: dict[str, str] = {}
        self._blocked: dict[str, PDBRefusal] = {}
        self._bindings = 0
        self._circles = Circles()
        self._total = len(sandbox.state.waiting) + len(sandbox.draining)

    def run(self) -> Simulation:
        sandbox, state = self._sandbox, self._sandbox.state
        self._evict()
        # An extender's bind verb would bind for real.
        self._scheduler = Scheduler(
            sandbox.engine,
            state,
            self._cluster,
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
        stuck |= {key: _ignored(pod) for key, pod in state.waiting.items() if key not in stuck}
        for victim, node, preemptor in self._cluster.evictions:
            # A pod that waited for others to be placed can preempt one that went before it.
            if victim in self._messages and victim in sandbox.lost:
                del sandbox.lost[victim]
                stuck[victim] = f"placed on {node}, then preempted by {preemptor}"
        return Simulation(
            self._placements,
            stuck,
            # Preemption heeds no budget, and may have taken a pod that a drain could not.
            {key: refusal for key, refusal in self._blocked.items() if key in sandbox.draining},
            distinct(self._cluster.evictions),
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
        budgets = PDBTracker(sandbox.before, sandbox.state, self._placements)
        doomed = [pods[key] for key in sorted(sandbox.draining)]
        refusals = {pod.key: budgets.try_evicting(pod) for pod in doomed}
        self._blocked = {key: refusal for key, refusal in refusals.items() if refusal}
        for pod in doomed:
            if pod.key not in self._blocked:
                sandbox.evict(pod)
                sandbox.drained.add(pod.key)
        # Preemption reads the budgets' status.
        budgets = PDBTracker(sandbox.before, sandbox.state, self._placements)
        for budget in list(budgets.outdated(sandbox.removed.values())):
            sandbox.put(budget)
        return len(self._blocked) < len(doomed)

    def _preempted(self, victim: Pod) -> None:
        def evict() -> None:
            """Between cycles, where each victim's claims are as the one before left them."""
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
        if returning := self._circles.closed_by(decision):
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


def _ignored(pod: Pod) -> str:
    return (
        f'no profile has the schedulerName "{pod.scheduler_name}": unless a scheduler runs under '
        "that name, the pod will wait for ever"
    )
