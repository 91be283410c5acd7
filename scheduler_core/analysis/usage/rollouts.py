"""Rolls new requests out, and finds the nodes that can be drained afterwards."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from functools import partial

from scheduler_core.analysis.capacity.spare import SpareQuestion, spare_names
from scheduler_core.analysis.capacity.trials import PLAIN_ORDER, Order, Trials, as_input
from scheduler_core.analysis.capacity.zone_losses import zones_of
from scheduler_core.model.workloads import reference_of
from scheduler_core.simulate.outcome import harmed_pods
from scheduler_core.simulate.rehearsal import in_enough_orders
from scheduler_core.simulate.sandbox import Sandbox, is_static_or_daemon
from scheduler_core.simulate.scenario import Scenario, Step
from scheduler_core.simulate.simulation import Simulation, settle
from scheduler_core.simulate.steps import apply_steps
from scheduler_core.state import ClusterState


class Rollouts:
    """The steps that set the requests, simulated in each order of events that is asked for.

    They move most pods of the cluster. So the first drain in an order goes on in the sandbox of
    that order, which ends as a run of all the steps would.
    """

    def __init__(self, trials: Trials, steps: tuple[Step, ...]) -> None:
        self._trials, self._steps = trials, steps
        self._at_rest: dict[Order, Sandbox] = {}
        self._rehearsed: dict[frozenset[str], Simulation] = {}
        """The drain that the search has had run in the plain order, until it is asked for again."""
        self.plain = Simulation(self._rolled_out(PLAIN_ORDER))
        """Read its sandbox before anything is drained."""

    def followed_by_drain(self, nodes: list[str]) -> tuple[Step, ...]:
        return *self._steps, *([Step(drain=tuple(sorted(nodes)))] if nodes else [])

    def in_enough_orders(self, drained: list[str] | None = None) -> Iterator[Simulation]:
        return in_enough_orders(partial(self._run, drained or []), self._trials.seed)

    def emptied(self, asked: SpareQuestion, today: list[str], *, grows: bool) -> list[str]:
        """The nodes that one scenario can drain after the rollouts, in every order.

        Nodes are put back until it can, twice as many each time.
        """
        anyway = pending_by_workload(self._trials.backlog) | pending_by_workload(self.plain)
        nodes, most = self._likely(asked, today, anyway, grows=grows), 1
        while nodes:
            flaws = (
                self._to_put_back(each, anyway, nodes) for each in self.in_enough_orders(nodes)
            )
            if not (suspects := next(filter(None, flaws), [])[:most]):
                break
            nodes, most = [name for name in nodes if name not in suspects], 2 * most
        return nodes

    def _likely(
        self, asked: SpareQuestion, today: list[str], anyway: Counter[str], *, grows: bool
    ) -> list[str]:
        """Today's spare nodes go first. A search from scratch could trade them for fewer others."""
        trials, state, gone = self._trials, as_input(self.plain), list[str]()
        # Larger pods may need them when a zone is lost, so then the search has to judge them.
        if today and not (grows and not asked.ignore_zones and len(zones_of(state)) > 1):
            after = dataclasses.replace(trials, state=state)
            drain = after.run(state, self.followed_by_drain(today)[-1:])
            if not self._to_put_back(drain, anyway, today):
                state, gone = as_input(drain), today

        def rehearse(names: list[str]) -> Simulation | None:
            nodes = list(dict.fromkeys([*gone, *names]))
            drain = self._run(nodes, trials.seed, False)
            self._rehearsed = {frozenset(nodes): drain}
            return None if self._to_put_back(drain, anyway, nodes) else drain

        found = spare_names(stage(trials, state, 400, 900), asked, "draft", today, rehearse)
        return list(dict.fromkeys([*gone, *found]))

    def _to_put_back(
        self, simulation: Simulation, anyway: Counter[str], nodes: list[str]
    ) -> list[str]:
        """Empty if no pod is harmed or comes back. Else all the nodes, first those of such pods."""
        drained, emptied = simulation.sandbox.drained, set(nodes)
        pods = harmed_pods(simulation, lambda: self._trials.backlog)
        pods.update(harmed_workloads(simulation, anyway).values())
        pods.update(
            key
            for key, node in simulation.placements.items()
            if node in emptied and not is_static_or_daemon(simulation.pod(key))
        )
        sources = {drained.get(key, simulation.pod(key)).spec.node_name for key in pods}
        return sorted(nodes, key=sources.__contains__)[::-1] if pods else []

    def _run(self, drained: list[str], seed: int, shuffled: bool) -> Simulation:
        if not shuffled and (known := self._rehearsed.pop(frozenset(drained), None)):
            return known
        order = seed if shuffled else PLAIN_ORDER
        sandbox = self._rolled_out(order)
        if not drained:
            return Simulation(sandbox) if shuffled else self.plain
        del self._at_rest[order]
        apply_steps(sandbox, Scenario(steps=self.followed_by_drain(drained)[-1:]))
        return settle(sandbox)

    def _rolled_out(self, order: Order) -> Sandbox:
        if order not in self._at_rest:
            sandbox = self._at_rest[order] = self._trials.sandbox(self._trials.state, order=order)
            sandbox.controllers.resumes_rollouts = True
            apply_steps(sandbox, Scenario(steps=self._steps))
        return self._at_rest[order]


def pending_by_workload(simulation: Simulation) -> Counter[str]:
    return Counter(map(reference_of, simulation.state.waiting.values()))


def harmed_workloads(simulation: Simulation, anyway: Counter[str]) -> dict[str, str]:
    """Workloads with more Pending pods than they would have anyway, each with one of them."""
    harmed, anyway = {}, anyway.copy()
    for key in simulation.unschedulable:
        reference = reference_of(simulation.pod(key))
        anyway[reference] -= 1
        if anyway[reference] < 0:
            harmed[reference] = key
    return harmed


def stage(trials: Trials, state: ClusterState, start: int, end: int) -> Trials:
    """Trials on `state`, whose progress is reported as `start` to `end` out of 1,000."""

    def progress(done: int, total: int) -> None:
        trials.report(start + (end - start) * done // max(total, 1), 1000)

    return dataclasses.replace(trials, state=state, progress=progress, so_far=lambda _: None)
