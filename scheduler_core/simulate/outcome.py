"""A simulation's result, as plain data. Its JSON is what the command line and the API give."""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from scheduler_core.disruption import jobs
from scheduler_core.disruption.check import local_volumes
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.framework.not_judged import unread_of
from scheduler_core.model.node import Node
from scheduler_core.model.placeholders import is_placeholder
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.autoscaled import Autoscaled, Spend
from scheduler_core.simulate.measures import Measures, ResultStruct, measure, requests_per_gpu_in
from scheduler_core.simulate.rollouts import RolloutResult, rollout_result
from scheduler_core.simulate.sandbox import PoolProgress, Sandbox, Why
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.version_differences import UpgradeResult
from scheduler_core.simulate.zone_spread import ZoneSpread, spreads_of

Fits = Literal["now", "withNewNodes", "never", "notJudged"]


class PodResult(ResultStruct, frozen=True):
    pod: str
    workload: str
    """As `Kind/name`."""
    origin: Why
    source: str | None = field(name="from")

    @property
    def reference(self) -> str:
        """Its workload, as `namespace/Kind/name`."""
        return f"{self.pod.partition('/')[0]}/{self.workload}"


class Placement(PodResult, frozen=True):
    to: str
    attempt: int
    """The index of its trace in the run."""


class Stranded(PodResult, frozen=True):
    """A pod that is left without a node, or that a drain cannot evict."""

    cause: str
    message: str = ""
    attempt: int | None = None
    anyway: bool = False
    """Whether it is no fault of the steps, and so does not fail them."""
    placeholder: bool = False
    """Whether it only holds room for others."""


class Preempted(ResultStruct, frozen=True):
    pod: str
    source: str = field(name="from")
    by: str


class Unjudged(ResultStruct, frozen=True):
    object: str
    """As `namespace/Kind/name`, or a kind alone."""
    why: str

    @property
    def kind(self) -> str:
        return self.object.split("/")[self.object.count("/") > 1]


class Refused(ResultStruct, frozen=True):
    """An applied object that makes no pods, and that the API server would not take."""

    object: str
    why: str


class Loss(ResultStruct, frozen=True):
    """What is gone when a pod leaves its node, although the pod is replaced."""

    pod: str
    workload: str
    node: str
    kind: Literal["localData", "job"]
    what: str


class PoolReplacement(ResultStruct, frozen=True):
    pool: str
    outcome: Literal["completes", "stalls"]
    nodes: int
    replaced: int
    node: str = ""
    """The one at which a drain never ends, or a pod first loses its place for good."""
    why: str = ""


class Orders(ResultStruct, frozen=True):
    """In how many orders of events the scenario was tried, and how many ended badly."""

    tried: int = 1
    failed: int = 0
    skewed: int = 0


