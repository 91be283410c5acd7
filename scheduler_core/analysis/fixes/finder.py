"""Finds a Pending pod's fixes, proves them for all its replicas, and ranks them."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from scheduler_core.analysis.autoscale import Forecast, can_forecast, forecast
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes import nodes, remedies
from scheduler_core.analysis.fixes.autoscaling import Autoscaling
from scheduler_core.analysis.fixes.describe import cost_of_proof, fix_of
from scheduler_core.analysis.fixes.edit import Edit, Edits, cost_of, in_order
from scheduler_core.analysis.fixes.replicas import ReplicasCheck, ReplicasProof
from scheduler_core.analysis.fixes.result import Fix, FixReport
from scheduler_core.analysis.fixes.rollout_search import title_of
from scheduler_core.analysis.fixes.rollout_trials import RealRollout
from scheduler_core.analysis.fixes.safety import SafetyCheck
from scheduler_core.analysis.fixes.search import FixSearch
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.analysis.fixes.stalled import stall_fixes
from scheduler_core.analysis.fixes.trials import FixTrials, Trial
from scheduler_core.analysis.fixes.typos import Typo, find_typos
from scheduler_core.analysis.stalls import find_stall
from scheduler_core.explain.sentences import being_bound
from scheduler_core.framework.announcements import announcement_of
from scheduler_core.framework.engine import Engine
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import WorkloadKey, is_built_in, workload_key
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state.schedulers import has_answered

MAX_FIXES = 5
_MAX_OF_A_KIND = 2
_MAX_HARMS = 3
_CUT_SHORT = "The search stopped at its limit of work, so there may be other fixes."


def find_fixes(
    pod: Pod,
    context: AnalysisContext,
    kubectl_flags: Sequence[str] = (),
    known: Forecast | None = None,
) -> FixReport:
    """The smallest changes that make the pod schedulable, each verified on a fork.

    `known` is the context's forecast, if the caller has it already.
    """
    if not pod.awaits_node:
        return FixReport(pod.key, "The pod is not waiting for a node.", needed=False)
    known = known or (forecast(context) if can_forecast(context.state) else None)
    key, real = workload_key(pod), RealRollout(context, workload_key(pod))
    stall = find_stall(key, context.state, context.engine, context.now, context.seed)
    if not (stall and is_built_in(pod)):
        return _pod_fixes(pod, [], real, context, known, kubectl_flags)
    ending, whole = stall_fixes(key, real, context, kubectl_flags)
    _announce(pod, context, _merged(ending))
    if pod.key not in stall.outdated:
        found = _pod_fixes(pod, ending, real, context, known, kubectl_flags)
    elif not ending and (heir := _as_its_replacement(pod, context)):
        found = _pod_fixes(heir, [], real, context, known, kubectl_flags)
        found = found if found.needed else _stall_report(pod.key, [])
    else:
        # The rollout does away with this pod, and nothing is wrong with the template.
        found = _stall_report(pod.key, ending)
    return found if whole else _cut_short(found)


def _as_its_replacement(pod: Pod, context: AnalysisContext) -> Pod | None:
    """A pod of an older revision, with the new template. That is the one that a fix patches."""
    sandbox = Sandbox(context.state, context.engine, context.now)
    controller = sandbox.controllers.detached(workload_key(pod))
    try:
        new = controller.model(controller.target)
    except InputError:
        return None
    labels, owners = pod.metadata.labels | new.metadata.labels, new.metadata.owner_references
    meta = replace(pod.metadata, labels=labels, owner_references=owners)
    return Pod(meta, replace(new.spec, volumes=pod.spec.volumes), pod.status)


def _pod_fixes(
    pod: Pod,
    ending: list[tuple[float, Fix]],
    real: RealRollout,
    context: AnalysisContext,
    known: Forecast | None,
    kubectl_flags: Sequence[str],
) -> FixReport:
    """Searches for changes that give the pod a place, and ranks them with those in `ending`."""
    state, engine = context.state, context.engine
    source = PodSource(pod, state)
    trials = FixTrials(source, context)
    name = pod.scheduler_name
    exists = engine.has_profile(pod) or has_answered(name, state)
    autoscaling, schedulers = (
        Autoscaling(pod, context, known),
        [name] if exists else engine.profiles,
    )
    typos = find_typos(source, state, schedulers, launchable=autoscaling.has_suitable_pool)
    first = frozenset(_prerequisites(pod, engine, typos, exists))
    hints = [typo.text for typo in typos]
    if not first and trials.has_place(first):
        how = "as it is" if trials.fits(first) else "by preemption"
        binding = announcement_of(pod, state)
        fate = being_bound(*binding) if binding else f"has a place {how}"
        notes = list(_notes(source, engine, first, True)) if not engine.has_profile(pod) else []
        return FixReport(pod.key, f"No fix is needed: the pod {fate}.", False, [], hints, notes)
    if not first and (answer := autoscaling.answer) and answer.has_place and answer.brief:
        return FixReport(
            pod.key,
            f"No fix {'to the pod ' * bool(answer.doubt)}is needed. {answer.why}",
            False,
            slips=hints,
        )
    start = trials.of(first) or trials.admitted(frozenset())
    if start.decision.doubt and not first:
        verdict = f"No fix can be proven, as kscheduler {start.decision.message}."
        return FixReport(pod.key, verdict, True, slips=hints)
    safety = SafetyCheck(trials, context)
    pools = [] if source.pinned else nodes.new_nodes(state, start.decision)
    pools = autoscaling.addable(pools, trials, first)
    known_remedies, announce = remedies.Remedies(source, state, typos), partial(_hint, pod, context)
    search = FixSearch(trials, known_remedies, first, safety.rejects, announce)
    replicas = ReplicasCheck(source, context, real)
    proofs = _diverse(search.run(pools), replicas, trials, safety)
    found = [
        (cost_of_proof(proof), fix_of(proof, trials, safety, pools, kubectl_flags))
        for proof in proofs
    ]
    _announce(pod, context, _merged(ending, found))
    # With an allowance of its own, so that the fixes on today's nodes cannot starve these.
    on_new_nodes = ReplicasCheck(source, context, real)
    launching = autoscaling.fixes(trials, typos, first, (on_new_nodes, safety), kubectl_flags)
    # Each search proves that every part is needed on its own nodes, but not on the other's.
    launching = [each for each in launching if not any(_has_all(each[1], f) for _, f in found)]
    found = [each for each in found if not any(_has_all(each[1], f) for _, f in launching)]
    fixes, whole = _merged(ending, found, launching), search.exhaustive and autoscaling.exhaustive
    notes = [*autoscaling.notes, *_notes(source, engine, first, whole)]
    harms = [*safety.reasons, *(replicas.reasons | on_new_nodes.reasons)]
    notes += (f"A change was left out, as {harm}." for harm in harms[:_MAX_HARMS])
    return FixReport(
        pod.key,
        _verdict(fixes, start, known is not None),
        True,
        fixes,
        hints,
        notes,
        trials.runs,
        whole,
    )


def _hint(pod: Pod, context: AnalysisContext, edits: Edits) -> None:
    title = _in_a_sentence(title_of([edit.title for edit in in_order(edits)]))
    context.so_far(f"This gives {pod.key} a place, and is still being checked: {title}.")


def _announce(pod: Pod, context: AnalysisContext, fixes: list[Fix]) -> None:
    if fixes:
        context.so_far(f"This fix works for {pod.key}: {_in_a_sentence(fixes[0].title)}.")


def _in_a_sentence(title: str) -> str:
    return title[0].lower() + title[1:]


def find_workload_fixes(
    key: WorkloadKey, context: AnalysisContext, kubectl_flags: Sequence[str] = ()
) -> FixReport:
    """For a stalled workload that need have no Pending pod, as when a quota refuses its pods."""
    if not find_stall(key, context.state, context.engine, context.now, context.seed):
        return FixReport(str(key), "The workload is not stalled, as far as the input shows.", False)
    found, whole = stall_fixes(key, RealRollout(context, key), context, kubectl_flags)
    report = _stall_report(str(key), found)
    return report if whole else _cut_short(report)


def _stall_report(subject: str, found: list[tuple[float, Fix]]) -> FixReport:
    fixes = [fix for _, fix in found]
    verdict = summary(fixes) if fixes else "No small change was found that ends the stall."
    return FixReport(subject, verdict, True, fixes)


def _cut_short(report: FixReport) -> FixReport:
    notes = report.notes + [_CUT_SHORT] * report.exhaustive
    return replace(report, notes=notes, exhaustive=False)


def _prerequisites(pod: Pod, engine: Engine, typos: list[Typo], exists: bool) -> Iterator[Edit]:
    """`exists` says that the pod's scheduler does, even if we lack its config."""
    if pod.spec.scheduling_gates:
        yield remedies.removing_gates(pod.spec)
    elif not exists:
        meant = (typo.correction for typo in typos if typo.correction.kind == "scheduler")
        yield next(
            meant, remedies.changing_scheduler(pod.scheduler_name, engine.profile_for(pod).name)
        )


