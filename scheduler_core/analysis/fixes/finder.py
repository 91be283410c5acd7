"""Finds a Pending pod's fixes, and describes each with its side effects and commands."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes import nodes, remedies
from scheduler_core.analysis.fixes.edit import Edit, Edits, in_order
from scheduler_core.analysis.fixes.patches import in_shell
from scheduler_core.analysis.fixes.result import Fix, FixChange, FixReport
from scheduler_core.analysis.fixes.safety import SafetyCheck
from scheduler_core.analysis.fixes.search import FixSearch
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.analysis.fixes.trials import REVISION_LABELS, FixTrials, Trial
from scheduler_core.analysis.fixes.typos import Typo, find_typos
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.engine import Engine
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import pod_terms, qos_class
from scheduler_core.model.text import listed

MAX_FIXES = 5
_MAX_OF_A_KIND = 2
_MAX_ZONES = 6
_MAX_HARMS = 3


def find_fixes(pod: Pod, context: AnalysisContext, kubectl_flags: Sequence[str] = ()) -> FixReport:
    """The smallest changes that make the pod schedulable, each verified by the engine on a fork."""
    if not pod.awaits_node:
        return FixReport(pod.key, "The pod is not waiting for a node.", needed=False)
    state, engine = context.state, context.engine
    source = PodSource(pod, state)
    trials = FixTrials(source, context)
    typos = find_typos(source, state, engine.profiles)
    first = frozenset(_prerequisites(pod, engine, typos))
    hints = [typo.text for typo in typos]
    if not first and trials.has_place(first):
        how = "as it is" if trials.fits(first) else "by preemption"
        return FixReport(
            pod.key, f"No fix is needed: the pod has a place {how}.", False, slips=hints
        )
    start = trials.of(first) or trials.admitted(frozenset())
    if start.decision.doubt and not first:
        verdict = f"No fix can be proven, as kscheduler {start.decision.message}."
        return FixReport(pod.key, verdict, True, slips=hints)
    safety = SafetyCheck(trials, context)
    pools = [] if source.pinned else nodes.new_nodes(state, start.decision)
    search = FixSearch(trials, remedies.Remedies(source, state, typos), first, safety.rejects)
    found = _diverse(search.run(pools))
    fixes = [_fix(edits, trials, safety, pools, kubectl_flags) for edits in found]
    notes = list(_notes(source, engine, first, search.exhaustive))
    notes += (f"A change was left out, as {harm}." for harm in [*safety.reasons][:_MAX_HARMS])
    verdict = _verdict(fixes, start)
    return FixReport(pod.key, verdict, True, fixes, hints, notes, trials.runs, search.exhaustive)


def _prerequisites(pod: Pod, engine: Engine, typos: list[Typo]) -> Iterator[Edit]:
    if pod.spec.scheduling_gates:
        yield remedies.removing_gates(pod.spec)
    # A scheduler that has set a condition on the pod exists, even if we lack its config.
    answered = pod.condition("PodScheduled") or pod.spec.scheduling_gates
    if pod.scheduler_name not in engine.profiles and not answered:
        meant = (typo.correction for typo in typos if typo.correction.kind == "scheduler")
        yield next(
            meant, remedies.changing_scheduler(pod.scheduler_name, engine.profile_for(pod).name)
        )


def _diverse(found: list[Edits]) -> list[Edits]:
    """The best few fixes, with a limit on those that make the same kinds of change."""
    chosen, alike = [], Counter[object]()
    for edits in found:
        kinds = frozenset(edit.kind for edit in edits)
        alike[kinds] += 1
        if alike[kinds] <= _MAX_OF_A_KIND:
            chosen.append(edits)
    return chosen[:MAX_FIXES]


def _fix(
    edits: Edits,
    trials: FixTrials,
    safety: SafetyCheck,
    pools: list[list[Edit]],
    flags: Sequence[str],
) -> Fix:
    source, ordered, decision = trials.source, in_order(edits), trials.prove(edits)
    changes = [_change(edit, edits, trials, pools) for edit in ordered]
    first, *others = (change.title for change in changes)
    title = listed([first, *(other[0].lower() + other[1:] for other in others)], most=len(changes))
    chosen = decision.preemption.chosen if decision.preemption else None
    effects = [
        *_evictions(decision, trials.victims(edits)),
        *safety.rollout_effects(edits),
        *(effect for edit in ordered for effect in edit.effects),
        *_differences(source, trials.admitted(edits), edits),
        *source.effects(edits),
    ]
    commands = [edit.command for edit in ordered if edit.command] + source.commands(edits)
    return Fix(
        title,
        changes,
        chosen.node if chosen else decision.node or "",
        [victim.pod for victim in chosen.victims] if chosen else [],
        any(edit.new_node for edit in edits),
        any(edit.corrects_typo for edit in edits),
        list(dict.fromkeys(effects)),
        [in_shell(command, flags) for command in commands],
    )


def _change(edit: Edit, edits: Edits, trials: FixTrials, pools: list[list[Edit]]) -> FixChange:
    if edit.new_node is None:
        return FixChange(edit.kind, edit.title)
    zones = next(zones for zones in pools if edit in zones)
    anywhere = 1 < len(zones) <= _MAX_ZONES and all(
        trials.fits(edits - {edit} | {other}) for other in zones
    )
    new = replace(edit.new_node, zone="") if anywhere else edit.new_node
    return FixChange(edit.kind, nodes.adding_title(new), new)


def _evictions(decision: Decision, pods: list[Pod]) -> Iterator[str]:
    if decision.preemption:
        victims = decision.preemption.chosen.victims
        yield f"It evicts {listed((victim.pod for victim in victims), 5)}."
        if bare := [pod.key for pod in pods if pod.metadata.controller is None]:
            yield f"No controller brings back {listed(bare)}."


def _differences(source: PodSource, trial: Trial, edits: Edits) -> Iterator[str]:
    old, new = source.pod.spec, trial.pod.spec
    if qos_class(old) == "Guaranteed" and qos_class(new) != "Guaranteed":
        yield "The pod loses its Guaranteed QoS class."
    keys = {key for rule in old.topology_spread_constraints for key in rule.match_label_keys}
    keys |= {key for term in pod_terms(old, anti=True) for key in term.match_label_keys}
    if source.changes_template(edits) and not keys.isdisjoint(REVISION_LABELS):
        yield "With matchLabelKeys, the new revision's pods are counted from zero."


def _notes(source: PodSource, engine: Engine, first: Edits, exhaustive: bool) -> Iterator[str]:
    pod = source.pod
    if pod.scheduler_name not in engine.profiles and all(e.kind != "scheduler" for e in first):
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
        yield "The search stopped at its limit of work, so there may be other fixes."


def summary(fixes: list[Fix]) -> str:
    best = fixes[0]
    lead = "One fix works" if len(fixes) == 1 else f"{len(fixes)} fixes work. The mildest"
    evicts = f" That evicts {listed(best.victims, 2)}." if best.victims else ""
    return f"{lead}: {best.title[0].lower()}{best.title[1:]}.{evicts}"


def _verdict(fixes: list[Fix], start: Trial) -> str:
    if fixes:
        return summary(fixes)
    decision = start.decision
    if not decision.nodes:
        return "No fix was found, as the cluster has no nodes."
    if decision.failed:
        return f"No fix was found, as scheduling the pod ends in an error: {decision.message}"
    return "No small change was found that gives the pod a place."