class Outcome(ResultStruct, frozen=True):
    """A simulation's result: what happens to each pod, and the cluster's totals."""

    placements: list[Placement]
    unschedulable: list[Stranded]
    lost: list[Stranded]
    blocked: list[Stranded]
    """Pods that a PodDisruptionBudget keeps on a node that is being drained."""
    preempted: list[Preempted]
    notes: list[str]
    before: Measures
    after: Measures
    spread: list[ZoneSpread]
    not_judged: list[Unjudged] = []
    rollouts: list[RolloutResult] = []
    pool_replacements: list[PoolReplacement] = []
    losses: list[Loss] = []
    refused: list[Refused] = []
    orders: Orders = Orders()
    upgrade: UpgradeResult | None = None
    autoscaling: Autoscaled | None = None
    """None if the cluster has no autoscaler."""

    @property
    def casualties(self) -> list[Stranded]:
        """The pods that the scenario strands, without those that were Pending anyway."""
        stranded = [pod for pod in self.unschedulable if pod.origin != "pending"]
        return [pod for pod in (*stranded, *self.lost, *self.blocked) if not pod.anyway]

    @property
    def placeholders(self) -> list[Stranded]:
        return [pod for pod in (*self.unschedulable, *self.lost) if pod.placeholder]

    @property
    def fails(self) -> bool:
        """Whether a pipeline should stop."""
        return self.steps_fail or bool(self.upgrade and self.upgrade.having("fitsNowhere"))

    @property
    def steps_fail(self) -> bool:
        """Whether something goes wrong at once, and not only when a pod is next scheduled."""
        pods = (*self.unschedulable, *self.lost, *self.blocked)
        stalls = any(each.fails for each in self.rollouts)
        return stalls or bool(self.refused) or not all(pod.anyway for pod in pods)

    @property
    def ok(self) -> bool:
        return not (self.fails or self.not_judged)

    @property
    def fits(self) -> Fits:
        if not self.ok:
            return "never" if self.fails else "notJudged"
        later = self.upgrade and any(each.needs_node for each in self.upgrade.differences)
        return "withNewNodes" if later or (self.autoscaling and self.autoscaling.waits) else "now"

    def without_pending(self, pending: Iterable[str]) -> "Outcome":
        """A copy without the pods that were Pending, whose keys are given, and still are."""
        waiting = {key.replace("/", "/Pod/") for key in pending}
        return replace(
            self,
            unschedulable=[p for p in self.unschedulable if p.origin != "pending"],
            not_judged=[each for each in self.not_judged if each.object not in waiting],
        )._narrowed()

    def within(self, namespace: str, *, changed: bool) -> "Outcome":
        """One namespace's pods, unless it is empty. All harm that steps do elsewhere stays."""
        if not namespace:
            return self
        prefix = f"{namespace}/"

        def kept(pods: list[Stranded]) -> list[Stranded]:
            return [p for p in pods if p.pod.startswith(prefix) or (changed and not p.anyway)]

        own = replace(self, unschedulable=kept(self.unschedulable), lost=kept(self.lost))
        if changed:
            moved = [
                p for p in self.placements if p.pod.startswith(prefix) or p.origin != "pending"
            ]
            return replace(own, placements=moved)._narrowed()
        return replace(
            own,
            placements=[pod for pod in self.placements if pod.pod.startswith(prefix)],
            preempted=[v for v in self.preempted if namespace in (_space(v.pod), _space(v.by))],
            spread=[each for each in self.spread if each.namespace == namespace],
            not_judged=[
                u for u in self.not_judged if "/" not in u.object or u.object.startswith(prefix)
            ],
        )._narrowed(launches=True)

    def _narrowed(self, *, launches: bool = False) -> "Outcome":
        """Leaves out what the autoscalers say of pods that are no longer listed."""
        if not (whole := self.autoscaling):
            return self
        part = whole.among({pod.pod for pod in (*self.placements, *self.unschedulable)})
        part = replace(part, spend=Spend(0)) if launches else replace(whole, refused=part.refused)
        return replace(self, autoscaling=part)


def harmed_pods(simulation: Simulation, unchanged: Callable[[], Simulation] | None) -> set[str]:
    """The pods that fail a scenario. `unchanged` simulates the cluster without its steps.

    With None there are no steps, and every pod that has no node counts.
    """
    stuck = {k for k, why in simulation.unschedulable.items() if not why.startswith(CANNOT_JUDGE)}
    asked = simulation.sandbox.asked
    stuck -= {key for key in stuck - asked if _gave_way(simulation, key)}
    if unchanged is None:
        return stuck
    harmed = {key for key in stuck if key in asked or simulation.origin(key).why != "pending"}
    harmed |= {key for key in simulation.lost if not _gave_way(simulation, key)}
    evictions = (each for each in simulation.evictions if each.pod in harmed)
    if victims := {e.pod for e in evictions if simulation.origin(e.preemptor).why == "pending"}:
        harmed -= victims & {*unchanged().unschedulable, *unchanged().lost}
    return harmed | simulation.blocked.keys()


def _gave_way(simulation: Simulation, key: str) -> bool:
    """Whether it is a placeholder that had a node."""
    return is_placeholder(simulation.pod(key)) and bool(simulation.origin(key).node)


def outcome_of(
    simulation: Simulation, harmed: Container[str], ignored_kinds: Iterable[str] = ()
) -> Outcome:
    sandbox = simulation.sandbox
    per_gpu = requests_per_gpu_in(sandbox.before)
    placements = [
        Placement(*_facts(simulation, key), node, simulation.last_attempts[key])
        for key, node in simulation.placements.items()
    ]
    lost = [_stranded(simulation, key, harmed, why) for key, why in simulation.lost.items()]
    blocked = [
        Stranded(key, _workload(simulation, key), "displaced", node, refusal.why)
        for key, (node, refusal) in simulation.blocked.items()
    ]
    stuck = _unschedulable(simulation, harmed)
    troubled = [pod for pod in (*blocked, *stuck, *lost) if not pod.anyway]
    return Outcome(
        placements,
        [pod for pod in stuck if not pod.message.startswith(CANNOT_JUDGE)],
        lost,
        blocked,
        [Preempted(*eviction) for eviction in simulation.evictions],
        [*sandbox.notes, *_returning(simulation), *sandbox.engine.warnings],
        measure(sandbox.before, per_gpu),
        measure(simulation.state, per_gpu),
        spreads_of(simulation),
        [*doubts_of(sandbox, ignored_kinds), *_unjudged(simulation, stuck)],
        [rollout_result(key, simulation) for key in sandbox.rollouts],
        [_pool_replacement(progress, troubled) for progress in sandbox.pools],
        list(_losses(simulation)),
        [Refused(*each) for each in sandbox.rejected.items()],
    )