def _diverse(
    found: list[Edits], replicas: ReplicasCheck, trials: FixTrials, safety: SafetyCheck
) -> list[ReplicasProof]:
    """The best few that do for all replicas, with a limit on those of the same kinds of change."""
    kept: list[ReplicasProof] = []
    weakened: list[ReplicasProof] = []
    alike = Counter[object]()
    for edits in found[:MAX_FIXES]:
        replicas.try_as_given(edits)
    for edits in found:
        kinds = frozenset(edit.kind for edit in edits)
        if len(kept) == MAX_FIXES or alike[kinds] == _MAX_OF_A_KIND:
            continue
        proof = replicas.prove(edits)
        if proof and trials.has_place(proof.edits) and not safety.rejects(proof.edits):
            alike[kinds] += 1
            (weakened if proof.partial or cost_of_proof(proof) > cost_of(edits) else kept).append(
                proof
            )
    # The search has ranked the fixes for one pod. Those that took more for all come after.
    return kept + sorted(weakened, key=cost_of_proof)


def _has_all(fix: Fix, of: Fix) -> bool:
    return {*fix.changes} >= {*of.changes}


def _merged(ending: list[tuple[float, Fix]], *of_pod: list[tuple[float, Fix]]) -> list[Fix]:
    """Each list keeps its order. A typo's correction leads, and a tie goes to the workload's."""
    ranked = ([(-1 if fix.corrects_slip else cost, fix) for cost, fix in each] for each in of_pod)
    return [fix for _, fix in heapq.merge(ending, *ranked, key=lambda pair: pair[0])][:MAX_FIXES]


