"""Fixes for a workload that is stalled now, with their kubectl commands."""

from collections.abc import Sequence

from scheduler_core.analysis.autoscaler_events import is_refused_nodes
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes.patches import in_shell
from scheduler_core.analysis.fixes.result import Fix, FixChange
from scheduler_core.analysis.fixes.rollout_search import (
    ProvenEdits,
    RolloutSearch,
    command_of,
    in_safe_order,
    side_effects,
    title_of,
    victims_of,
)
from scheduler_core.analysis.fixes.rollout_trials import Allowance, RealRollout, RolloutTrials
from scheduler_core.model.workloads import WorkloadKey, workload_key

MAX_WORK = 4_000
"""Scheduling attempts."""
_ORDERS = 8
_BACKOFF = "After many refusals, the controller may wait up to 17 minutes before it tries again."


def stall_fixes(
    key: WorkloadKey, real: RealRollout, context: AnalysisContext, flags: Sequence[str]
) -> tuple[list[tuple[float, Fix]], bool]:
    """Each fix with its cost, the mildest first, and whether the search came to its end."""
    allowance = Allowance(MAX_WORK)
    trials = RolloutTrials(context, key, real.play, allowance, _ORDERS, real.is_excused)
    trials.autoscaling = not is_refused_nodes(key, context.state, context.now)
    found = [each for each in RolloutSearch(trials).all() if each.edits and _spares(each, context)]
    start = trials.of(()) if found else None
    later = [_BACKOFF] if start and start.controller.refusal else []
    fixes = [(each.cost, _fix(each, later, context, flags)) for each in found]
    return fixes, not allowance.ran_out


def _spares(proven: ProvenEdits, context: AnalysisContext) -> bool:
    victims = victims_of(proven.trial)
    return not any(context.disruption.objection(pod, others=victims) for pod in victims)


def _fix(
    proven: ProvenEdits, later: list[str], context: AnalysisContext, flags: Sequence[str]
) -> Fix:
    edits, simulation = proven.edits, proven.trial.simulation
    nodes = (
        node
        for pod, node in simulation.placements.items()
        if workload_key(simulation.pod(pod)) == proven.trial.controller.key
    )
    return Fix(
        title_of([edit.title for edit in edits]),
        [FixChange(edit.kind, edit.title) for edit in edits],
        next(nodes, ""),
        [pod.key for pod in victims_of(proven.trial)],
        adds_node=False,
        corrects_slip=False,
        side_effects=[*side_effects(proven, context), *later],
        commands=[in_shell(command_of(edit), flags) for edit in in_safe_order(edits)],
        ends_stall=True,
        outage=proven.outage,
    )