def _space(key: str) -> str:
    return key.partition("/")[0]


def doubts_of(sandbox: Sandbox, ignored_kinds: Iterable[str]) -> list[Unjudged]:
    """Without those that the user accepts."""
    ignored = {kind.lower() for kind in ignored_kinds}
    found = (Unjudged(*each) for each in sandbox.doubts.items())
    return [each for each in found if each.kind.lower() not in ignored]


def _unjudged(simulation: Simulation, stuck: list[Stranded]) -> Iterator[Unjudged]:
    for kind in (Node, Pod):
        unread = unread_of(simulation.state, kind)
        yield from (Unjudged(each.of_kind, each.problem) for each in unread if not each.only_late)
    for each in unread_of(simulation.state, PodDisruptionBudget):
        if any(map(each.reaches, simulation.sandbox.drained_namespaces)):
            yield Unjudged(each.of_kind, each.problem)
    for pod in stuck:
        if pod.message.startswith(CANNOT_JUDGE):
            yield Unjudged(pod.pod.replace("/", "/Pod/"), pod.message.removeprefix(CANNOT_JUDGE))


def _returning(simulation: Simulation) -> Iterator[str]:
    taken = simulation.sandbox.closed_nodes
    if keys := [key for key, node in simulation.placements.items() if node in taken]:
        yield f"Tolerations let {listed(keys)} onto nodes that are cordoned or down."


def _unschedulable(simulation: Simulation, harmed: Container[str]) -> list[Stranded]:
    found = []
    known: dict[Hashable, str] = {}
    for key, message in simulation.unschedulable.items():
        cause = simulation.cause(key, known, stranded=simulation.origin(key).why != "pending")
        attempt = simulation.last_attempts.get(key)
        found.append(_stranded(simulation, key, harmed, cause, message, attempt))
    return found


def _stranded(
    simulation: Simulation,
    key: str,
    harmed: Container[str],
    cause: str,
    message: str = "",
    attempt: int | None = None,
) -> Stranded:
    excuses = key not in harmed, _gave_way(simulation, key)
    return Stranded(*_facts(simulation, key), cause, message, attempt, *excuses)


def _losses(simulation: Simulation) -> Iterator[Loss]:
    sandbox = simulation.sandbox
    for key, pod in sandbox.drained.items():
        if pod.key not in sandbox.before.objects.of(Pod):
            continue
        facts = key, "/".join(workload_of(pod)), pod.spec.node_name
        if volumes := local_volumes(pod):
            yield Loss(*facts, "localData", listed(volumes))
        if jobs.belongs_to_a_job(pod) and jobs.has_started(pod) and key not in simulation.lost:
            yield Loss(*facts, "job", "the work that it has done")


def _pool_replacement(progress: PoolProgress, troubled: list[Stranded]) -> PoolReplacement:
    """`troubled` has the pods that a drain cannot evict first."""
    since = progress.stranded_at
    by_key = {pod.pod: pod for pod in troubled}
    held = (pod for pod in troubled if pod.source == progress.blocked_at or pod.pod not in since)
    first = next(held if progress.blocked_at else filter(None, map(by_key.get, since)), None)
    if first is None:
        return PoolReplacement(progress.pool, "completes", progress.nodes, progress.replaced)
    fate = "cannot be evicted" if progress.blocked_at else "is left with no node"
    node, why = progress.blocked_at or since[first.pod], f"{first.pod} {fate}: {first.cause}"
    return PoolReplacement(progress.pool, "stalls", progress.nodes, progress.replaced, node, why)


def _facts(simulation: Simulation, key: str) -> tuple[str, str, Why, str | None]:
    origin = simulation.origin(key)
    return key, _workload(simulation, key), origin.why, origin.node or None


def _workload(simulation: Simulation, key: str) -> str:
    return "/".join(workload_of(simulation.pod(key)))
