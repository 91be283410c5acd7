"""Fixes for the rollouts that a scenario stalls, or leaves with a broken spread."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import yaml
from msgspec.structs import replace

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes.patches import Patch, in_shell
from scheduler_core.analysis.fixes.rollout_edits import RolloutEdit, RolloutEdits
from scheduler_core.analysis.fixes.rollout_search import (
    ProvenEdits,
    RolloutSearch,
    command_of,
    side_effects,
    title_of,
)
from scheduler_core.analysis.fixes.rollout_trials import Allowance, RolloutTrials, make_edit
from scheduler_core.model.decoding import to_manifest
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import KubeObject, Manifest
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import WorkloadKey, reference_of
from scheduler_core.simulate.manifests import Applied, flattened, read_manifest
from scheduler_core.simulate.outcome import Outcome
from scheduler_core.simulate.rehearsal import MAX_ORDERS
from scheduler_core.simulate.rollouts import RolloutFix, RolloutResult
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import Scenario, Step
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.steps import apply_steps

MAX_WORK = 8_000
"""Scheduling attempts, for all of a scenario's rollouts together."""
_WORK_FOR_SPREADS = 2_000
"""Of those. A broken spread fails nothing, so it is not worth as long a wait."""
_ORDERS = 12


def with_rollout_fixes(
    context: AnalysisContext,
    scenario: Scenario,
    outcome: Outcome,
    kubectl_flags: Sequence[str] = (),
) -> Outcome:
    """`outcome`, with its rollouts' fixes. `context.engine` must have the scenario's config."""
    troubled = [each for each in outcome.rollouts if each.fails or each.skew]
    if not troubled:
        return outcome
    fixed = FixedScenario(scenario)
    # A fix for a failure by chance must pass as many orders as it took to find that.
    orders = _ORDERS if outcome.orders.failed == outcome.orders.tried else MAX_ORDERS
    failing = frozenset(_key(each) for each in outcome.rollouts if each.fails)
    pods = (*outcome.unschedulable, *outcome.lost, *outcome.blocked)
    stranded = Counter(f"{pod.pod.partition('/')[0]}/{pod.workload}" for pod in pods)

    def is_excused(simulation: Simulation, pod: str) -> bool:
        """Which replica is stranded varies with the order, so they are counted by workload."""
        workload = reference_of(simulation.pod(pod))
        if workload in map(str, failing):
            return True
        keys = {*simulation.unschedulable, *simulation.lost, *simulation.blocked}
        alike = sum(reference_of(simulation.pod(key)) == workload for key in keys)
        return alike <= stranded[workload]

    found: dict[str, list[RolloutFix]] = {}
    left, cut_short = float(MAX_WORK), []
    for done, result in enumerate(sorted(troubled, key=lambda each: not each.fails)):
        left = left if result.fails else min(left, _WORK_FOR_SPREADS)
        key, share = _key(result), left / (len(troubled) - done)
        allowance, play = Allowance(share), partial(fixed.play, key=key)
        trials = RolloutTrials(
            context,
            key,
            play,
            allowance,
            orders,
            is_excused,
            failing,
            must_spread=not result.fails,
            autoscaling=not scenario.no_autoscaling,
        )
        proofs = (each for each in RolloutSearch(trials).all() if each.edits)
        fixes = found[result.workload] = [fixed.fix(p, context, kubectl_flags) for p in proofs]
        if others := sorted(f"{k.namespace}/{k.name}" for k in failing - {key}):
            for fix in fixes:
                fix.side_effects.append(f"It is not proven to help {listed(others)}.")
        left -= share - allowance.left
        cut_short += [result.name] * allowance.ran_out
    rollouts = [replace(each, fixes=found.get(each.workload, [])) for each in outcome.rollouts]
    note = f"The search for fixes of {listed(cut_short)} stopped at its limit of work."
    return replace(outcome, rollouts=rollouts, notes=outcome.notes + [note] * bool(cut_short))


class FixedScenario:
    """Makes edits in a scenario's manifests or, for an object that has none, in the cluster."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._manifests = [
            [(manifest, read_manifest(manifest)) for manifest in flattened(step.apply or ())]
            for step in scenario.steps
        ]
        read = (each for step in self._manifests for _, each in step)
        self._applied = {_identity(each.obj) for each in read if isinstance(each, Applied)}

    def play(self, sandbox: Sandbox, edits: RolloutEdits, key: WorkloadKey) -> None:
        written = tuple(filter(self._is_written, edits))
        live = [edit for edit in edits if edit not in written]
        sandbox.controllers.resumes_rollouts = True
        for edit in (edit for edit in live if edit.when == "before"):
            make_edit(sandbox, edit, key)
        apply_steps(sandbox, replace(self._scenario, steps=tuple(self._steps(written))))
        for edit in (edit for edit in live if edit.when == "after"):
            make_edit(sandbox, edit, key)
        if key not in sandbox.rollouts:
            raise InputError("the steps end before this rollout starts")

    def fix(
        self, proven: ProvenEdits, context: AnalysisContext, flags: Sequence[str]
    ) -> RolloutFix:
        edits, effects = proven.edits, [*side_effects(proven, context)]
        live = [edit for edit in edits if not self._is_written(edit)]
        if any(edit.when == "after" for edit in live):
            effects.append("Make the change first, and run the last command after it.")
        live.sort(key=lambda edit: edit.when == "after")
        patches: dict[tuple[type, str], Patch] = {}
        for edit in filter(self._is_written, edits):
            subject = edit.subject
            named = {"kind": subject.kind, "metadata": {"name": subject.name}}
            patches[_identity(subject)] = _merged(
                patches.get(_identity(subject), named), edit.patch
            )
        return RolloutFix(
            edits[0].kind,
            title_of([edit.title for edit in edits]),
            effects,
            [in_shell(command_of(edit), flags) for edit in live],
            yaml.safe_dump_all(patches.values(), sort_keys=False),
        )

    def _is_written(self, edit: RolloutEdit) -> bool:
        return bool(edit.patch) and _identity(edit.subject) in self._applied

    def _steps(self, edits: RolloutEdits) -> Iterator[Step]:
        for step, manifests in zip(self._scenario.steps, self._manifests, strict=True):
            edited = [
                _edited(manifest, each, edits) if isinstance(each, Applied) else manifest
                for manifest, each in manifests
            ]
            yield replace(step, apply=tuple(edited)) if edited else step


def _edited(manifest: Manifest, applied: Applied, edits: RolloutEdits) -> Manifest:
    obj = applied.obj
    for edit in edits:
        if edit.change and _identity(edit.subject) == _identity(obj):
            obj = edit.change(obj)
    if obj is applied.obj:
        return manifest
    edited = to_manifest(obj)
    if applied.sets_replicas:
        # A default is not written out, but to set it is not the same as to leave it.
        edited["spec"].setdefault("replicas", 1)
    return edited


def _merged(first: Patch, second: Patch) -> Patch:
    both = {
        name: _merged(first[name], value)
        for name, value in second.items()
        if isinstance(value, dict) and name in first
    }
    return first | second | both


def _identity(obj: KubeObject) -> tuple[type, str]:
    return type(obj), obj.key


def _key(result: RolloutResult) -> WorkloadKey:
    return WorkloadKey(*result.workload.split("/", 2))
