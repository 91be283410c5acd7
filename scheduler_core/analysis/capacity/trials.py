"""What the capacity questions share: running simulations, and explaining the pods they strand."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from scheduler_core.analysis.capacity.answer import ScenarioResult, scenario_result
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.api_server import REPLACES, known_as
from scheduler_core.controllers.autoscalers import has_autoscaler
from scheduler_core.controllers.controller import pods_by_workload
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.framework.not_judged import require_whole_cluster
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import has_hard_pod_rules
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.causes import cause_text
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Unjudged, doubts_of
from scheduler_core.simulate.rehearsal import Rehearsal, in_enough_orders, rehearse_on
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import Scenario, Step
from scheduler_core.simulate.simulation import Simulation, settle
from scheduler_core.simulate.steps import apply_steps
from scheduler_core.state import ClusterState, Put

# No profile can have this name. Such a pod is never tried, but still counts for its PDB.
_NO_SCHEDULER = "(set aside)"

Order = int | None
"""The seed of a shuffled order of events."""
PLAIN_ORDER: Order = None


class StuckPods(ResultStruct, frozen=True):
    """Pods of one workload that find no node, for the same cause."""

    namespace: str
    workload: str
    """As `Kind/name`."""
    pods: list[str]
    cause: str

    @property
    def name(self) -> str:
        return short_name(self.namespace, self.workload)

    @property
    def members(self) -> str:
        if self.workload.startswith("Pod/"):
            return f"the pod {self.name}"
        return f"{counted(len(self.pods), 'pod')} of {self.name}"


@dataclass
class Trials(AnalysisContext):
    """Runs simulations on forks of the cluster. Raises InputError if it is incomplete."""

    scenario: Scenario = dataclasses.field(default_factory=Scenario)
    """What a question follows, and which kinds may go unjudged. `engine` has its config already."""
    closed_zones: frozenset[str] = frozenset()
    """Those that an earlier scenario took away."""
    autoscaled: bool = False
    """Whether the autoscalers act in these trials."""

    def __post_init__(self) -> None:
        require_whole_cluster(self.state)
        self._reached = 0, 0
        # Built here, forks inherit it. Otherwise each would scan every pod to build its own.
        self.state.objects.index(Pod, pods_by_workload)

    def report(self, done: int, total: int) -> None:
        self._reached = done, total
        self.check_cancelled()

    def check_cancelled(self, *_: int) -> None:
        """Repeats the last progress report. The callback may raise to cancel."""
        self.progress(*self._reached)

    def rehearse(self, scenario: Scenario) -> Rehearsal:
        """As `kscheduler simulate` would. Raises InputError."""
        return rehearse_on(
            self.state,
            self.engine,
            self.now,
            scenario,
            seed=self.seed,
            progress=self.check_cancelled,
        )

    def after_scenario(self) -> tuple["Trials", ScenarioResult | None]:
        """Trials on the cluster as the scenario leaves it at worst. Raises InputError."""
        if not self.scenario.steps:
            return self, None
        rehearsal = self.rehearse(self.scenario)
        state, rest = as_input(rehearsal.simulation), replace(self.scenario, steps=())
        closed = frozenset(rehearsal.simulation.sandbox.closed_zones)
        trials = dataclasses.replace(self, state=state, scenario=rest, closed_zones=closed)
        return trials, scenario_result(self.scenario, rehearsal)

    def with_autoscalers(self, *closed_zones: str) -> "Trials | None":
        """The same trials with new nodes. None if there is no autoscaler, or it is stopped."""
        if self.scenario.no_autoscaling or not has_autoscaler(self.state):
            return None
        closed = self.closed_zones.union(closed_zones)
        return dataclasses.replace(self, closed_zones=closed, autoscaled=True)

    def sandbox(
        self, state: ClusterState, *, preempting: bool = False, order: Order = PLAIN_ORDER
    ) -> Sandbox:
        engine = self.engine if preempting else self.engine_without_preemption
        seed = self.seed if order is None else order
        sandbox = Sandbox(
            state, engine, self.now, seed, shuffled=order is not None, progress=self.check_cancelled
        )
        # PDBs are counted from what the cluster reported, not from an earlier trial's estimate.
        sandbox.before = self.state
        sandbox.closed_zones |= self.closed_zones
        if self.autoscaled:
            start_autoscalers(sandbox)
        return sandbox

    def run(
        self,
        state: ClusterState,
        steps: Iterable[Step],
        *,
        preempting: bool = False,
        order: Order = PLAIN_ORDER,
    ) -> Simulation:
        return self._take(self.sandbox(state, preempting=preempting, order=order), tuple(steps))

    def in_enough_orders(
        self, first: Simulation, state: ClusterState, steps: Sequence[Step], *, preempting: bool
    ) -> Iterator[Simulation]:
        """`first`, which `run` gave for these, and the other orders that are worth trying."""

        def run(seed: int, shuffled: bool) -> Simulation:
            return self.run(state, steps, preempting=preempting, order=seed) if shuffled else first

        return in_enough_orders(run, self.seed)

    def take_away(
        self,
        state: ClusterState,
        step: Step,
        nodes: Iterable[str],
        *,
        preempting: bool = False,
        without: Iterable[Pod] = (),
    ) -> Simulation:
        """Drains or loses nodes. A pod that only `backlog` put there is made Pending first.

        The pods `without` are gone beforehand, and no controller misses them.
        """
        sandbox = self.sandbox(state, preempting=preempting)
        for pod in without:
            sandbox.delete(pod)
        for key in [info.key for node in nodes for info in state.pods.on_node(node)]:
            for obj in self._before_placement.get(key, ()):
                sandbox.put(obj)
        return self._take(sandbox, (step,))

    def _take(self, sandbox: Sandbox, steps: tuple[Step, ...]) -> Simulation:
        sandbox.controllers.resumes_rollouts = bool(steps)
        apply_steps(sandbox, Scenario(steps=steps))
        self.check_cancelled()
        return settle(sandbox)

    @cached_property
    def _before_placement(self) -> dict[str, list[KubeObject]]:
        """A pod's claims and volumes are written just before its binding."""
        found, written = dict[str, list[KubeObject]](), list[KubeObject]()
        for change in self.backlog.journal:
            if change.key in found:
                continue
            if original := self.state.objects.get(change.kind, change.key):
                written.append(original)
            if change.kind is Pod:
                found[change.key], written = written, []
        return found

    @cached_property
    def backlog(self) -> Simulation:
        """Schedules the Pending pods, which go first as they waited longest. None preempts."""
        return self.run(self.state, ())

    @cached_property
    def settled(self) -> ClusterState:
        """The cluster after `backlog`, with no pod left to schedule."""
        return _with_pods(self.backlog.state, self.set_aside)

    @cached_property
    def set_aside(self) -> list[Pod]:
        """The pods that are Pending anyway, changed so that no trial tries them again."""
        pods = map(self.backlog.pod, self.backlog.unschedulable)
        # An autoscaler goes by the condition, whichever scheduler has set it.
        return [
            Pod(
                pod.metadata,
                replace(pod.spec, scheduler_name=_NO_SCHEDULER),
                replace(pod.status, conditions=()) if self.autoscaled else pod.status,
            )
            for pod in pods
        ]

    @cached_property
    def before_drain(self) -> ClusterState:
        """The cluster with only those stuck pods left to schedule that a drain could let in.

        A drain frees no room, but it can free a zone, which they then take from a replacement.
        """
        stuck = map(self.backlog.pod, self.backlog.unschedulable)
        ruled = (pod for pod in stuck if has_hard_pod_rules(pod.spec))
        meek = (replace(pod, spec=replace(pod.spec, preemption_policy="Never")) for pod in ruled)
        return _with_pods(self.state, [*self.set_aside, *meek])

    def newly_stuck(self, simulation: Simulation) -> list[tuple[Pod, str]]:
        """The pods that have no node or no replacement, and otherwise would, with why."""
        placed = self.backlog.placements
        keys = simulation.unschedulable
        return causes(
            simulation, (k for k in keys if k in placed or simulation.origin(k).why != "pending")
        )

    def accepts(self, kind: str) -> bool:
        """Whether objects of the kind may go unjudged."""
        return kind.lower() in map(str.lower, self.scenario.ignore_kinds)

    def doubts(self, simulation: Simulation) -> list[Unjudged]:
        return doubts_of(simulation.sandbox, self.scenario.ignore_kinds)

    def warnings(self) -> list[str]:
        return self.engine.warnings_about(self.state.objects.of(Pod).values())

    def notes(self) -> list[str]:
        notes = self.warnings()
        if placed := len(self.backlog.placements):
            notes.append(f"First placed, as there is room: {counted(placed, 'Pending pod')}.")
        if stuck := len(self.backlog.unschedulable):
            notes.append(f"Left out, as Pending anyway: {counted(stuck, 'pod')}.")
        return notes


