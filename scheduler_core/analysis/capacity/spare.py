"""Finds nodes that could all be drained together, without stranding a pod."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from scheduler_core.analysis.capacity.trials import Trials, doubt_in, doubt_notes, grouped
from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.node_lifecycle import is_control_plane, why_unfit
from scheduler_core.disruption.check import DO_NOT_DISRUPT, DisruptionCheck
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.quantity import CPU, MEMORY, format_amount
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.measures import GPU, NodeResult, NodeUse, ResultStruct, node_uses
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import Scenario, Step, to_document
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState, Put

_SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


class SpareQuestion(ConfigStruct, frozen=True):
    """It has no options yet, and refuses any."""


class DrainMove(ResultStruct, frozen=True):
    pod: str
    to: str | None
    """None for a pod that is deleted for good, as its annotation allows."""


class SpareNode(NodeResult, frozen=True):
    moves: list[DrainMove]

    @property
    def targets(self) -> str:
        tally = Counter(move.to or "deleted" for move in self.moves).most_common()
        return listed(f"{node} ({pods})" for node, pods in tally)


class KeptNode(NodeResult, frozen=True):
    reason: str
    """`control plane`, `down`, `pdb`, `no room`, `unproven`, or a pod's `Reason`."""
    why: str


class Spare(ResultStruct, frozen=True):
    """The nodes that could be drained, and why each of the others could not."""

    verdict: str
    ok: bool
    spare: list[SpareNode]
    kept: list[KeptNode]
    freed: dict[str, str]
    """The allocatable of the spare nodes."""
    scenario: dict[str, Any] | None
    notes: list[str]

    @property
    def doubtful(self) -> bool:
        return any(node.reason == "unknown" or doubt_in(node.why) for node in self.kept)


_Objection = tuple[str, str]
"""A KeptNode's reason and why."""

_MAX_TURNS = 3
_UNPROVEN = (
    "unproven",
    "it could go after the others, but the search ended before trying all at once",
)


def find_spare(trials: Trials) -> Spare:
    """Greedy, the emptiest node first. Another order might free more."""
    nodes = trials.settled.objects.of(Node)
    uses = sorted(node_uses(trials.settled), key=lambda u: (not why_unfit(nodes[u.name]), _load(u)))
    objections = {
        use.name: objection
        for use in uses
        if (objection := _protection(trials.state, nodes[use.name], trials.disruption))
    }
    search = _SpareSearch(trials, objections)
    search.run([use.name for use in uses if use.name not in objections])
    return _result(trials, uses, search.proof, objections)


class _SpareSearch:
    def __init__(self, trials: Trials, objections: dict[str, _Objection]) -> None:
        self._trials = trials
        self._objections = objections
        self._spare: list[str] = []
        self.proof: Simulation | None = None
        """One drain of all the spare nodes, on the cluster as it was given."""

    def run(self, candidates: list[str]) -> None:
        """A node that is put back adds room, so nodes that were rejected are tried again."""
        for turn in range(_MAX_TURNS):
            drainable = self._one_by_one(candidates, turn)
            if self._together(drainable):
                return
            tried = set(drainable)
            candidates = [name for name in candidates if name not in tried]
        for name in candidates:
            self._objections[name] = self._drain(self._state, name, ())[1] or _UNPROVEN

    @property
    def _state(self) -> ClusterState:
        return self.proof.state if self.proof else self._trials.settled

    def _drain(
        self, state: ClusterState, name: str, others: Iterable[str]
    ) -> tuple[ClusterState, _Objection | None]:
        simulation = self._trials.take_away(state, Step(drain=name), [name])
        simulation.sandbox.closed_nodes.update(self._spare, others)
        troubles = _objections_by_node(self._trials, simulation)
        # Restore the PDBs' status, or every later drain would recount each PDB that this one
        # touched.
        for key, pdb in self._trials.state.objects.of(PodDisruptionBudget).items():
            if simulation.state.objects.get(PodDisruptionBudget, key) is not pdb:
                simulation.state.apply(Put(pdb))
        return simulation.state, next(iter(troubles.values()), None)

    def _one_by_one(self, candidates: list[str], turn: int) -> list[str]:
        """Drains each node on the result of the last, so that the work is linear in the pods."""
        state, drainable = self._state, list[str]()
        for done, name in enumerate(candidates):
            # Each turn gets half of what is left of the progress bar.
            self._trials.report(
                1000 - (1000 >> turn) + (500 >> turn) * done // len(candidates), 1000
            )
            after, objection = self._drain(state, name, drainable)
            if objection:
                self._objections[name] = objection
            else:
                self._objections.pop(name, None)
                drainable.append(name)
                state = after
        return drainable

    def _together(self, drainable: list[str]) -> bool:
        """One drain of them all places pods in another order, and can fail where many did not.

        Nodes are put back until it works, twice as many each time. True if none was.
        """
        trials, left, most = self._trials, dict.fromkeys(drainable), 1
        start = trials.without_stuck_pods(trials.state)
        while left:
            names = [*self._spare, *left]
            simulation = trials.run(start, [Step(drain=tuple(sorted(names)))], preempting=True)
            troubles = _objections_by_node(trials, simulation)
            if not troubles:
                self._spare, self.proof = names, simulation
                break
            blamed = {node: trouble for node, trouble in troubles.items() if node in left}
            blamed = blamed or dict.fromkeys(reversed(left), next(iter(troubles.values())))
            for node, (reason, why) in list(blamed.items())[:most]:
                del left[node]
                self._objections[node] = reason, f"with the others drained at once, {why}"
            most *= 2
        return len(left) == len(drainable)