def _notes(source: PodSource, engine: Engine, first: Edits, exhaustive: bool) -> Iterator[str]:
    pod = source.pod
    yield from engine.warnings_about([pod])
    if not engine.has_profile(pod) and all(e.kind != "scheduler" for e in first):
        yield (
            f"The pod's scheduler, {pod.scheduler_name}, has no profile here, so the fixes were "
            f"tried under {engine.profile_for(pod).name}."
        )
    if drift := source.drift:
        yield (
            f"The template of {source.kind} {source.name} differs from this pod in "
            f"{listed(drift)}. If it was changed since, a new pod may need no fix. "
            "If a webhook changes the pods, it may undo one."
        )
    if not exhaustive:
        yield _CUT_SHORT


def summary(fixes: list[Fix]) -> str:
    best = fixes[0]
    lead = "One fix works" if len(fixes) == 1 else f"{len(fixes)} fixes work. The mildest"
    evicts = f" That evicts {listed(best.victims, 2)}." if best.victims else ""
    return f"{lead}: {_in_a_sentence(best.title)}.{evicts}"


def _verdict(fixes: list[Fix], start: Trial, autoscaled: bool) -> str:
    if fixes:
        return summary(fixes)
    decision = start.decision
    if not (decision.nodes or autoscaled):
        return "No fix was found, as the cluster has no nodes."
    if decision.failed and decision.nodes:
        return f"No fix was found, as scheduling the pod ends in an error: {decision.message}"
    return "No small change was found that gives the pod a place."
