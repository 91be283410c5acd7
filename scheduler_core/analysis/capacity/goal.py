"""What a node plan is for, and how far a simulation of it falls short."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache
from itertools import pairwise
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.capacity.packing import NodeCounts, in_order, steps_of
from scheduler_core.analysis.capacity.trials import PLAIN_ORDER, Order, Trials
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.workloads import WorkloadKey, workload_key
from scheduler_core.simulate.new_nodes import add_nodes
from scheduler_core.simulate.outcome import harmed_pods
from scheduler_core.simulate.rollouts import stalls
from scheduler_core.simulate.scenario import AddNodes, Step
from scheduler_core.simulate.simulation import Simulation, settle
from scheduler_core.state import ClusterState

_MAX_WAVES = 4


class Shortfall(NamedTuple):
    """Less is better, field by field."""

    pending: int
    """Of the Pending pods that the plan is to place."""
    blocked: bool
    undrained: int
    """Below zero by the pods that have been drained. A drain that ends lets more steps fail."""
    pods: int
    """Other pods without a node, and those that stalled rollouts have yet to make."""


class Goal:
    """To place the Pending pods or, if there is a scenario, to let it pass.

    A scenario's pods may preempt, as they do when it is rehearsed. The Pending pods may not.
    """

    def __init__(self, trials: Trials, *, incoming: bool = False) -> None:
        """`incoming` says whether nodes are on their way, which every plan then has too."""
        self._trials = trials
        self.steps = trials.scenario.steps
        self._given = (Step(add_nodes=AddNodes(incoming=True)),) * incoming
        self.pending: set[str] = set() if self.steps else set(trials.state.waiting)
        """The search narrows it to those that a node can help."""
        self._unchanged: Callable[[], Simulation] = cache(
            lambda: trials.run(trials.state, self._given, preempting=True)
        )

    def with_plan(self, plan: NodeCounts) -> tuple[Step, ...]:
        return *self._given, *steps_of(plan), *self.steps

    def simulate(
        self, state: ClusterState, plan: NodeCounts, order: Order = PLAIN_ORDER
    ) -> Simulation:
        if plan and not self.steps and order is not None and order % 3:
            return self._as_nodes_come(state, plan, order, at_once=order % 3 == 1)
        steps = self.with_plan(plan)
        return self._trials.run(state, steps, preempting=bool(self.steps), order=order)

    def with_incoming(self, state: ClusterState) -> ClusterState:
        """The nodes that are on their way have joined, and no pod has been tried."""
        if not self._given:
            return state
        add_nodes(sandbox := self._trials.sandbox(state), AddNodes(incoming=True))
        return sandbox.state

    def _as_nodes_come(
        self, state: ClusterState, plan: NodeCounts, order: int, *, at_once: bool
    ) -> Simulation:
        """A real queue has its pods in the order of their last attempts, which no input shows.

        Nor do real nodes join together, and the pods take whichever comes first.
        """
        # Not the sandbox's own, so that an order which was harsh to one plan is so to the next.
        random = Random(order)
        rank = self._queue_ranks(random)
        nodes = [offer for offer, count in in_order(plan) for _ in range(count)]
        random.shuffle(nodes)
        waves = 1 if at_once else min(len(nodes), _MAX_WAVES)
        ends = [0, *sorted(random.sample(range(1, len(nodes)), waves - 1)), len(nodes)]
        sandbox = self._trials.sandbox(self.with_incoming(state), order=order)
        sandbox.controllers.resumes_rollouts = True
        for start, end in pairwise(ends):
            for offer, count in in_order(NodeCounts(nodes[start:end])):
                add_nodes(sandbox, replace(offer.node, count=count))
            queued = (each.pod for each in sandbox.scheduler.queue)
            sandbox.requeue(sorted(queued, key=lambda pod: rank.get(pod.key, (1, 0))))
            sandbox.run()
        return settle(sandbox)

    def _queue_ranks(self, random: Random) -> dict[str, tuple[float, float]]:
        """Pods that have room already go first. The rest mix, or keep with their like."""
        together, ranks = random.random() < 1 / 2, dict[Hashable, float]()
        placed, found = self._trials.backlog.placements, {}
        for index, (key, pod) in enumerate(self._trials.state.waiting.items()):
            rank = ranks.setdefault(equivalence_key(pod) if together else key, random.random())
            found[key] = -1 if key in placed else rank, float(index)
        return found

    def unmet(self, simulation: Simulation) -> list[str]:
        """The pods that should have a node and have none, whether they exist or are refused."""
        stalled, given = self._stalled(simulation), self._trials.state.waiting
        harmed = self._harmed(simulation)
        return [
            key
            for key in simulation.unschedulable
            if key in self.pending
            or key in harmed
            or (not self.steps and key not in given)
            or (self.steps and workload_key(simulation.pod(key)) in stalled)
        ]

    def shortfall(self, simulation: Simulation) -> Shortfall:
        """A stalled rollout shows only its surge as Pending, so it counts by what it has left."""
        stalled, unmet = self._stalled(simulation), self.unmet(simulation)
        others = (key for key in unmet if key not in self.pending)
        pods = sum(workload_key(simulation.pod(key)) not in stalled for key in others)
        pods += sum(map(_pods_to_go, stalled.values()))
        pods += len(simulation.lost.keys() & self._harmed(simulation))
        blocked = bool(simulation.blocked)
        undrained = -len(simulation.sandbox.drained) if blocked else 0
        return Shortfall(len(self.pending.intersection(unmet)), blocked, undrained, pods)

    def _harmed(self, simulation: Simulation) -> set[str]:
        return harmed_pods(simulation, self._unchanged) if self.steps else set()

    def _stalled(self, simulation: Simulation) -> dict[WorkloadKey, WorkloadController]:
        return {each.key: each for each in self._unfinished(simulation)}

    def _unfinished(self, simulation: Simulation) -> Iterator[WorkloadController]:
        """Without a scenario, those that went on because a Pending pod of theirs was placed."""
        sandbox = simulation.sandbox
        yield from (each.controller for each in sandbox.rollouts.values() if stalls(each))
        for each in () if self.steps else sandbox.controllers.running.values():
            if isinstance(each, WorkloadController) and each.rolls and not each.is_complete:
                yield each


def _pods_to_go(controller: WorkloadController) -> int:
    old, updated, _, _ = controller.progress()
    return max(max(controller.wanted - old - updated, 0) + max(old - controller.held, 0), 1)