def _with_pods(state: ClusterState, pods: list[Pod]) -> ClusterState:
    state = state.fork()
    for pod in pods:
        state.apply(Put(pod))
    return state


def without_origins(simulation: Simulation) -> ClusterState:
    """The cluster afterwards, in which no pod stands for another any more."""
    state = simulation.state.fork()
    for key in simulation.sandbox.created:
        if (pod := state.objects.get(Pod, key)) and REPLACES in pod.metadata.annotations:
            kept = {k: v for k, v in pod.metadata.annotations.items() if k != REPLACES}
            state.apply(Put(replace(pod, metadata=replace(pod.metadata, annotations=kept))))
    return state


def as_input(simulation: Simulation) -> ClusterState:
    """The cluster afterwards, as a dump would show it, with each PDB counted again."""
    state, pdbs = without_origins(simulation), simulation.sandbox.pdbs()
    for pdb in simulation.state.objects.of(PodDisruptionBudget).values():
        if pdb.spec.selector:
            healthy, desired = pdbs.healthy_counts(pdb)
            status = replace(
                pdb.status,
                current_healthy=healthy,
                desired_healthy=desired,
                disruptions_allowed=max(healthy - desired, 0),
            )
            if status != pdb.status:
                state.apply(Put(replace(pdb, status=status)))
    return state


