"""Simulates the loss of each node and each zone, and reports the pods that are stranded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec.structs import replace

from scheduler_core.analysis.capacity.answer import Answer, ScenarioResult, concluded
from scheduler_core.analysis.capacity.failures import (
    FailureResult,
    FailureScope,
    Harm,
    doubt_of,
    loss_of,
    so_far_on,
    stranded_by,
    verdict_on,
    with_refusal,
)
from scheduler_core.analysis.capacity.lighter_losses import LighterLosses
from scheduler_core.analysis.capacity.trials import (
    Trials,
    doubt_in,
    grouped,
    short_name,
    unjudged_among,
)
from scheduler_core.controllers.api_server import known_as
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.placeholders import is_placeholder
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.autoscaled import autoscaled
from scheduler_core.simulate.launch_doubts import doubt_launches
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Fits
from scheduler_core.state import ClusterState

_Workload = tuple[str, str]
_FAILURES_PER_ANSWER = 100


class ResilienceQuestion(ConfigStruct, frozen=True):
    zones_only: bool = False


class Exposure(ResultStruct, frozen=True):
    """A workload that some failure harms, and the one that harms it most."""

    namespace: str
    workload: str
    zones: int
    nodes: int
    """How many failures of each scope harm it."""
    worst: str
    replicas: int
    left: int
    cause: str
    no_node: str = ""

    @property
    def name(self) -> str:
        return short_name(self.namespace, self.workload)

    @property
    def why(self) -> str:
        return with_refusal(self.cause, self.no_node)


class PartialResilience(ResultStruct, frozen=True):
    """The results for some of the failures, so that the work can be split."""

    failures: list[FailureResult]
    notes: list[str]


class Resilience(Answer, frozen=True):
    """The results for all failures, and for each workload that they harm."""

    failures: list[FailureResult]
    workloads: list[Exposure]
    """Both have the worst first."""

    @property
    def interrupted(self) -> list[str]:
        """Workloads that always recover, though some failure takes all their pods at once."""
        names = {name for failure in self.failures for name in failure.interrupted}
        return sorted(names - {exposure.name for exposure in self.workloads})


def possible_failures(
    state: ClusterState, question: ResilienceQuestion
) -> list[tuple[FailureScope, str]]:
    """A node that is down already cannot be lost."""
    alive = [node for node in state.nodes.objects if node.ready]
    zones: list[tuple[FailureScope, str]] = [
        ("zone", z) for z in sorted({n.zone for n in alive} - {""})
    ]
    return zones if question.zones_only else [*zones, *(("node", node.name) for node in alive)]


def try_failures(trials: Trials, failures: Sequence[tuple[FailureScope, str]]) -> PartialResilience:
    sizes = _counts(info.pod for info in trials.state.pods if not info.pod.terminating)
    zones: dict[str, list[str]] = {}
    for node in trials.state.nodes.objects:
        zones.setdefault(node.zone, []).append(node.name)
    spans = [zones[name] if scope == "zone" else [name] for scope, name in failures]
    found, notes, done, total = [], dict.fromkeys(trials.notes()), 0, sum(map(len, spans))
    with_autoscalers = cache(trials.with_autoscalers)
    lighter = LighterLosses(trials)
    for (scope, name), nodes in zip(failures, spans, strict=True):
        trials.report(done, total)
        result = _try(trials, scope, name, nodes, sizes, notes, lighter)
        # Apart, so that a pod counts as waiting only if the nodes there are would not do.
        if result.stranded and (grown := with_autoscalers(*[name] * (scope == "zone"))):
            grown.report(done, total)
            result = _after_waiting(result, _try(grown, scope, name, nodes, sizes, notes))
        found.append(result)
        done += len(nodes)
        if scope == "zone" or result.stranded or len(found) % _FAILURES_PER_ANSWER == 0:
            trials.so_far(so_far_on(found))
    return PartialResilience(found, list(notes))


def assess(given: Trials, question: ResilienceQuestion) -> Resilience:
    """Raises InputError."""
    trials, after = given.after_scenario()
    whole = try_failures(trials, possible_failures(trials.state, question))
    return sum_up([whole], question, after)


def sum_up(
    parts: Sequence[PartialResilience], question: ResilienceQuestion, after: ScenarioResult | None
) -> Resilience:
    failures = sorted((failure for part in parts for failure in part.failures), key=_worst_first)
    doubts = sorted((d for each in failures for d in each.not_judged), key=lambda d: d.object)
    doubtful = bool(doubt_of(failures))
    answer = Resilience(
        verdict_on(failures, zones_only=question.zones_only),
        bool(failures) and not any(failure.stranded for failure in failures),
        failures,
        _exposures(failures),
        doubtful=doubtful,
        not_judged=unjudged_among(harm for failure in failures for harm in failure.harms),
        notes=sorted({note for part in parts for note in part.notes}),
    )
    return concluded(answer, doubts, after)


def _counts(pods: Iterable[Pod]) -> Counter[_Workload]:
    return Counter((pod.namespace, "/".join(workload_of(pod))) for pod in pods)


def _interrupted(moved: Iterable[Pod], sizes: Counter[_Workload]) -> list[str]:
    return sorted(short_name(*key) for key, count in _counts(moved).items() if count == sizes[key])


def _try(
    trials: Trials,
    scope: FailureScope,
    name: str,
    nodes: list[str],
    sizes: Counter[_Workload],
    notes: dict[str, None],
    lighter: LighterLosses | None = None,
) -> FailureResult:
    step = loss_of(scope, name)
    loss = lighter.lose(step, nodes) if lighter else None
    sure, simulation = loss or ([], trials.take_away(trials.settled, step, nodes, preempting=True))
    if simulation is None:
        interrupted = _interrupted(sure, sizes)
        return FailureResult(scope, name, len(nodes), len(sure), 0, 0, [], interrupted, fits="now")
    sandbox, pending = simulation.sandbox, trials.state.waiting
    notes.update(dict.fromkeys(sandbox.notes))
    victims = {eviction.pod: eviction.preemptor for eviction in simulation.evictions}
    stuck = [
        (pod, f"preempted, and then: {cause}" if known_as(pod) in victims else cause)
        for pod, cause in stranded_by(trials, simulation)
    ]
    placeholders = sum(is_placeholder(pod) for pod, _ in stuck)
    stuck = [(pod, cause) for pod, cause in stuck if not is_placeholder(pod)]
    scaled = autoscaled(simulation, lambda: trials.backlog) if trials.autoscaled else None
    if scaled:
        doubt_launches(simulation, scaled)
    refusals = {key: each.why for each in (scaled.refused if scaled else ()) for key in each.pods}
    missing = _counts(pod for pod, _ in stuck)
    harms = []
    for group in grouped(stuck, there=True):
        key = group.namespace, group.workload
        # A controller may have been about to make pods that the input does not have yet.
        size = max(sizes[key], missing[key])
        counts, no_node = (size, size - missing[key]), refusals.get(group.pods[0], "")
        harms.append(Harm(*key, group.pods, group.cause, *counts, no_node))
    placed = (key for key in simulation.placements if key not in victims and key not in pending)
    moved = [*sure, *map(simulation.pod, placed)]
    doubts = trials.doubts(simulation)
    fits: Fits = "withNewNodes" if scaled else "now"
    certain = any(not doubt_in(harm.cause) for harm in harms)
    return FailureResult(
        scope,
        name,
        len(nodes),
        len(moved),
        len(victims),
        len(stuck),
        sorted(harms, key=lambda harm: harm.left > 0),
        _interrupted(moved, sizes),
        doubts,
        "never" if certain else "notJudged" if harms or doubts else fits,
        launches=scaled.launches if scaled else [],
        price=scaled.price if scaled else None,
        placeholders=placeholders,
    )


def _after_waiting(at_once: FailureResult, later: FailureResult) -> FailureResult:
    """Which of a workload's pods are stranded varies between the two, so they go by number."""
    stay = Counter[_Workload]()
    for harm in later.harms:
        stay[harm.namespace, harm.workload] += len(harm.pods)
    waiting = []
    for harm in at_once.harms:
        key = harm.namespace, harm.workload
        if pods := harm.pods[stay[key] :]:
            waiting.append(replace(harm, pods=pods))
        stay[key] = max(stay[key] - len(harm.pods), 0)
    return replace(later, waiting=waiting)


