"""`kscheduler simulate`."""

import time
from collections.abc import Iterator
from typing import Annotated

import msgspec
import typer

from scheduler_core.cli import options
from scheduler_core.cli.inputs import (
    read_engine,
    read_view,
    report_gaps,
)
from scheduler_core.cli.options import Format
from scheduler_core.cli.terminal import (
    NO_PLACE,
    NOT_JUDGED,
    Form,
    progress,
    refusing_bad_input,
    warn,
    write_csv,
    write_document,
    writing_results,
)
from scheduler_core.cli.what_if import WhatIf
from scheduler_core.cluster.target import CURRENT, Target
from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.simulate import Simulation
from scheduler_core.simulate import simulate as run_simulation
from scheduler_core.simulate.caveats import caveats
from scheduler_core.simulate.outcome import Outcome, outcome_of, table_of
from scheduler_core.simulate.scenario import Scenario, Step
from scheduler_core.simulate.verdict import verdict_of

_WHAT_IF = "What if (taken in this order)"

simulate_app = typer.Typer()


def _step(name: str, metavar: str, text: str) -> object:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=_WHAT_IF)


@simulate_app.callback(invoke_without_command=True)
@options.connecting
def simulate(
    command: typer.Context,
    scenarios: Annotated[
        list[str] | None, _step("--scenario", "FILE", "Take the steps of a Scenario file.")
    ] = None,
    manifests: Annotated[
        list[str] | None, _step("--apply", "FILE", "Apply these manifests. Repeatable.")
    ] = None,
    zones: Annotated[
        list[str] | None, _step("--lose-zone", "ZONE", "Its nodes all die. Repeatable.")
    ] = None,
    drained: Annotated[
        list[str] | None, _step("--drain", "NODE", "Drain it, heeding budgets. Repeatable.")
    ] = None,
    rescheduled: Annotated[
        list[str] | None,
        _step("--reschedule", "WHAT", "Place a pod, a workload or node/NAME anew. Repeatable."),
    ] = None,
    ignore_pending: Annotated[
        bool, typer.Option("--ignore-pending", help="Leave out pods that were Pending anyway.")
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", help="Report only this namespace. All are scheduled."),
    ] = None,
    files: options.Files = None,
    target: Target = CURRENT,
    config: options.Config = None,
    output: Annotated[Form, typer.Option("--output", "-o", help="The output format.")] = Form.TABLE,
    seed: options.Seed = 0,
) -> None:
    """Try a change on a copy of the cluster, and schedule the pods that then wait. Changes nothing.

    Exits with 1 if a pod has no place, a drain is blocked, or a pod is lost with its node,
    and with 3 if nothing fails but something cannot be judged.
    """
    with refusing_bad_input():
        if command.invoked_subcommand:
            _refuse_options(command)
            return
        started = time.perf_counter()
        what_if = _what_if(scenarios or [], manifests or [], zones or [], drained or [], namespace)
        engine = what_if.engine(read_engine(config))
        view = read_view(files, target, engine, seed)
        for warning in engine.warnings:
            warn(f"Warning: {warning}")
        for what in rescheduled or ():
            what_if.reschedule(what, view.state)
        loaded = time.perf_counter()
        with what_if.blaming(), progress("Scheduling") as report:
            simulation = run_simulation(
                view.state,
                engine,
                view.now,
                what_if.scenario,
                seed=seed,
                progress=lambda done, total: report(f"Tried {done:,} of {total:,} pods"),
            )
    timing = {
        "loadSeconds": round(loaded - started, 4),
        "scheduleSeconds": round(time.perf_counter() - loaded, 4),
        "decisions": len(simulation.traces),
    }
    tried = view.state.waiting.keys() | simulation.sandbox.origins.keys()
    report_gaps(view.warnings(tried, "drain" if what_if.scenario.drains else None))
    if namespace and not any(pod.namespace == namespace for pod in _pods_of(simulation)):
        warn(f"Warning: No pod is in the namespace {namespace}, so nothing is reported.")
    outcome = outcome_of(simulation).within(namespace or "")
    outcome.notes.extend(caveats(what_if.scenario, simulation, seed))
    verdict = _verdict(what_if.scenario, outcome, namespace)
    if ignore_pending:
        outcome = outcome.without_pending()
    with writing_results():
        if output is Form.TABLE:
            from scheduler_core.cli.simulate_text import print_outcome

            print_outcome(outcome, verdict, changed=bool(what_if.scenario.steps))
        elif output is Form.CSV:
            write_csv(table_of(outcome))
            for note in outcome.notes:
                warn(f"Note: {note}")
        else:
            document = {"verdict": verdict, **msgspec.to_builtins(outcome), "timing": timing}
            write_document(document, Format(output))
    raise typer.Exit(NO_PLACE if outcome.fails else NOT_JUDGED if outcome.not_judged else 0)


def _pods_of(simulation: Simulation) -> Iterator[Pod]:
    yield from simulation.state.objects.of(Pod).values()
    yield from simulation.sandbox.removed.values()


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


def _what_if(
    files: list[str], manifests: list[str], zones: list[str], nodes: list[str], space: str | None
) -> WhatIf:
    if len(files) > 1:
        raise InputError("--scenario takes one file: put all the steps in it")
    what_if = WhatIf(files[0] if files else None, space)
    for file in manifests:
        what_if.apply(file)
    for zone in zones:
        what_if.add("--lose-zone", Step(lose_zone=zone))
    if nodes:
        # `kubectl get nodes -o name` writes them with the prefix, and `kubectl drain` takes that.
        what_if.add("--drain", Step(drain=tuple(name.removeprefix("node/") for name in nodes)))
    return what_if


def _verdict(scenario: Scenario, outcome: Outcome, namespace: str | None) -> str:
    verdict = verdict_of(scenario, outcome)
    if not namespace or outcome.not_judged:
        return verdict
    if not (scenario.steps or outcome.placements or outcome.unschedulable or outcome.preempted):
        return f"No pod in {namespace} is waiting for a node."
    return f"For the namespace {namespace} alone: {verdict}"