def _load(use: NodeUse) -> tuple[float, str]:
    shares = (
        use.requested[r] / use.allocatable[r] for r in (CPU, MEMORY, GPU) if use.allocatable[r]
    )
    return max(shares, default=0), use.name


def _protection(state: ClusterState, node: Node, check: DisruptionCheck) -> _Objection | None:
    """Why a node cannot be drained, however much room the others have."""
    if is_control_plane(node):
        return "control plane", "it runs the control plane"
    if not node.ready:
        return "down", "it is not ready, so a drain could not stop its pods"
    for mark in (DO_NOT_DISRUPT, _SCALE_DOWN_DISABLED):
        if node.metadata.annotations.get(mark) == "true":
            return "annotation", f"it has {mark}"
    pods = sorted((info.pod for info in state.pods.on_node(node.name)), key=lambda pod: pod.key)
    for pod in pods:
        if is_static_or_daemon(pod):
            if check.is_marked_do_not_disrupt(pod) and not pod.terminating:
                return "annotation", f"{pod.key} has {DO_NOT_DISRUPT}"
        # A system-critical pod under a PDB, such as CoreDNS, moves like any other.
        elif objection := check.objection(pod, {"critical"}, pods):
            return objection.reason, objection.about(pod)
    return None


def _objections_by_node(trials: Trials, simulation: Simulation) -> dict[str, _Objection]:
    """What went wrong, by the node that the pod came from."""

    def source(key: str) -> str:
        return simulation.origin(key).node or trials.backlog.placements.get(key, "")

    found: dict[str, _Objection] = {}
    nodes = trials.state.objects.of(Node)
    for pod, _, preemptor in simulation.evictions:
        found.setdefault(source(preemptor), ("no room", f"{preemptor} would preempt {pod}"))
    stuck: dict[str, list[tuple[Pod, str]]] = {}
    for stranded, cause in trials.newly_stuck(simulation):
        stuck.setdefault(source(known_as(stranded)), []).append((stranded, cause))
    for node, its_own in stuck.items():
        group = grouped(its_own, there=len(simulation.sandbox.closed_nodes) == 1)[0]
        found.setdefault(node, ("no room", f"no place for {group.members}: {group.cause}"))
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
    return found


def _result(
    trials: Trials,
    uses: list[NodeUse],
    together: Simulation | None,
    objections: dict[str, _Objection],
) -> Spare:
    uses = sorted(uses, key=lambda use: use.name)
    free = [use for use in uses if use.name not in objections]
    moves: dict[str, list[DrainMove]] = {use.name: [] for use in free}
    if together:
        for key, node in together.placements.items():
            if source := together.origin(key).node:
                moves[source].append(DrainMove(key, node))
        for key in together.lost:
            moves[together.origin(key).node].append(DrainMove(key, None))
    kept = [
        KeptNode(u.name, u.zone, u.pool, *objections[u.name]) for u in uses if u.name in objections
    ]
    totals = {r: sum(use.allocatable[r] for use in free) for r in (CPU, MEMORY, GPU)}
    scenario = Scenario("Drain the spare nodes", (Step(drain=tuple(moves)),))
    return Spare(
        _verdict(moves, len(uses)),
        bool(free),
        [SpareNode(use.name, use.zone, use.pool, moves[use.name]) for use in free],
        kept,
        {
            resource: format_amount(resource, total, 1)
            for resource, total in totals.items()
            if total
        },
        to_document(scenario) if free else None,
        [*trials.notes(), *(doubt_notes(together) if together else ())],
    )


def _verdict(moves: dict[str, list[DrainMove]], nodes: int) -> str:
    if not moves:
        return "No node could be emptied." if nodes else "There are no nodes."
    every = [move for its_own in moves.values() for move in its_own]
    moved = sum(move.to is not None for move in every)
    fates = [f"{counted(moved, 'pod') if moved else 'no pod'} would move"]
    if deleted := len(every) - moved:
        fates.append(f"{counted(deleted, 'bare pod')} marked safe to evict would be deleted")
    together = " together" if len(moves) > 1 else ""
    return (
        f"{len(moves):,} of {counted(nodes, 'node')} could be emptied{together}: {listed(fates)}."
    )
