"""Finds nodes that could all be drained together, without stranding a pod."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from scheduler_core.analysis.capacity.answer import Answer, concluded
from scheduler_core.analysis.capacity.trials import Trials, doubt_in, grouped
from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.node_lifecycle import is_control_plane, why_unfit
from scheduler_core.disruption.check import DO_NOT_DISRUPT, Reason
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.quantity import CPU, MEMORY, format_amount
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import reference_of, workload_of
from scheduler_core.simulate.measures import GPU, NodeResult, NodeUse, ResultStruct, node_uses
from scheduler_core.simulate.outcome import Unjudged
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import Step, to_document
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
    """`control plane`, `down`, `budget`, `no room`, `not replaced`, `unproven`, or a `Reason`."""
    why: str


class Spare(Answer, frozen=True):
    """The nodes that could be drained, and why each of the others could not."""

    spare: list[SpareNode]
    kept: list[KeptNode]
    freed: dict[str, str]
    """The allocatable of the spare nodes."""
    scenario: dict[str, Any] | None
    orders: int = 1
    """In how many orders of events the drain of them all was tried. It worked in each."""


_Objection = tuple[str, str]
"""A KeptNode's reason and why."""

_MAX_TURNS = 3
_UNPROVEN = (
    "unproven",
    "it could go after the others, but the search ended before trying all at once",
)


def find_spare(given: Trials) -> Spare:
    """Greedy, the emptiest node first. Another order might free more. Raises InputError."""
    trials, after = given.after_scenario()
    nodes = trials.settled.objects.of(Node)
    uses = sorted(node_uses(trials.settled), key=lambda u: (not why_unfit(nodes[u.name]), _load(u)))
    objections = {
        use.name: objection for use in uses if (objection := _protection(trials, nodes[use.name]))
    }
    search = _SpareSearch(trials, objections)
    search.run([use.name for use in uses if use.name not in objections])
    answer = _result(trials, uses, search, objections)
    if answer.spare:
        steps = *given.scenario.steps, Step(drain=tuple(node.node for node in answer.spare))
        whole = replace(given.scenario, name="Drain the spare nodes", steps=steps)
        answer = replace(answer, scenario=to_document(whole))
        # The search saw one of the ways in which the scenario may leave the pods.
        if after and not after.fails and (proof := given.rehearse(whole)).outcome.fails:
            verdict = f"{answer.verdict} But the scenario may end otherwise. {proof.verdict}"
            answer = replace(answer, verdict=verdict, ok=False)
    return concluded(answer, (), after)


class _SpareSearch:
    def __init__(self, trials: Trials, objections: dict[str, _Objection]) -> None:
        self._trials = trials
        self._objections = objections
        self._spare: list[str] = []
        self.proof: Simulation | None = None
        """One drain of all the spare nodes, on the cluster as it was given."""
        self.orders = 1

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
                self._spare, self.proof, self.orders = names, first, orders
                break
            when = "in some orders of events, " * (orders > 1)
            blamed = {node: trouble for node, trouble in troubles.items() if node in left}
            blamed = blamed or dict.fromkeys(reversed(left), next(iter(troubles.values())))
            together = "with the others drained at once, " * (len(names) > 1)
            for node, (reason, why) in list(blamed.items())[:most]:
                del left[node]
                self._objections[node] = reason, together + when + why
            most *= 2
        return len(left) == len(drainable)


def _load(use: NodeUse) -> tuple[float, str]:
    shares = (
        use.requested[r] / use.allocatable[r] for r in (CPU, MEMORY, GPU) if use.allocatable[r]
    )
    return max(shares, default=0), use.name


def _protection(trials: Trials, node: Node) -> _Objection | None:
    """Why a node cannot be drained, however much room the others have."""
    state, check = trials.state, trials.disruption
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
        elif objection := check.objection(pod, _accepted(trials, pod), pods):
            return objection.reason, objection.about(pod)
    return None


def _accepted(trials: Trials, pod: Pod) -> set[Reason]:
    """A system-critical pod under a PDB, such as CoreDNS, moves like any other."""
    return {"critical", "controller"} if trials.accepts(workload_of(pod)[0]) else {"critical"}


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


def _result(
    trials: Trials,
    uses: list[NodeUse],
    search: _SpareSearch,
    objections: dict[str, _Objection],
) -> Spare:
    uses = sorted(uses, key=lambda use: use.name)
    free = [use for use in uses if use.name not in objections]
    moves: dict[str, list[DrainMove]] = {use.name: [] for use in free}
    if together := search.proof:
        for key, node in together.placements.items():
            if (source := together.origin(key).node) in moves:
                moves[source].append(DrainMove(key, node))
        for key in together.lost:
            moves[together.origin(key).node].append(DrainMove(key, None))
    kept = [
        KeptNode(u.name, u.zone, u.pool, *objections[u.name]) for u in uses if u.name in objections
    ]
    totals = {r: sum(use.allocatable[r] for use in free) for r in (CPU, MEMORY, GPU)}
    unjudged = [node for node in kept if node.reason == "unknown" or doubt_in(node.why)]
    return Spare(
        _verdict(moves, len(uses)) + _of_unjudged(unjudged),
        bool(free),
        [SpareNode(use.name, use.zone, use.pool, moves[use.name]) for use in free],
        kept,
        {
            resource: format_amount(resource, total, 1)
            for resource, total in totals.items()
            if total
        },
        None,
        search.orders,
        doubtful=bool(unjudged) and not free,
        not_judged=[Unjudged(f"Node/{node.node}", node.why) for node in unjudged if not free],
        notes=trials.notes(),
    )


def _of_unjudged(kept: list[KeptNode]) -> str:
    """The spare nodes are proven all the same, so a doubt can only hide more."""
    if not kept:
        return ""
    stay = "stays" if len(kept) == 1 else "stay"
    return f" {counted(len(kept), 'node')} {stay} on a doubt. For {kept[0].node}: {kept[0].why}."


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
