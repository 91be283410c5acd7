"""`kscheduler simulate`."""

import time
from enum import StrEnum
from itertools import chain
from typing import Annotated

import msgspec
import typer

from scheduler_core.cli import options
from scheduler_core.cli.inputs import read_engine, read_view, report_gaps
from scheduler_core.cli.lazy_group import LazyGroup
from scheduler_core.cli.progress import PODS_TRIED, progress
from scheduler_core.cli.terminal import (
    NO_PLACE,
    NOT_JUDGED,
    Format,
    print_version,
    version_field,
    warn,
    write_csv,
    write_document,
    writing_results,
)
from scheduler_core.cli.what_if_options import WhatIfOptions, step_option
from scheduler_core.cluster.target import Target
from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed

_FIXING = "Looking for fixes"


class _Questions(LazyGroup):
    locations = {
        "autoscale": "scheduler_core.cli.autoscale:autoscale",
        "replay": "scheduler_core.cli.replay:replay",
        "replicas": "scheduler_core.cli.capacity:replicas",
        "nodes": "scheduler_core.cli.capacity:nodes",
        "spare": "scheduler_core.cli.capacity:spare",
        "resilience": "scheduler_core.cli.capacity:resilience",
        "right-size": "scheduler_core.cli.usage:right_size_command",
        "colocation": "scheduler_core.cli.usage:colocation",
    }


simulate_app = typer.Typer(cls=_Questions)


class ResultFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"
    MARKDOWN = "markdown"


@simulate_app.callback(invoke_without_command=True)
@options.with_groups
def simulate(
    command: typer.Context,
    target: Target,
    choice: ControlPlane,
    what_if: WhatIfOptions,
    rescheduled: Annotated[
        list[str] | None,
        step_option(
            "--reschedule", "WHAT", "Place a pod, a workload or node/NAME anew. Repeatable."
        ),
    ] = None,
    ignore_pending: Annotated[
        bool, typer.Option("--ignore-pending", help="Leave out pods that were Pending anyway.")
    ] = False,
    files: options.Files = None,
    config: options.Config = None,
    output: Annotated[
        ResultFormat, typer.Option("--output", "-o", help="The output format.")
    ] = ResultFormat.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Try a change on a copy of the cluster, and schedule the pods that then wait. Changes nothing.

    Exits with 1 if a rollout or a drain stalls, or a pod is left without a node, and with 3 if
    nothing fails but something cannot be judged.
    """
    if command.invoked_subcommand:
        _refuse_options(command)
        return
    from scheduler_core.simulate.outcome_table import table_of
    from scheduler_core.simulate.rehearsal import rehearse_on
    from scheduler_core.simulate.verdict import verdict_of

    started = time.perf_counter()
    builder, namespace = what_if.builder(files), what_if.namespace
    view = read_view(files, target, choice, read_engine(config), seed, (), what_if.instance_types)
    view.use_engine(engine := builder.engine(view.engine))
    for warning in engine.warnings:
        warn(f"Warning: {warning}")
    for what in rescheduled or ():
        builder.reschedule(what, view.state)
    loaded = time.perf_counter()
    with builder.locating_errors(), progress("Scheduling") as report:
        simulation, outcome, verdict = rehearse_on(
            view.state,
            engine,
            view.now,
            builder.scenario,
            seed=seed,
            progress=report.counting(PODS_TRIED),
            so_far=report.so_far,
        )
    timing = {
        "loadSeconds": round(loaded - started, 4),
        "scheduleSeconds": round(time.perf_counter() - loaded, 4),
        "decisions": len(simulation.sandbox.traces),
    }
    if any(each.fails or each.skew for each in outcome.rollouts):
        from scheduler_core.analysis.context import AnalysisContext
        from scheduler_core.analysis.fixes.rollouts import with_rollout_fixes

        with progress(_FIXING) as report:
            report.so_far(verdict)
            alive = report.counting(_FIXING)
            context = AnalysisContext(view.state, engine, view.now, seed, progress=alive)
            outcome = with_rollout_fixes(context, builder.scenario, outcome, target.flags)
    scaling = bool(simulation.unschedulable) and not builder.scenario.no_autoscaling
    gaps = view.warnings(
        simulation.tried, "drain" if builder.scenario.drains else None, scaling=scaling
    )
    report_gaps(gaps)
    changed = bool(builder.scenario.steps)
    pods = chain(simulation.state.objects.of(Pod).values(), simulation.sandbox.removed.values())
    if namespace and not changed and not any(pod.namespace == namespace for pod in pods):
        warn(f"Warning: No pod is in the namespace {namespace}, so nothing is reported.")
    outcome = outcome.within(namespace or "", changed=changed)
    verdict = verdict_of(builder.scenario, outcome)
    if namespace and not (changed or outcome.not_judged):
        verdict = f"For the namespace {namespace} alone: {verdict}"
        if not (outcome.placements or outcome.unschedulable or outcome.preempted):
            verdict = f"No pod in {namespace} is waiting for a node."
    if ignore_pending:
        outcome = outcome.without_pending(view.state.waiting)
    with writing_results():
        if output is ResultFormat.TABLE:
            from scheduler_core.cli.simulate_text import print_outcome

            print_outcome(outcome, verdict, changed=changed)
            print_version(view.version)
        elif output is ResultFormat.MARKDOWN:
            from scheduler_core.cli.simulate_markdown import to_markdown

            warnings = [gap.problem for gap in gaps]
            typer.echo(to_markdown(outcome, verdict, warnings, view.version), nl=False)
        elif output is ResultFormat.CSV:
            write_csv(table_of(outcome))
            for note in outcome.notes:
                warn(f"Note: {note}")
            print_version(view.version, err=True)
        else:
            document = {"verdict": verdict, "ok": outcome.ok, "fits": outcome.fits}
            document |= msgspec.to_builtins(outcome)
            document["timing"] = timing
            write_document(document | version_field(view.version), Format(output))
    raise typer.Exit(NO_PLACE if outcome.fails else NOT_JUDGED if outcome.not_judged else 0)


def _refuse_options(command: typer.Context) -> None:
    """A subcommand has options of its own, and would never see these."""
    given = [
        option.opts[0]
        for option in command.command.params
        if (source := command.get_parameter_source(option.name or "")) and source.name != "DEFAULT"
    ]
    if given:
        name = command.invoked_subcommand
        raise InputError(
            f"{listed(given, len(given))} came before `{name}`, which would not see "
            f"{'it' if len(given) == 1 else 'them'}: see `kscheduler simulate {name} --help`"
        )