def doubt_in(cause: str) -> str:
    """Why the pod was not judged. Empty if it really has no place."""
    return cause.partition(CANNOT_JUDGE)[2]


def unjudged_among(groups: Iterable[StuckPods]) -> list[Unjudged]:
    found = (Unjudged(f"{g.namespace}/{g.workload}", doubt_in(g.cause)) for g in groups)
    return list(dict.fromkeys(each for each in found if each.why))


def only_doubt(groups: Sequence[StuckPods]) -> str:
    """A sentence, if all of these pods were not judged rather than unschedulable."""
    if not (groups and all(doubt_in(group.cause) for group in groups)):
        return ""
    names = listed(dict.fromkeys(group.name for group in groups), 2)
    return f"kscheduler cannot judge {names}: {doubt_in(groups[0].cause)}."


def causes(simulation: Simulation, keys: Iterable[str]) -> list[tuple[Pod, str]]:
    """Why each of these pods found no node."""
    found, known = [], dict[tuple[object, ...], str]()
    stranded = bool(simulation.sandbox.closed_nodes)
    for key in keys:
        pod, message = simulation.pod(key), simulation.unschedulable[key]
        cache_key = pod.namespace, workload_of(pod), message, *pod.pvc_names
        if cache_key not in known:
            known[cache_key] = simulation.cause(key, {}, stranded=stranded)
        found.append((pod, known[cache_key]))
    return found


def grouped(stuck_pods: Iterable[tuple[Pod, str]], *, there: bool = False) -> list[StuckPods]:
    """The largest group first. `there` is for a reader who knows which nodes are taken away."""
    pods: dict[tuple[str, str, str], list[str]] = {}
    for pod, cause in stuck_pods:
        pods.setdefault((pod.namespace, "/".join(workload_of(pod)), cause), []).append(
            known_as(pod)
        )
    groups = [
        StuckPods(space, name, keys, cause_text(cause, len(keys), there=there))
        for (space, name, cause), keys in pods.items()
    ]
    return sorted(groups, key=lambda group: (-len(group.pods), group.name))


def short_name(namespace: str, workload: str) -> str:
    return f"{namespace}/{workload.partition('/')[2]}"
