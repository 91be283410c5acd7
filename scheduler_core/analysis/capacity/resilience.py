"""Simulates the loss of each node and each zone, and reports the pods that are stranded."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from scheduler_core.analysis.capacity.answer import Answer, ScenarioResult, concluded
from scheduler_core.analysis.capacity.trials import (
    StuckPods,
    Trials,
    grouped,
    only_doubt,
    short_name,
    unjudged_among,
)
from scheduler_core.controllers.api_server import known_as
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Unjudged
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import Scenario, Step
from scheduler_core.state import ClusterState

FailureScope = Literal["zone", "node"]
_Workload = tuple[str, str]


class ResilienceQuestion(ConfigStruct, frozen=True):
    zones_only: bool = False


class Harm(StuckPods, frozen=True):
    """Pods that are left without a node."""

    replicas: int
    """How many of the workload's pods have a node before the failure."""
    left: int
    """And how many after it."""


class FailureResult(ResultStruct, frozen=True):
    """What happens when one node or zone is lost."""

    scope: FailureScope
    name: str
    nodes: int
    moved: int
    preempted: int
    stranded: int
    harms: list[Harm]
    interrupted: list[str]
    """Workloads that recover, but have all their pods there: they are down until those restart."""
    not_judged: list[Unjudged] = []
    """Workloads that are counted as recovering, and may not."""

    @property
    def down(self) -> int:
        """How many workloads are left with no pod at all."""
        return len({(harm.namespace, harm.workload) for harm in self.harms if not harm.left})

    def scenario(self, after: Scenario) -> Scenario:
        steps = *after.steps, _loss(self.scope, self.name)
        return replace(after, name=f"Lose {self.name}", steps=steps)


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

    @property
    def name(self) -> str:
        return short_name(self.namespace, self.workload)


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
    for (scope, name), nodes in zip(failures, spans, strict=True):
        trials.report(done, total)
        found.append(_try(trials, scope, name, nodes, sizes, notes))
        done += len(nodes)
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
    doubtful = bool(_doubt(failures))
    answer = Resilience(
        _verdict(failures, question),
        bool(failures) and not any(failure.stranded for failure in failures),
        failures,
        _exposures(failures),
        doubtful=doubtful,
        not_judged=unjudged_among(harm for failure in failures for harm in failure.harms),
        notes=sorted({note for part in parts for note in part.notes}),
    )
    return concluded(answer, doubts, after)


def _loss(scope: FailureScope, name: str) -> Step:
    return Step(lose_zone=name) if scope == "zone" else Step(lose_nodes=name)


def _counts(pods: Iterable[Pod]) -> Counter[_Workload]:
    return Counter((pod.namespace, "/".join(workload_of(pod))) for pod in pods)


def _try(
    trials: Trials,
    scope: FailureScope,
    name: str,
    nodes: list[str],
    sizes: Counter[_Workload],
    notes: dict[str, None],
) -> FailureResult:
    simulation = trials.take_away(trials.settled, _loss(scope, name), nodes, preempting=True)
    sandbox, pending = simulation.sandbox, trials.state.waiting
    notes.update(dict.fromkeys(sandbox.notes))
    stuck = trials.newly_stuck(simulation)
    stuck += [(simulation.pod(key), why) for key, why in simulation.lost.items()]
    victims = {eviction.pod: eviction.preemptor for eviction in simulation.evictions}
    stuck = [
        (pod, f"preempted, and then: {cause}" if known_as(pod) in victims else cause)
        for pod, cause in stuck
        if not (known_as(pod) in pending or pod.terminating or is_static_or_daemon(pod))
    ]
    missing = _counts(pod for pod, _ in stuck)
    harms = []
    for group in grouped(stuck, there=True):
        key = group.namespace, group.workload
        harms.append(Harm(*key, group.pods, group.cause, sizes[key], sizes[key] - missing[key]))
    moved = [key for key in simulation.placements if key not in victims and key not in pending]
    hit = _counts(simulation.pod(key) for key in moved)
    return FailureResult(
        scope,
        name,
        len(nodes),
        len(moved),
        len(victims),
        len(stuck),
        sorted(harms, key=lambda harm: harm.left > 0),
        sorted(short_name(*key) for key in hit if hit[key] == sizes[key]),
        trials.doubts(simulation),
    )


def _worst_first(failure: FailureResult) -> tuple[int | str, ...]:
    sizes = failure.down, failure.stranded, failure.preempted, len(failure.not_judged)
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
        found.append(
            Exposure(*key, zones, nodes, failure.name, harm.replicas, harm.left, harm.cause)
        )
    return sorted(found, key=lambda e: (e.left / e.replicas, -e.nodes, e.namespace, e.workload))


def _doubt(failures: list[FailureResult]) -> str:
    return only_doubt([harm for failure in failures for harm in failure.harms])


def _verdict(failures: list[FailureResult], question: ResilienceQuestion) -> str:
    if not failures:
        lacking = "no ready node has a zone label" if question.zones_only else "no node is ready"
        return f"There is nothing to lose, as {lacking}."
    if doubt := _doubt(failures):
        return f"{doubt} Every other pod would find a new place."
    tried = Counter(failure.scope for failure in failures)
    harmful = Counter(failure.scope for failure in failures if failure.stranded)
    scopes: list[FailureScope] = [scope for scope in ("zone", "node") if tried[scope]]
    if not harmful:
        any_one = f"one {' or '.join(scopes)}"
        text = f"Any {any_one} can be lost: every pod would find a new place"
        if any(failure.not_judged for failure in failures):
            text = f"There is room for the pods of any {any_one}"
        preempting = sum(failure.preempted > 0 for failure in failures)
        return (
            f"{text}, in {counted(preempting, 'case')} by preemption." if preempting else f"{text}."
        )
    shares = [f"{harmful[s]:,} of {counted(tried[s], s)}" for s in scopes if harmful[s]]
    worst = failures[0]
    names = listed(dict.fromkeys(harm.name for harm in worst.harms), 2)
    return (
        f"{listed(shares)} cannot be lost without stranding pods. "
        f"The worst is {worst.name}: {counted(worst.stranded, 'pod')}, of {names}."
    )