def _worst_first(failure: FailureResult) -> tuple[int | str, ...]:
    sizes = (
        *(failure.down, failure.stranded, failure.waiting_pods),
        *(failure.preempted, len(failure.not_judged)),
    )
    return (
        *(-size for size in sizes),
        -len(failure.interrupted),
        -failure.moved,
        failure.scope,
        failure.name,
    )


def _exposures(failures: list[FailureResult]) -> list[Exposure]:
    hits: dict[_Workload, list[tuple[FailureResult, Harm]]] = {}
    for failure in failures:
        largest = {(harm.namespace, harm.workload): harm for harm in reversed(failure.harms)}
        for key, harm in largest.items():
            hits.setdefault(key, []).append((failure, harm))
    found = []
    for key, its_own in hits.items():
        # Of two failures that do the same harm, the smaller is the likelier.
        failure, harm = min(its_own, key=lambda hit: (hit[1].left, hit[0].nodes, hit[0].scope))
        zones = sum(hit[0].scope == "zone" for hit in its_own)
        nodes = len(its_own) - zones
        counts = harm.replicas, harm.left
        found.append(Exposure(*key, zones, nodes, failure.name, *counts, harm.cause, harm.no_node))
    return sorted(found, key=lambda e: (e.left / e.replicas, -e.nodes, e.namespace, e.workload))
