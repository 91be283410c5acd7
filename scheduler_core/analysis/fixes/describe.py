"""Describes a proven set of edits as a fix, with its side effects and commands."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from scheduler_core.analysis.fixes import nodes
from scheduler_core.analysis.fixes.edit import Edit, Edits, cost_of, in_order
from scheduler_core.analysis.fixes.patches import in_shell
from scheduler_core.analysis.fixes.replicas import ReplicasProof
from scheduler_core.analysis.fixes.result import Fix, FixChange
from scheduler_core.analysis.fixes.rollout_search import (
    OUTAGE_COST,
    command_of,
    in_safe_order,
    title_of,
)
from scheduler_core.analysis.fixes.safety import SafetyCheck
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.analysis.fixes.trials import REVISION_LABELS, FixTrials, Trial
from scheduler_core.framework.decision import Decision
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import pod_terms, qos_class
from scheduler_core.model.text import listed

_MAX_ZONES = 6


def fix_of(
    proof: ReplicasProof,
    trials: FixTrials,
    safety: SafetyCheck,
    pools: list[list[Edit]],
    flags: Sequence[str],
) -> Fix:
    edits, more = proof.edits, proof.rollout.edits if proof.rollout else ()
    source, ordered, decision = trials.source, in_order(edits), trials.prove(edits)
    changes = [_change(edit, edits, trials, pools) for edit in ordered]
    changes += (FixChange(edit.kind, edit.title) for edit in more)
    chosen = decision.preemption.chosen if decision.preemption else None
    effects = [
        *_evictions(decision, trials.victims(edits)),
        *safety.rollout_effects(edits),
        *(effect for edit in ordered for effect in edit.effects),
        *_differences(source, trials.admitted(edits), edits),
        *source.effects(edits),
        *proof.effects,
    ]
    commands = [edit.command for edit in ordered if edit.command] + source.commands(edits)
    commands += map(command_of, in_safe_order(more))
    titles = [change.title for change in changes if change.kind != "recreate"]
    # Beside another change, a new pod is only what makes that change take effect.
    titles += ["Recreate the pod"] * (0 < len(titles) < len(changes))
    return Fix(
        title_of(titles or [changes[0].title]),
        changes,
        chosen.node if chosen else decision.node or "",
        [victim.pod for victim in chosen.victims] if chosen else [],
        any(edit.new_node for edit in edits),
        any(edit.corrects_typo for edit in edits),
        list(dict.fromkeys(effects)),
        [e.other_command for e in ordered if e.other_command]
        + [in_shell(command, flags) for command in commands],
        outage=bool(proof.rollout and proof.rollout.outage),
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


def cost_of_proof(proof: ReplicasProof) -> float:
    more = proof.rollout.cost if proof.rollout else 0
    return cost_of(proof.edits) + more + OUTAGE_COST * proof.partial
