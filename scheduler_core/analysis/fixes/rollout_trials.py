"""Rehearses a workload's whole rollout with some edits, in several orders."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes.rollout_edits import RolloutEdit, RolloutEdits
from scheduler_core.controllers.workload import WorkloadController, age
from scheduler_core.framework.fit_error import unresolvable_nodes
from scheduler_core.framework.scheduler import Result
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import Owner, WorkloadKey, workload_key
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.outcome import harmed_pods
from scheduler_core.simulate.rehearsal import in_enough_orders
from scheduler_core.simulate.rollouts import broken_spread, rollout_fails, stalls, why_stalled
from scheduler_core.simulate.sandbox import Sandbox, WatchedRollout
from scheduler_core.simulate.simulation import Simulation, settle

_NODES_PER_ATTEMPT = 2_000
"""An attempt costs about twice as much on so many nodes."""
_SETUP_ATTEMPTS = 2
_MAX_RIVALS = 20

Play = Callable[[Sandbox, RolloutEdits], None]
"""Sets a rollout going with those edits made, and has the sandbox watch it."""


class OutOfWorkError(Exception):
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox


@dataclass
class Allowance:
    """Scheduling attempts left to spend. A count, not a time, so that answers repeat."""

    left: float
    ran_out: bool = False

    def spend(self, attempts: int, sandbox: Sandbox) -> None:
        self.left -= attempts * (1 + len(sandbox.state.nodes) / _NODES_PER_ATTEMPT)
        if self.left < 0:
            self.ran_out = True
            raise OutOfWorkError(sandbox)


class _MeteredSandbox(Sandbox):
    allowance: Allowance

    def attempted(self, result: Result) -> None:
        super().attempted(result)
        self.allowance.spend(1, self)


class RolloutTrial(NamedTuple):
    simulation: Simulation
    """The first order that ended badly or, if none did, the one with the fewest pods available."""
    watched: WatchedRollout
    flaw: str
    """Why the edits are no fix, as a clause. Empty if they are one."""

    @property
    def controller(self) -> WorkloadController:
        return self.watched.controller

    @property
    def fewest_available(self) -> int:
        return min(moment.available for moment in self.watched.timeline)


@dataclass
class RolloutTrials:
    """Cached trials of one rollout. Any of them may raise OutOfWorkError."""

    context: AnalysisContext
    key: WorkloadKey
    play: Play
    allowance: Allowance
    orders: int
    """At most. Fewer are tried where the order cannot matter."""
    excused: Callable[[Simulation, str], bool]
    """Whether that pod of another workload would be left without a node anyway."""
    failing: frozenset[WorkloadKey] = frozenset()
    """Other rollouts that fail anyway."""
    must_spread: bool = False
    autoscaling: bool = True

    def __post_init__(self) -> None:
        self._trials: dict[RolloutEdits, RolloutTrial | None] = {}
        self._needed = 1
        """The most orders that it has taken to find a flaw. Fewer would prove nothing."""

    def of(self, edits: RolloutEdits) -> RolloutTrial | None:
        """None if the API server would refuse the edits."""
        if edits not in self._trials:
            try:
                self._trials[edits] = self._in_orders(edits)
            except InputError:
                self._trials[edits] = None
        return self._trials[edits]

    def works(self, edits: RolloutEdits) -> bool:
        trial = self.of(edits)
        return trial is not None and not trial.flaw

    def _in_orders(self, edits: RolloutEdits) -> RolloutTrial:
        passed: list[RolloutTrial] = []
        orders = in_enough_orders(partial(self._run, edits), self.context.seed)
        left = self.allowance.left
        for simulation in islice(orders, self.orders):
            watched = simulation.sandbox.rollouts[self.key]
            trial = RolloutTrial(simulation, watched, self._flaw(watched, simulation))
            if trial.flaw:
                self._needed = max(self._needed, len(passed) + 1)
                return trial
            passed.append(trial)
            # A large rollout gets fewer orders, so that other fixes get their turn.
            if self.allowance.left < left * 2 / 3 and len(passed) >= self._needed:
                break
        return min(passed, key=lambda trial: trial.fewest_available)

    def _run(self, edits: RolloutEdits, *, seed: int, shuffled: bool) -> Simulation:
        context = self.context
        sandbox = _MeteredSandbox(
            context.state,
            context.engine,
            context.now,
            seed,
            shuffled=shuffled,
            progress=context.progress,
        )
        sandbox.allowance = self.allowance
        if self.autoscaling:
            start_autoscalers(sandbox)
        self.allowance.spend(_SETUP_ATTEMPTS, sandbox)
        self.play(sandbox, edits)
        return settle(sandbox)

    def _flaw(self, watched: WatchedRollout, simulation: Simulation) -> str:
        if stalls(watched):
            return f"it would stall: {why_stalled(watched, simulation)}"
        if self.must_spread and (skew := broken_spread(watched, simulation)):
            return f"it would leave {skew}"
        for key, other in simulation.sandbox.rollouts.items():
            if key not in self.failing and rollout_fails(other, simulation):
                return f"the rollout of {key} would stall"
        harmed = harmed_pods(simulation, lambda: simulation) | _victims_without_node(simulation)
        if new := sorted(pod for pod in harmed if not self.excused(simulation, pod)):
            return f"{listed(new)} would be left without a node"
        return ""


def _victims_without_node(simulation: Simulation) -> set[str]:
    victims = {eviction.pod for eviction in simulation.evictions}
    return victims & {*simulation.unschedulable, *simulation.lost}


def make_edit(sandbox: Sandbox, edit: RolloutEdit, key: WorkloadKey) -> None:
    """Makes it in the cluster, as kubectl would. `key` is the workload that it is meant for."""
    subject = sandbox.state.objects.get(type(edit.subject), edit.subject.key)
    revises = edit.when == "after"
    if edit.change is None:
        if isinstance(subject, Pod) and subject.awaits_node:
            sandbox.evict(subject)
    elif subject and not revises:
        sandbox.put(edit.change(subject))
    elif isinstance(edit.subject, Owner):
        controller = sandbox.watch(key).controller
        changed = edit.change(controller.known_owner())
        assert isinstance(changed, Owner)
        controller.update(changed, revised=revises)


class RealRollout:
    """Plays on a workload of the cluster as it is, beside the Pending pods that could rival it."""

    def __init__(self, context: AnalysisContext, key: WorkloadKey) -> None:
        self._context, self._key = context, key

    def play(
        self,
        sandbox: Sandbox,
        edits: RolloutEdits,
        fix: Callable[[Sandbox], None] = lambda sandbox: None,
    ) -> None:
        """`fix` makes a pod-level fix. The edits come first, so that it finds them made."""
        key, rivals = self._key, self._rivals
        for pod in self._context.state.waiting.values():
            if workload_key(pod) != key and pod.key not in rivals:
                sandbox.scheduler.queue.remove(pod.key)
        for edit in (edit for edit in edits if edit.when == "before"):
            make_edit(sandbox, edit, key)
        controller = sandbox.watch(key).controller
        controller.known_owner()
        controller.follow()
        sandbox.caught_up()
        fix(sandbox)
        for edit in (edit for edit in edits if edit.when == "after"):
            make_edit(sandbox, edit, key)

    def is_excused(self, simulation: Simulation, pod: str) -> bool:
        """Whether another Pending pod preempts it, which no fix of ours causes."""
        preemptors = (each.preemptor for each in simulation.evictions if each.pod == pod)
        return any(each in self._rivals for each in preemptors)

    @cached_property
    def _rivals(self) -> set[str]:
        """Those that could take the room that an old pod frees: some of each workload."""
        context, groups = self._context, dict[WorkloadKey, list[Pod]]()
        for pod in sorted(context.state.waiting.values(), key=lambda p: (-p.priority, age(p))):
            groups.setdefault(workload_key(pod), []).append(pod)
        groups.pop(self._key, None)
        hopeful = [pods for pods in islice(groups.values(), _MAX_RIVALS) if self._has_hope(pods[0])]
        return {pod.key for pod in islice(_in_turns(hopeful), _MAX_RIVALS)}

    def _has_hope(self, pod: Pod) -> bool:
        context = self._context
        decision = context.engine_without_preemption.decide(context.state, pod, context.now)
        return not unresolvable_nodes(decision.blockers, context.state.nodes.all).all()


def _in_turns(groups: Sequence[list[Pod]]) -> Iterator[Pod]:
    return filter(None, chain.from_iterable(zip_longest(*groups)))
