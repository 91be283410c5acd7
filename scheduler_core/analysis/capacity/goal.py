"""What a node plan is for, and how far a simulation of it falls short."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Set
from functools import cache, cached_property
from itertools import pairwise
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.capacity.packing import NodeCounts, in_order, steps_of
from scheduler_core.analysis.capacity.trials import PLAIN_ORDER, Order, Trials
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.framework.engine import Engine
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import PodGroup
from scheduler_core.model.pod_spec import equivalence_key
from scheduler_core.model.workloads import WorkloadKey, workload_key
from scheduler_core.plugins.common.gangs import gang_key, gang_named
from scheduler_core.simulate.new_nodes import add_nodes, nodes_for
from scheduler_core.simulate.outcome import harmed_pods
from scheduler_core.simulate.packing import Fittings, Packing
from scheduler_core.simulate.rollouts import stalls
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import AddNodes, Step
from scheduler_core.simulate.simulation import Simulation, settle
from scheduler_core.state import ClusterState, Delete

_MAX_WAVES = 4

_Ranks = dict[str, tuple[float, int]]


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
        self.incoming = incoming
        self._given = (Step(add_nodes=AddNodes(incoming=True)),) * incoming
        self.pending: set[str] = set() if self.steps else set(trials.state.waiting)
        """The search narrows it to those that a node can help."""
        self.directly: set[str] = set()
        """If any, the pods that a shuffled order places without the queue, which is quicker."""
        self._fittings: Fittings = {}
        self._unchanged: Callable[[], Simulation] = cache(
            lambda: trials.run(trials.state, self._given, preempting=True)
        )

    def narrow_to(self, pods: set[str]) -> ClusterState:
        """Pods that no node helps are left out of the goal, and of the state that it returns."""
        state = self._trials.state.fork()
        self.pending = _in_whole_gangs(pods, state, self._trials.engine)
        for key in sorted(state.waiting.keys() - self.pending):
            state.apply(Delete(Pod, key))
        return state

    def with_plan(self, plan: NodeCounts) -> tuple[Step, ...]:
        return *self._given, *steps_of(plan), *self.steps

    def simulate(
        self, state: ClusterState, plan: NodeCounts, order: Order = PLAIN_ORDER
    ) -> Simulation:
        if plan and not self.steps and order is not None and (order % 3 or self.directly):
            return self._as_nodes_come(state, plan, order)
        steps = self.with_plan(plan)
        return self._trials.run(state, steps, preempting=bool(self.steps), order=order)

    def with_incoming(self, state: ClusterState) -> ClusterState:
        """The nodes that are on their way have joined, and no pod has been tried."""
        if not self._given:
            return state
        add_nodes(sandbox := self._trials.sandbox(state), AddNodes(incoming=True))
        return sandbox.state

    def left_without_nodes(self, keys: Set[str], order: int) -> list[str]:
        """Those of these pods that today's nodes do not take, if ties fall as in that order.

        Pods that were never tried are queued as they came. The others may be in any order.
        """
        rank, random = self._arrivals, Random(order)
        if any(self._trials.state.waiting[key].condition("PodScheduled") for key in keys):
            rank = {key: (random.random(), 0) for key in rank}
        packing = Packing(self._trials.sandbox(self._trials.state, order=order))
        return [pod.key for pod in packing.place_in_turn(self._queued(keys, rank), self._likeness)]

    def _as_nodes_come(self, state: ClusterState, plan: NodeCounts, order: int) -> Simulation:
        """A real queue has its pods in the order of their last attempts, which no input shows.

        Nor do real nodes join together, and the pods take whichever comes first. So one order in
        three varies only the ties, the next also the queue, and the third the nodes too.
        """
        # Not the sandbox's own, so that an order which was harsh to one plan is so to the next.
        random = Random(order)
        rank = self._queue_ranks(random) if order % 3 else self._arrivals
        nodes = [offer for offer, count in in_order(plan) for _ in range(count)]
        random.shuffle(nodes)
        waves = min(len(nodes), _MAX_WAVES) if order % 3 == 2 else 1
        ends = [0, *sorted(random.sample(range(1, len(nodes)), waves - 1)), len(nodes)]
        sandbox = self._trials.sandbox(self.with_incoming(state), order=order)
        sandbox.controllers.resumes_rollouts = True
        packing = Packing(sandbox, self._trials.check_cancelled, self._fittings)
        pods = self._queued(self.directly & state.waiting.keys(), rank)
        for start, end in pairwise(ends):
            for offer, count in in_order(NodeCounts(nodes[start:end])):
                packing.add(nodes_for(sandbox, replace(offer.node, count=count)), offer)
            if self.directly:
                pods = packing.place_in_turn(pods, self._likeness)
            else:
                queued = (each.pod for each in sandbox.scheduler.queue)
                sandbox.requeue(sorted(queued, key=lambda pod: rank.get(pod.key, (1, 0))))
                sandbox.run()
        return settle(sandbox)

    def _queued(self, keys: Set[str], rank: _Ranks) -> list[Pod]:
        pods = map(self._trials.state.waiting.__getitem__, keys)
        return sorted(pods, key=lambda pod: (-pod.priority, rank[pod.key]))

    @cached_property
    def _arrivals(self) -> _Ranks:
        """The order in which a scheduler first tries the pods."""
        keys = dict.fromkeys([*self._trials.backlog.sandbox.messages, *self._trials.state.waiting])
        return {key: (0, index) for index, key in enumerate(keys)}

    @cached_property
    def _likeness(self) -> dict[str, bytes]:
        return {key: equivalence_key(pod) for key, pod in self._trials.state.waiting.items()}

    def _queue_ranks(self, random: Random) -> _Ranks:
        """Pods that have room already go first. The rest mix, or keep with their like."""
        together, ranks = random.random() < 1 / 2, dict[Hashable, float]()
        placed, found = self._trials.backlog.placements, {}
        for index, (key, like) in enumerate(self._likeness.items()):
            rank = ranks.setdefault(like if together else key, random.random())
            found[key] = -1 if key in placed else rank, index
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


def only_binds(trial: Simulation) -> bool:
    """Whether no controller made anything of the pods that were placed, as a rollout would."""
    sandbox = trial.sandbox
    return not sandbox.removed and all(map(is_static_or_daemon, sandbox.created.values()))


def _pods_to_go(controller: WorkloadController) -> int:
    old, updated, _, _ = controller.progress()
    return max(max(controller.wanted - old - updated, 0) + max(old - controller.held, 0), 1)


def _in_whole_gangs(pods: set[str], state: ClusterState, engine: Engine) -> set[str]:
    """These Pending pods, without those that are too few to start their gang."""
    if PodGroup.__name__ not in engine.add_ons:
        return pods
    gangs = {key: gang_key(state.waiting[key]) for key in pods}
    sizes = Counter(gangs.values())
    short = {key for key, size in sizes.items() if key and size < gang_named(state, key).lacking}
    return {key for key in pods if gangs[key] not in short}
