"""The search for nodes that can be drained together, and the proof that they can."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from scheduler_core.analysis.capacity.trials import Trials, grouped
from scheduler_core.analysis.capacity.zone_losses import Weakness, ZoneLosses
from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.autoscalers.common.holds import Floor
from scheduler_core.controllers.node_lifecycle import why_unfit
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.workloads import reference_of
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import Step
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState, Put

Obstruction = tuple[str, str]
"""A KeptNode's reason and why."""

_MAX_TURNS = 3
_UNPROVEN = (
    "unproven",
    "it could go after the others, but the search ended before trying all at once",
)


class SpareSearch:
    def __init__(self, trials: Trials, zones: ZoneLosses, floors: Mapping[str, Floor]) -> None:
        """`floors` has one for each node of a pool with a minimum."""
        self._trials, self._zones, self._floors = trials, zones, floors
        self._nodes = trials.state.objects.of(Node)
        self._spare: list[str] = []
        self.kept: dict[str, Obstruction] = {}
        self.proof: Simulation | None = None
        """One drain of all the spare nodes, on the cluster as it was given."""
        self.orders = 1

    def run(self, rankings: Sequence[list[str]], worth: Callable[[list[str]], float]) -> None:
        """Goes on with the ranking of the candidates that frees the most `worth`.

        A node that is put back adds room, so nodes that were rejected are tried again.
        """
        for turn in range(_MAX_TURNS):
            # Each turn gets half of what is left of the progress bar.
            start, share = 1000 - (1000 >> turn), (500 >> turn) // len(rankings)
            tries = [
                (each, *self._one_by_one(each, start + index * share, share))
                for index, each in enumerate(rankings)
            ]
            candidates, drainable, rejected = max(tries, key=lambda each: worth(each[1]))
            self.kept = {k: v for k, v in self.kept.items() if k not in drainable} | rejected
            if self._together(drainable):
                return
            # If even the screened nodes were too many for a zone's loss, the others are too.
            settled = {self.kept[name][0] for name in drainable if name in self.kept} & {"zone"}
            rankings = [[n for n in candidates if n in rejected and rejected[n][0] not in settled]]
        for name in rankings[0]:
            self.kept[name] = self._one_by_one([name], 875, 0)[1].get(name, _UNPROVEN)

    def _one_by_one(
        self, candidates: list[str], start: int, share: int
    ) -> tuple[list[str], dict[str, Obstruction]]:
        """Drains each node on the result of the last, so that the work is linear in the pods."""
        state = self.proof.state if self.proof else self._trials.settled
        drainable, rejected = list[str](), dict[str, Obstruction]()
        taken = Counter(self._floors[name].pool for name in self._spare if name in self._floors)
        self._zones.start_over()
        for done, name in enumerate(candidates):
            self._trials.report(start + share * done // len(candidates), 1000)
            floor = self._floors.get(name)
            if floor and taken[floor.pool] >= floor.nodes:
                rejected[name] = "minimum", floor.why
                continue
            after, trouble = self._drain(state, name, drainable)
            if trouble:
                rejected[name] = trouble
            elif weakness := self._zones.screen(self._nodes[name]):
                rejected[name] = "zone", weakness.why
            else:
                drainable.append(name)
                taken.update([floor.pool] if floor else [])
                state = after
        return drainable, rejected

    def _drain(
        self, state: ClusterState, name: str, others: Iterable[str]
    ) -> tuple[ClusterState, Obstruction | None]:
        simulation = self._trials.take_away(state, Step(drain=name), [name])
        simulation.sandbox.closed_nodes.update(self._spare, others)
        troubles = _objections_by_node(self._trials, simulation)
        # Restore the PDBs' status, or every later drain would recount each PDB that this one
        # touched.
        for key, pdb in self._trials.state.objects.of(PodDisruptionBudget).items():
            if simulation.state.objects.get(PodDisruptionBudget, key) is not pdb:
                simulation.state.apply(Put(pdb))
        return simulation.state, next(iter(troubles.values()), None)

    def _together(self, drainable: list[str]) -> bool:
        """One drain of them all places pods in another order, and can fail where many did not.

        Nodes are put back until it works in every order, twice as many each time. True if none was.
        """
        trials, left, most = self._trials, dict.fromkeys(drainable), 1
        start = trials.before_drain
        while left:
            names = [*self._spare, *left]
            steps = [Step(drain=tuple(sorted(names)))]
            first, orders = trials.run(start, steps, preempting=True), 0
            for simulation in trials.in_enough_orders(first, start, steps, preempting=True):
                orders += 1
                if troubles := _objections_by_node(trials, simulation):
                    break
            else:
                if (weakness := self._zones.verify(first, names)) is None:
                    self._spare, self.proof, self.orders = names, first, orders
                    break
                troubles, orders = self._to_blame(weakness, left), 1
            when = "in some orders of events, " * (orders > 1)
            blamed = {node: trouble for node, trouble in troubles.items() if node in left}
            blamed = blamed or dict.fromkeys(reversed(left), next(iter(troubles.values())))
            together = "with the others drained at once, " * (len(names) > 1)
            for node, (reason, why) in list(blamed.items())[:most]:
                del left[node]
                self.kept[node] = reason, together + when + why
            most *= 2
        return len(left) == len(drainable)

    def _to_blame(self, weakness: Weakness, drainable: Iterable[str]) -> dict[str, Obstruction]:
        """Nodes outside the zone, first those that have the stranded workload's pods."""
        workload = f"{weakness.pods.namespace}/{weakness.pods.workload}"

        def suspicion(name: str) -> tuple[bool, bool]:
            pods = (info.pod for info in self._trials.state.pods.on_node(name))
            return self._nodes[name].zone != weakness.zone, workload in map(reference_of, pods)

        return dict.fromkeys(sorted(drainable, key=suspicion)[::-1], ("zone", weakness.why))


def _objections_by_node(trials: Trials, simulation: Simulation) -> dict[str, Obstruction]:
    """What went wrong, by the node that the pod came from."""

    def source(key: str) -> str:
        return simulation.origin(key).node or trials.backlog.placements.get(key, "")

    found: dict[str, Obstruction] = {}
    nodes = trials.state.objects.of(Node)
    for pod, _, preemptor in simulation.evictions:
        found.setdefault(source(preemptor), ("no room", f"{preemptor} would preempt {pod}"))
    stuck: dict[str, list[tuple[Pod, str]]] = {}
    for stranded, cause in trials.newly_stuck(simulation):
        stuck.setdefault(source(known_as(stranded)), []).append((stranded, cause))
    for node, its_own in stuck.items():
        group = grouped(its_own, there=len(simulation.sandbox.closed_nodes) == 1)[0]
        if simulation.pod(group.pods[0]).spec.node_name:
            why = f"{group.members} would not be replaced: {group.cause}"
            found.setdefault(node, ("not replaced", why))
        else:
            found.setdefault(node, ("no room", f"no place for {group.members}: {group.cause}"))
    # A Job that fails loses its pods on other nodes too.
    for key, why in simulation.lost.items():
        if simulation.pod(key).metadata.controller and key in simulation.sandbox.drained:
            found.setdefault(source(key), ("failed job", why))
    # Checked later, as a PDB also blocks when a pod that it allowed to go has found no node.
    for key, (node, refusal) in simulation.blocked.items():
        why = f"{key} cannot be evicted: {refusal.why}"
        found.setdefault(node, ("budget", why))
    for key, node in simulation.placements.items():
        if node in simulation.sandbox.closed_nodes and not is_static_or_daemon(simulation.pod(key)):
            why = f"{key} tolerates a cordon, and would land on the drained {node}"
            found.setdefault(source(key), ("no room", why))
        elif simulation.origin(key).node and (unfit := why_unfit(nodes[node])):
            found.setdefault(source(key), ("no room", f"{key} would land on {node}, which {unfit}"))
    for doubt in trials.doubts(simulation):
        drained = simulation.sandbox.drained.values()
        own = [pod for pod in drained if reference_of(pod) == doubt.object]
        for each in own or drained:
            why = f"kscheduler cannot judge {doubt.object}: {doubt.why}"
            found.setdefault(each.spec.node_name, ("unknown", why))
    return found
